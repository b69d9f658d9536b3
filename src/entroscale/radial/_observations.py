"""The rows of a fit, with their weights and their gaps: the expectation step."""

import copy
from typing import Self

import numpy as np

from entroscale._core.typing import Array, Floats
from entroscale.radial._checks import checked_lengths
from entroscale.radial._gaps import Completion, Gaps
from entroscale.radial._products import Projection, weighted_moments
from entroscale.radial._tails import Radii


class Observations:
    """Rows that may have weights and missing cells.

    Attributes:
        weights: The rows' weights, or None if they are equal.
        dims: The number of cells in a row, or in each row if there are gaps.
    """

    def __init__(
        self, rows: Array, weights: Floats | None, has_gaps: bool, n_jobs: int | None
    ) -> None:
        self.rows, self.weights, self.n_jobs = rows, weights, n_jobs
        self.gaps = Gaps(rows) if has_gaps else None
        self.dims: Array | int = self.gaps.dims if self.gaps else rows.shape[1]

    def with_weights(self, weights: Floats) -> Self:
        """Give the same rows with other weights."""
        other = copy.copy(self)
        other.weights = weights
        return other

    def complete(self, loc: Floats, whitener: Floats) -> Completion | None:
        """Give what a step needs to know of the gaps, if there are any."""
        if not self.gaps:
            return None
        weights = np.ones(len(self.rows)) if self.weights is None else self.weights
        return self.gaps.complete(loc, whitener, self.n_jobs, weights)

    def measure(
        self, loc: Floats, whitener: Floats, completion: Completion | None = None
    ) -> tuple[Floats, Floats | float]:
        """Give the observed cells' squared radii, and the `log_dets` of a `Completion`."""
        project = Projection(loc, whitener)
        if not self.gaps:
            return checked_lengths(project, self.rows, self.n_jobs), 0.0
        rows, log_dets, _ = completion or self.gaps.complete(loc, whitener, self.n_jobs)
        return checked_lengths(project, rows, self.n_jobs), log_dets

    def nodes(self, radii: Floats) -> Radii:
        """Give the radii as the fit of the tails takes them."""
        return Radii(radii, self.dims, self.weights)

    def pulls(self, radii: Floats, df: float, scale: float) -> Floats:
        """Give each row's weight times the mean of 1 over its hidden scale."""
        pulls = (1 + self.dims / df) / (1 + radii / (df * scale))
        return np.asarray(pulls if self.weights is None else pulls * self.weights)

    def moments(
        self, loc: Floats, completion: Completion | None, radii: Floats, df: float, scale: float
    ) -> tuple[Floats, Floats]:
        """Give the shift of the location, and the new shape, for a step of an `Ascent`."""
        if completion:
            (rows, _, doubt), pulls = completion, self.pulls(radii, df, scale)
            shift, square = weighted_moments(rows, loc, radii, np.inf, self.n_jobs, pulls)
            square = square + (doubt + doubt.T) * (scale / 2 / pulls.sum())
        else:
            alpha = df * scale
            shift, square = weighted_moments(
                self.rows, loc, radii, alpha, self.n_jobs, self.weights
            )
        return shift, square - shift[:, None] * shift
