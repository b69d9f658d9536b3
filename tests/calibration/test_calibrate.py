import subprocess
import sys
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import minimum_spanning_tree

import entroscale as es
from entroscale.calibration._orders import spanning_forest
from tests.affinity import oracle

pytestmark = pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")

HARD = oracle.hard_rows()
ALL_HARD = np.vstack(list(HARD.values()))
PERPLEXITIES = (1, 1 + 1e-9, 1.01, 2, 4.5, 30, 30.000001, 89.5, 90 - 1e-9, 90)


@pytest.fixture(scope="module")
def cloud():
    neighbors = es.nearest_neighbors(np.random.default_rng(0).normal(size=(5000, 3)), 60)
    return neighbors.distances**2, neighbors.indices


def assert_same_bits(a, b):
    for name, array in vars(a).items():
        assert_array_equal(array, getattr(b, name), err_msg=name)


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("perplexity", [1.01, 4.5, 30, 89.5])
def test_hard_rows_match_the_oracle(name, perplexity):
    expected, _ = oracle.solve(HARD[name], perplexity)
    result = es.calibrate(HARD[name], perplexity, tol=1e-13)
    assert_allclose(result.probabilities, expected, atol=1e-7)


@pytest.mark.parametrize("solver", oracle.SOLVERS)
@pytest.mark.parametrize(
    "how",
    [{}, {"start": "bounds"}, {"start": 1e-200}, {"start": 1e200}, {"order": "density"}],
    ids=str,
)
def test_every_solver_meets_the_tolerance_on_every_hard_row(solver, how):
    sizes = np.isfinite(ALL_HARD).sum(axis=1)
    ties = (ALL_HARD.min(axis=1, keepdims=True) == ALL_HARD).sum(axis=1)
    for perplexity in PERPLEXITIES:
        result = es.calibrate(ALL_HARD, perplexity, solver=solver, **how)
        causes = [sizes < perplexity, ties > perplexity]
        assert_array_equal(result.status, np.select(causes, [2, 1], 0))
        reached = np.select(causes, [sizes, ties], perplexity)
        errors = oracle.entropy(result.probabilities) - np.log(np.maximum(reached, 1))
        assert np.abs(errors).max() <= 1e-10
        assert_allclose(result.perplexity, reached, rtol=1e-10)
        assert_allclose(result.probabilities.sum(axis=1), sizes > 0, atol=1e-14)
        assert result.n_evaluations.max() < 60


@pytest.mark.parametrize("width", [2, 3, 15, 16, 17, 33, 1000])
@pytest.mark.parametrize("n_rows", [1, 17])
def test_any_shape_with_a_perplexity_for_each_row(width, n_rows):
    rng = np.random.default_rng(width)
    rows, targets = rng.random((n_rows, width)), rng.uniform(1, width, n_rows)
    probabilities, precision = oracle.solve(rows, targets)
    result = es.calibrate(rows, targets)
    assert_allclose(result.probabilities, probabilities, atol=1e-8)
    assert_allclose(result.precision, precision, rtol=1e-6)
    assert_allclose(result.bandwidth, (2 * precision) ** -0.5, rtol=1e-6)


def test_rows_without_a_root():
    inf = np.inf
    rows = [[3, 1, inf, inf], [1, 5, 1, 7], [2, 2, 9, 2], [inf, 4, inf, inf], [inf] * 4, [0] * 4]
    with pytest.warns(es.PerplexityWarning) as caught:
        result = es.calibrate(rows, 2)
    shares = [[3, 3, 0, 0], [3, 0, 3, 0], [2, 2, 0, 2], [0, 6, 0, 0], [0] * 4, [1.5] * 4]
    assert_allclose(result.probabilities * 6, shares)
    assert_array_equal(result.precision, [0, inf, inf, 0, 0, inf])
    assert_array_equal(result.bandwidth, [inf, 0, 0, inf, inf, 0])
    assert_array_equal(result.perplexity, [2, 2, 3, 1, 0, 4])
    fine, tied, few = es.Status.CONVERGED, es.Status.TIED, es.Status.FEW_NEIGHBORS
    assert list(result.status) == [fine, fine, tied, few, few, tied]
    (warning,) = caught
    assert "2 of 6 rows (TIED)" in str(warning.message)
    assert "2 of 6 rows (FEW_NEIGHBORS)" in str(warning.message)
    assert warning.filename == __file__


def test_converged_rows_give_no_warning():
    with warnings.catch_warnings(action="error"):
        assert not es.calibrate(HARD["every magnitude"], 30).status.any()


def test_float32_is_rounded_after_solving():
    rows = HARD["high dimension"].astype(np.float32)
    single, double = es.calibrate(rows, 30), es.calibrate(rows.astype(np.float64), 30)
    assert_array_equal(single.probabilities, double.probabilities.astype(np.float32), strict=True)
    assert_array_equal(single.precision, double.precision, strict=True)


def test_units_offset_and_order_change_nothing(cloud):
    rows, rng = cloud[0], np.random.default_rng(1)
    base = es.calibrate(rows, 20)
    moved = es.calibrate(rows * 1e40 + 1e41, 20)
    assert_allclose(moved.probabilities, base.probabilities, atol=1e-9)
    assert_allclose(moved.precision * 1e40, base.precision, rtol=1e-8)
    down, across = rng.permutation(len(rows)), rng.permutation(rows.shape[1])
    assert_array_equal(es.calibrate(rows[down], 20).probabilities, base.probabilities[down])
    shuffled = es.calibrate(rows[:, across], 20)
    assert_allclose(shuffled.probabilities, base.probabilities[:, across], atol=1e-12)


@pytest.mark.parametrize("order", [None, "density", "mst", "random", np.arange(5000)[::-1]])
@pytest.mark.parametrize("solver", ["halley", "brent"])
def test_orders_agree_and_threads_change_no_bit(cloud, order, solver):
    rows, indices = cloud
    one, three = (
        es.calibrate(rows, 20, solver=solver, order=order, indices=indices, n_jobs=n_jobs)
        for n_jobs in (1, 3)
    )
    assert_same_bits(one, three)
    assert_allclose(one.probabilities, es.calibrate(rows, 20).probabilities, atol=1e-9)


@pytest.mark.parametrize("order", ["density", "mst", "given"])
def test_an_order_starts_each_row_from_an_earlier_root(order):
    # Ten kinds of row, each repeated: after the first of a kind, the start is the root.
    rng = np.random.default_rng(0)
    kinds = rng.permutation(np.repeat(np.arange(10), 500))
    rows = (rng.random((10, 30)) * 10.0 ** np.arange(10)[:, None])[kinds]
    members = np.argsort(kinds, kind="stable")
    indices = rng.integers(0, 500, rows.shape) + 500 * kinds[:, None]
    indices[:, 1:] = -1
    how = members if order == "given" else order
    result = es.calibrate(rows, 10, order=how, indices=np.where(indices < 0, -1, members[indices]))
    assert result.n_evaluations.mean() < 1.1


def test_the_tree_order_takes_duplicates_and_padding():
    X = np.repeat(np.random.default_rng(0).normal(size=(60, 2)), 3, axis=0)
    neighbors = es.nearest_neighbors(X, 20)
    rows, indices = neighbors.distances**2, neighbors.indices.copy()
    rows[::7, 12:], indices[::7, 12:] = np.inf, -1
    result = es.calibrate(rows, 6, order="mst", indices=indices)
    assert_allclose(result.probabilities, oracle.solve(rows, 6)[0], atol=1e-8)


@pytest.mark.parametrize("k", [1, 3, 12])
def test_the_forest_is_as_short_as_scipys(k):
    neighbors = es.nearest_neighbors(np.random.default_rng(k).integers(0, 30, (600, 2)), k)
    lengths, dense = neighbors.distances + 1, np.zeros((600, 600))
    np.put_along_axis(dense, neighbors.indices, lengths, 1)
    expected = minimum_spanning_tree(dense)
    heads, tails, trees = spanning_forest(lengths, neighbors.indices)
    assert len(heads) == expected.nnz == 600 - len(set(trees))
    assert dense[heads, tails].sum() == pytest.approx(expected.sum())


def test_a_given_start_is_used(cloud):
    first = es.calibrate(ALL_HARD[:36], 30, tol=1e-12)
    assert_array_equal(es.calibrate(ALL_HARD[:36], 30, start=first.precision).n_evaluations, 1)
    for useless in 0, np.inf:
        assert_same_bits(es.calibrate(cloud[0], 20, start=useless), es.calibrate(cloud[0], 20))


@pytest.mark.parametrize(
    ("solver", "most"),
    {
        "euler": 3.2,
        "halley": 3.2,
        "newton": 4.3,
        "brent": 7,
        "ridders": 12,
        "bisection": 35,
    }.items(),
)
def test_each_solver_converges_at_its_own_rate(cloud, solver, most):
    assert most * 0.8 < es.calibrate(cloud[0], 20, solver=solver).n_evaluations.mean() < most


@pytest.mark.parametrize("solver", oracle.SOLVERS)
def test_the_finest_tolerance_ends(solver):
    result = es.calibrate(ALL_HARD, 30, tol=1e-14, solver=solver)
    assert_allclose(result.perplexity[result.status == 0], 30, rtol=1e-13)


def test_the_input_is_left_alone():
    rows = HARD["uniform"].copy()
    es.calibrate(rows, 5, order="density")
    es.calibrate(rows, 5)
    assert rows.flags.writeable
    assert_array_equal(rows, HARD["uniform"])


@pytest.mark.parametrize("bad", [np.nan, -1.0, -np.inf])
@pytest.mark.parametrize("column", [0, 16, 59])
@pytest.mark.parametrize("order", [None, "density", "mst"])
def test_the_first_bad_distance_is_named(cloud, bad, column, order):
    rows = cloud[0].copy()
    rows[4500, column] = rows[4900, 0] = bad
    with pytest.raises(ValueError, match=f"row 4500, column {column} "):
        es.calibrate(rows, 20, order=order, indices=cloud[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"perplexity": 0.5}, "at least 1"),
        ({"perplexity": np.nan}, "finite"),
        ({"perplexity": "30"}, "must be a number"),
        ({"perplexity": 4.1}, "largest value allowed here is 4"),
        ({"perplexity": [2, 3]}, "each of the 3 rows"),
        ({"tol": 0}, "tol"),
        ({"solver": "secant"}, "solver must be one of"),
        ({"start": "middle"}, "start must be one of"),
        ({"start": [1, 2]}, "each of the 3 rows"),
        ({"start": [1, -2, 3]}, "row 1"),
        ({"start": "bounds", "order": "density"}, "not both"),
        ({"order": "zigzag"}, "order must be one of"),
        ({"order": [0, 1, 1]}, "once"),
        ({"order": "mst"}, "indices"),
        ({"order": "mst", "indices": np.full((3, 4), 3)}, "row 0, column 0"),
        ({"sq_distances": np.ones(4)}, "shape"),
        ({"sq_distances": np.ones((0, 4))}, "shape"),
    ],
)
def test_bad_arguments_are_named(options, message):
    arguments = {"sq_distances": np.arange(12.0).reshape(3, 4), "perplexity": 2} | options
    with pytest.raises(ValueError, match=message):
        es.calibrate(**arguments)


def test_a_graph_needs_no_scikit_learn():
    script = """if True:
        import sys, numpy, entroscale
        from entroscale.affinity import build_graph
        entroscale.calibrate([[1.0, 2.0, 3.0]], 2)
        build_graph(numpy.random.default_rng(0).random((50, 3))).affinity
        assert "sklearn" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)
