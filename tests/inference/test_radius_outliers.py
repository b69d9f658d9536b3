import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.datasets import load_iris, load_wine, make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import entroscale as es
from entroscale.inference import _reference
from entroscale.preparation import prepare
from tests.awkward import AWKWARD

pytestmark = pytest.mark.filterwarnings("error")
ROWS = np.random.default_rng(0).normal(size=(300, 4))
ROWS[7, 2] = 12


def slow_radii(distances, perplexity, k):
    """The definition, a row at a time. A distance of 0 is a row's to itself."""

    def radius(row):
        squares = np.sort(row[row > 0])[:k] ** 2
        root = brentq(
            lambda x: entropy(softmax(-np.exp(x) * squares)) - np.log(perplexity), -20, 20
        )
        return np.sqrt(softmax(-np.exp(root) * squares) @ squares)

    return np.array([radius(row) for row in distances])


def flagged(X, **parameters):
    return np.flatnonzero(es.RadiusOutliers(**parameters).fit_predict(X) == -1).tolist()


@parametrize_with_checks([es.RadiusOutliers()])
@pytest.mark.filterwarnings("ignore")
def test_keeps_scikit_learns_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_fitted_and_new_rows_get_their_radius_in_the_sample(metric):
    model = es.RadiusOutliers(perplexity=6, max_samples=100, metric=metric).fit(ROWS)
    sample, rows = model.graph_.rows, np.vstack([ROWS[:40], ROWS[:9] + 1])
    assert 95 <= len(sample) <= 100
    expected = slow_radii(cdist(rows, sample, metric).round(13), 6, 9)
    np.testing.assert_allclose(model.outlier_score_[:40], expected[:40])
    np.testing.assert_allclose(-model.score_samples(rows), expected)


@pytest.mark.parametrize("lists", [False, True])
def test_distances_are_scored_among_all_the_points(lists):
    def given(rows):
        queries = None if rows is ROWS else rows
        return es.nearest_neighbors(ROWS, 80, queries=queries) if lists else cdist(rows, ROWS)

    model = es.RadiusOutliers(metric="precomputed").fit(given(ROWS))
    np.testing.assert_allclose(
        model.outlier_score_[:20], slow_radii(cdist(ROWS[:20], ROWS), 20, 60)
    )
    assert model.predict(given(np.vstack([ROWS[6:9], ROWS[:1] + 9]))).tolist() == [1, -1, 1, -1]
    with pytest.raises(ValueError, match="only for rows"):
        model.columns_apart(given(ROWS))


def test_a_row_with_no_neighbour_is_an_outlier():
    found = es.nearest_neighbors(ROWS, 30)
    indices = np.where(np.arange(300)[:, None] == 299, -1, found.indices)
    with pytest.warns(es.PerplexityWarning):
        assert flagged(es.Neighbors(indices, found.distances)) == [7, 299]


def test_graphs_and_sparse_rows_give_the_scores_of_the_rows():
    expected = es.RadiusOutliers(metric="cosine").fit(ROWS).outlier_score_
    graph = es.EntropicAffinity(5, metric="cosine").fit(ROWS)
    np.testing.assert_array_equal(es.RadiusOutliers().fit(graph).outlier_score_, expected)
    sparse = es.RadiusOutliers(metric="cosine").fit(csr_array(ROWS))
    np.testing.assert_allclose(sparse.outlier_score_, expected)
    with pytest.raises(ValueError, match="the fitted graph's is 'cosine'"):
        es.RadiusOutliers(metric="cityblock").fit(graph)
    with pytest.raises(NotFittedError):
        es.RadiusOutliers().fit(es.EntropicAffinity())


@pytest.mark.parametrize("n_columns", [1, 2, 3, 10, 50])
@pytest.mark.parametrize("n_rows", [200, 5000])
def test_few_gaussian_rows_are_flagged(n_rows, n_columns):
    rows = np.random.default_rng(n_columns).normal(size=(n_rows + 2000, n_columns))
    model = es.RadiusOutliers()
    assert (model.fit_predict(rows[:n_rows]) == -1).mean() < 0.02
    assert (model.predict(rows[n_rows:]) == -1).mean() < 0.02


@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize("n_columns", [1, 2, 3])
def test_few_clean_counts_are_flagged_but_a_wild_one_is(n_columns, form):
    rows = np.random.default_rng(2).poisson(1, (2000, n_columns)).astype(float)
    rows[7, 0] = 12
    found = flagged(form(rows))
    assert 7 in found
    assert len(found) < 0.02 * len(rows)


@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize("n_rare", [0, 10])
def test_a_constant_or_rare_column_flags_no_other_rows(n_rare, form):
    line = np.random.default_rng(0).normal(size=(2000, 1))
    found = flagged(form(np.column_stack([line, 14.0 * (np.arange(2000) < n_rare)])))
    assert found[:n_rare] == list(range(n_rare))
    assert len(found) - n_rare < 0.02 * len(line)


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_a_mistyped_value_is_flagged_and_its_column_named(load):
    clean = load(as_frame=True).data
    for row, column in enumerate(clean.columns):
        table = clean.copy()
        table.loc[100 + row, column] *= 10
        model = es.RadiusOutliers().fit(prepare(table))
        assert model.outlier_score_.argmax() == 100 + row
        assert model.predict(table)[100 + row] == -1
        assert model.columns_apart(table)[100 + row] == [column]


def test_a_row_of_the_sample_is_compared_with_the_others():
    rows = [[0, 0], [1, 0], [0, 100]]
    assert es.RadiusOutliers().fit(rows).columns_apart(rows) == [["x0"], ["x0"], ["x1"]]


def test_a_row_that_does_not_differ_has_no_such_column():
    assert es.RadiusOutliers().fit(np.zeros((9, 2))).columns_apart([[0, 0], [0, 1]]) == [[], ["x1"]]


@pytest.mark.parametrize("fitted", [np.array, csr_array])
@pytest.mark.parametrize("form", [np.array, csr_array])
def test_the_chief_column_comes_first(fitted, form):
    model = es.RadiusOutliers().fit(fitted(ROWS))
    new = form(np.array([[0, 30, 1, -40], [50, 0, 0, 0], [200, 210, 220, 230.0]]))
    assert model.columns_apart(new) == [["x3", "x1"], ["x0"], ["x3", "x2", "x1"]]


def test_columns_are_traced_back_through_the_preparation():
    table = pd.DataFrame(ROWS, columns=list("abcd")).assign(e=0.0)
    table.insert(0, "kind", pd.Categorical(["oak", "elm"] * 150))
    model = es.RadiusOutliers().fit(prepare(table, categories=["kind"], n_components=5))
    assert model.columns_apart(table[7:8]) == [["c"]]


@pytest.mark.parametrize("share", [0.01, 0.04])
def test_a_tight_group_of_outliers_does_not_hide(share):
    rows = np.random.default_rng(0).normal(size=(5000, 6))
    rows[: (n := int(5000 * share))] = 10
    assert flagged(rows)[:n] == list(range(n))


def test_many_scattered_outliers_do_not_move_the_threshold():
    rows = np.random.default_rng(0).normal(size=(2000, 6))
    rows[:300] *= 100
    assert flagged(rows) == list(range(300))


def test_groups_far_apart_are_not_outliers():
    rows, _ = make_blobs(900, 5, centers=1000 * np.eye(4, 5), random_state=0)
    assert flagged(np.vstack([rows, np.zeros(5)]))[-1] == 900
    assert len(flagged(rows)) < 9


def test_tiny_tables_and_copies():
    assert flagged([[0, 0], [1, 0]]) == []
    assert flagged([[0, 0], [1, 0], [0, 1.2]]) == []
    assert flagged([[0, 0], [1, 0], [0, 100]]) == [2]
    assert flagged(np.ones((900, 2))) == []
    assert flagged(np.vstack([np.ones((900, 2)), [1, 2]])) == [900]


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data(name):
    X, _ = AWKWARD[name]()
    model = es.RadiusOutliers().fit(X)
    assert (model.predict(X) == -1).mean() < 0.04  # Such as the corners of a cube.
    np.testing.assert_array_equal(-model.score_samples(X), model.outlier_score_)
    _, firsts, copies = np.unique(X, axis=0, return_index=True, return_inverse=True)
    np.testing.assert_array_equal(model.outlier_score_, model.outlier_score_[firsts][copies])
    stranger = X.max(axis=0, keepdims=True) + 100 * np.ptp(X)
    assert model.predict(stranger) == -1
    assert flagged(np.vstack([X, stranger]))[-1] == len(X)


@pytest.mark.parametrize(
    ("dtype", "unit"),
    [(np.float32, 1e-38), (np.float32, 1e36), (np.float64, 1e-300), (np.float64, 1e290)],
)
def test_scores_are_in_the_units_of_the_rows(dtype, unit):
    model = es.RadiusOutliers().fit(rows := (ROWS * unit).astype(dtype))
    expected = es.RadiusOutliers().fit(ROWS).outlier_score_
    np.testing.assert_allclose(model.outlier_score_ / unit, expected, rtol=1e-4)
    assert model.columns_apart(rows[7:8]) == [["x2"]]


@pytest.mark.parametrize(("contamination", "n_flagged"), [(1e-9, 1), (0.1, 30), (0.5, 150)])
def test_contamination_is_the_share_that_is_flagged(contamination, n_flagged):
    assert len(flagged(ROWS, contamination=contamination)) == n_flagged


def test_same_bits_for_any_threads_and_blocks(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(9000, 5))
    expected = es.RadiusOutliers(n_jobs=1).fit(rows).outlier_score_
    monkeypatch.setattr(_reference, "_BLOCK_ENTRIES", 99_999)
    np.testing.assert_array_equal(es.RadiusOutliers(n_jobs=3).fit(rows).outlier_score_, expected)


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "mahalanobis"])
def test_a_saved_model_gives_the_same_scores(metric, tmp_path):
    rows = np.column_stack([ROWS, np.arange(300) == 9])
    model = es.RadiusOutliers(max_samples=100, metric=metric).fit(rows)
    es.save(model, tmp_path / "model.npz")
    twin = es.load(tmp_path / "model.npz")
    assert (twin.get_params(), twin.offset_) == (model.get_params(), model.offset_)
    np.testing.assert_array_equal(-twin.score_samples(rows), model.outlier_score_)


@pytest.mark.parametrize(
    "bad",
    [
        {"contamination": "none"},
        {"contamination": 0.6},
        {"max_samples": 1},
        {"perplexity": np.full(300, 5)},
        {"perplexity": 1000},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_refuses_bad_parameters(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        es.RadiusOutliers(**bad).fit(ROWS)
