"""Brent's and Ridders' proposals, which come from earlier values of F and need no derivative."""

import math

import numpy as np

from entroscale._core import simd
from entroscale._core.compile import inlined, subroutine
from entroscale._core.simd import LANES, Lanes
from entroscale._core.typing import Floats

# A history has one column for each row of the batch, and these slots. F is NaN until evaluated.
N_SLOTS = 9
_POINT, _F, _LOW, _F_LOW, _HIGH, _F_HIGH, _LAST_STEP, _OLDER_STEP, _MIDPOINT = range(N_SLOTS)


@inlined
def start_history(history: Floats, lower: Lanes, upper: Lanes) -> None:
    """Begin a batch, with nothing known but its bounds."""
    for slot in range(N_SLOTS):
        simd.store(history, slot * LANES, simd.splat(np.nan))
    simd.store(history, _LOW * LANES, lower)
    simd.store(history, _HIGH * LANES, upper)


@inlined
def interpolate(history: Floats, by_brent: bool, point: Lanes, error: Lanes) -> Lanes:
    """Record F at `point`, and propose the next point of each row."""
    simd.store(history, _POINT * LANES, point)
    simd.store(history, _F * LANES, error)
    for lane in range(LANES):
        history[_POINT, lane] = _propose(history[:, lane], by_brent)
    return simd.load(history, _POINT * LANES)


@subroutine
def _propose(past: Floats, by_brent: bool) -> float:
    point, f = past[_POINT], past[_F]
    side, far_side = (_LOW, _HIGH) if f > 0 else (_HIGH, _LOW)
    dropped, f_dropped = past[side], past[side + 1]
    far, f_far = past[far_side], past[far_side + 1]
    past[side], past[side + 1] = point, f
    if math.isnan(f_far):
        return float(far)
    if by_brent:
        return _brent(past, point, f, far, f_far, dropped, f_dropped)
    if point == past[_MIDPOINT]:
        return float(point + (far - point) * abs(f) / math.sqrt(f * f - f_dropped * f_far))
    past[_MIDPOINT] = 0.5 * (point + far)
    return float(past[_MIDPOINT])


@subroutine
def _brent(
    past: Floats, best: float, f: float, far: float, f_far: float, third: float, f_third: float
) -> float:
    """Step from the better end of the bracket. `third` is the end that `best` just replaced."""
    # Three points serve only while the better end stays on one side and improves.
    if not abs(f) < abs(f_third) <= abs(f_far):
        third = np.nan
    if abs(f_far) < abs(f):
        best, f, far, f_far = far, f_far, best, f
    slope = (f_far - f) / (far - best)
    if math.isnan(third):
        step = -f / slope
    else:
        other_slope = (f_third - f) / (third - best)
        step = -f * (f_far * slope - f_third * other_slope)
        step /= slope * other_slope * (f_far - f_third)

    half = 0.5 * (far - best)
    if 0 < step / half < 1.5 and not 2 * abs(step) >= abs(past[_OLDER_STEP]):
        past[_OLDER_STEP], past[_LAST_STEP] = past[_LAST_STEP], step
        return best + step
    past[_OLDER_STEP] = past[_LAST_STEP] = half
    return best + half
