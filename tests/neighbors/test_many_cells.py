"""What only millions of rows would reach, brought within reach by small cells."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial import KDTree

import entroscale as es
from entroscale.neighbors.dense import _cells, _kmeans, _planes

HIDDEN = np.random.default_rng(0).normal(size=(40_000, 6))
X = HIDDEN @ np.linalg.qr(np.random.default_rng(1).normal(size=(32, 6)))[0].T
TRUE_DISTANCES, TRUE_INDICES = (each[:, 1:] for each in KDTree(HIDDEN).query(HIDDEN, 11))


@pytest.fixture(autouse=True)
def measured(monkeypatch):
    """The number of planes that each pass over the index measures."""
    sizes, measure = [], _planes._measure
    monkeypatch.setattr(_cells, "_cell_size", lambda *_: 16)
    monkeypatch.setattr(_planes, "_PAIRS_PER_PASS", 1 << 18)
    monkeypatch.setattr(_planes, "_measure", lambda *a: sizes.append(a[3].size) or measure(*a))
    return sizes


def test_cells_found_by_regions_give_the_exact_neighbours():
    np.testing.assert_array_equal(es.nearest_neighbors(X, 10).indices, TRUE_INDICES)


def test_an_approximate_search_measures_few_planes_and_keeps_its_recall(measured):
    found = es.nearest_neighbors(X, 10, method="approximate")
    recall = (found.distances <= TRUE_DISTANCES[:, -1:] * (1 + 1e-9)).mean()
    assert 0.99 <= recall < 1
    assert found.recall == pytest.approx(recall, abs=0.004)
    assert sum(measured) < 0.4 * (len(X) // 16) ** 2


def test_neither_threads_nor_earlier_searches_change_an_approximate_answer():
    index = es.NeighborIndex(X, method="approximate", n_jobs=3)
    index.search(10, X[:1000])
    alone = es.nearest_neighbors(X, 10, method="approximate", n_jobs=1)
    np.testing.assert_array_equal(index.search(10).indices, alone.indices)


def test_planes_wait_for_their_queries_and_threads_may_ask_at_once(measured):
    index = es.NeighborIndex(X, n_jobs=1)
    index.search(11, X[:1])
    assert sum(measured) < 0.2 * (len(X) // 16) ** 2
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda rows: index.search(11, rows).indices, np.split(X[:4000], 40))
    np.testing.assert_array_equal(np.vstack(list(parts))[:, 1:], TRUE_INDICES[:4000])


def test_rows_that_k_means_cannot_part_end_its_regions(monkeypatch):
    monkeypatch.setattr(_kmeans, "_MOST_CENTRES", 64)
    rows = np.random.default_rng(0).normal(size=(3000, 3)) * 1e-60
    rows[0] = 1
    expected = KDTree(rows[1:] * 1e60).query(rows[1:] * 1e60, 4)[1][:, 1:] + 1
    np.testing.assert_array_equal(es.nearest_neighbors(rows, 3).indices[1:], expected)
