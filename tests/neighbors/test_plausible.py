import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel
from sklearn.neighbors import kneighbors_graph

import entroscale as es
from entroscale.neighbors._given import given_neighbors

RNG = np.random.default_rng(0)
X = load_digits().data[:300]
D, COSINES, KERNEL = cdist(X, X), cosine_similarity(X), rbf_kernel(X, gamma=1e-3)
LINKS, NEAR = kneighbors_graph(X, 10), kneighbors_graph(X, 10, mode="distance")
BOUGHT = sparse.random_array((60, 60), density=0.2, rng=0)
COPIES = X[np.maximum(np.arange(300) - 250, 0)]


def with_diagonal(matrix, value):
    return np.where(np.eye(len(matrix), dtype=bool), value, matrix)


def largest(matrix, k):
    indices = np.argsort(-matrix, axis=1)[:, :k]
    return es.Neighbors(indices, np.take_along_axis(matrix, indices, 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda M: largest(M, len(M))])
def test_one_minus_the_cosine_is_taken_with_its_rounding(form, dtype):
    distances = 1 - cosine_similarity(np.vstack([X[:100], 3 * X[:100]]).astype(dtype))
    assert distances.min() < 0
    found, _ = given_neighbors(form(distances), 5)
    expected, _ = given_neighbors(form(np.where(distances < 0, 1e-30, distances)), 5)
    assert found.distances.min() == 0 > distances.min()
    np.testing.assert_allclose(found.distances, expected.distances, atol=1e-29)


DISTANCES = {
    "squared": D**2,
    "diagonal of inf": with_diagonal(D, np.inf),
    "large diagonal": with_diagonal(D, 1e9),
    "cosine with a diagonal of 1": with_diagonal(1 - COSINES, 1),
    "capped": np.where(D < 35, D, 1e6),
    "asymmetric": D * RNG.lognormal(0, 0.3, D.shape),
    "random": with_diagonal(RNG.random(D.shape), 0),
    "mostly copies": cdist(COPIES, COPIES),
    "all equal": 1 - np.eye(50),
    "hops": shortest_path(LINKS, directed=False, unweighted=True),
    "hops between two kinds": shortest_path(
        sparse.block_array([[None, BOUGHT], [BOUGHT.T, None]]).tocsr(), unweighted=True
    ),
    "sparse": NEAR,
    "sparse, symmetric and squared": NEAR.maximum(NEAR.T).power(2),
}


@pytest.mark.parametrize("name", DISTANCES)
def test_distances_of_any_kind_are_taken(name):
    matrix = DISTANCES[name]
    dense = np.where(matrix.toarray(), matrix.toarray(), np.inf) if "sparse" in name else matrix
    found, _ = given_neighbors(matrix, 5)
    np.testing.assert_array_equal(found.distances, np.sort(with_diagonal(dense, np.inf))[:, :5])


MISTAKES = {
    "cosines": (COSINES, "similarities"),
    "few cosines": (COSINES[:5, :5], "similarities"),
    "sparse cosines": (sparse.csr_array(COSINES), "similarities"),
    "lists of cosines": (largest(COSINES, 10), "similarities"),
    "correlations": (np.corrcoef(X - X.mean(axis=0)), "similarities"),
    "products": (X @ X.T, "similarities"),
    "kernel": (KERNEL, "similarities"),
    "kernel with no diagonal": (with_diagonal(KERNEL, 0), "similarities"),
    "weights": (LINKS.multiply(KERNEL**3).tocsr(), "similarities"),
    "connectivities": (LINKS, "connectivities"),
    "symmetric connectivities": ((LINKS + LINKS.T) / 2, "connectivities"),
    "dense connectivities": (LINKS.toarray(), "mostly 0"),
    "sparse distances made dense": (NEAR.toarray(), "mostly 0"),
    "triangle": (np.triu(D), "one triangle"),
    "square table": (RNG.random((50, 50)), "table of points"),
    "two sets": (cdist(X[:100], X[100:200]), "not symmetric"),
    "negative in small units": (-1e-9 * D, "Negative values"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_what_cannot_be_distances_is_named(name):
    matrix, message = MISTAKES[name]
    with pytest.raises(ValueError, match=message):
        es.EntropicAffinity(2, metric="precomputed").fit(matrix)


def test_a_graphs_own_weights_are_not_distances():
    graph = es.EntropicAffinity(10).fit(X)
    for weights in graph.affinity_, graph.conditional_:
        with pytest.raises(ValueError, match="similarities or weights"):
            given_neighbors(weights, 5)
