"""Awkward data must take about the work of ordinary data, counted in pairs compared."""

import numpy as np
import pytest
from sklearn.neighbors import KDTree

import entroscale as es
from entroscale.neighbors import _other_metrics
from entroscale.neighbors.dense import _cell_search as _dense

N = 8000
X = np.random.default_rng(0).normal(size=(N, 3))


@pytest.fixture
def pairs(monkeypatch):
    counts, scan = [], _dense.scan
    monkeypatch.setattr(_dense, "scan", lambda *args, **named: counts.append(scan(*args, **named)))
    return counts


@pytest.mark.parametrize("value", [-9999, 1e20, 9.97e36])
@pytest.mark.parametrize("step", [N, 200, 3, 1])
def test_fill_values_do_not_stop_the_pruning(pairs, value, step):
    es.nearest_neighbors(X, 10)
    ordinary, filled = pairs.pop(), np.column_stack([X, np.zeros(N)])
    filled[::step, 3] = value
    es.nearest_neighbors(filled, 10)
    assert sum(pairs) < 2 * ordinary < N * N / 2


def test_one_far_query_does_not_slow_the_others(pairs):
    queries = X + 0.1
    es.nearest_neighbors(X, 10, queries=queries)
    ordinary, queries[0, 0] = pairs.pop(), 9.97e36
    es.nearest_neighbors(X, 10, queries=queries)
    assert sum(pairs) < 2 * ordinary


def test_a_tree_does_not_list_every_copy_for_each(monkeypatch):
    listed = []

    class CountingTree(KDTree):
        def query(self, queries, k):
            listed.append(len(queries) * k)
            return super().query(queries, k)

    monkeypatch.setitem(_other_metrics._TREES, "manhattan", CountingTree)
    found = es.nearest_neighbors(X * (np.arange(N) % 3 > 0)[:, None], 10, metric="manhattan")
    assert found.indices[-2].tolist() == list(range(0, 30, 3))
    assert 0 < sum(listed) < 20 * N
