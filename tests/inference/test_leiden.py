"""`Leiden`: the number of clusters, the levels, awkward data and new rows."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

import entroscale as es
from tests.awkward import AWKWARD, blobs
from tests.inference.test_communities import assert_connected

pytestmark = pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def overlapping(n, n_groups, d, distance):
    groups = np.arange(n) % n_groups
    return normal(n, d) + distance / np.sqrt(2) * np.eye(d)[groups], groups


def core_and_shell():
    rows, is_shell = normal(1200, 3), np.arange(1200) % 3 > 0
    rows[is_shell] *= 6 / np.linalg.norm(rows[is_shell], axis=1, keepdims=True)
    return rows + 0.2 * normal(3, 1200).T, is_shell


@pytest.mark.filterwarnings("ignore")
def test_keeps_scikit_learns_contract():
    assert len(check_estimator(es.Leiden())) > 40


@pytest.mark.parametrize("d", [1, 2, 3, 10, 200])
@pytest.mark.parametrize("n", [2, 3, 4, 5, 8, 20, 100, 600, 3000])
def test_a_gaussian_blob_is_one_cluster(n, d):
    assert not es.Leiden().fit_predict(normal(n, d)).any()


@pytest.mark.parametrize(
    "make",
    [
        lambda: normal(800, 12) * 0.6 ** np.arange(12) + 1e4,
        lambda: np.round(3 * normal(3000, 2)),
        lambda: np.random.default_rng(0).random((1000, 2)),
        lambda: normal(800, 6) / np.sqrt((normal(800, 5) ** 2).mean(axis=1, keepdims=True)),
    ],
    ids=["long", "rounded", "even", "heavy tails"],
)
def test_other_single_blobs(make):
    assert not es.Leiden().fit_predict(make()).any()


SKEWED = {
    "log-normal": lambda n, d: np.exp(normal(n, d)),
    "correlated": lambda n, d: np.exp(0.7 * normal(n, d) + 0.5 * normal(n, 1)),
    "mirrored": lambda n, d: np.random.default_rng(0).exponential(size=(n, d)) * (-1) ** np.r_[:d],
    "gamma": lambda n, d: np.random.default_rng(0).gamma(2, size=(n, d)),
    "counts": lambda n, d: np.random.default_rng(0).negative_binomial(2, 0.2, (n, d)),
}


@pytest.mark.parametrize("d", [5, 20])
@pytest.mark.parametrize("name", SKEWED)
def test_a_skewed_population_is_one_cluster(name, d):
    assert not es.Leiden().fit_predict(SKEWED[name](2000, d)).any()


def test_so_is_a_sparse_one_with_an_empty_column():
    rows = sparse.csr_array(np.c_[SKEWED["counts"](1000, 20), np.zeros(1000)])
    assert not es.Leiden().fit_predict(rows).any()


@pytest.mark.parametrize(("n_groups", "d"), [(2, 5), (3, 20)])
@pytest.mark.parametrize("name", SKEWED)
def test_skewed_populations_that_lie_apart_are_found(name, n_groups, d):
    rows, groups = SKEWED[name](1500, d), np.arange(1500) % n_groups
    labels = es.Leiden().fit_predict(rows + 10 * rows.std() * np.eye(d)[groups])
    assert labels.max() + 1 == n_groups
    assert adjusted_rand_score(groups, labels) > 0.95


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n", "distance", "share"), [(1500, 5, 0.2), (300, 6, 0.3)])
@pytest.mark.parametrize("direction", [[1, 0, 0, 0, 0], [0.5, 0.5, 0.5, 0.5, 0]])
def test_so_is_a_group_in_the_long_tail_of_another(direction, n, distance, share, seed):
    random = np.random.default_rng(seed)
    groups = random.random(n) < share
    logarithms = random.normal(size=(n, 5)) + distance * np.outer(groups, direction)
    assert adjusted_rand_score(groups, es.Leiden().fit_predict(np.exp(logarithms / 2))) > 0.8


@pytest.mark.parametrize(("seed", "distance"), [(0, 5), (1, 5), (0, 6)])
def test_the_skew_of_one_column_does_not_excuse_groups_in_another(seed, distance):
    random = np.random.default_rng(seed)
    groups, rows = random.random(200) < 0.3, random.normal(size=(200, 4))
    rows[:, 0] += distance * groups
    rows[:, 3] = np.exp(rows[:, 3])
    assert adjusted_rand_score(groups, es.Leiden().fit_predict(rows / rows.std(axis=0))) > 0.85


@pytest.mark.parametrize("n_groups", [1, 4])
def test_distances_alone_are_enough(n_groups):
    rows, groups = overlapping(600, n_groups, 10, 7)
    labels = es.Leiden(metric="precomputed").fit_predict(cdist(rows, rows))
    assert adjusted_rand_score(groups, labels) > 0.95


@pytest.mark.parametrize(
    ("make", "least"),
    [
        (lambda: make_moons(6000, noise=0.08, random_state=0), 0.99),
        (lambda: make_circles(3000, noise=0.05, factor=0.5, random_state=0), 0.99),
        (core_and_shell, 0.99),
        (lambda: overlapping(1000, 2, 20, 4), 0.75),
        (lambda: overlapping(1500, 6, 10, 5), 0.85),
        (lambda: overlapping(200, 3, 10, 6), 0.95),
        (lambda: overlapping(1500, 10, 10, 5), 0.85),
        (lambda: blobs(3000, 40, 40), 0.99),
        (lambda: (np.c_[[1, 1, 1, 30, 30, 30], [2, 4, 0] * 2], [0, 0, 0, 1, 1, 1]), 0.99),
    ],
    ids=[
        "moons",
        "rings",
        "shell",
        "two that overlap",
        "six that overlap",
        "three that skew their columns",
        "ten that do",
        "forty",
        "six rows",
    ],
)
def test_finds_the_number_of_clusters(make, least):
    rows, groups = make()
    model = es.Leiden().fit(rows)
    assert model.labels_.max() == max(groups)
    assert adjusted_rand_score(groups, model.labels_) > least
    assert_connected(model.graph_.affinity, model.labels_)


def test_a_small_far_group_is_not_lost_in_a_blob():
    rows = np.vstack([normal(3000, 8), 9 + normal(20, 8)])
    assert np.bincount(es.Leiden().fit_predict(rows)).tolist() == [3000, 20]


def test_levels_hold_groups_and_their_subgroups():
    fine = np.arange(1200) % 12
    rows = normal(1200, 15) + 4.5 * np.eye(15)[fine] + 20 * np.eye(15)[12 + fine % 3]
    model = es.Leiden().fit(rows)
    counts = model.levels_.max(axis=0) + 1
    assert (np.diff(counts) > 0).all()
    assert (np.diff(model.level_resolutions_) > 0).all()
    for truth in fine, fine % 3:
        assert max(adjusted_rand_score(truth, level) for level in model.levels_.T) > 0.95
    chosen = model.level_resolutions_.tolist().index(model.resolution_)
    np.testing.assert_array_equal(model.levels_[:, chosen], model.labels_)
    for level, resolution in zip(model.levels_.T, model.level_resolutions_, strict=True):
        assert (np.diff(np.bincount(level)) <= 0).all()
        again = es.Leiden(resolution).fit(model)
        assert (again.resolution_, again.levels_.shape) == (resolution, (1200, 1))
        assert adjusted_rand_score(level, again.labels_) > 0.6


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("resolution", ["auto", 1e-300, 1, 1e300])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data(name, resolution):
    rows, groups = AWKWARD[name]()
    model = es.Leiden(resolution).fit(rows)
    _, firsts, places = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    np.testing.assert_array_equal(model.labels_, model.labels_[firsts][places])
    np.testing.assert_array_equal(model.predict(rows[:50]), model.labels_[:50])
    assert np.bincount(model.labels_).all()
    if resolution == "auto" and groups is not None:
        assert adjusted_rand_score(groups, model.labels_) == 1
    if resolution == "auto" and name in ("identity", "line", "square lattice", "4 rows"):
        assert not model.labels_.any()


@pytest.mark.parametrize(
    "graph", [{"perplexity": 1}, {"n_neighbors": 1}, {"n_neighbors": "all"}, {"metric": "cosine"}]
)
def test_no_graph_mixes_groups_that_lie_apart(graph):
    rows, groups = blobs(150)
    labels = es.Leiden(**graph).fit_predict(rows)
    assert len(set(zip(labels, groups, strict=True))) == labels.max() + 1


@pytest.mark.parametrize(("dtype", "unit"), [(np.float32, 1e-30), (np.float64, 1e290)])
def test_the_unit_does_not_matter(dtype, unit):
    rows, _ = overlapping(400, 3, 8, 5)
    scaled = es.Leiden().fit_predict((rows * unit).astype(dtype))
    assert adjusted_rand_score(scaled, es.Leiden().fit_predict(rows)) == 1
    assert not es.Leiden().fit_predict((normal(400, 8) * unit).astype(dtype)).any()


def test_equal_rows_and_a_row_with_no_neighbour():
    assert not es.Leiden().fit_predict(np.ones((100, 3))).any()
    found = es.nearest_neighbors(blobs(400)[0], 45)
    indices = np.where(found.indices == 399, -1, found.indices)
    indices[399] = -1
    labels = es.Leiden().fit_predict(es.Neighbors(indices, found.distances))
    assert np.bincount(labels).tolist() == [133, 133, 133, 1]


def test_same_bits_for_any_threads_and_form_of_input():
    rows, _ = overlapping(6000, 5, 6, 4.5)
    expected = es.Leiden(n_jobs=1).fit(rows)
    for model in es.Leiden(n_jobs=3).fit(rows), es.Leiden().fit(es.EntropicAffinity().fit(rows)):
        np.testing.assert_array_equal(model.levels_, expected.levels_)
    assert (
        adjusted_rand_score(es.Leiden().fit_predict(sparse.csr_array(rows)), expected.labels_) == 1
    )


@pytest.mark.parametrize("model", [es.Leiden(), es.SpectralClustering(3)])
def test_new_rows_take_their_neighbours_vote(model, tmp_path):
    rows, _ = overlapping(900, 3, 5, 4.5)
    model.fit(rows[:600])
    votes = model.graph_.transform(rows[600:]) @ np.eye(3)[model.labels_]
    es.save(model, tmp_path / "model.npz")
    for twin in model, pickle.loads(pickle.dumps(model)), es.load(tmp_path / "model.npz"):
        assert twin.get_params() == model.get_params()
        np.testing.assert_array_equal(twin.predict(rows[600:]), votes.argmax(axis=1))
        np.testing.assert_array_equal(twin.predict(rows[:600]), model.labels_)


@pytest.mark.parametrize("name", ["labels", "levels", "level_resolutions"])
def test_a_state_that_does_not_fit_is_refused(name):
    state = es.Leiden().fit(blobs(60)[0]).to_state()
    with pytest.raises(ValueError, match=name):
        es.Leiden.from_state(state | {name: state[name] - 99})


@pytest.mark.parametrize("resolution", [0, -1, np.nan, np.inf, "high", None])
def test_a_bad_resolution_is_refused(resolution):
    with pytest.raises(ValueError, match="resolution must be 'auto' or a number above 0"):
        es.Leiden(resolution).fit(normal(20, 2))
