"""Six root finders for a decreasing F, inside one bracket.

Each only proposes the next point. `find_roots` narrows the bracket with every evaluation, and
bisects it in place of a proposal that is undefined, falls outside it or stalls.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from entroscale._core import simd
from entroscale._core.compile import inlined
from entroscale._core.simd import LANES, Lanes
from entroscale._core.typing import Floats
from entroscale.calibration._entropy import evaluate
from entroscale.calibration._interpolation import N_SLOTS, interpolate, start_history

SOLVERS = ("bisection", "brent", "ridders", "newton", "halley", "euler")
_BISECTION, _BRENT, _RIDDERS, _NEWTON, _HALLEY, _EULER = range(len(SOLVERS))

# Some rows' roots lie on a bound, so a step this far past one is taken to mean the bound.
OVERSHOOT = 0.01
RESOLUTION = 2e-16

WorkSpace: TypeAlias = tuple[Floats, Floats, Floats]
"""The gaps, the weights and the sums that `evaluate` takes."""


class Brackets(NamedTuple):
    """A batch's bounds and starts in log precision, its entropies, and the lanes to solve.

    `by_sum` says which entropy that is, as in `evaluate`.
    """

    lower: Lanes
    upper: Lanes
    start: Lanes
    entropy: Lanes
    unsolved: Lanes
    by_sum: bool


def new_history(solver: int) -> Floats | None:
    """Give a solver's work space. With None, Numba compiles neither of the two that need it."""
    return np.empty((N_SLOTS, LANES)) if solver in (_BRENT, _RIDDERS) else None


@inlined
def find_roots(
    work_space: WorkSpace, history: Floats | None, solver: int, tol: float, brackets: Brackets
) -> tuple[Lanes, Lanes, Lanes]:
    """Move each row's log precision from its start to where it has the wanted entropy.

    Returns:
        The roots, F at them, and the counts of evaluations. `evaluate` leaves the weights.
    """
    gaps, weights, sums = work_space
    lower, upper, point, target, unsolved, by_sum = brackets
    low, high = lower - OVERSHOOT, upper + OVERSHOOT
    last_step = older_step = simd.splat(np.inf)
    n_evaluations = simd.splat(0.0)
    if history is not None:
        start_history(history, lower, upper)
    while True:
        entropy, slope, curvature = evaluate(gaps, weights, sums, point, unsolved, by_sum)
        error = entropy - target
        n_evaluations = simd.where(unsolved, n_evaluations + 1.0, n_evaluations)
        low = simd.where(error > 0.0, point, low)
        high = simd.where(error > 0.0, high, point)
        left, right = simd.maximum(low, lower), simd.minimum(high, upper)
        is_wide = right - left > RESOLUTION * (simd.absolute(left) + simd.absolute(right) + 1.0)
        unsolved = unsolved & (simd.absolute(error) > tol) & is_wide
        if simd.count(unsolved) == 0:
            return point, error, n_evaluations

        if history is None:
            step = _derivative_step(solver, error, slope, curvature)
            proposal = simd.where(simd.absolute(step) < 0.5 * older_step, point + step, np.nan)
        else:
            proposal = interpolate(history, solver == _BRENT, point, error)
        is_sound = (low < proposal) & (proposal < high)
        proposal = simd.minimum(simd.maximum(proposal, lower), upper)
        proposal = simd.where(is_sound, proposal, 0.5 * (left + right))
        older_step, last_step = last_step, simd.absolute(proposal - point)
        point = simd.where(unsolved, proposal, point)


@inlined
def _derivative_step(solver: int, error: Lanes, slope: Lanes, curvature: Lanes) -> Lanes:
    """Give Newton's step, Halley's or Euler's. Bisection has none, which NaN says."""
    newton = (0.0 - error) / slope
    if solver == _NEWTON:
        return newton
    bend = newton * curvature / slope
    if solver == _HALLEY:
        return newton / (1.0 + 0.5 * bend)
    if solver == _EULER:
        return 2.0 * newton / (1.0 + simd.sqrt(1.0 + 2.0 * bend))
    return simd.splat(np.nan)
