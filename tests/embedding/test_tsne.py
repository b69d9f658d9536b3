import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits, make_blobs
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import entroscale as es
from entroscale._core import progress
from entroscale.affinity import Settings
from tests.embedding import oracle

DIGITS, DIGIT = load_digits(return_X_y=True)
BLOBS, BLOB = make_blobs(400, 20, centers=4, random_state=0)
MANY, MANY_BLOB = make_blobs(5000, 8, centers=6, random_state=0)


@pytest.fixture(scope="module")
def digits_map():
    return es.TSNE().fit(DIGITS[:1000])


@parametrize_with_checks([es.TSNE(max_iter=30)])
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_contract(estimator, check):
    check(estimator)


def test_the_map_is_as_good_as_opentsnes():
    import openTSNE

    rows = DIGITS[:500]
    ours, theirs = es.TSNE().fit(rows), np.asarray(openTSNE.TSNE(random_state=0).fit(rows))
    divergence = oracle.kl_divergence(ours.graph_.affinity, ours.embedding_)
    assert ours.kl_divergence_ == pytest.approx(divergence, rel=1e-4)
    assert divergence <= 1.01 * oracle.kl_divergence(ours.graph_.affinity, theirs)
    assert ours.n_iter_ == 750


@pytest.mark.parametrize(
    ("n", "shape"),
    [(1797, {}), (1000, {"n_components": 3}), (1000, {"n_components": 1}), (1797, {"dof": 0.6})],
)
def test_the_mesh_gives_as_good_a_map_as_the_exact_sum(n, shape, monkeypatch):
    # Rounding in the early steps can pick another local minimum, so both go on from one start.
    early = es.TSNE(max_iter=120, **shape).fit(DIGITS[:n])
    rest = es.TSNE(init=early.embedding_, early_exaggeration=1, max_iter=500, **shape)
    exact = rest.fit(early.graph_).kl_divergence_
    monkeypatch.setattr("entroscale.embedding._repulsion._MESH_FROM", 0)
    meshed = oracle.kl_divergence(early.graph_.affinity, rest.fit_transform(early.graph_), rest.dof)
    assert meshed < 1.01 * exact < 0.95 * early.kl_divergence_


@pytest.mark.parametrize(("n", "n_components"), [(2100, 2), (5000, 2), (5000, 3)])
def test_threads_change_no_bit(n, n_components):
    models = [es.TSNE(n_components, max_iter=60, n_jobs=n_jobs).fit(MANY[:n]) for n_jobs in (1, 3)]
    np.testing.assert_array_equal(models[0].embedding_, models[1].embedding_)
    assert models[0].kl_divergence_ == models[1].kl_divergence_
    np.testing.assert_array_equal(*(model.transform(MANY[:2100] + 0.1) for model in models))


def test_callers_on_many_threads_agree():
    with ThreadPoolExecutor(8) as pool:
        maps = list(pool.map(lambda _: es.TSNE(max_iter=20).fit_transform(MANY[:3100]), range(8)))
    for other in maps[1:]:
        np.testing.assert_array_equal(other, maps[0])


@pytest.mark.parametrize("n_components", [1, 2, 3])
@pytest.mark.parametrize("init", ["pca", "spectral", "random"])
def test_disconnected_clusters_stay_apart_and_unfold(init, n_components):
    points = es.TSNE(n_components, perplexity=10, init=init).fit_transform(BLOBS)
    assert points.shape == (400, n_components)
    assert oracle.purity(points, BLOB) > 0.98
    assert min(np.ptp(points[blob == BLOB]) for blob in range(4)) > 3
    assert len(np.unique(points, axis=0)) > 395


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_the_start_keeps_a_curve_in_order(metric):
    along = np.linspace(0, 1, 300)
    rows = np.column_stack([along, np.random.default_rng(0).normal(0, 1e-3, (300, 3))])
    X = cdist(rows, rows) if metric == "precomputed" else rows
    line = es.TSNE(1, metric=metric).fit_transform(X)
    assert abs(np.corrcoef(line[:, 0], along)[0, 1]) > 0.99


def test_a_fitted_graph_gives_the_map_of_its_rows():
    graph = es.EntropicAffinity(12).fit(BLOBS)
    before = graph.affinity_.copy()
    from_graph = es.TSNE(max_iter=50).fit_transform(graph)
    np.testing.assert_array_equal(
        from_graph, es.TSNE(perplexity=12, max_iter=50).fit_transform(BLOBS)
    )
    assert (graph.affinity_ != before).nnz == 0


def test_sparse_rows():
    assert (
        oracle.purity(es.TSNE().fit_transform(sparse.csr_array(DIGITS[:500])), DIGIT[:500]) > 0.93
    )


@pytest.mark.parametrize(("scale", "offset"), [(1e-20, 0), (1e20, 0), (1, 1e8)])
def test_units_and_offsets_do_not_move_the_start(scale, offset):
    plain, moved = (es.TSNE(max_iter=1).fit_transform(X) for X in (BLOBS, BLOBS * scale + offset))
    np.testing.assert_allclose(moved, plain, atol=1e-3 * np.ptp(plain))


def test_exaggeration_tightens_the_clusters():
    loose, tight = (es.TSNE(exaggeration=factor).fit_transform(BLOBS) for factor in (1, 4))
    assert pdist(tight[BLOB == 0]).mean() < pdist(loose[BLOB == 0]).mean() / 2


@pytest.mark.parametrize("n", [2, 3, 10])
def test_a_few_rows(n):
    rows = 3.0 ** np.arange(n)[:, None] * [1, 1]
    points = es.TSNE().fit_transform(rows)
    assert pdist(points).min() > 0
    assert oracle.nearest(points, 1)[0, 0] == 1


@pytest.mark.parametrize(("rows", "labels"), [(BLOBS, BLOB), (MANY, MANY_BLOB)])
def test_one_far_outlier_does_not_flatten_the_rest(rows, labels):
    with_outlier = np.vstack([rows, np.full(rows.shape[1], 1e6)])
    start = es.TSNE(max_iter=1).fit_transform(with_outlier)[:-1]
    assert oracle.purity(start, labels) > 0.9
    points = es.TSNE().fit_transform(with_outlier)
    assert oracle.purity(points[:-1], labels) > 0.99
    assert np.ptp(points) < 1.5 * np.ptp(points[:-1]) < 400


@pytest.mark.parametrize("n_copies", [1, 20, 1000])
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
@pytest.mark.filterwarnings("error")
def test_copies_share_a_spot_among_their_cluster(n_copies, metric):
    rows = np.vstack([BLOBS, np.tile(BLOBS[7], (n_copies, 1))])
    points = es.TSNE(metric=metric).fit_transform(
        cdist(rows, rows) if metric != "euclidean" else rows
    )
    assert (points[400:] == points[7]).all()
    assert oracle.purity(points[:400], BLOB) > 0.99
    assert BLOB[oracle.nearest(points[:400], 1)[7, 0]] == BLOB[7]


@pytest.mark.filterwarnings("error")
def test_rows_that_are_all_repeated_give_the_map_of_the_distinct_ones():
    repeated = es.TSNE().fit(np.repeat(BLOBS[:100], 100, axis=0))
    assert oracle.purity(repeated.embedding_[::100], BLOB[:100]) == 1
    np.testing.assert_allclose(repeated.embedding_[::100], es.TSNE().fit_transform(BLOBS[:100]))


@pytest.mark.filterwarnings("error")
def test_the_graph_of_a_map_with_copies_is_that_of_all_the_rows(tmp_path):
    rows = np.repeat(BLOBS[:50], 40, axis=0)
    model = es.TSNE(max_iter=10).fit(rows)
    es.save(model, tmp_path / "map.npz")
    with pytest.warns(es.PerplexityWarning):
        expected = es.EntropicAffinity().fit(rows).graph_
    for graph in model.graph_, es.load(tmp_path / "map.npz").graph_:
        np.testing.assert_array_equal(graph.bandwidth, expected.bandwidth)
        assert graph.settings.named_target() is None


@pytest.mark.parametrize("n_copies", [1, 50])
def test_ties_among_distinct_rows_are_warned_of_once(n_copies):
    with pytest.warns(es.PerplexityWarning, match="40 of 40 rows") as caught:
        es.TSNE(max_iter=10).fit(np.repeat(np.eye(40), n_copies, axis=0))
    assert len(caught) == 1
    assert "duplicate" not in str(caught[0].message)


@pytest.mark.parametrize("n_copies", [1, 50])
def test_a_fit_calibrates_only_the_distinct_rows_and_only_once(n_copies, monkeypatch):
    sizes, calibrate = [], Settings.calibrate

    def counted(settings, distances, *rest):
        sizes.append(len(distances))
        return calibrate(settings, distances, *rest)

    monkeypatch.setattr(Settings, "calibrate", counted)
    es.TSNE(max_iter=10).fit(np.repeat(BLOBS[:100], n_copies, axis=0))
    assert sizes == [100]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_distinct", [1, 2, 3])
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_very_few_distinct_rows(n_distinct, metric):
    rows = np.repeat(BLOBS[:n_distinct], 120, axis=0)
    X = cdist(rows, rows) if metric == "precomputed" else rows
    model = es.TSNE(metric=metric).fit(X)
    assert np.isfinite(model.embedding_).all()
    assert np.isfinite(model.kl_divergence_)
    assert len(np.unique(model.embedding_, axis=0)) == n_distinct


@pytest.mark.parametrize(("n", "n_components"), [(2, 1), (2, 2), (3, 2), (4, 3)])
@pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")
def test_rows_equally_far_apart_stay_so_at_the_usual_scale(n, n_components):
    points = es.TSNE(n_components).fit_transform(np.eye(n))
    np.testing.assert_allclose(cdist(points, points), 10 * (1 - np.eye(n)))


def test_new_rows_land_among_their_own_kind(digits_map):
    before = digits_map.embedding_.copy()
    places = digits_map.transform(DIGITS[1000:])
    assert KNeighborsClassifier().fit(before, DIGIT[:1000]).score(places, DIGIT[1000:]) > 0.93
    np.testing.assert_array_equal(digits_map.embedding_, before)
    np.testing.assert_array_equal(digits_map.transform(DIGITS[1003:1004]), places[3:4])
    np.testing.assert_array_equal(digits_map.transform(DIGITS[:9]), before[:9])


@pytest.mark.parametrize(("n_components", "dof"), [(2, 1), (1, 1), (3, 1), (2, 0.5), (3, 5)])
def test_new_rows_settle_on_a_mesh_where_they_do_by_the_exact_sum(n_components, dof, monkeypatch):
    model = es.TSNE(n_components, dof=dof).fit(DIGITS[:600])
    exact = model.transform(DIGITS[1400:])
    assert (
        KNeighborsClassifier().fit(model.embedding_, DIGIT[:600]).score(exact, DIGIT[1400:]) > 0.85
    )
    monkeypatch.setattr("entroscale.embedding._repulsion._MESH_FROM", 0)
    meshed = model.transform(DIGITS[1400:])
    assert 0 < np.quantile(np.linalg.norm(meshed - exact, axis=1), 0.95) < 0.05
    np.testing.assert_array_equal(model.transform(DIGITS[1403:1404]), meshed[3:4])


def test_pickled_and_saved_maps_place_rows_alike(digits_map, tmp_path):
    es.save(digits_map, tmp_path / "map.npz")
    for restored in pickle.loads(pickle.dumps(digits_map)), es.load(tmp_path / "map.npz"):
        assert restored.get_params() == digits_map.get_params()
        assert restored.kl_divergence_ == digits_map.kl_divergence_
        np.testing.assert_array_equal(
            restored.transform(DIGITS[-20:]), digits_map.transform(DIGITS[-20:])
        )


@pytest.mark.parametrize("embedding", [np.zeros((999, 2)), np.full((1000, 2), np.nan), None])
def test_a_damaged_state_is_refused(digits_map, embedding):
    with pytest.raises(ValueError, match="embedding"):
        es.TSNE.from_state(digits_map.to_state() | {"embedding": embedding})


def test_a_given_start_is_used_and_left_alone(digits_map):
    start = digits_map.embedding_.copy()
    model = es.TSNE(init=start, early_exaggeration=1, max_iter=10).fit(digits_map.graph_)
    np.testing.assert_array_equal(start, digits_map.embedding_)
    assert np.median(np.abs(model.embedding_ - start)) < 0.2


def test_ctrl_c_stops_the_layout_and_keeps_the_last_fit():
    class Interrupter(progress.Reporter):
        def task(self, label, total):
            def interrupt(units):
                raise KeyboardInterrupt

            return nullcontext(interrupt) if label == "Laying out" else super().task(label, total)

    model = es.TSNE(max_iter=5).fit(BLOBS)
    with progress.reporting_to(Interrupter()), pytest.raises(KeyboardInterrupt):
        model.fit(MANY)
    assert model.transform(BLOBS[:3]).shape == (3, 2)


def test_progress_shows_only_on_request(capsys):
    with warnings.catch_warnings(action="error"):
        es.TSNE(max_iter=20).fit(BLOBS)
    assert capsys.readouterr() == ("", "")
    es.TSNE(max_iter=20, verbose=True).fit(BLOBS)
    assert "Laying out: 100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_components": 4}, "method='exact'"),
        ({"n_components": 101, "method": "exact"}, "up to 100"),
        ({"dof": 0}, "dof"),
        ({"method": "fft"}, "method"),
        ({"angle": 2}, "angle"),
        ({"min_grad_norm": -1}, "min_grad_norm"),
        ({"n_iter_without_progress": 0.5}, "n_iter_without_progress"),
        ({"callback": "print"}, "callback"),
        ({"callback_every": 0}, "callback_every"),
        ({"metric": "minkowsky", "metric_params": {"p": 3}}, "'metric' parameter"),
        ({"metric_params": 3}, "metric_params"),
        ({"metric": "minkowski", "metric_params": {"q": 3}}, "metric_params has q"),
        ({"max_iter": 0}, "max_iter"),
        ({"exaggeration": np.nan}, "exaggeration"),
        ({"learning_rate": "fast"}, "learning_rate"),
        ({"init": "umap"}, "init"),
        ({"init": np.zeros((3, 2))}, "shape"),
        ({"init": np.full((10, 2), 1e30)}, "scale it down"),
        ({"init": 300.0 * np.arange(20).reshape(10, 2)}, "wide.*scale it down"),
        ({"init": "pca", "metric": "precomputed"}, "needs rows"),
        ({"perplexity": 30}, "9"),
        ({"random_state": "seven"}, "random_state"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        es.TSNE(**parameters).fit(cdist(BLOBS[:10], BLOBS[:10]))


@pytest.mark.parametrize(("n", "method"), [(10**11, "auto"), (10**6, "exact")])
def test_a_map_past_the_memory_is_refused_before_the_search(n, method):
    with pytest.raises(ValueError, match="GiB"):
        es.TSNE(method=method).fit(np.broadcast_to(np.nan, (n, 2)))


def test_a_start_on_one_spot_still_unfolds():
    assert oracle.purity(es.TSNE(init=np.zeros((400, 2))).fit_transform(BLOBS), BLOB) > 0.98


@pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")
def test_given_neighbours_with_short_rows():
    found = es.nearest_neighbors(BLOBS, 30)
    indices, distances = found.indices.copy(), found.distances.copy()
    indices[:5], distances[:5] = -1, np.inf
    model = es.TSNE().fit(es.Neighbors(indices, distances))
    assert oracle.purity(model.embedding_[5:], BLOB[5:]) > 0.98
    places = model.transform(es.nearest_neighbors(BLOBS, 30, queries=BLOBS[5:] + 0.1))
    assert KNeighborsClassifier().fit(model.embedding_, BLOB).score(places, BLOB[5:]) > 0.98
