"""Full descents of UMAP on awkward data, and at the ends of each parameter's range."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits

import entroscale as es
from tests.awkward import AWKWARD
from tests.embedding import oracle

DIGITS = load_digits().data[:110]


@pytest.mark.parametrize(
    ("name", "n_components"),
    [(name, 2) for name in AWKWARD]
    + [(name, n) for name in ("4 rows", "300 bits", "line", "many copies") for n in (1, 5)],
)
def test_awkward_rows_get_a_sound_map(name, n_components):
    X, groups = AWKWARD[name]()
    model = es.UMAP(n_components=n_components).fit(X)
    points, n_distinct = model.embedding_, len(np.unique(X, axis=0))
    assert 1 < np.ptp(points) < 100
    assert len(np.unique(points, axis=0)) == pytest.approx(n_distinct, rel=0.01)
    edges = model.graph_.tocoo()
    lengths = np.linalg.norm(points[edges.row] - points[edges.col], axis=1)
    share = np.average(lengths, weights=edges.data) / pdist(points[:: 1 + len(X) // 999]).mean()
    assert share < (0.6 if n_distinct > 60 else 1)
    if groups is not None:
        assert oracle.purity(points, groups) > 0.98
    places = model.transform(X[:40] + 1e-3)
    assert np.median(np.linalg.norm(places - points[:40], axis=1)) < 0.25 * np.ptp(points)


@pytest.mark.parametrize("X", [np.ones((30, 3)), np.eye(2), np.eye(3)], ids=len)
@pytest.mark.parametrize("init", ["pca", "spectral", "random"])
def test_next_to_no_rows_get_a_spot_each(X, init):
    model = es.UMAP(init=init).fit(X, np.arange(len(X)) % 2)
    assert len(np.unique(model.embedding_, axis=0)) == len(np.unique(X, axis=0))
    assert np.abs(model.embedding_).max() < 100
    assert np.abs(model.transform(X + 0.1)).max() < 100


def test_a_row_with_no_edge_stays_in_sight():
    found = es.nearest_neighbors(DIGITS[:-1], 14)
    indices = np.vstack([found.indices, np.full(14, -1)])
    distances = np.vstack([found.distances, np.full(14, np.inf)])
    points = es.UMAP().fit_transform(es.Neighbors(indices, distances))
    assert np.abs(points[-1]).max() < 5 * np.abs(points[:-1]).max()


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_neighbors": 2},
        {"n_neighbors": 10**9},
        {"n_epochs": 1},
        {"learning_rate": 1000},
        {"spread": 0.001, "min_dist": 0.001},
        {"spread": 1000, "min_dist": 0},
        {"repulsion_strength": 0},
        {"repulsion_strength": 1000, "negative_sample_rate": 1000},
        {"target_weight": 1},
        {"init": np.zeros((100, 2))},
        *({"a": a, "b": b} for a in (0.02, 30) for b in (0.25, 5)),
    ],
    ids=lambda parameters: str(parameters)[:60],
)
def test_extreme_parameters_give_finite_maps(parameters):
    model = es.UMAP(**parameters).fit(DIGITS[:100], np.arange(100) % 7)
    assert np.isfinite(model.embedding_).all()
    assert np.isfinite(model.transform(DIGITS[100:])).all()
