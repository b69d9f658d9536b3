"""What a large graph does to save memory, tried on small ones."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_moons
from sklearn.metrics import adjusted_rand_score

import entroscale as es
from entroscale._core.threads import Workers
from entroscale.inference import _distinct, _locality, leiden_communities
from entroscale.inference.communities import _network, _sketch
from tests.awkward import AWKWARD, blobs
from tests.inference.test_communities import assert_connected, modularity

pytestmark = pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")
DIGITS = load_digits().data


@pytest.fixture(autouse=True)
def _all_graphs_are_large(monkeypatch):
    monkeypatch.setattr(_locality, "_LEAST_POINTS", 20)
    for module in _network, _locality:
        monkeypatch.setattr(module, "NEARBY", 128)


def sketched(graph, seed=0):
    network, nodes = _sketch.sketch(graph, np.random.default_rng(seed), Workers(1))
    assert sorted(nodes) == list(range(graph.n_points))
    return _network.matrix_of(network)[nodes][:, nodes], nodes


@pytest.mark.parametrize("n_neighbors", [8, 45])
def test_sketches_average_to_the_affinity(n_neighbors):
    graph = es.EntropicAffinity(7, n_neighbors=n_neighbors).fit(DIGITS[:300]).graph_
    sketches = [sketched(graph, seed)[0] for seed in range(100)]
    assert sketches[0].nnz < 300 * 25
    assert sketches[0].sum() == pytest.approx(300)
    assert abs(sum(sketches) / 100 - graph.affinity).max() < 0.005


def test_neighbours_get_nearby_numbers():
    graph = es.EntropicAffinity(5).fit(np.random.default_rng(0).random((5000, 2))).graph_
    nodes = sketched(graph)[1].astype(int)
    assert np.mean(abs(nodes[graph.neighbors.indices] - nodes[:, None]) < 256) > 0.75


def test_communities_are_as_good_as_those_of_the_whole_matrix():
    graph = es.EntropicAffinity(15).fit(DIGITS).graph_
    labels = es.Leiden(1).fit_predict(graph)
    assert_connected(graph.affinity, labels)
    whole, _ = leiden_communities(graph.affinity)
    assert modularity(graph.affinity, labels) > modularity(graph.affinity, whole) - 0.002


def test_levels_are_of_the_rows_and_the_same_on_any_threads():
    rows, groups = make_moons(3000, noise=0.07, random_state=0)
    model = es.Leiden(n_jobs=1).fit(rows)
    assert adjusted_rand_score(groups, model.labels_) > 0.99
    for level in model.levels_.T:
        assert np.mean(level == level[model.graph_.neighbors.indices[:, 0]]) > 0.95
    np.testing.assert_array_equal(es.Leiden(n_jobs=3).fit(rows).levels_, model.levels_)


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data(name):
    rows, groups = AWKWARD[name]()
    labels = es.Leiden().fit_predict(rows)
    assert np.bincount(labels).all()
    assert groups is None or adjusted_rand_score(groups, labels) == 1


def test_a_row_with_no_neighbour_stands_alone():
    found = es.nearest_neighbors(blobs(400)[0], 45)
    indices = np.where(found.indices == 399, -1, found.indices)
    indices[399] = -1
    labels = es.Leiden().fit_predict(es.Neighbors(indices, found.distances))
    assert np.bincount(labels).tolist() == [133, 133, 133, 1]


@pytest.mark.parametrize("make", [lambda: DIGITS, lambda: blobs(900, 9, 9)[0]])
def test_labels_spread_alike_in_any_order(make, monkeypatch):
    rows = make()
    labels = np.r_[0, 1, 2, 0, 1, 2, [-1] * (len(rows) - 6)]
    shares = es.LabelSpreading(tol=1e-6).fit(rows, labels).label_distributions_
    monkeypatch.undo()
    expected = es.LabelSpreading(tol=1e-6).fit(rows, labels).label_distributions_
    np.testing.assert_allclose(shares, expected, atol=1e-5)


def test_a_few_copies_share_an_answer_with_no_second_graph():
    picks = np.r_[np.arange(1500), 3, 3, 700]
    model = es.Leiden(30).fit(DIGITS[picks])
    assert _distinct.without_copies(model.graph_).graph is model.graph_
    np.testing.assert_array_equal(model.labels_, model.labels_[picks])
    spread = es.LabelSpreading().fit(model, np.r_[0, 1, [-1] * 1500, 2])
    np.testing.assert_array_equal(spread.label_distributions_, spread.label_distributions_[picks])
    assert spread.transduction_[700] == 2
