import faiss
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsTransformer, NearestNeighbors, kneighbors_graph

import entroscale as es
from entroscale.neighbors._given import given_neighbors

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 4))
GRID = RNG.integers(0, 4, (400, 3))  # Ties and duplicates.


def brute_force(distances, k, own=True):
    distances = np.where(np.eye(*distances.shape, dtype=bool) & own, np.inf, distances)
    indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    nearest = np.take_along_axis(distances, indices, 1)
    return np.where(nearest < np.inf, indices, -1), nearest


def assert_neighbors(source, k, expected, rtol=0, **options):
    neighbors, _ = given_neighbors(source, k, **options)
    assert_array_equal(neighbors.indices, expected[0])
    assert_allclose(neighbors.distances, expected[1], rtol=rtol)
    assert (neighbors.indices.dtype, neighbors.distances.dtype) == (np.int32, np.float64)


@pytest.mark.parametrize("rows", [X, GRID])
@pytest.mark.parametrize("k", [1, 20, 399, None])
def test_a_dense_matrix_breaks_ties_by_row_number(rows, k):
    distances = cdist(rows, rows)
    assert_neighbors(distances, k, brute_force(distances, k or 399))
    assert_neighbors(distances[:7], k, brute_force(distances[:7], k, False), n_points=400)


def test_the_diagonal_is_ignored_and_inf_is_missing():
    distances = np.where(RNG.random((400, 400)) < 0.95, np.inf, cdist(X, X))
    np.fill_diagonal(distances, RNG.random(400) * 5)
    assert_neighbors(distances, 20, brute_force(distances, 20))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil"])
def test_uneven_sparse_rows_keep_their_explicit_zeros(form):
    distances, stored = cdist(GRID, GRID), RNG.random((400, 400)) < 0.05
    stored[3], stored[4] = True, False
    matrix = sparse.coo_array((distances[stored], np.nonzero(stored)), stored.shape).asformat(form)
    assert_neighbors(matrix, 25, brute_force(np.where(stored, distances, np.inf), 25))


def test_lists_that_are_shuffled_padded_and_repeat_a_neighbour():
    indices, distances = brute_force(cdist(GRID, GRID), 20)
    extra_indices = np.c_[np.arange(400), indices[:, 3], np.full((400, 3), -1)]
    extra_distances = np.c_[np.zeros(400), distances[:, 3], np.tile([3e38, np.nan, -1], (400, 1))]
    order = RNG.permuted(np.tile(np.arange(25), (400, 1)), axis=1)
    given = es.Neighbors(
        np.take_along_axis(np.c_[indices, extra_indices], order, 1),
        np.take_along_axis(np.c_[distances, extra_distances], order, 1),
    )
    before = given.indices.copy()
    assert_neighbors(given, None, (indices, distances))
    assert_neighbors(given, 7, (indices[:, :7], distances[:, :7]))
    assert_array_equal(given.indices, before)


def test_scikit_learns_forms():
    expected = brute_force(cdist(X, X), 20)
    distances, indices = NearestNeighbors(n_neighbors=21).fit(X).kneighbors(X)
    assert_neighbors(es.Neighbors(indices.astype(np.uint64), distances), None, expected, 1e-12)
    assert_neighbors(kneighbors_graph(X, 20, mode="distance"), None, expected, 1e-12)
    matrix = KNeighborsTransformer(n_neighbors=20).fit_transform(X)
    before = matrix.indices.copy()
    assert_neighbors(matrix, None, expected, 1e-12)
    assert_array_equal(matrix.indices, before)


def test_faiss_with_short_rows():
    rows = X.astype(np.float32)
    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(4), 4, 10)
    index.train(rows)
    index.add(rows)
    squared, indices = index.search(rows, 61)
    assert (indices < 0).any()
    graph = es.EntropicAffinity(5, n_neighbors="all")
    graph.fit(es.Neighbors(indices, np.sqrt(squared.clip(0))))
    assert graph.conditional_.dtype == np.float32
    assert_allclose(graph.conditional_.sum(axis=1), 1, rtol=1e-6)
    assert_array_equal((graph.neighbors_.indices >= 0).sum(axis=1), (indices >= 0).sum(axis=1) - 1)


def test_short_rows_are_reported():
    lengths = np.arange(9, -1, -1)[:, None]
    distances = cdist(X[:10], X[:10])
    matrix = sparse.csr_array(distances * (distances.argsort().argsort() <= lengths))
    with pytest.warns(es.PerplexityWarning, match=r"3 of 10 rows \(FEW_NEIGHBORS\)"):
        graph = es.EntropicAffinity(3, metric="precomputed").fit(matrix)
    assert_allclose(graph.conditional_.toarray().sum(axis=1), [1] * 9 + [0])


def test_the_default_perplexity_suits_the_usual_row_not_the_longest():
    stored = kneighbors_graph(X, 15).toarray() > 0
    stored[0] = True
    graph = es.EntropicAffinity(metric="precomputed").fit(sparse.csr_array(cdist(X, X) * stored))
    assert (graph.perplexity_, graph.n_neighbors_) == (5, 90)
    assert not graph.calibration_.status.any()


def spoiled(value):
    distances = cdist(X, X)
    distances[350, 2] = value
    return distances


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (spoiled(-1), "row 350, column 2"),
        (spoiled(np.nan), "NaN at row 350, column 2"),
        (sparse.csr_array(spoiled(-1)), "row 350, column 2"),
        (es.Neighbors(np.ones((400, 400), int), spoiled(np.nan)), "row 350, column 2"),
        (X, "square"),
        (sparse.dia_array(np.ones((3, 3))), "CSR"),
        (sparse.csr_array((3, 3)), "has a neighbour other than itself"),
        (es.Neighbors([[1], [2]], [[1.0], [1.0]]), "holds 2 at row 1"),
        (es.Neighbors([[1], [-2]], [[1.0], [1.0]]), "holds -2 at row 1"),
        (es.Neighbors([[0.5], [0.5]], [[1], [0]]), "whole numbers"),
        (es.Neighbors([[1], [0]], [[1, 2], [1, 2]]), "shape"),
    ],
)
def test_bad_input_is_named(source, message):
    with pytest.raises(ValueError, match=message):
        given_neighbors(source, 5)


@pytest.mark.parametrize("half", [np.triu, np.tril])
def test_a_sparse_triangle_is_refused(half):
    X = np.random.default_rng(0).normal(size=(30, 2))
    with pytest.raises(ValueError, match="one triangle"):
        es.EntropicAffinity(metric="precomputed").fit(sparse.csr_array(half(cdist(X, X))))
