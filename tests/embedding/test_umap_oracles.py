"""UMAP's graph and kernel against umap-learn's, and its forces against exact sums."""

import math

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import entroscale as es
from entroscale._core.threads import Workers
from entroscale.affinity import memberships
from entroscale.embedding import UMAPOptions, _attraction
from entroscale.embedding._edges import Edges
from entroscale.embedding._optimizers import Adam, Step, move
from entroscale.embedding._points import Forces, MapPoints
from entroscale.embedding._umap_layout import Descent
from tests.awkward import AWKWARD

ROWS = np.random.default_rng(0).standard_t(3, (400, 6))
TABLES = {"heavy tails": lambda: (ROWS, None)} | {
    name: AWKWARD[name] for name in ("300 bits", "doubled", "unit vectors", "cubic lattice")
}


@pytest.fixture(scope="module")
def umap_learn():
    return pytest.importorskip("umap.umap_")


def their_graph(umap_learn, model):
    """umap-learn's graph of our neighbours, so that ties fall alike."""
    found = model.neighbor_graph_.neighbors
    indices = np.column_stack([np.arange(len(found.indices)), found.indices])
    distances = np.pad(found.distances, ((0, 0), (1, 0))).astype(np.float32)
    lists = {"knn_indices": indices, "knn_dists": distances}
    return umap_learn.fuzzy_simplicial_set(indices, indices.shape[1], None, None, **lists)[0]


@pytest.mark.parametrize("n_neighbors", [2, 4, 15, 60])
@pytest.mark.parametrize("name", TABLES)
def test_the_fuzzy_graph_is_umap_learns(umap_learn, name, n_neighbors):
    model = es.UMAP(n_neighbors, n_epochs=0).fit(TABLES[name]()[0])
    assert (model.graph_.format, model.graph_.dtype) == ("csr", np.float32)
    assert abs(model.graph_ - their_graph(umap_learn, model)).max() < 1e-4


def test_the_graph_of_classes_is_umap_learns(umap_learn):
    y = np.random.default_rng(1).integers(-1, 4, len(ROWS))
    model = es.UMAP(n_epochs=0, target_weight=0.3).fit(ROWS, y)
    unlabelled = their_graph(umap_learn, model)
    expected = umap_learn.discrete_metric_simplicial_set_intersection(unlabelled, y, 1, 2.5 / 0.7)
    assert abs(model.graph_ - expected).max() < 1e-4


@pytest.mark.filterwarnings("ignore:divide by zero")  # In umap-learn's fit.
@pytest.mark.parametrize(("min_dist", "spread"), [(0, 1), (0.1, 1), (0.5, 1), (1, 1), (0.3, 4)])
def test_the_kernel_is_umap_learns(umap_learn, min_dist, spread):
    found = UMAPOptions(min_dist=min_dist, spread=spread).curve()
    assert found == pytest.approx(umap_learn.find_ab_params(spread, min_dist), rel=1e-3)


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_memberships_have_their_sum_at_any_scale_and_padding_has_none(scale):
    distances = np.sort(np.random.default_rng(0).random((50, 14)), axis=1) * scale
    distances[0], distances[1, 3:], distances[2, 9:] = np.inf, np.inf, np.inf
    weights = memberships(distances, 1)
    np.testing.assert_allclose(weights.sum(axis=1), [0, 3] + [np.log2(15)] * 48, rtol=1e-5)
    assert not weights[distances == np.inf].any()


def slopes(energy, positions):
    """Give −½∇ of each point's energy, with the others fixed, by central differences."""
    nudges = 1e-5 * np.eye(positions.shape[1])
    return np.array([energy(positions - h) - energy(positions + h) for h in nudges]).T / 4e-5


@pytest.mark.parametrize(("n_dims", "min_dist"), [(1, 0.1), (2, 0.1), (2, 1), (5, 0), (19, 0.1)])
def test_the_forces_are_the_gradient_of_the_cross_entropy(n_dims, min_dist):
    n, rng = 203, np.random.default_rng(0)
    # Points a little apart, since the push is capped within a core.
    side = math.ceil(2000 ** (1 / n_dims))
    cells = rng.choice(side**n_dims, n, replace=False)
    positions = np.transpose(np.unravel_index(cells, [side] * n_dims)) / 2
    weights = sparse.random(n, n, 0.1, "csr", np.float32, rng)
    method = Descent(UMAPOptions(min_dist=min_dist), rng).method
    a, b, softening, _ = method.kernel

    def odds(moved):
        return a * (cdist(moved, positions, "sqeuclidean") + softening) ** b

    pull = slopes(lambda moved: (weights.toarray() * np.log1p(odds(moved))).sum(axis=1), positions)
    push = slopes(lambda moved: np.log1p(1 / odds(moved)).mean(axis=1), positions)

    points, edges = MapPoints.at(positions), Edges.of(weights, Workers(1))
    forces, repulsion, pushes = Forces.on(points), method.repulsion(method.kernel, points), 0
    _attraction.pull(method.kernel, edges.tiers[0], points, points, forces.pull, 0, n)
    for _ in range(3000):
        repulsion.fix(points)
        repulsion.push(points, forces, 0, n)
        pushes = pushes + forces.push[:n_dims, :n].T / 3000
    assert np.linalg.norm(forces.pull[:n_dims, :n].T - pull) < 1e-3 * np.linalg.norm(pull)
    assert np.linalg.norm(pushes - push) < 0.04 * np.linalg.norm(push)


def test_adam_follows_its_formula():
    points = MapPoints.at(np.zeros((20, 2)))
    forces, optimizer = Forces.on(points), Adam.at_rest(points)
    place = mean = square = 0
    for force in np.random.default_rng(0).normal(size=(6, 2, 20)):
        forces.pull[:, :20] = force
        move(optimizer, points, forces, Step(1.0, 0.0, 0.3, longest=np.inf), np.zeros(2), 0, 20)
        mean, square = 0.8 * mean + 0.2 * force, 0.9 * square + 0.1 * (force**2 + 0.05**2)
        place = place + 0.3 * mean / np.sqrt(square)
    np.testing.assert_allclose(points.positions(), place.T, atol=1e-5)


def test_every_default_of_umap_learns_is_taken(umap_learn):
    theirs = umap_learn.UMAP().get_params()
    assert es.UMAP(**theirs).fit_transform(np.eye(30) + np.arange(30)[:, None]).shape == (30, 2)
