from collections import Counter

import numpy as np
import pytest

import entroscale as es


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
