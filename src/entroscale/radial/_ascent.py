"""Expectation–maximization for the t model, with its guard against a collapse."""

import math
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm
from scipy.linalg import blas

from entroscale._core import progress
from entroscale._core.typing import Floats
from entroscale.radial._shape import full_rank_factors
from entroscale.radial._shrinkage import Shrinkage
from entroscale.radial._tails import CollapseError, df_deviation, fit_free
from entroscale.radial._training import TrainingRows

TOLERANCE = 1e-10  # Of the last step's gain in log likelihood, in nats a row.
COARSE_TOLERANCE = 1e-5
_MOST_ITERATIONS = 1000
_LONGEST_LEAP = 1000.0
_SLOW_STEPS = 16  # Clean data have converged by then.


class Estimate(NamedTuple):
    """A t model's parameters, and the steps that it took to find them."""

    loc: Floats
    shape: Floats
    df: float
    n_iterations: int = 0
    df_deviation: float | None = None


class Ascent:
    """The location and the shape of one t, on their way up the likelihood.

    It is told only the rows' weighted moments, so it does not matter where the weights come from.
    """

    def __init__(self, loc: Floats, shape: Floats) -> None:
        self.loc, self.shape = loc, shape
        self._factor, self.whitener, self._first_variances = _factored(shape)
        self._least_variances = 1e-12 * self._first_variances

    @property
    def log_det(self) -> float:
        """The log determinant of the shape."""
        return 2 * float(np.log(self._factor.diagonal()).sum())

    def step(self, shift: Floats, shape: Floats, scale: float) -> float:
        """Shift the location and take a new shape, and give the gain in nats a row.

        `scale` is the factor on the last shape at which the rows were weighted.

        Raises:
            CollapseError: The shape has shrunk onto a plane.
        """
        self.loc, self.shape = self.loc + shift, shape
        last_whitener = self.whitener / math.sqrt(scale)
        self._factor, self.whitener, variances = _factored(self.shape)
        if (variances < self._least_variances).any():
            raise CollapseError
        return _divergence(last_whitener, shift, self._factor)

    def leap(self, first: tuple[Floats, Floats], second: tuple[Floats, Floats]) -> None:
        """Extrapolate from the last two locations and shapes, by Varadhan and Roland's SQUAREM.

        A leap is cut short where it would make the shape much thinner, so it cannot collapse it.
        """
        points = [np.vstack(point) for point in (first, second, (self.loc, self.shape))]
        move, bend = points[1] - points[0], points[2] - 2 * points[1] + points[0]
        sizes = [
            math.hypot(
                norm(each[0] @ self.whitener), norm(self.whitener.T @ each[1:] @ self.whitener)
            )
            for each in (move, bend)
        ]
        length = min(sizes[0] / max(sizes[1], 1e-300), _LONGEST_LEAP)
        while length > 1:
            point = points[0] + 2 * length * move + length**2 * bend
            factors = full_rank_factors(point[1:], 1e-14)
            if factors and (factors[2] * np.square(self.whitener).sum(axis=1) > 0.5).all():
                self.loc, self.shape = point[0], point[1:]
                self._factor, self.whitener, _ = factors
                return
            length /= 2

    def guard_grid(self, steps: Floats) -> None:
        """Count it as a collapse from now on if the shape gets far thinner than the rows' grid.

        Quantizing alone leaves a variance of step²/12. A slow collapse is known by that long
        before it reaches rounding error.
        """
        thinnest = 1e-3 * np.minimum(steps**2, self._first_variances)
        self._least_variances = np.maximum(self._least_variances, thinnest)


def maximize(
    training: TrainingRows,
    ascent: Ascent,
    held_df: float | None = None,
    shrinkage: Shrinkage | None = None,
    tolerance: float = TOLERANCE,
) -> Estimate:
    """Alternate an exact step for df and the scale with an EM step for the location and shape."""
    df, scale, gain, observed = held_df or math.nan, 1.0, math.inf, training.observed()
    path: list[tuple[Floats, Floats]] = []
    with progress.task("Fitting the t model" if training.rows.size > 1 << 20 else None) as advance:
        for iteration in range(1, _MOST_ITERATIONS + 1):
            path = [*path[-1:], (ascent.loc, ascent.shape)]
            completion = observed.complete(ascent.loc, ascent.whitener)
            lengths, _ = observed.measure(ascent.loc, ascent.whitener, completion)
            if shrinkage:
                lengths = shrinkage.left_out(lengths)
            if not held_df:
                radii = observed.nodes(lengths)
                df, scale = fit_free(radii, radii.median() if iteration == 1 else df)
            if shrinkage:  # Left-out rows lie farther out, which must not widen the shape.
                lengths, scale = lengths / scale, 1.0
            shift, shape = observed.moments(ascent.loc, completion, lengths, df, scale)
            if shrinkage:
                pulls = observed.pulls(lengths, df, scale)
                shape = shrinkage.update(observed, ascent.loc + shift, shape, pulls)
            del lengths, completion
            if iteration == _SLOW_STEPS:
                ascent.guard_grid(training.grid_steps())
            if (gain := ascent.step(shift, shape, scale)) < tolerance:
                break
            if training.has_gaps and iteration % 3 == 0:  # EM slows as the share of gaps grows.
                ascent.leap(*path)
            advance(1)
    # Gaps and shrinkage can make the last digits slow, but a collapse goes on at a steady pace.
    if gain >= (COARSE_TOLERANCE if shrinkage else max(tolerance, 1e-8 * training.has_gaps)):
        raise CollapseError
    deviation = None if held_df or df == math.inf else df_deviation(radii, df)
    return Estimate(ascent.loc, ascent.shape, df, iteration, deviation)


def _divergence(whitener: Floats, shift: Floats, factor: Floats) -> float:
    """Give, to second order, the nats between two Gaussians. It is what a step of EM gains."""
    moved = shift @ whitener
    stretch = blas.dtrmm(1.0, whitener.T, factor, lower=True)
    stretch = stretch + stretch.T - 2 * np.eye(len(shift))
    return float(moved @ moved / 2 + np.vdot(stretch, stretch) / 4)


def _factored(shape: Floats) -> tuple[Floats, Floats, Floats]:
    if not (factors := full_rank_factors(shape, 1e-14)):
        raise CollapseError
    return factors
