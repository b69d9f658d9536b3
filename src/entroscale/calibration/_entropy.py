"""F = entropy − log K and its two derivatives in the log precision, which every solver shares.

A batch is `LANES` rows. Sums run in vectors along each row; the arithmetic that follows them runs
in vectors across the batch, so that no row waits on a logarithm or a division of its own.
"""

import math

import numpy as np

from entroscale._core import simd
from entroscale._core.compile import inlined
from entroscale._core.simd import LANES, Lanes
from entroscale._core.typing import Floats

_LN2 = math.log(2)
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# Adding this rounds to a whole number, and leaves its biased exponent in the lowest bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
_VANISHING_POWER = -1023.0
# 2^r on [−½, ½], interpolated at Chebyshev's nodes. The relative error is under 4e-16.
_EXP2 = (
    1.0,
    0.69314718055995,
    0.24022650695910097,
    0.05550410866444772,
    0.009618129107606888,
    0.0013333558230164974,
    0.0001540353044173605,
    1.5252657260200837e-05,
    1.321544258792169e-06,
    1.0208690299958306e-07,
    7.072585949269223e-09,
)


@inlined
def _exp2(power: Lanes) -> Lanes:
    """Give 2^power, and exactly 0 at `_VANISHING_POWER`, below which it must not be called."""
    rounded = power + _ROUNDER
    r = power - (rounded - _ROUNDER)
    r2 = r * r
    # Two short chains of products overlap better than one long one.
    even = simd.multiply_add(r2, _EXP2[10], _EXP2[8])
    odd = simd.multiply_add(r2, _EXP2[9], _EXP2[7])
    even = simd.multiply_add(simd.multiply_add(even, r2, _EXP2[6]), r2, _EXP2[4])
    odd = simd.multiply_add(simd.multiply_add(odd, r2, _EXP2[5]), r2, _EXP2[3])
    even = simd.multiply_add(simd.multiply_add(even, r2, _EXP2[2]), r2, _EXP2[0])
    odd = simd.multiply_add(odd, r2, _EXP2[1])
    whole = simd.reinterpret(simd.reinterpret(rounded, np.int64) << 52, np.float64)
    return simd.multiply_add(odd, r, even) * whole


@inlined
def exp(x: Lanes) -> Lanes:
    """Give e^x, for |x| < 700."""
    return _exp2(x * (1 / _LN2))


@inlined
def log(x: Lanes) -> Lanes:
    """Give log x, for finite x above 1e-300."""
    bits = simd.reinterpret(x, np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = simd.reinterpret(bits - (exponent << 52), np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = simd.splat(2 / 19)
    for odd in range(17, 0, -2):
        series = simd.multiply_add(series, ratio * ratio, 2 / odd)
    return simd.multiply_add(simd.convert(exponent, np.float64), _LN2, series * ratio)


@inlined
def evaluate(
    gaps: Floats, weights: Floats, sums: Floats, log_precision: Lanes, unsolved: Lanes, by_sum: bool
) -> tuple[Lanes, Lanes, Lanes]:
    """Give the entropy of each row of a batch, and its first and second derivatives.

    Gaps are squared distances less the row's smallest: without that shift the weights underflow
    and the moments cancel. The weights exp(−precision · gap) stay in `weights`, and their totals
    in `sums[0]`. A row that is not `unsolved` keeps what it had. `sums[4]` is work space.

    `by_sum` takes the min-entropy, −log of the largest probability: the log of the weights' total.
    """
    simd.store(sums, 4 * LANES, simd.where(unsolved, exp(log_precision) * (-1 / _LN2), 0.0))
    width = gaps.shape[1]
    for lane in range(LANES):
        rate = sums[4, lane]
        if rate == 0:
            continue
        total = first = second = third = simd.splat(0.0)
        for at in range(lane * width, (lane + 1) * width, LANES):
            power = simd.maximum(simd.load(gaps, at) * rate, _VANISHING_POWER)
            weight = _exp2(power)
            simd.store(weights, at, weight)
            once = weight * power
            twice = once * power
            total, first, second = total + weight, first + once, second + twice
            third = simd.multiply_add(twice, power, third)
        sums[0, lane], sums[1, lane] = simd.total(total), simd.total(first)
        sums[2, lane], sums[3, lane] = simd.total(second), simd.total(third)

    total = simd.load(sums, 0)
    share = -_LN2 / total
    mean = simd.load(sums, LANES) * share
    variance = simd.load(sums, 2 * LANES) * share * -_LN2 - mean * mean
    if by_sum:
        return log(total), 0.0 - mean, variance - mean
    skew = simd.load(sums, 3 * LANES) * share * (_LN2 * _LN2) - mean * (3 * variance + mean * mean)
    return mean + log(total), 0.0 - variance, skew - 2 * variance
