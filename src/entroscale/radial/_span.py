"""The span of the rows, in which a fit is made when some columns determine the others."""

from dataclasses import dataclass, replace

import numpy as np

from entroscale._core.typing import Array, Floats
from entroscale.radial._checks import checked_lengths
from entroscale.radial._products import Lengths, weighted_moments
from entroscale.radial._sampling import spread_sample
from entroscale.radial._shape import flatness, independent_columns, inverse_factor
from entroscale.radial._ties import robust_frame

TOO_SMALL = "X's values are too small to square: use other units"


@dataclass(frozen=True)
class Span:
    """The affine span of some rows, with a first, robust guess of their place and shape."""

    centre: Floats
    scatter: Floats
    basis: Array

    @classmethod
    def of(cls, rows: Array, n_jobs: int | None) -> "Span":
        # Far rows are drawn in, or one of them would make all the columns look alike.
        median, scales = robust_frame(rows)
        radii = checked_lengths(Lengths(median, scales), rows, n_jobs)
        typical = float(np.median(spread_sample(radii))) or 1.0
        with np.errstate(over="ignore", invalid="ignore"):
            shift, square = weighted_moments(rows, median, radii, typical, n_jobs)
            scatter = square - np.outer(shift, shift)
        if scales.max() > 1e140 or (not scales.any() and 0 < abs(rows).max() < 1e-140):
            raise ValueError(TOO_SMALL)
        if not np.isfinite(scatter).all():
            raise ValueError("X's values are too large to square: use other units")
        is_constant = np.sqrt(square.diagonal()) <= 2 * np.finfo(np.float64).eps * abs(median)
        scatter[is_constant] = scatter[:, is_constant] = shift[is_constant] = 0
        return cls(median + shift, scatter, independent_columns(scatter, flatness(rows.dtype)))

    def widened(self) -> "Span":
        """Give the span of all the columns that vary, for rows that are too few to fill it."""
        return replace(self, basis=np.flatnonzero(self.scatter.diagonal() > 0))

    def start(self) -> tuple[Floats, Floats]:
        """Give the guess of the location and the shape, in the columns of the basis."""
        return self.centre[self.basis], self.scatter[self.basis][:, self.basis]

    def extend(self, loc: Floats, shape: Floats) -> tuple[Floats, Floats]:
        """Carry a location and a shape from the basis to all the columns."""
        if len(self.basis) == len(self.centre):
            return loc, shape
        centre, scatter = self.start()
        slopes = np.zeros((len(self.centre), len(self.basis)))
        if np.count_nonzero(self.scatter.diagonal()) > len(self.basis):
            whitener = inverse_factor(scatter)[1]
            slopes = self.scatter[:, self.basis] @ whitener @ whitener.T
        slopes[self.basis] = np.eye(len(self.basis))
        factor = slopes @ inverse_factor(shape)[0]
        return self.centre + slopes @ (loc - centre), factor @ factor.T


def require_more_rows_than_columns(n: int, d: int, n_left_out: int = 0) -> None:
    if n <= d:
        aside = f" once {n_left_out:,} copies of repeated rows are left out" if n_left_out else ""
        raise ValueError(
            f"this needs more rows than columns, but X has {n:,} sample(s) of {d:,} columns"
            f"{aside}: add rows, or reduce the columns first"
        )
