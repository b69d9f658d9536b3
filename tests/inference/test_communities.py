"""The Leiden method on given weights, against igraph and SciPy."""

import random

import igraph
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

import entroscale as es
from entroscale._core.threads import Workers
from entroscale.inference import leiden_communities
from entroscale.inference.communities import _network
from entroscale.inference.communities._ladder import adjusted_rand


def adjacency(graph):
    return graph.get_adjacency_sparse().astype(float)


def with_loops():
    weights = sparse.random(300, 300, 0.02, random_state=0, format="csr")
    return weights + weights.T + sparse.diags(np.arange(300.0) % 7)


GRAPHS = {
    "karate club": lambda: adjacency(igraph.Graph.Famous("Zachary")),
    "digits": lambda: es.EntropicAffinity(10).fit(load_digits().data).affinity_,
    "lattice": lambda: adjacency(igraph.Graph.Lattice([40, 40], circular=False)),
    "hubs": lambda: adjacency(igraph.Graph.Barabasi(2000, 3)),
    "sparse and in pieces": lambda: adjacency(igraph.Graph.Erdos_Renyi(2000, m=2200)),
    "loops": with_loops,
}


@pytest.fixture(params=GRAPHS, scope="module")
def weights(request):
    random.seed(0)
    return GRAPHS[request.param]()


def modularity(weights, labels, resolution=1):
    members = np.eye(max(labels) + 1)[labels]
    shares = members.T @ (weights @ members) / weights.sum()
    return shares.trace() - resolution * (shares.sum(axis=0) ** 2).sum()


def assert_connected(weights, labels):
    edges = weights.tocoo()
    edges.data = edges.data * (labels[edges.row] == labels[edges.col])
    edges.eliminate_zeros()
    assert connected_components(edges)[0] == labels.max() + 1


@pytest.mark.parametrize("resolution", [0.2, 1, 5])
def test_communities_are_connected_and_as_good_as_igraphs(weights, resolution):
    upper = sparse.triu(weights, 1).tocoo()
    graph = igraph.Graph(weights.shape[0], np.column_stack([upper.row, upper.col]))
    options = {"weights": upper.data.tolist(), "node_weights": weights.sum(axis=1).A1.tolist()}
    ours, theirs = [], []
    for seed in range(4):
        labels, _ = leiden_communities(weights, resolution, random_state=seed)
        assert_connected(weights, labels)
        ours.append(modularity(weights, labels, resolution))
        random.seed(seed)
        found = graph.community_leiden("CPM", resolution=resolution / weights.sum(), **options)
        theirs.append(modularity(weights, found.membership, resolution))
    assert np.mean(ours) > np.mean(theirs) - 0.002


def test_no_node_gains_by_moving_once_the_passes_change_nothing(weights):
    labels, _ = leiden_communities(weights, n_passes=-1)
    volumes, members = weights.sum(axis=1).A1, np.eye(labels.max() + 1)[labels]
    links = weights @ members - weights.diagonal()[:, None] * members
    others = volumes @ members - volumes[:, None] * members
    gains = links - volumes[:, None] * others / volumes.sum()
    assert (gains.max(axis=1) <= gains[np.arange(len(labels)), labels] + 1e-4 * volumes).all()


def test_same_bits_for_any_threads_and_blocks(weights, monkeypatch):
    expected, _ = leiden_communities(weights, n_jobs=1)
    monkeypatch.setattr(_network, "_LEAST_BLOCK_EDGES", 64)
    for n_jobs in 2, 7:
        np.testing.assert_array_equal(leiden_communities(weights, n_jobs=n_jobs)[0], expected)


def test_aggregation_is_a_product_with_the_members(weights):
    labels = np.random.default_rng(0).permutation(weights.shape[0]) % 9
    network = _network.aggregated(
        _network.network_of(weights), labels.astype(np.uint32), Workers(1)
    )
    members = np.eye(9)[labels]
    np.testing.assert_allclose(
        _network.matrix_of(network).toarray(), members.T @ (weights @ members), atol=1e-3
    )


def test_units_and_direction_do_not_matter():
    weights = GRAPHS["karate club"]()
    expected, _ = leiden_communities(weights)
    for same in weights * 1e-300, weights * 1e300, sparse.triu(weights), weights.toarray() > 0:
        np.testing.assert_array_equal(leiden_communities(same)[0], expected)


@pytest.mark.parametrize("resolution", [1, "auto"])
@pytest.mark.parametrize("n", [1, 5])
def test_nodes_with_no_edges_stand_alone(n, resolution):
    assert sorted(leiden_communities(np.zeros((n, n)), resolution)[0]) == list(range(n))


@pytest.mark.parametrize("bad", [np.ones((2, 3)), -np.ones((2, 2)), np.full((2, 2), np.nan)])
def test_bad_weights_are_refused(bad):
    with pytest.raises(ValueError, match="weights must be"):
        leiden_communities(bad)


@pytest.mark.parametrize("n_labels", [1, 3, 200])
def test_adjusted_rand_counts_each_item_by_its_size(n_labels):
    rng = np.random.default_rng(0)
    first, sizes = rng.integers(0, n_labels, 300), rng.integers(1, 5, 300)
    second = np.where(rng.random(300) < 0.3, rng.permutation(first), first)
    expected = adjusted_rand_score(first.repeat(sizes), second.repeat(sizes))
    assert adjusted_rand(first, np.array([second, first]), sizes) == pytest.approx([expected, 1])
