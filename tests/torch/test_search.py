from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import entroscale as es
from tests.neighbors.oracle import all_distances, assert_nearest, brute_force
from tests.neighbors.test_exact import HARD, TIED, blobs
from tests.torch.routes import (
    HAS_GPU,
    NUMBA,
    TRITON,
    default_routes,
    every_route,
    needs_triton,
    plain_routes,
    tensor_routes,
    torch,
)


def thinned(route, X):
    """Give less to Triton's interpreter, which is slow."""
    return X[:: -(-len(X) // 250), :200] if route == TRITON and not HAS_GPU else X


@pytest.fixture
def later_rounds(monkeypatch):
    """The number of queries and of rows in each round after the first."""
    from entroscale.device import _search

    sizes, run = [], _search._round

    def record(points, asked, ids, k, n_candidates, form):
        if form is _search.DOUBLE:
            sizes.append((len(asked), len(ids)))
        return run(points, asked, ids, k, n_candidates, form)

    monkeypatch.setattr(_search, "_round", record)
    return sizes


@tensor_routes
@pytest.mark.parametrize("name", HARD)
def test_hard_inputs_give_the_brute_force_neighbours(route, name):
    X = thinned(route, HARD[name])
    assert_nearest(route.search(X, 20), X)
    assert_nearest(route.search(X[::-1], 20, X[:50]), X[::-1], X[:50])


@plain_routes
@pytest.mark.parametrize("seed", range(25))
def test_any_shape_gives_the_brute_force_neighbours(route, seed):
    random = np.random.default_rng(seed)
    n, d = int(2 * 900 ** random.random()), int(80 ** random.random())
    X = blobs(n, d, seed).astype([np.float32, np.float64][seed % 2])
    assert_nearest(route.search(X, int((n - 1) ** random.random())), X)


@tensor_routes
@pytest.mark.parametrize("name", TIED)
def test_ties_go_to_the_lower_row(route, name):
    X = thinned(route, np.random.default_rng(1).permutation(TIED[name]))
    for k, queries in (20, None), (1, X[:100] + np.eye(X.shape[1])[0]), (len(X), X[:5]):
        found, (indices, distances) = route.search(X, k, queries), brute_force(X, k, queries)
        assert_array_equal(found.indices, indices)
        np.testing.assert_allclose(found.distances, distances, rtol=1e-15)


@tensor_routes
@pytest.mark.parametrize("n_columns", [7, 131])
def test_copies_of_a_row_tie_to_the_last_bit(route, n_columns):
    X = np.tile(blobs(50, n_columns), (4, 1))
    assert_array_equal(route.search(X, 15).indices, brute_force(X, 15)[0])


@tensor_routes
@pytest.mark.parametrize("factor", [0, 1e-30, 1e3, 1e30])
def test_queries_may_be_far_outside_the_rows(route, factor):
    X, queries = thinned(route, blobs()), blobs(40, seed=1) * factor
    assert_nearest(route.search(X, 10, queries), X, queries)


@tensor_routes
@pytest.mark.parametrize("n_columns", [1, 12, 61, 62, 150])
def test_the_first_round_settles_ordinary_rows_even_if_sorted(route, n_columns, later_rounds):
    X = thinned(route, np.random.default_rng(0).random((700, n_columns)))
    X = X[np.argsort(X[:, 0])].astype(np.float32)
    assert_nearest(route.search(X, 20), X)
    assert not later_rounds


@needs_triton
def test_the_kernels_at_their_real_sizes(monkeypatch):
    monkeypatch.undo()
    X = blobs(1100, 50).astype(np.float32)
    assert_nearest(TRITON.search(X, 90, X[:5] + 1), X, X[:5] + 1)


@tensor_routes
def test_a_crowd_that_coarse_scores_cannot_part_goes_to_the_next_round(route, later_rounds):
    X = np.vstack([blobs(100), blobs(75) * 1e-5 + 3, blobs(75) * 1e-5 - 3])
    assert_nearest(route.search(X, 5), X)
    assert 150 <= later_rounds[0][0] < 200


@tensor_routes
def test_thousands_of_copies_cost_no_more_than_a_few(route, later_rounds):
    X = thinned(route, np.random.default_rng(0).integers(2, size=(3000, 1)))
    assert_array_equal(route.search(X, 5).indices, brute_force(X, 5)[0])
    assert later_rounds == [(len(X), 2 * 6)]


@plain_routes
@pytest.mark.parametrize("form", ["SINGLE", "DOUBLE", "HALF"])
def test_no_score_is_below_its_bound(route, form):
    from entroscale.device import _scores

    for name, X in HARD.items():
        X = X[::5]
        points, ids = _scores.Points.of(route.tensor(X), None), route.tensor(range(len(X)))
        scorer = _scores.Scorer(points, ids, len(X), getattr(_scores, form))
        queries = scorer.queries(ids)
        dtype = torch.promote_types(scorer.factor.dtype, torch.float32)
        scores = scorer.factor.to(dtype) @ queries.factor.to(dtype).T
        least = scorer.least_score(queries, route.tensor(all_distances(X, X) * points.scale))
        assert (scores >= least).all(), name


@plain_routes
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_fast_float_modes_change_nothing(route, dtype):
    X = blobs(1500, 64).astype(np.float32)
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(route.device, getattr(torch, dtype)):
            graph = route.affinity(X, 10)
    finally:
        torch.set_float32_matmul_precision(before)
    assert_nearest(graph, X)
    assert_array_equal(graph.probabilities, route.affinity(X, 10).probabilities, strict=True)


def test_the_factors_hold_no_digit_that_a_fast_mode_would_drop():
    from entroscale.device._scores import SINGLE, Points, Scorer

    ids = torch.arange(1500)
    scorer = Scorer(Points.of(torch.tensor(blobs()), None), ids, 1504, SINGLE)
    for factor in scorer.factor, scorer.queries(ids).factor:
        assert torch.equal(factor.bfloat16().float(), factor)


@plain_routes
def test_no_tensor_grows_with_the_number_of_pairs(route, monkeypatch):
    from torch.utils._python_dispatch import TorchDispatchMode

    for name in "_CPU_BLOCK_BYTES", "_GPU_BLOCK_BYTES":
        monkeypatch.setattr(f"entroscale.device._tensors.{name}", 1 << 17)
    sizes = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            sizes.append(result.untyped_storage().nbytes() if torch.is_tensor(result) else 0)
            return result

    x = route.tensor(blobs(2000, 40), requires_grad=True)
    with Watch():
        es.torch.entropic_affinity(x, 5, backend="torch").probabilities[:, 0].sum().backward()
    assert max(sizes) <= 2 * x.nbytes


@default_routes
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "uint8", "bool"])
def test_any_type_and_layout_is_searched_and_left_unchanged(route, dtype):
    x = route.tensor(np.abs(blobs(300)).round(1).T // 2).to(getattr(torch, dtype)).T[::2]
    before, state = x.clone(), torch.get_rng_state()
    found = es.torch.nearest_neighbors(x, 10, backend=route.backend)
    assert (found.indices.dtype, found.distances.dtype) == (torch.int64, torch.float64)
    assert_array_equal(found.indices.cpu(), brute_force(before.double().cpu(), 10)[0])
    assert torch.equal(x, before)
    assert torch.equal(torch.get_rng_state(), state)


@default_routes
def test_eight_threads_at_once(route):
    X = blobs(400)
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(lambda k: route.search(X, k), range(1, 9)):
            assert_nearest(found, X)


def test_cpu_tensors_go_to_numba_and_others_to_pytorch():
    from entroscale.device._backends import choose_backend

    assert choose_backend("auto", torch.device("cpu")).name == "numba"
    assert choose_backend("auto", torch.device("cuda")).name == "torch"
    with pytest.raises(ValueError, match="needs tensors on the CPU"):
        choose_backend("numba", torch.device("cuda"))
    X = blobs()
    assert_array_equal(NUMBA.search(X, 9).distances, es.nearest_neighbors(X, 9).distances)


@every_route
@pytest.mark.parametrize(
    ("X", "arguments", "message"),
    [
        ([[0, 1], [2, np.nan]], {}, "x holds NaN at row 1, column 1"),
        ([[0, 1], [2, 3]], {"queries": [[-np.inf, 0]]}, "queries holds -inf at row 0, column 0"),
        (np.zeros((0, 3)), {}, r"shape=\(0, 3\)"),
        (np.zeros((2, 3, 4)), {}, r"\(2, 3, 4\)"),
        (np.eye(3) * 1j, {}, "real numbers"),
        (np.eye(3), {"k": 3}, "at most 2"),
        (np.eye(3), {"k": 1.5}, "k must be a whole number"),
        (np.eye(3), {"queries": np.eye(2)}, "2 columns, but . has 3"),
        (np.eye(3) * 1e308, {}, "overflow"),
    ],
)
def test_bad_input_is_named(route, X, arguments, message):
    with pytest.raises(ValueError, match=message):
        route.search(X, **{"k": 1, **arguments})


@pytest.mark.parametrize(
    ("x", "arguments", "message"),
    [
        (np.eye(3), {}, "x must be a tensor"),
        (torch.eye(3).to_sparse(), {}, "sparse"),
        (torch.eye(3), {"backend": "cuda"}, "backend must be one of"),
        (torch.zeros(2_000_000, 1), {"k": 1_000_000, "backend": "torch"}, "GiB"),
    ],
)
def test_bad_arguments_are_named(x, arguments, message):
    with pytest.raises(ValueError, match=message):
        es.torch.nearest_neighbors(x, **{"k": 1, **arguments})
