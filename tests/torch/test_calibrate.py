import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import entroscale as es
from tests.affinity import oracle
from tests.calibration.test_calibrate import ALL_HARD, HARD, PERPLEXITIES
from tests.torch.routes import TRITON, every_route, needs_triton, tensor_routes

pytestmark = pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")


@tensor_routes
@pytest.mark.parametrize("perplexity", [1.01, 4.5, 30, 89.5])
def test_hard_rows_match_the_oracle(route, perplexity):
    result = route.calibrate(ALL_HARD, perplexity, tol=1e-13)
    assert_allclose(result.probabilities, oracle.solve(ALL_HARD, perplexity)[0], atol=1e-7)


@tensor_routes
@pytest.mark.parametrize("perplexity", PERPLEXITIES)
def test_every_hard_row_meets_the_tolerance_with_the_status_of_numpy(route, perplexity):
    result, expected = route.calibrate(ALL_HARD, perplexity), es.calibrate(ALL_HARD, perplexity)
    assert_array_equal(result.status, expected.status, strict=True)
    reached = np.where(result.status == 0, perplexity, expected.perplexity)
    errors = oracle.entropy(result.probabilities) - np.log(np.maximum(reached, 1))
    assert np.abs(errors).max() <= 1e-10
    assert_allclose(result.perplexity, reached, rtol=1e-10)
    assert_allclose(result.probabilities.sum(axis=1), reached > 0, atol=1e-14)
    assert result.n_evaluations.max() < 60


@every_route
@pytest.mark.parametrize("width", [2, 17, 1000, 9000])
def test_any_width_with_a_perplexity_for_each_row(route, width):
    rng = np.random.default_rng(width)
    rows, targets = rng.random((7, width)), rng.uniform(1, width, 7)
    probabilities, precision = oracle.solve(rows, targets)
    result = route.calibrate(rows, route.tensor(targets))
    assert_allclose(result.probabilities, probabilities, atol=1e-8)
    assert_allclose(result.precision, precision, rtol=1e-6)
    assert_allclose(result.bandwidth, (2 * precision) ** -0.5, rtol=1e-6)


@every_route
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_without_a_root_give_the_record_and_warning_of_numpy(route, dtype):
    inf = np.inf
    rows = [[3, 1, inf, inf], [1, 5, 1, 7], [2, 2, 9, 2], [inf, 4, inf, inf], [inf] * 4, [0] * 4]
    rows = np.array(rows, dtype)
    with pytest.warns(es.PerplexityWarning) as caught:
        result, expected = route.calibrate(rows, 2), es.calibrate(rows, 2)
    for name, array in vars(expected).items():
        assert_array_equal(getattr(result, name), array, err_msg=name, strict=True)
    ours, theirs = (str(w.message) for w in caught if w.category is es.PerplexityWarning)
    assert ours == theirs


@every_route
def test_float32_is_rounded_after_solving(route):
    rows = HARD["high dimension"].astype(np.float32)
    single, double = route.calibrate(rows, 30), route.calibrate(rows.astype(np.float64), 30)
    assert_array_equal(single.probabilities, double.probabilities.astype(np.float32), strict=True)
    assert_allclose(single.precision, double.precision, rtol=1e-13, strict=True)


@tensor_routes
def test_halleys_steps_converge_at_their_rate_in_every_block(route, monkeypatch):
    for name in "_CPU_BLOCK_BYTES", "_GPU_BLOCK_BYTES":
        monkeypatch.setattr(f"entroscale.device._tensors.{name}", 1 << 17)
    rows = es.nearest_neighbors(np.random.default_rng(0).normal(size=(600, 8)), 60).distances ** 2
    result = route.calibrate(rows, 20)
    assert_allclose(result.precision, es.calibrate(rows, 20).precision, rtol=1e-9)
    assert result.n_evaluations.mean() < 3.6


@needs_triton
def test_the_kernel_at_its_real_size(monkeypatch):
    monkeypatch.undo()
    rows = HARD["uniform"]
    assert_allclose(TRITON.calibrate(rows, 30).probabilities, oracle.solve(rows, 30)[0], atol=1e-9)


@tensor_routes
def test_the_finest_tolerance_ends(route):
    result = route.calibrate(ALL_HARD, 30, tol=1e-14)
    assert_allclose(result.perplexity[result.status == 0], 30, rtol=1e-13)


@every_route
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"perplexity": 0.5}, "at least 1"),
        ({"perplexity": 4.1}, "largest value allowed here is 4"),
        ({"perplexity": [2, 3]}, "each of the 3 rows"),
        ({"tol": 0}, "tol"),
        ({"rows": np.ones(4)}, "shape"),
        ({"rows": [[1, 2], [3, np.nan]]}, "NaN at row 1, column 1"),
        ({"rows": [[1, 2], [-3, 4]]}, "row 1, column 0"),
    ],
)
def test_bad_arguments_are_named(route, options, message):
    with pytest.raises(ValueError, match=message):
        route.calibrate(**{"rows": np.arange(12.0).reshape(3, 4), "perplexity": 2} | options)
