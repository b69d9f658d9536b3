import numpy as np
import pytest

import entroscale as es
from entroscale.neighbors.dense import _cell_search, _direct, _search


@pytest.mark.parametrize("n_columns", [3, 50, 1024, 1100])
def test_a_lone_query_gets_the_bits_that_it_gets_among_many(n_columns):
    X, queries = np.random.default_rng(0).normal(size=(2, 600, n_columns))
    many, one = (es.nearest_neighbors(X, 10, queries=asked) for asked in (queries, queries[:1]))
    np.testing.assert_array_equal(one.indices, many.indices[:1])
    np.testing.assert_array_equal(one.distances, many.distances[:1])


@pytest.fixture
def nothing_compiled(monkeypatch):
    """A first run, in which each scan is counted."""
    scans, scan = [], _cell_search.scan
    monkeypatch.setattr(
        _cell_search, "scan", lambda *a, **named: scans.append(1) or scan(*a, **named)
    )
    monkeypatch.setattr(_search, "is_scan_compiled", lambda: False)
    monkeypatch.setattr(_direct, "_patience", 1 << 31)
    return scans


@pytest.mark.parametrize("fill", [0, 9.97e36])
def test_a_first_run_puts_off_the_index_for_a_while_and_no_bit_changes(nothing_compiled, fill):
    X = np.random.default_rng(0).normal(size=(2000, 300)).round(1)
    X[::7], X[::5, 0] = X[1], fill
    first = es.nearest_neighbors(X, 20)
    assert not nothing_compiled
    second = es.nearest_neighbors(X, 20)
    assert nothing_compiled
    np.testing.assert_array_equal(first.indices, second.indices)
    np.testing.assert_array_equal(first.distances, second.distances)


def test_an_approximate_answer_does_not_depend_on_what_is_compiled(nothing_compiled):
    es.nearest_neighbors(np.random.default_rng(0).normal(size=(4000, 8)), 5, method="approximate")
    assert nothing_compiled
