import multiprocessing
from contextlib import nullcontext

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances
from threadpoolctl import threadpool_info

import entroscale as es
from entroscale._core.progress import Reporter, reporting_to
from tests.neighbors.oracle import assert_nearest, brute_force

FAST_METRICS = ["euclidean", "cosine", "correlation"]


def counts(n=500, d=300, seed=0):
    """Some columns are full and most are nearly empty, as in text."""
    table = np.random.default_rng(seed).poisson(3 / (1 + np.arange(d)), size=(n, d))
    table[:, 0] += 1
    return table.astype(np.float64)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize("metric", FAST_METRICS)
def test_fast_metrics_match_scipy(metric, form):
    X, queries = counts(), counts(40, seed=1)
    X[:, -20:] = 0  # Columns that only the queries use.
    found = es.nearest_neighbors(form(X), 25, metric=metric)
    assert_nearest(found, X, metric=metric, atol=1e-14)
    for asked in queries, sparse.csr_array(queries):
        found = es.nearest_neighbors(form(X), 25, queries=asked, metric=metric)
        assert_nearest(found, X, queries, metric, atol=1e-14)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_angles_ignore_each_rows_scale(metric, form):
    X = counts(200)
    scaled = X * 10 ** np.random.default_rng(0).uniform(-200, 200, size=(200, 1))
    found = es.nearest_neighbors(form(scaled), 10, metric=metric)
    assert_nearest(found, X, metric=metric, atol=1e-14)
    multiples = es.nearest_neighbors(form(X[:1] * np.arange(1, 40)[:, None]), 10, metric=metric)
    assert (multiples.distances == 0).all()


@pytest.mark.parametrize("factor", [1, 2.0**-600, 2.0**600])
def test_sparse_ties_offsets_and_empty_rows(factor):
    X = np.vstack([counts(150), np.zeros((30, 300))] * 2)
    X[::3, 5] += 1e7
    found = es.nearest_neighbors(sparse.csr_array(X * factor), 40)
    indices, distances = brute_force(X * factor, 40)
    np.testing.assert_array_equal(found.indices, indices)
    np.testing.assert_array_equal(found.distances, distances)


def test_sparse_rows_are_never_made_dense():
    X, spread_out = counts(200), 10**10
    narrow = sparse.csr_array(X)
    columns = narrow.indices.astype(np.int64) * spread_out
    wide = sparse.csr_array((narrow.data, columns, narrow.indptr), shape=(200, 300 * spread_out))
    assert_nearest(es.nearest_neighbors(wide, 199), X)


def test_sparse_rows_that_are_all_empty_tie():
    found = es.nearest_neighbors(sparse.csr_array((4, 9)), 2)
    assert found.indices.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]


@pytest.mark.parametrize("metric", ["cityblock", "chebyshev", "hamming"])
@pytest.mark.parametrize("n_columns", [1, 6, 20])
def test_other_metrics_keep_the_rule_for_ties(metric, n_columns):
    X = counts(300, n_columns)
    X[::3] = 0
    for queries in None, counts(30, n_columns, seed=1):
        found = es.nearest_neighbors(X, 12, queries=queries, metric=metric)
        indices, distances = brute_force(X, 12, queries, metric)
        np.testing.assert_array_equal(found.indices, indices)
        np.testing.assert_allclose(found.distances, distances)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", lambda a, b: abs(a - b).sum()])
def test_other_metrics_match_scipy(metric):
    X = np.random.default_rng(0).normal(size=(60, 3)) * [1, 5, 25]
    indices, distances = brute_force(X, 5, metric=metric if callable(metric) else "euclidean")
    if not callable(metric):
        covariance = np.cov(X.T) if metric == "mahalanobis" else np.diag(X.var(axis=0, ddof=1))
        indices, distances = brute_force(X @ np.linalg.cholesky(np.linalg.inv(covariance)), 5)
    found = es.nearest_neighbors(X, 5, metric=metric)
    np.testing.assert_array_equal(found.indices, indices)
    np.testing.assert_allclose(found.distances, distances)


@pytest.mark.parametrize("unit", [1e-200, 1e-8, 1e8, 1e200])
@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_whitened_metrics_give_the_same_neighbours_in_any_units(metric, unit):
    random = np.random.default_rng(0)
    X, queries = np.split(random.normal(size=(340, 4)) @ random.normal(size=(4, 4)), [300])
    known = {"V": X.var(axis=0, ddof=1)}
    known = {"VI": np.linalg.inv(np.cov(X.T))} if metric == "mahalanobis" else known
    distances, units = cdist(queries, X, metric, **known), [1, unit, 1, 1]
    found = es.nearest_neighbors(X * units, 10, queries=queries * units, metric=metric)
    np.testing.assert_array_equal(found.indices, distances.argsort(axis=1)[:, :10])
    np.testing.assert_allclose(found.distances, np.sort(distances, axis=1)[:, :10])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_constant_column_or_a_total_adds_nothing_to_the_mahalanobis_distance(dtype):
    X = np.random.default_rng(0).normal(50, size=(200, 3)).astype(dtype)
    wider = np.column_stack([X, X.sum(axis=1), np.full(200, 0.1, dtype)])
    plain, found = (es.nearest_neighbors(rows, 5, metric="mahalanobis") for rows in (X, wider))
    np.testing.assert_allclose(found.distances, plain.distances, atol=1e-4)


PLACES = np.random.default_rng(0).uniform([-90, -180], [90, 180], (100, 2))


@pytest.mark.parametrize(
    ("X", "metric", "message"),
    [
        (PLACES, "haversine", r"np.radians\(X\)"),
        (np.radians(PLACES[:, ::-1]), "haversine", "latitude and then longitude"),
        (np.eye(3), "haversine", "3 column.*takes two"),
        (counts(20) + 1, "jaccard", "0 for absent"),
        (2 * np.eye(9) - 1, "jaccard", "0 for absent"),
        (PLACES, "yule", "0 for absent"),
        (PLACES, "hamming", "for categories"),
        (PLACES, "braycurtis", "not negative"),
        (PLACES.T[[0, 1, 1]] ** [[1], [1], [2]], "mahalanobis", "more rows than columns"),
        (sparse.csr_array(PLACES), "mahalanobis", "needs dense rows"),
        (sparse.csr_array(np.eye(9)), "jaccard", "needs dense rows"),
        (PLACES, lambda a, b: np.nan if b[0] == PLACES[7, 0] else 1, "nan, .* and row 7 of X"),
        (PLACES, lambda a, b: (a - b).sum() ** 3, "which is no distance"),
        (PLACES, lambda a, b: np.inf, "not finite"),
        (PLACES, lambda a, b: 1 / (1 + abs(a - b).sum()), "similarities"),
    ],
)
def test_a_metric_that_cannot_apply_is_named(X, metric, message):
    with pytest.raises(ValueError, match=message):
        es.nearest_neighbors(X, 2, metric=metric)


def test_haversine_takes_radians_from_rows_and_queries():
    X = np.radians(PLACES)
    index = es.NeighborIndex(X, metric="haversine")
    expected = np.sort(haversine_distances(X), axis=1)[:, 1:6]
    np.testing.assert_allclose(index.search(5).distances, expected)
    with pytest.raises(ValueError, match=r"queries holds .* at row 0"):
        index.search(5, PLACES)


@pytest.mark.parametrize("metric", ["braycurtis", "dice", "sokalsneath", "jaccard"])
def test_rows_of_zeros_are_copies_under_a_ratio(metric):
    X = np.array([[0, 0, 0], [1, 1, 0], [0, 0, 0], [0, 0, 1]])
    found = es.nearest_neighbors(X, 2, metric=metric)
    assert found.indices.tolist() == [[2, 1], [0, 2], [0, 1], [0, 1]]
    assert found.distances.tolist() == [[0, 1], [1, 1], [0, 1], [1, 1]]


@pytest.mark.parametrize("share", [1, 0.4])
@pytest.mark.parametrize("offset", [2000, 1.7e9])
@pytest.mark.parametrize("metric", FAST_METRICS)
def test_a_column_of_dates_among_sparse_ones_costs_no_digits(metric, offset, share):
    random, X = np.random.default_rng(0), counts(200)
    X[:, 9] = (offset + random.integers(3, size=200)) * (random.random(200) < share)
    found = es.nearest_neighbors(sparse.csr_array(X), 10, metric=metric)
    if metric == "euclidean":
        assert_nearest(found, X)
        return
    # SciPy's 1 − cos is lost in rounding here, and the chord between unit rows is not.
    X -= X.mean(axis=1, keepdims=True) * (metric == "correlation")
    chords = es.Neighbors(found.indices, np.sqrt(2 * found.distances))
    assert_nearest(chords, X / np.linalg.norm(X, axis=1, keepdims=True), atol=1e-13)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("metric", "value"), [("cosine", 0), ("correlation", 3)])
def test_a_row_with_no_direction_is_named(metric, value, form):
    X = counts(20)
    X[7] = value
    with pytest.raises(ValueError, match="row 7 of X"):
        es.nearest_neighbors(form(X), 3, metric=metric)


@pytest.mark.parametrize("factor", [1e100, 1e150, 1e280])
def test_sparse_queries_may_be_far_outside_the_rows(factor):
    X, queries = counts(100), counts(5, seed=1) * factor
    found = es.nearest_neighbors(sparse.csr_array(X), 3, queries=sparse.csr_array(queries))
    lengths = np.linalg.norm(queries / factor, axis=1, keepdims=True) * factor
    np.testing.assert_allclose(found.distances / lengths, 1, rtol=1e-12)
    assert found.indices.tolist() == [[0, 1, 2]] * 5


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_squared_distances_keep_their_digits_under_an_offset(form):
    X = np.random.default_rng(0).random((200, 4)) + 1e8
    index = es.NeighborIndex(form(X), metric="sqeuclidean")
    assert_nearest(index.search(5), X, metric="sqeuclidean")
    _, distances = brute_force(X, 50, X[:9], "sqeuclidean")
    near = index.search(50, X[:9], within=np.full(9, 0.1))
    np.testing.assert_allclose(near.distances, np.where(distances <= 0.1, distances, np.inf))


def test_a_function_need_not_obey_the_triangle_inequality():
    def fourth_powers(a, b):
        return ((a - b) ** 4).sum()

    X = np.random.default_rng(0).random((150, 2))
    assert_nearest(es.nearest_neighbors(X, 10, metric=fourth_powers), X, metric=fourth_powers)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_columns", [12, 40])
@pytest.mark.parametrize("metric", ["jaccard", "dice"])
def test_boolean_metrics_give_no_warning(metric, n_columns):
    X = counts(300, n_columns) > 0
    assert_nearest(es.nearest_neighbors(X, 10, metric=metric), X, metric=metric, atol=1e-15)


def cityblock_neighbours():
    return es.nearest_neighbors(counts(3000, 20), 3, metric="cityblock", n_jobs=2).indices.tolist()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_other_metrics_leave_thread_pools_as_they_were_and_work_after_fork():
    expected = cityblock_neighbours()
    pools = threadpool_info()
    assert cityblock_neighbours() == expected
    assert threadpool_info() == pools
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as child:
            assert child.apply_async(cityblock_neighbours).get(60) == expected


def test_sparse_queries_may_use_columns_that_are_not_listed():
    X, queries = (sparse.random_array((n, 5000), density=0.002, rng=n) for n in (200, 30))
    found = es.nearest_neighbors(X, 10, queries=queries)
    assert_nearest(found, X.toarray(), queries.toarray())


def test_wide_rows_under_other_metrics_go_in_blocks_between_which_ctrl_c_is_heard():
    class Impatient(Reporter):
        def task(self, label, total):
            def advance(n_queries):
                raise KeyboardInterrupt(n_queries)

            return nullcontext(advance)

    X = np.random.default_rng(0).random((2000, 2000))
    with reporting_to(Impatient()), pytest.raises(KeyboardInterrupt) as stop:
        es.nearest_neighbors(X, 3, metric="cityblock", n_jobs=1)
    assert stop.value.args[0] * X.size < 1e9


def test_counts_are_present_or_absent_under_a_boolean_metric():
    found, expected = (
        es.nearest_neighbors(X, 5, metric="jaccard") for X in (counts(60), counts(60) > 0)
    )
    np.testing.assert_array_equal(found.distances, expected.distances)


def test_a_search_among_some_rows_keeps_the_scales_of_all():
    X = np.random.default_rng(0).normal(size=(80, 3)) * np.linspace(1, 9, 80)[:, None]
    found = es.NeighborIndex(X, metric="mahalanobis").among(np.arange(9)).search(9, X[9:])
    expected = cdist(X[9:], X[:9], "mahalanobis", VI=np.linalg.inv(np.cov(X.T)))
    np.testing.assert_allclose(found.distances, np.sort(expected))


def test_a_saved_graph_still_answers_where_a_new_fit_is_refused():
    X = np.random.default_rng(0).normal(3, 1, size=(40, 3))
    state = es.EntropicAffinity(metric="braycurtis").fit(X.clip(0)).to_state()
    state["rows"]["dense"] = X = X - 2
    found, _ = es.EntropicAffinity.from_state(state).graph_.query(X[:5] + 0.1)
    np.testing.assert_allclose(found.distances[:, 0], cdist(X[:5] + 0.1, X, "braycurtis").min(1))
