import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import entroscale as es
from tests.neighbors.oracle import assert_nearest

X = np.random.default_rng(0).normal(size=(100, 3)) * [1, 10, 100]


def test_the_columns_of_queries_are_matched_by_name():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    index = pickle.loads(pickle.dumps(es.NeighborIndex(frame)))
    assert_nearest(index.search(5, frame[["c", "a", "b"]]), X, X)
    assert_nearest(index.search(5, X), X, X)
    assert_nearest(es.nearest_neighbors(frame, 5, queries=frame[["b", "a", "c"]]), X, X)
    with pytest.raises(ValueError, match=r"queries .* lacks 'c' and has the unknown 'd'"):
        index.search(5, frame.rename(columns={"c": "d"}))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_no_edit_of_an_index_reaches_its_search(form):
    index = es.NeighborIndex(form(X))
    index.search(5)
    for name, value in ("rows", np.eye(500)), ("metric", "cosine"):
        with pytest.raises(AttributeError, match=name):
            setattr(index, name, value)
    rows = index.rows
    for array in [rows] if form is np.asarray else [rows.data, rows.indices, rows.indptr]:
        with pytest.raises(ValueError, match="read-only"):
            array += 10**9
    if form is not np.asarray:
        rows.indices = rows.indices + 10**9
    assert_nearest(index.search(5, index.rows), X, X)
    index.method = "fast"
    with pytest.raises(ValueError, match="method must be one of"):
        index.search(5)


def test_edited_neighbours_are_checked_again():
    found = es.nearest_neighbors(X, 15)
    found.indices[:] += 10**9
    with pytest.raises(ValueError, match="a neighbour is a row number from 0 to 99"):
        es.EntropicAffinity(5).fit(found)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
def test_a_damaged_sparse_matrix_is_refused(form, metric):
    matrix = form(abs(X @ X.T))
    matrix.indptr[-1] = 0
    with pytest.raises(ValueError, match="damaged sparse matrix"):
        es.EntropicAffinity(5, metric=metric).fit(matrix)
