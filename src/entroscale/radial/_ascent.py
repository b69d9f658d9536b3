"""Expectation–maximization for the t model, with its guard against a collapse."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from entroscale._core import progress
from entroscale._core.typing import Array, Floats
from entroscale.radial._checks import checked_lengths
from entroscale.radial._products import Projection, weighted_moments
from entroscale.radial._quantization import quantization_steps
from entroscale.radial._sampling import spread_sample
from entroscale.radial._shape import full_rank_factors
from entroscale.radial._tails import CollapseError, Radii, fit_free

_TOLERANCE = 1e-10  # Of the last step's gain in log likelihood, in nats a row.
_COARSE_TOLERANCE = 1e-5
_MOST_ITERATIONS = 1000
_SLOW_STEPS = 16  # Clean data have converged by then.


class Estimate(NamedTuple):
    """A t model's parameters, and the steps that it took to find them."""

    loc: Floats
    shape: Floats
    df: float
    n_iterations: int = 0


class Ascent:
    """The location and the shape of one t, on their way up the likelihood.

    It is told only the rows' weighted moments, so it does not matter where the weights come from.
    """

    def __init__(self, loc: Floats, shape: Floats) -> None:
        self.loc, self.shape = loc, shape
        _, self._whitener, self._first_variances = _factored(shape)
        self._least_variances = 1e-12 * self._first_variances

    def radii(self, rows: Array, n_jobs: int | None) -> Floats:
        """Give the rows' squared Mahalanobis radii."""
        return checked_lengths(Projection(self.loc, self._whitener), rows, n_jobs)

    def step(self, shift: Floats, square: Floats, scale: float) -> float:
        """Move to the moments of `row - loc`, and give the gain in nats a row.

        `scale` is the factor on the last shape at which the rows were weighted.

        Raises:
            CollapseError: The shape has shrunk onto a plane.
        """
        self.loc, self.shape = self.loc + shift, square - shift[:, None] * shift
        last_whitener = self._whitener / math.sqrt(scale)
        factor, self._whitener, variances = _factored(self.shape)
        if (variances < self._least_variances).any():
            raise CollapseError
        return _divergence(last_whitener, shift, factor)

    def guard_grid(self, rows: Array, n_jobs: int | None) -> None:
        """Count it as a collapse from now on if the shape gets far thinner than the rows' grid.

        Quantizing alone leaves a variance of step²/12. A slow collapse is known by that long
        before it reaches rounding error.
        """
        steps = quantization_steps(spread_sample(rows, 8192), n_jobs, only_grids=True)
        thinnest = 1e-3 * np.minimum(steps**2, self._first_variances)
        self._least_variances = np.maximum(self._least_variances, thinnest)


def maximize(
    rows: Array, ascent: Ascent, n_jobs: int | None, held_df: float | None = None
) -> Estimate:
    """Alternate an exact step for df and the scale with an EM step for the location and shape."""
    df, scale = held_df or math.nan, 1.0
    # With hardly more rows than columns, EM crawls, and a coarser end must do.
    tolerance = _COARSE_TOLERANCE if held_df else _TOLERANCE
    with progress.task("Fitting the t model" if rows.size > 1 << 20 else None) as advance:
        for iteration in range(1, _MOST_ITERATIONS + 1):
            lengths = ascent.radii(rows, n_jobs)
            if not held_df:
                radii = Radii(lengths, rows.shape[1])
                df, scale = fit_free(radii, radii.median() if iteration == 1 else df)
            shift, square = weighted_moments(rows, ascent.loc, lengths, df * scale, n_jobs)
            del lengths
            if iteration == _SLOW_STEPS:
                ascent.guard_grid(rows, n_jobs)
            if ascent.step(shift, square, scale) < tolerance:
                return Estimate(ascent.loc, ascent.shape, df, iteration)
            advance(1)
    raise CollapseError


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
