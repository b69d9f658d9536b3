import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from entroscale._core import simd
from entroscale._core.compile import strict_kernel
from entroscale.calibration._entropy import evaluate, exp, log
from entroscale.calibration._rows import new_work_space
from tests.affinity import oracle


@strict_kernel
def _apply(x, exponentials, logarithms):
    for at in range(0, len(x), simd.LANES):
        simd.store(exponentials, at, exp(simd.load(x, at)))
        simd.store(logarithms, at, log(simd.absolute(simd.load(x, at))))


@strict_kernel
def _evaluate(gaps, weights, sums, points, by_sum, results):
    point = simd.load(points, 0)
    entropy, slope, curvature = evaluate(gaps, weights, sums, point, point < np.inf, by_sum)
    simd.store(results, 0, entropy)
    simd.store(results, simd.LANES, slope)
    simd.store(results, 2 * simd.LANES, curvature)


def test_exp_and_log_are_right_to_rounding():
    x = np.r_[np.linspace(-699, 699, 1600), np.linspace(-2, 2, 1600), np.logspace(-200, 2, 160)]
    exponentials, logarithms = np.empty((2, len(x)))
    _apply(x, exponentials, logarithms)
    assert np.all(np.abs(exponentials / np.exp(x) - 1) < 3e-16 * (2 + np.abs(x)))
    assert_allclose(logarithms, np.log(np.abs(x)), rtol=6e-16)


@pytest.mark.parametrize("by_sum", [False, True])
def test_derivatives_match_finite_differences(by_sum):
    def entropy(log_weights):
        return logsumexp(log_weights, 1) if by_sum else oracle.entropy(softmax(log_weights, 1))

    rng = np.random.default_rng(0)
    gaps, weights, sums = new_work_space(16, 48)
    gaps[:] = rng.random(gaps.shape)
    points, results, h = rng.uniform(0, 4, 16), np.empty((3, 16)), 1e-4
    _evaluate(gaps, weights, sums, points, by_sum, results)
    before, here, after = (entropy(-np.exp(points + step)[:, None] * gaps) for step in (-h, 0, h))
    assert_allclose(results[0], here, atol=1e-14)
    assert_allclose(results[1], (after - before) / (2 * h), atol=1e-7)
    assert_allclose(results[2], (after - 2 * here + before) / h**2, atol=1e-6)
