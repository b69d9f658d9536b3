"""Tails, callbacks, stopping rules, and scikit-learn's other arguments."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, minkowski, pdist
from sklearn import manifold
from sklearn.datasets import load_digits

import entroscale as es
from tests.embedding import oracle

DIGITS, DIGIT = load_digits(return_X_y=True)
ROWS = DIGITS[:200]


@pytest.mark.parametrize("dof", [0.5, 3])
def test_other_tails_give_as_good_a_map_as_opentsnes(dof):
    import openTSNE

    ours = es.TSNE(dof=dof).fit(ROWS)
    theirs = np.asarray(openTSNE.TSNE(dof=dof, random_state=0).fit(ROWS))
    divergence = oracle.kl_divergence(ours.graph_.affinity, ours.embedding_, dof)
    assert ours.kl_divergence_ == pytest.approx(divergence, rel=1e-4)
    assert divergence <= 1.01 * oracle.kl_divergence(ours.graph_.affinity, theirs, dof)


def test_a_heavier_tail_parts_the_clusters_further():
    maps = [es.TSNE(dof=dof).fit_transform(ROWS) for dof in (0.5, 1, 10)]
    sizes = [pdist(points[DIGIT[:200] == 0]).mean() / pdist(points).mean() for points in maps]
    assert sizes == sorted(sizes)


def test_a_callback_sees_the_map_form():
    seen, rows = [], np.vstack([ROWS, ROWS[:3]])
    model = es.TSNE(max_iter=60, callback=lambda *call: seen.append(call)).fit(rows)
    steps, divergences, maps = zip(*seen, strict=True)
    assert steps == (25, 50, 60)
    assert divergences[-1] == model.kl_divergence_
    np.testing.assert_array_equal(maps[-1], model.embedding_)
    affinity = model.graph_.affinity[:200, :200]
    assert divergences[0] == pytest.approx(oracle.kl_divergence(affinity, maps[0][:200]), rel=1e-4)


@pytest.mark.parametrize(("n", "n_components"), [(300, 2), (2300, 2), (4400, 3)])
def test_watching_changes_no_bit(n, n_components):
    graph = es.EntropicAffinity(5).fit(np.random.default_rng(0).normal(size=(n, 5)))
    plain = es.TSNE(n_components, max_iter=90, exaggeration=2)
    expected = plain.fit_transform(graph)
    plain.set_params(callback=lambda *call: call[2].fill(0), callback_every=1)
    np.testing.assert_array_equal(plain.fit_transform(graph), expected)


def test_a_callback_stops_the_fit(tmp_path):
    model = es.TSNE(dof=2, callback=lambda step, *_: step >= 300, callback_every=40).fit(ROWS)
    assert model.n_iter_ == 320
    divergence = oracle.kl_divergence(model.graph_.affinity, model.embedding_, 2)
    assert model.kl_divergence_ == pytest.approx(divergence, rel=1e-4)
    es.save(model, tmp_path / "map.npz")
    loaded = es.load(tmp_path / "map.npz")
    assert loaded.get_params() == model.get_params() | {"callback": None}
    assert (loaded.n_iter_, loaded.learning_rate_) == (320, 200 / 4)
    np.testing.assert_array_equal(loaded.transform(DIGITS[-9:]), model.transform(DIGITS[-9:]))


def test_an_error_in_a_callback_keeps_the_last_fit():
    model = es.TSNE(max_iter=5).fit(ROWS)
    with pytest.raises(ZeroDivisionError):
        model.set_params(callback=lambda *_: 1 / 0).fit(ROWS[:50])
    assert len(model.embedding_) == 200


def test_a_short_gradient_stops_the_fit():
    maps = {}
    full = es.TSNE(callback=lambda step, _, points: maps.update({step: points}), callback_every=1)
    affinity = full.fit(ROWS).graph_.affinity
    checks = range(300, 750, 50)
    norms = np.array([np.linalg.norm(oracle.gradient(affinity, maps[at - 1])) for at in checks])
    for least in 1.02 * norms[3], 0.98 * norms[3], 1e9:
        model = es.TSNE(min_grad_norm=least).fit(ROWS)
        assert model.n_iter_ == next(
            (at for at, norm in zip(checks, norms, strict=True) if norm <= least), 750
        )
        np.testing.assert_array_equal(model.embedding_, maps[model.n_iter_])


def test_a_lack_of_progress_stops_the_fit():
    assert es.TSNE(n_iter_without_progress=0).fit(DIGITS[:600]).n_iter_ == 750
    start = es.TSNE(max_iter=30).fit_transform(ROWS)
    frozen = es.TSNE(n_iter_without_progress=100, learning_rate=1e-9, init=start)
    assert 450 <= frozen.fit(ROWS).n_iter_ < 750


def test_scikit_learns_defaults_are_all_taken():
    theirs = manifold.TSNE(random_state=0).fit(ROWS)
    ours = es.TSNE(**theirs.get_params()).fit(ROWS)
    assert {name for name in vars(theirs) if name.endswith("_") and name[0] != "_"} <= set(
        vars(ours)
    )
    assert oracle.purity(ours.embedding_, DIGIT[:200]) > 0.95


def test_the_exact_method_takes_all_pairs(monkeypatch):
    monkeypatch.setattr("entroscale.embedding._repulsion._MESH_FROM", 0)
    rows = ROWS[:120]
    ours, theirs = (
        kind(method="exact", perplexity=20, random_state=0).fit(rows)
        for kind in (es.TSNE, manifold.TSNE)
    )
    # scikit-learn's own figure shows that the two have the same P and the same Q.
    divergences = [
        oracle.kl_divergence(ours.graph_.affinity, each.embedding_) for each in (ours, theirs)
    ]
    assert divergences[0] == pytest.approx(ours.kl_divergence_, rel=1e-5)
    assert divergences[1] == pytest.approx(theirs.kl_divergence_, rel=1e-3)
    # So few rows have local minima far apart, so ours is compared within theirs.
    ours.set_params(init=theirs.embedding_, early_exaggeration=1)
    refined = oracle.kl_divergence(ours.graph_.affinity, ours.fit(rows).embedding_)
    assert refined < divergences[1]


def test_the_exact_method_takes_more_dimensions(tmp_path):
    model = es.TSNE(5, method="exact").fit(ROWS)
    assert model.kl_divergence_ < es.TSNE(method="exact").fit(ROWS).kl_divergence_
    es.save(model, tmp_path / "map.npz")
    places = es.load(tmp_path / "map.npz").transform(ROWS[:50] + 0.01)
    assert np.mean(DIGIT[cdist(places, model.embedding_).argmin(axis=1)] == DIGIT[:50]) > 0.95


WEIGHTS = np.linspace(1, 9, 64)


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [
        *(("minkowski", {"p": p}) for p in (1, 2, 3, np.inf)),
        ("minkowski", {"p": 2, "w": WEIGHTS}),
        ("seuclidean", {"V": WEIGHTS}),
        ("mahalanobis", {"VI": np.diag(WEIGHTS)}),
        (minkowski, {"p": 3}),
    ],
)
def test_a_metric_takes_its_parameters(metric, parameters):
    rows = ROWS[:40]
    model = es.TSNE(max_iter=5, metric=metric, metric_params=parameters).fit(rows)
    expected = np.sort(cdist(rows, rows, metric, **parameters))[:, 1:]
    np.testing.assert_allclose(model.graph_.neighbors.distances, expected, rtol=1e-6)
    np.testing.assert_array_equal(model.transform(rows[:3]), model.embedding_[:3])
