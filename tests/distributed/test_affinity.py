"""The task graph on Dask's threads, where many cases are cheap."""

import dask.array as da
import numpy as np
import pytest

from entroscale import PerplexityWarning
from entroscale.affinity import Settings, build_graph
from entroscale.distributed import _affinity, _search, entropic_affinity
from entroscale.distributed._sizes import MAX_GROUPS, block_starts
from entroscale.distributed._tasks import WorkerThread
from tests.distributed.shared import assert_same_graph, blobs, lattice, local_graph, uneven
from tests.neighbors.oracle import brute_force

GIB = 2**30


@pytest.fixture
def questions(monkeypatch):
    """The size of each group that was asked, and of its question."""
    sizes, answer = [], _search.answer

    def recorded(group, question, k):
        sizes.append((len(group.ids), len(question.rows)))
        return answer(group, question, k=k)

    monkeypatch.setattr(_search, "answer", recorded)
    return sizes


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("n_groups", [None, 1, 3, 11])
def test_equals_the_local_graph(n_groups, dtype):
    X = (10 * blobs(2100)).astype(dtype)
    assert_same_graph(entropic_affinity(uneven(X), n_groups=n_groups), local_graph(X))


@pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")
@pytest.mark.parametrize("n_groups", [2, 5, 12])
def test_ties_go_to_the_lower_row(n_groups):
    X = lattice(900)
    graph = entropic_affinity(uneven(X), 5, n_groups=n_groups)
    indices, distances = brute_force(X, 15)
    np.testing.assert_array_equal(graph.indices, indices)
    np.testing.assert_array_equal(graph.distances, distances)


@pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")
@pytest.mark.parametrize(
    "change",
    [
        lambda X: X * 1e200,
        lambda X: X * 1e-200,
        lambda X: X + 1e12,
        lambda X: np.vstack([X, np.full((1, 6), 1e30)]),
        lambda X: np.vstack([X * 1e-9, X + 1e3]),
        lambda X: np.arange(len(X))[:, None] * np.full((1, 3), 0.1),
    ],
    ids=["huge", "tiny", "offset", "outlier", "two scales", "line"],
)
def test_no_plane_hides_a_neighbour(change):
    X = change(blobs(700))
    assert_same_graph(entropic_affinity(uneven(X), 4, n_groups=5), local_graph(X, perplexity=4))


@pytest.mark.parametrize(("n", "n_groups"), [(2, 2), (3, 5), (12, 12), (100, 7)])
def test_groups_that_are_empty_or_smaller_than_k(n, n_groups):
    X = blobs(n)
    assert_same_graph(entropic_affinity(da.from_array(X), n_groups=n_groups), local_graph(X))


@pytest.mark.parametrize(
    "settings",
    [
        {"metric": "cosine"},
        {"metric": "correlation"},
        {"perplexity": 7, "n_neighbors": 9},
        {"perplexity": np.linspace(2, 9, 600)},
    ],
)
def test_settings(settings):
    X = blobs(600, dtype=np.float32)
    graph = entropic_affinity(uneven(X), n_groups=4, **settings)
    assert_same_graph(graph, local_graph(X, **settings))


@pytest.mark.parametrize("n_threads", [10, 18])
def test_a_group_for_each_of_many_threads(n_threads, monkeypatch):
    monkeypatch.setattr(_affinity, "worker_threads", lambda: [WorkerThread(None, GIB)] * n_threads)
    X = blobs(900)
    graph = entropic_affinity(uneven(X), 4, n_groups=n_threads)
    assert_same_graph(graph, local_graph(X, perplexity=4))


def test_chunks_of_unknown_size():
    X = blobs(600)
    x = da.from_array(X, chunks=(100, -1))
    x = x[x[:, 0] > 0]
    assert_same_graph(entropic_affinity(x, n_groups=3), local_graph(X[X[:, 0] > 0]))
    assert np.isnan(x.shape[0])


def test_far_groups_are_asked_nothing(questions):
    X = blobs(4000, seed=1) + 1000 * (np.arange(4000) % 8)[:, None]
    entropic_affinity(da.from_array(X), 5, n_groups=8)
    assert len(questions) == 8 * 7
    assert sum(asked for _, asked in questions) < 4000 * 7 / 10


def test_copies_of_one_row_fill_no_one_group(questions):
    with pytest.warns(PerplexityWarning, match="2000 of 2000 rows") as caught:
        graph = entropic_affinity(da.ones((2000, 3)), 2, n_groups=4)
    assert [warning.filename for warning in caught] == [__file__]
    assert all(450 < size < 550 for size, _ in questions)
    np.testing.assert_array_equal(graph.indices, brute_force(np.ones((2000, 3)), 6)[0])


def test_groups_follow_the_threads_and_the_memory():
    def n_groups(n_rows, n_threads, memory):
        return len(block_starts(n_rows, 200, 90, [WorkerThread(None, memory)] * n_threads)) - 1

    assert n_groups(500, 8, GIB) == 1
    assert n_groups(10**5, 8, GIB) == 8
    assert 8 < n_groups(10**6, 8, GIB) <= 24
    assert n_groups(10**8, 1000, 8 * GIB) == MAX_GROUPS
    with pytest.raises(ValueError, match=r"needs about 5\.1 GiB for each thread"):
        n_groups(10**8, 64, GIB)


def with_value(value, row):
    X = blobs(300)
    X[row] = value
    return da.from_array(X)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (blobs(9), {}, "must be a Dask array"),
        (da.ones(9), {}, "two dimensions"),
        (da.ones((1, 3)), {}, "at least 2 row"),
        (da.ones((9, 3), dtype=complex), {}, "real numbers"),
        (da.ones((2**31, 1), chunks=2**29), {}, "the limit is 2,147,483,647"),
        (da.ones((9, 3)), {"n_neighbors": 9}, "largest value allowed here is 8"),
        (da.ones((9, 3)), {"perplexity": 30}, "perplexity"),
        (da.ones((9, 3)), {"metric": "manhattan"}, "metric must be one of"),
        (da.ones((9, 3)), {"n_groups": 0}, "n_groups must be"),
        (da.ones((9, 3)), {"n_groups": 257}, "the limit is 256"),
        (with_value(np.nan, 250), {"n_groups": 3}, "NaN at row 250, column 0"),
        (with_value(0, 250), {"n_groups": 3, "metric": "cosine"}, "row 250 of x"),
    ],
)
def test_bad_input(x, options, message):
    with pytest.raises(ValueError, match=message):
        entropic_affinity(x, **options)


def test_chunks_that_are_not_as_declared_are_named():
    x = da.from_array(blobs(300), chunks=(100, -1)).map_blocks(lambda block: block[::2])
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        entropic_affinity(x, n_groups=3)


def test_the_workers_calibrate_with_the_solver_of_the_settings():
    X = np.random.default_rng(0).normal(size=(300, 4))
    settings = Settings(perplexity=5, solver="bisection")
    graph = _affinity.build(da.from_array(X, chunks=100), settings, 2).graph
    expected = build_graph(X, settings).calibration.precision
    assert not np.array_equal(
        expected, build_graph(X, Settings(perplexity=5)).calibration.precision
    )
    np.testing.assert_array_equal(graph.precision.compute(), expected)
