import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import entroscale as es
from entroscale.neighbors.dense import _direct
from tests.neighbors.oracle import assert_nearest, brute_force


@pytest.fixture(autouse=True, params=["cells", "direct"])
def _each_search(request, monkeypatch):
    """Take each search whatever the size, since both must be right on every input."""
    monkeypatch.setattr(_direct, "is_quicker", lambda *_: request.param == "direct")


def blobs(n=1500, d=12, seed=0):
    random = np.random.default_rng(seed)
    return 4 * random.normal(size=(15, d))[random.integers(15, size=n)] + random.normal(size=(n, d))


def with_first_row(X, value):
    X[0] = value
    return X


def with_spreads(ratio):
    return np.vstack([blobs(700) / ratio + 3, blobs(800, seed=1)])


def with_fills(share, *values):
    X, random = blobs(), np.random.default_rng(0)
    for column, value in enumerate(values):
        X[random.random(len(X)) < share, column] = value
    return X


HARD = {
    "tiny": blobs() * 1e-20,
    "tiny float32": (blobs() * 1e-20).astype(np.float32),
    "huge float32": (blobs() * 1e20).astype(np.float32),
    "squares overflow": blobs() * 1e200,
    "squares underflow": blobs() * 1e-200,
    "offset float32": (blobs() + 1e6).astype(np.float32),
    "offset float64": blobs() + 1e8,
    "constant column": np.column_stack([blobs(), np.full(1500, 1e9)]),
    "vast constant column": np.column_stack([blobs(600), np.full(600, 1e60)]),
    "far row": with_first_row(blobs(), 1e6),
    "fill value": with_first_row(blobs().astype(np.float32), 9.97e36),
    "common fill values": with_fills(0.3, 9.97e36, -1e30, 9.97e36).astype(np.float32),
    "rare fill values": with_fills(0.01, 9.97e36, 1e20, -9999),
    "adjacent fill values": with_fills(0.3, 1e37, np.nextafter(1e37, 0)),
    "two spreads": with_spreads(1e6),
    "two spreads float32": with_spreads(1e6).astype(np.float32),
    "heavy tails": np.random.default_rng(0).standard_t(0.5, (1500, 4)),
    "wide": np.random.default_rng(0).normal(size=(450, 2000)),
    "one column": blobs(d=1),
}


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("widened", [False, True])
def test_hard_inputs_give_the_brute_force_neighbours(name, widened):
    X = HARD[name]
    if widened:  # From 24 columns on, the products are of 16-bit integers.
        X = np.tile(X[:1100], -(-25 // X.shape[1]))
    assert_nearest(es.nearest_neighbors(X, 30), X)
    assert_nearest(es.nearest_neighbors(X[50:], 30, queries=X[:100]), X[50:], X[:100])


@pytest.mark.parametrize("seed", range(25))
def test_any_shape_gives_the_brute_force_neighbours(seed):
    random = np.random.default_rng(seed)
    n, d = int(2 * 900 ** random.random()), int(80 ** random.random())
    k = int((n - 1) ** random.random())
    X = blobs(n, d, seed).astype([np.float32, np.float64][seed % 2])
    assert_nearest(es.nearest_neighbors(X, k), X)


TIED = {
    "grid": np.indices((40, 40)).reshape(2, -1).T,
    "binary": np.random.default_rng(0).integers(2, size=(1500, 12)),
    "few values": np.random.default_rng(0).integers(3, size=(1500, 2)),
    "counts": np.random.default_rng(0).poisson(0.3, size=(1500, 8)),
    "one-hot": np.eye(500),
    "all equal": np.full((700, 3), 7),
    "all zero": np.zeros((50, 3)),
    "signed zeros": np.random.default_rng(0).choice([0.0, -0.0], size=(600, 10)),
}


@pytest.mark.parametrize("k", [1, 20, None])
@pytest.mark.parametrize("name", TIED)
def test_ties_go_to_the_lower_row(name, k):
    X = np.random.default_rng(1).permutation(TIED[name])
    for queries in None, X[:100] + np.eye(X.shape[1])[0]:
        found = es.nearest_neighbors(X, k or len(X) - (queries is None), queries=queries)
        indices, distances = brute_force(X, found.indices.shape[1], queries)
        np.testing.assert_array_equal(found.indices, indices)
        np.testing.assert_array_equal(found.distances, distances)


def test_rows_too_close_to_tell_apart_are_not_their_own_neighbours():
    X = np.column_stack([np.ones(400), np.arange(400) * 1e-200])
    found = es.nearest_neighbors(X, 5)
    assert (found.indices != np.arange(400)[:, None]).all()
    assert found.distances.max() < 1e-190


@pytest.mark.parametrize("factor", [0, 1e-30, 1e3, 1e30])
def test_queries_may_be_far_outside_the_rows(factor):
    X, queries = blobs(), blobs(40, seed=1) * factor
    assert_nearest(es.nearest_neighbors(X, 10, queries=queries), X, queries)


@pytest.mark.parametrize("X", [blobs(), with_fills(0.3, 9.97e36)])
def test_queries_may_hold_fill_values_that_the_rows_do_not(X):
    queries = X[:60] + 0.5
    queries[:5, 0] = 9.97e36, -9.97e36, 1e20, 1e5, 1e60
    index = es.NeighborIndex(X)
    whole = index.search(10, queries)
    assert_nearest(whole, X, queries)
    within = whole.distances[:, 4]
    found, inside = index.search(10, queries, within=within), whole.distances <= within[:, None]
    np.testing.assert_array_equal(found.indices, np.where(inside, whole.indices, -1))


def _memory_mapped(X, folder):
    np.save(folder / "rows.npy", X)
    return np.load(folder / "rows.npy", mmap_mode="r")


@pytest.mark.parametrize(
    "form",
    [
        lambda X, _: X.astype(np.float16),
        lambda X, _: X.astype(np.uint8),
        lambda X, _: X.astype(">f4"),
        lambda X, _: X > 20,
        lambda X, _: np.asfortranarray(X),
        lambda X, _: X[::2, ::2],
        lambda X, _: X.tolist(),
        lambda X, _: pd.DataFrame(X),
        _memory_mapped,
    ],
)
def test_any_form_of_array_is_searched_and_left_unchanged(form, tmp_path):
    X = form(np.abs(5 * blobs(500)), tmp_path)
    before = np.array(X)
    assert_nearest(es.nearest_neighbors(X, 10), before)
    np.testing.assert_array_equal(X, before)


@pytest.mark.parametrize("method", ["exact", "approximate"])
def test_threads_change_no_bit(method):
    X = blobs(6000, 20)
    one, five = (es.nearest_neighbors(X, 15, n_jobs=n, method=method) for n in (1, 5))
    np.testing.assert_array_equal(one.indices, five.indices)
    np.testing.assert_array_equal(one.distances, five.distances)


def test_an_index_is_shared_by_threads_and_survives_pickling_and_changes_to_its_input():
    X, queries = blobs(), blobs(50, seed=1)
    index = es.NeighborIndex(X)
    X, given = X.copy(), X
    given[:] = 0
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda k: index.search(k, queries), range(1, 17)))
    for found in [*results, pickle.loads(pickle.dumps(index)).search(7, queries)]:
        assert_nearest(found, X, queries)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_radius_pads_what_lies_beyond_it(metric):
    X, queries = np.tile(blobs(800), (2, 1)), blobs(900)[800:]
    index = es.NeighborIndex(X, metric=metric)
    whole = index.search(20, queries)
    within = whole.distances[np.arange(100), np.arange(100) % 20]
    found, inside = index.search(20, queries, within=within), whole.distances <= within[:, None]
    np.testing.assert_array_equal(found.indices, np.where(inside, whole.indices, -1))
    np.testing.assert_array_equal(found.distances, np.where(inside, whole.distances, np.inf))


@pytest.mark.parametrize(
    ("X", "arguments", "message"),
    [
        ([[0, 1], [2, np.nan]], {}, "NaN at row 1, column 1"),
        ([[0, 1], [2, 3]], {"queries": [[np.inf, 0]]}, "queries holds inf at row 0, column 0"),
        (np.zeros((0, 3)), {}, r"shape=\(0, 3\)"),
        (np.zeros((2, 3, 4)), {}, r"\(2, 3, 4\)"),
        ([["a", "b"], ["c", "d"]], {}, "real numbers"),
        (np.eye(3), {"k": 3}, "at most 2"),
        (np.eye(3), {"k": 1.5}, "k must be a whole number"),
        (np.eye(3), {"queries": np.eye(2)}, "2 columns, but X has 3"),
        (np.eye(3), {"method": "fast"}, "method must be one of"),
        (np.eye(3), {"metric": "nearness"}, "metric must be one of .* got 'nearness'"),
        (np.eye(3), {"n_jobs": 0}, "n_jobs"),
        (np.diag([1e250, 1, 2]), {}, "1e.250 beside values"),
        (np.eye(3) * 1e308, {}, "overflow"),
        (np.zeros((2_000_000, 1)), {"k": 1_000_000}, "GiB"),
    ],
)
def test_bad_input_is_named(X, arguments, message):
    with pytest.raises(ValueError, match=message):
        es.nearest_neighbors(X, **{"k": 1, **arguments})
