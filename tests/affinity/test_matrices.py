import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from entroscale._core.threads import Workers
from entroscale.affinity import _matrices, conditional_matrix, symmetric_matrix


@pytest.fixture(autouse=True, params=[0, 2**18], ids=["kernels", "small"])
def few_entries(request, monkeypatch):
    monkeypatch.setattr(_matrices, "_FEW_ENTRIES", request.param)


def random_edges(n, k, dtype):
    """Give edges with hubs, mutual pairs, zeros and padding."""
    rng = np.random.default_rng(n)
    steps = rng.permuted(np.tile(np.arange(1, min(n, 3 * k)), (n, 1)), axis=1)[:, :k]
    origins = np.where(rng.random(n) < 0.3, 0, np.arange(n) - k)
    indices = ((origins[:, None] + steps) % n).astype(np.int32)
    indices[rng.random((n, k)) < 0.1] = -1
    indices[n // 2] = -1
    weights = np.where((indices < 0) | (rng.random((n, k)) < 0.1), 0, rng.random((n, k)))
    return indices, weights.astype(dtype)


def by_scipy(indices, weights):
    rows, columns = np.nonzero(weights)
    n = len(indices)
    return sparse.csr_array((weights[rows, columns], (rows, indices[rows, columns])), (n, n))


def assert_same_arrays(actual, expected):
    expected.sort_indices()
    assert actual.shape == expected.shape
    assert_array_equal(actual.indptr, expected.indptr)
    assert_array_equal(actual.indices, expected.indices)
    assert_array_equal(actual.data, expected.data, strict=True)


@pytest.mark.parametrize(("n", "k"), [(2, 1), (40, 39), (5000, 50), (1200, 1199), (70_000, 1)])
@pytest.mark.parametrize(("dtype", "n_jobs"), [(np.float32, 1), (np.float64, 3)])
def test_matrices_are_scipys_bit_for_bit(n, k, dtype, n_jobs):
    indices, weights = random_edges(n, k, dtype)
    expected = by_scipy(indices, weights)
    assert_same_arrays(conditional_matrix(indices, weights, n, n_jobs), expected)
    symmetric = symmetric_matrix(indices, weights, n_jobs)
    assert_same_arrays(symmetric, (expected + expected.T) * 0.5)
    assert symmetric.indices.dtype == symmetric.indptr.dtype == np.int32


@pytest.mark.parametrize("n_passes", [2, 5])
def test_rows_in_several_passes_are_those_of_the_matrix(n_passes):
    indices, weights = random_edges(3000, 70, np.float32)
    with Workers(2) as workers:
        batches = _matrices.symmetric_rows(indices, weights.__getitem__, workers, n_passes)
        parts = [[array.copy() for array in part] for batch in batches for part in batch]
    matrix = symmetric_matrix(indices, weights)
    expected = np.diff(matrix.indptr), matrix.indices, matrix.data
    for arrays, whole in zip(zip(*parts, strict=True), expected, strict=True):
        assert_array_equal(np.concatenate(arrays), whole)


def test_a_weight_that_halves_to_zero_is_left_out():
    weights = np.array([[1, 1e-45], [1, 1e-45], [0, 0]], np.float32)
    indices = np.array([[1, 2], [0, 2], [0, 1]], np.int32)
    assert_array_equal(symmetric_matrix(indices, weights).data, [1, 1])


def test_no_weights_give_an_empty_matrix():
    indices, weights = np.full((3, 2), -1, np.int32), np.zeros((3, 2))
    assert (
        symmetric_matrix(indices, weights).nnz == conditional_matrix(indices, weights, 3).nnz == 0
    )


def test_columns_past_32_bits():
    matrix = conditional_matrix(np.array([[2**33, 5]]), np.array([[0.25, 0.75]]), 2**34)
    assert_array_equal(matrix.indices, [5, 2**33])
    assert_array_equal(matrix.data, [0.75, 0.25])


def test_more_edges_than_the_narrow_index_holds(monkeypatch):
    monkeypatch.setattr(_matrices, "_INT32_LIMIT", 1000)
    monkeypatch.setattr(_matrices, "_MOST_TASKS", 2)
    indices, weights = random_edges(900, 300, np.float64)
    expected = by_scipy(indices, weights)
    assert_same_arrays(symmetric_matrix(indices, weights), (expected + expected.T) * 0.5)


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_out_of_range_never_reaches_a_kernel(index):
    indices, weights = np.array([[1], [2], [index]], np.int32), np.ones((3, 1))
    with pytest.raises(ValueError, match="from 0 to 2"):
        symmetric_matrix(indices, weights)
    with pytest.raises(ValueError, match="from 0 to 2"):
        conditional_matrix(indices, weights, 3)
