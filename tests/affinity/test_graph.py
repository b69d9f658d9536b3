import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import entroscale as es
from entroscale._core import memory
from tests.affinity import oracle

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 8))
NEW = RNG.normal(size=(9, 8))
EXPECTED = oracle.conditional(X, 10, 30)


def assert_graph(graph, expected):
    assert_allclose(graph.conditional_.toarray(), expected, atol=1e-6)
    assert not graph.calibration_.status.any()


def test_the_graph_and_its_attributes():
    graph = es.EntropicAffinity(10).fit(X)
    C, A = graph.conditional_, graph.affinity_
    assert_graph(graph, EXPECTED)
    assert (A != A.T).nnz == (A != (C + C.T) / 2).nnz == 0
    assert (graph.perplexity_, graph.n_neighbors_) == (10, 30)
    assert 0 < graph.graph_.worst_error <= 1e-10
    weights = np.exp(-(graph.neighbors_.distances**2) / (2 * graph.bandwidth_[:, None] ** 2))
    assert_allclose(weights / weights.sum(axis=1)[:, None], graph.calibration_.probabilities)
    assert_allclose(graph.calibration_.precision, 0.5 / graph.bandwidth_**2)
    assert not np.shares_memory(C.data, graph.calibration_.probabilities)
    assert not np.shares_memory(C.indices, graph.neighbors_.indices)


HARD = {
    **{f"times {s:g}": X * s for s in (1e-20, 1e15, 1e20)},
    **{f"float32 times {s:g}": (X * s).astype(np.float32) for s in (1e-20, 1e15, 1e20)},
    **{f"float32 plus {s:g}": (X + s).astype(np.float32) for s in (1e3, 1e6)},
    "plus 1e8": X + 1e8,
    "constant column": np.c_[X, np.full(len(X), 1e9)],
    "far row": np.r_[X, X[:1] + 1e6],
    "two spreads": np.r_[X[:60] * 1e-3, X[60:] * 1e3 + 1e5],
    "wide": RNG.normal(size=(60, 2000)),
    "grid": np.indices((6, 6, 3)).reshape(3, -1).T,
    "counts": RNG.poisson(3, (100, 12)),
    "float16": X.astype(np.float16),
    "uint8": RNG.integers(0, 256, (100, 5), np.uint8),
    "bool": RNG.random((100, 60)) < 0.5,
    "strided": np.repeat(X, 2, axis=1)[::-1, ::2],
    "Fortran order": np.asfortranarray(X),
    "list": X.tolist(),
    "data frame": pd.DataFrame(X),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_inputs_give_the_oracles_graph(name):
    rows = HARD[name]
    before = np.array(rows)
    graph = es.EntropicAffinity(10).fit(rows)
    assert_graph(graph, oracle.conditional(rows, 10, 30))
    assert graph.affinity_.dtype == (np.float32 if "float32" in name else np.float64)
    assert graph.neighbors_.distances.dtype == graph.bandwidth_.dtype == np.float64
    assert_array_equal(rows, before)


@pytest.mark.parametrize("scale", [1e-300, 1e-170, 1e170, 1e280])
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_distances_whose_squares_leave_float64(scale, metric):
    data = cdist(X, X) if metric == "precomputed" else X
    graph = es.EntropicAffinity(10, metric=metric).fit(data * scale)
    assert_graph(graph, EXPECTED)
    assert_allclose(graph.bandwidth_ / scale, es.EntropicAffinity(10).fit(X).bandwidth_)


def test_a_read_only_memory_map(tmp_path):
    np.save(tmp_path / "rows.npy", X)
    assert_graph(es.EntropicAffinity(10).fit(np.load(tmp_path / "rows.npy", "r")), EXPECTED)


def test_later_changes_to_the_inputs_do_not_reach_the_graph():
    rows, targets = X.copy(), np.full(len(X), 10.0)
    graph = es.EntropicAffinity(targets).fit(rows)
    rows[:], targets[:] = 0, 2
    expected = oracle.conditional(X, 10, 30, queries=NEW)
    assert_allclose(graph.transform(NEW).toarray(), expected, atol=1e-9)


@pytest.mark.parametrize(("n", "perplexity"), [(2, 1), (3, 1), (10, 3), (61, 20), (120, 30)])
def test_the_default_perplexity(n, perplexity):
    graph = es.EntropicAffinity().fit(X[:n])
    assert graph.perplexity_ == perplexity
    assert_graph(graph, oracle.conditional(X[:n], perplexity, min(n - 1, 90)))


@pytest.mark.parametrize(
    ("options", "perplexity", "k"),
    [
        ({"perplexity": 1.01}, 1.01, 4),
        ({"perplexity": 4.5}, 4.5, 14),
        ({"perplexity": 19.999, "n_neighbors": 20}, 19.999, 20),
        ({"n_neighbors": 12}, 4, 12),
        ({"n_neighbors": "all"}, 30, 119),
        ({"perplexity": np.linspace(2, 12, 120)}, np.linspace(2, 12, 120), 36),
    ],
)
def test_perplexities_and_numbers_of_neighbours(options, perplexity, k):
    graph = es.EntropicAffinity(**options).fit(X)
    assert graph.n_neighbors_ == k
    assert_graph(graph, oracle.conditional(X, perplexity, k))


def test_several_perplexities_are_averaged():
    graph = es.EntropicAffinity(perplexities=[3, 20]).fit(X)
    assert_graph(graph, sum(oracle.conditional(X, p, 60) for p in (3, 20)) / 2)
    assert_allclose(graph.bandwidth_[:, 0], graph.with_perplexity(3).bandwidth_)
    assert graph.graph_.worst_error <= 1e-10
    expected = sum(oracle.conditional(X, p, 60, queries=NEW) for p in (3, 20)) / 2
    assert_allclose(graph.transform(NEW).toarray(), expected, atol=1e-9)


@pytest.mark.parametrize("metric", ["cosine", "correlation", "manhattan"])
def test_other_metrics_are_squared_for_the_kernel(metric):
    graph = es.EntropicAffinity(10, metric=metric).fit(X)
    name = metric.replace("manhattan", "cityblock")
    assert_graph(graph, oracle.conditional(X, 10, 30, name))
    expected = oracle.conditional(X, 10, 30, name, NEW)
    assert_allclose(graph.transform(NEW).toarray(), expected, atol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows_with_many_columns(metric):
    dense = np.where(np.abs(X) > 0.3, X, 0)
    wide = sparse.hstack([sparse.csr_array((len(X), 10**6)), dense]).tocsr()
    graph = es.EntropicAffinity(10, metric=metric).fit(wide[:100])
    assert_graph(graph, oracle.conditional(dense[:100], 10, 30, metric))
    expected = oracle.conditional(dense[:100], 10, 30, metric, dense[100:])
    assert_allclose(graph.transform(wide[100:]).toarray(), expected, atol=1e-9)


def test_ties_give_one_warning_and_uniform_rows():
    rows = np.r_[X, np.full((15, 8), 50.0)]
    with pytest.warns(es.PerplexityWarning, match="15 of 135 rows") as caught:
        graph = es.EntropicAffinity(perplexities=[5, 10]).fit(rows)
    assert [warning.filename for warning in caught] == [__file__]
    assert graph.graph_.count(es.Status.TIED) == 15
    assert_allclose(graph.conditional_[120:].toarray()[:, 120:], (1 - np.eye(15)) / 14)
    assert graph.affinity_[120:].nnz == 15 * 14


def test_all_rows_equal():
    with pytest.warns(es.PerplexityWarning, match="200 of 200 rows"):
        graph = es.EntropicAffinity().fit(np.ones((200, 3)))
    assert_allclose(graph.conditional_.data, 1 / 90)
    assert graph.affinity_.sum() == pytest.approx(200)
    assert_array_equal(graph.bandwidth_, 0)


def test_transform_and_with_perplexity_build_no_index(monkeypatch):
    graph = es.EntropicAffinity(10).fit(X)
    monkeypatch.setattr(es.NeighborIndex, "__init__", None)
    expected = oracle.conditional(X, 10, 30, queries=NEW)
    assert_allclose(graph.transform(NEW).toarray(), expected, atol=1e-9)
    assert_array_equal(graph.transform(NEW[:1]).data, graph.transform(NEW)[0].data)
    assert graph.transform(NEW.astype(np.float32)).dtype == np.float32
    expected = oracle.conditional(X, 5, 30, queries=NEW)
    assert_allclose(graph.graph_.transform(NEW, 5).toarray(), expected, atol=1e-9)

    monkeypatch.setattr(es.NeighborIndex, "search", None)
    narrower = graph.with_perplexity(4)
    assert_graph(narrower, oracle.conditional(X, 4, 30))
    assert (narrower.perplexity, narrower.n_neighbors) == (4, 30)
    assert_graph(graph, EXPECTED)
    with pytest.raises(ValueError, match="largest value allowed here is 30"):
        graph.with_perplexity(31)


def test_a_new_point_takes_its_nearest_neighbours_perplexity():
    targets = np.linspace(2, 12, len(X))
    probabilities = es.EntropicAffinity(targets).fit(X).transform(NEW).toarray()
    assert_allclose(np.exp(oracle.entropy(probabilities)), targets[cdist(NEW, X).argmin(axis=1)])


def test_given_neighbours_and_distances_transform_too():
    expected = oracle.conditional(X, 10, 30, queries=NEW)
    listed = es.EntropicAffinity(10).fit(es.nearest_neighbors(X, 50))
    assert_graph(listed, EXPECTED)
    new_neighbors = es.nearest_neighbors(X, 50, queries=NEW)
    assert_allclose(listed.transform(new_neighbors).toarray(), expected, atol=1e-9)
    with pytest.raises(ValueError, match="holds no rows"):
        listed.transform(NEW)
    precomputed = es.EntropicAffinity(10, metric="precomputed").fit(cdist(X, X))
    assert_allclose(precomputed.transform(cdist(NEW, X)).toarray(), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (X[:10], {"perplexity": 30}, "largest value allowed here is 9"),
        (X[:10], {"perplexity": 1e308}, "largest value allowed here is 9"),
        (X[:10], {"perplexities": [3, 30]}, "largest value allowed here is 9"),
        (X[:10], {"n_neighbors": 10}, "largest value allowed here is 9"),
        (X, {"perplexity": [30, 40]}, "perplexities"),
        (X, {"perplexity": 5, "perplexities": [5]}, "not both"),
        (X, {"perplexities": []}, "perplexities"),
        (X, {"n_neighbors": 2.5}, "n_neighbors"),
        (X, {"search": "quick"}, "search"),
        (X[:1], {}, "1 sample"),
        (X[:0], {}, r"shape=\(0, 8\)"),
        (X[None], {}, r"\(1, 120, 8\)"),
        (np.where(X[7, 3] == X, np.nan, X), {}, "row 7, column 3"),
        (X * (np.arange(120) != 5)[:, None], {"metric": "cosine"}, "row 5"),
    ],
)
def test_bad_input_is_named(rows, options, message):
    with pytest.raises(ValueError, match=message):
        es.EntropicAffinity(**options).fit(rows)


def test_a_graph_that_cannot_fit_is_refused_before_the_search(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 2**30)
    monkeypatch.setattr(es.NeighborIndex, "search", None)
    with pytest.raises(ValueError, match="20,000 points with 19,999 neighbours"):
        es.EntropicAffinity(n_neighbors="all").fit(RNG.normal(size=(20_000, 2)))


def affinity_bytes(n_jobs):
    rows = np.random.default_rng(1).normal(size=(4000, 3))
    matrix = es.EntropicAffinity(n_jobs=n_jobs).fit(rows).affinity_
    return matrix.data.tobytes() + matrix.indices.tobytes()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_fork_change_no_bit():
    with ThreadPoolExecutor(8) as threads:
        results = set(threads.map(affinity_bytes, range(1, 9)))
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as child:
            results.add(child.apply_async(affinity_bytes, [2]).get(60))
    assert len(results) == 1
