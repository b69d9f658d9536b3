from collections import Counter

import numba
import numpy as np
import pytest

import entroscale as es
from entroscale._core.arrays import padded_zeros
from entroscale.neighbors.dense import _tiles


def curved_sheet(n, seed=0):
    """Twelve hidden dimensions, bent through 96 columns."""
    hidden = np.random.default_rng(seed).normal(size=(n, 12))
    return np.tanh(hidden @ np.random.default_rng(9).normal(size=(12, 96)) / 4).astype(np.float32)


def true_recall(found, exact):
    """Match the two lists of distances one to one, so that ties count once."""
    pairs = zip(found.distances.tolist(), exact.distances.tolist(), strict=True)
    return sum((Counter(a) & Counter(b)).total() for a, b in pairs) / exact.distances.size


@pytest.mark.parametrize("queries", [None, curved_sheet(5000, seed=1)])
def test_the_reported_recall_is_the_true_one(queries):
    X = curved_sheet(15_000)
    found = es.nearest_neighbors(X, 15, queries=queries, method="approximate")
    recall = true_recall(found, es.nearest_neighbors(X, 15, queries=queries, method="exact"))
    assert found.method == "approximate"
    assert 0.99 <= recall < 1
    assert found.recall == pytest.approx(recall, abs=0.004)
    asked = (X if queries is None else queries)[::50, None].astype(np.float64)
    distances = np.linalg.norm(X[found.indices[::50]] - asked, axis=2)
    np.testing.assert_allclose(found.distances[::50], distances, rtol=1e-13)


def test_structureless_rows_still_reach_the_recall():
    X = np.random.default_rng(0).normal(size=(6000, 64))
    found = es.nearest_neighbors(X, 15, method="approximate")
    assert true_recall(found, es.nearest_neighbors(X, 15)) >= 0.99


def test_a_tie_with_the_last_neighbour_does_not_hide_a_nearer_one_that_was_missed():
    random = np.random.default_rng(0)
    X = np.hstack([np.eye(12, dtype=np.float32)[random.integers(12, size=15_000)] for _ in "abcde"])
    found = es.nearest_neighbors(X, 15, method="approximate")
    recall = true_recall(found, es.nearest_neighbors(X, 15))
    assert recall >= 0.99
    assert found.recall == pytest.approx(recall, abs=0.004)


def test_auto_is_exact_up_to_100_000_rows_and_then_says_which():
    X = curved_sheet(100_001)
    queries = curved_sheet(4000, seed=1)
    exact = es.nearest_neighbors(X[:-1], 5, queries=queries)
    assert (exact.method, exact.recall) == ("exact", 1.0)
    assert es.nearest_neighbors(X, 5, queries=queries).method == "approximate"


@pytest.mark.skipif(_tiles.exact_bits(50) == 32, reason="this processor has no integer panels")
@pytest.mark.parametrize("n_columns", [24, 33, 50, 700])
@pytest.mark.parametrize("bits", [8, 16])
def test_integer_products_are_those_of_the_rounded_vectors_even_at_the_extremes(n_columns, bits):
    random = np.random.default_rng(0)
    vectors = padded_zeros(_tiles.PANEL, n_columns)
    vectors[:, :n_columns] = random.normal(size=(_tiles.PANEL, n_columns))
    vectors[:4, 2:] = 0  # All of the length in one pair is the worst case for 16-bit sums.
    vectors[:4, :2] = [[1, 1], [-1, -1], [1, 0], [-1, 0]]
    squares = np.square(vectors, dtype=np.float64).sum(axis=1)
    out = padded_zeros(_tiles.TILE_ROWS, _tiles.PANEL)
    panels, left = _tiles.empty_panels(_tiles.PANEL, n_columns, bits), vectors[: len(out)].copy()
    _products(left, vectors.copy(), squares, panels, bits, out)

    def rounded(length):
        units = np.sqrt(squares)[:, None] / length
        return np.rint(vectors / units) * units

    queries, points = map(rounded, (105, 126) if bits == 8 else (32_760, 32_760))
    np.testing.assert_allclose(out, queries[: len(out)] @ points.T, rtol=1e-5, atol=3e-3)


@numba.njit
def _products(left, points, squares, panels, bits, out):
    for slot in range(len(points)):
        _tiles.put_point(panels, bits, slot, points[slot], squares[slot], 1.0, 0.0)
    _tiles.multiply_rows(left, squares[: len(left)], panels, bits, out, 1.0)


def test_neighbours_too_close_for_8_bits_are_found_in_full_lists():
    random = np.random.default_rng(0)
    X = curved_sheet(20_000)
    X[:4000] = X[:100].repeat(40, axis=0) + 1e-4 * random.normal(size=(4000, 96))
    found = es.nearest_neighbors(X, 15, method="approximate")
    exact = es.nearest_neighbors(X, 15)
    assert (found.indices >= 0).all()
    assert (found.indices != np.arange(len(X))[:, None]).all()
    assert true_recall(found, exact) >= 0.99
    assert (found.distances[:4000] <= exact.distances[:4000, -1:]).mean() >= 0.97
