"""Full descents on awkward data, and at the ends of each parameter's range."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits, make_blobs
from sklearn.manifold import trustworthiness

import entroscale as es
from tests.awkward import AWKWARD
from tests.embedding import oracle

pytestmark = pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")

DIGITS = load_digits().data


def edge_share(model):
    """The mean length of the graph's edges on the map, over that of all pairs."""
    edges, points = model.graph_.affinity.tocoo(), model.embedding_
    lengths = np.linalg.norm(points[edges.row] - points[edges.col], axis=1)
    return np.average(lengths, weights=edges.data) / pdist(points[:: 1 + len(points) // 999]).mean()


@pytest.mark.parametrize(
    ("name", "n_components"),
    [(name, 2) for name in AWKWARD if name != "identity"]
    + [(name, n) for name in ("4 rows", "300 bits", "line", "many copies") for n in (1, 3)],
)
def test_awkward_rows_get_a_sound_map(name, n_components):
    check_sound(es.TSNE(n_components), name)


@pytest.mark.parametrize(
    ("name", "n_components", "dof"),
    [
        (name, n_components, dof)
        for name in AWKWARD
        for n_components, dof in [(1, 1), (3, 1), (2, 0.5), (2, 3)]
        # The best line through a box's corners puts each short side on one spot.
        if name != "identity" and (name, n_components) != ("box corners", 1)
    ],
)
def test_awkward_rows_get_a_sound_map_on_every_mesh(name, n_components, dof, monkeypatch):
    monkeypatch.setattr("entroscale.embedding._repulsion._MESH_FROM", 5)
    # A line or a light tail leaves less room, so the exact sum too ends narrower and higher.
    bounds = {"narrowest": 1, "highest": 0.55} if n_components == 1 or dof > 1 else {}
    check_sound(es.TSNE(n_components, dof=dof), name, **bounds)


@pytest.mark.parametrize("n_components", [1, 2, 3])
def test_a_light_tail_draws_together_a_start_that_is_far_too_wide(n_components):
    X, groups = make_blobs(1100 * max(2, 2 * n_components - 2), 5, centers=2, random_state=0)
    start = np.random.default_rng(0).uniform(0, 400, (len(X), n_components)) + 500 * groups[:, None]
    model = es.TSNE(n_components, dof=100, init=start, perplexity=10, max_iter=300).fit(X)
    assert edge_share(model) < 0.2
    assert 0 < model.kl_divergence_ < 0.55 * np.log(len(X))


def check_sound(model, name, narrowest=3, highest=0.5):
    X, groups = AWKWARD[name]()
    model.fit(X)
    points, n_distinct = model.embedding_, len(np.unique(X, axis=0))
    assert narrowest < np.ptp(points) < 3000
    assert 0 <= model.kl_divergence_ < highest * np.log(n_distinct)
    assert len(np.unique(points, axis=0)) >= 0.99 * n_distinct
    assert edge_share(model) < (0.6 if n_distinct > 30 else 0.9)
    if groups is not None:
        assert oracle.purity(points, groups) > 0.98
    places = model.transform(X[:40] + 1e-3)
    assert np.median(np.linalg.norm(places - points[:40], axis=1)) < 0.25 * np.ptp(points)


@pytest.mark.parametrize("n_levels", [4, 8, 60, 150])
def test_the_levels_of_one_category_are_spread_out(n_levels):
    points = es.TSNE().fit_transform(np.eye(n_levels).repeat(3, axis=0))[::3]
    assert np.ptp(points) > 1
    assert pdist(points).min() > 0


def test_the_corners_of_a_box_are_four_spots():
    gaps = pdist(es.TSNE().fit_transform(AWKWARD["box corners"]()[0])[::50])
    assert gaps.min() > 0.2 * gaps.max() > 1
    assert set(np.argsort(gaps)[:2]) == {0, 5}


@pytest.mark.parametrize(
    ("n", "parameters"),
    [
        (200, {"n_components": 1}),
        (100, {"exaggeration": 4}),
        (100, {"exaggeration": 1e9, "dof": 0.1}),
        (100, {"exaggeration": 1e9, "dof": 100}),
        (100, {"exaggeration": 4, "early_exaggeration": 1}),
        (100, {"exaggeration": 1e9}),
        (100, {"early_exaggeration": 1e9}),
        (100, {"early_exaggeration": 1e-9}),
        (100, {"perplexity": 80}),
        (100, {"init": np.zeros((100, 2))}),
    ],
)
def test_strong_attraction_does_not_collapse_the_map(n, parameters):
    points = es.TSNE(**parameters).fit_transform(DIGITS[:n])
    assert np.ptp(points, axis=0).min() > 1
    assert trustworthiness(DIGITS[:n], points) > 0.9


@pytest.mark.parametrize("mesh_from", [0, 10**9])
@pytest.mark.parametrize(
    "parameters",
    [
        {"perplexity": 1},
        {"perplexity": 99},
        {"max_iter": 1},
        {"dof": 0.1},
        {"dof": 100},
        {"n_components": 3, "learning_rate": 1e9, "max_iter": 60},
        {"learning_rate": 1e-9},
        {"learning_rate": 1e9, "max_iter": 60},
        {"exaggeration": 1e-9, "max_iter": 60},
        {"learning_rate": 1e9, "exaggeration": 1e9, "early_exaggeration": 1e9, "max_iter": 60},
    ],
    ids=str,
)
def test_extreme_parameters_give_finite_maps_and_true_divergences(
    parameters, mesh_from, monkeypatch
):
    monkeypatch.setattr("entroscale.embedding._repulsion._MESH_FROM", mesh_from)
    model = es.TSNE(**parameters).fit(DIGITS[:100])
    divergence = oracle.kl_divergence(model.graph_.affinity, model.embedding_, model.dof)
    assert model.kl_divergence_ == pytest.approx(divergence, rel=0.05, abs=1e-3)
    assert np.isfinite(model.transform(DIGITS[100:110])).all()


@pytest.mark.parametrize("damage", [lambda points: points * np.nan, lambda points: points[1:]])
def test_an_edited_map_is_checked_before_rows_are_placed(damage):
    model = es.TSNE(max_iter=5).fit(DIGITS[:50])
    model.embedding_ = damage(model.embedding_)
    with pytest.raises(ValueError, match="embedding_"):
        model.transform(DIGITS[50:60])
