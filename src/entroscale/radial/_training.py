"""A user's table, made ready for a fit: checked, less its spikes, and within its span."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.memory import require_memory
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_floats
from entroscale.radial._gaps import Gaps
from entroscale.radial._observations import Observations
from entroscale.radial._quantization import dither, quantization_steps
from entroscale.radial._report import FitReport
from entroscale.radial._sampling import spread_sample
from entroscale.radial._tails import CollapseError
from entroscale.radial._ties import row_hashes, spike_rows, with_exact_ties

T = TypeVar("T")


@dataclass(frozen=True)
class TrainingRows:
    """The rows to fit.

    Attributes:
        rows: The rows, with NaN in each gap.
        filled: The same with a typical value in each gap, for whatever needs only a rough view.
        weights: The rows' weights, all above 0, or None if they are equal.
        report: What has been done to the rows so far.
    """

    rows: Array
    filled: Array
    weights: Floats | None
    report: FitReport
    n_jobs: int | None

    @classmethod
    def of(cls, rows: Array, sample_weight: ArrayLike | None, n_jobs: int | None) -> Self:
        """Leave out the rows that weigh nothing, have no cells or are copies in a spike."""
        n, d = rows.shape
        require_memory(
            rows.nbytes + 100 * d * d, f"a t model of {d:,} columns", "use fewer columns"
        )
        sample = cls(rows, rows, _as_weights(sample_weight, n), FitReport(n), n_jobs)
        hashes, is_finite = row_hashes(rows, n_jobs)
        if not is_finite:
            sample = sample._with_gaps()
        if sample.weights is not None:
            sample = sample.taken(sample.weights > 0)
        if not is_finite:
            sample = replace(sample, filled=_typically_filled(sample.rows))
        sample = sample._with_values(with_exact_ties(sample.filled, n_jobs))
        known = hashes if sample.filled is rows else None
        is_spike = spike_rows(sample.filled, n_jobs, known, sample._copies())
        if is_spike is None:
            return sample
        report = replace(sample.report, n_left_out=int(is_spike.sum()))
        return replace(sample.taken(~is_spike), report=report)

    def _copies(self) -> Floats | None:
        """Give the weights if they are a tally. A large population or price is no spike."""
        weights = self.weights
        is_tally = weights is not None and _are_whole(weights) and np.median(weights) == 1
        return weights if is_tally else None

    def _with_gaps(self) -> Self:
        gaps = Gaps(self.rows)
        report = replace(self.report, n_missing=int(np.count_nonzero(gaps.is_missing)))
        return replace(self.taken(gaps.dims > 0), report=report)

    def _with_values(self, filled: Array) -> Self:
        if filled is self.filled:
            return self
        rows = np.where(np.isnan(self.rows), self.rows, filled) if self.has_gaps else filled
        return replace(self, rows=rows, filled=filled)

    @property
    def has_gaps(self) -> bool:
        return self.rows is not self.filled

    def taken(self, chosen: Array) -> Self:
        """Give the rows that a mask marks, or that an array numbers."""
        if chosen.dtype == bool and chosen.all():
            return self
        rows, weights = self.rows[chosen], None if self.weights is None else self.weights[chosen]
        filled = self.filled[chosen] if self.has_gaps else rows
        return replace(self, rows=rows, filled=filled, weights=weights)

    def in_columns(self, columns: Array) -> Self:
        """Give only some of the columns."""
        if len(columns) == self.rows.shape[1]:
            return self
        rows = self.rows.take(columns, axis=1)
        filled = self.filled.take(columns, axis=1) if self.has_gaps else rows
        return replace(self, rows=rows, filled=filled)

    def merged(self) -> Self:
        """Give each different row once, with the weight of all its copies."""
        hashes, _ = row_hashes(self.rows, self.n_jobs)
        _, firsts, copy_of = np.unique(hashes, return_index=True, return_inverse=True)
        if len(firsts) == len(hashes):
            return self
        weights = np.bincount(copy_of, self.weights).astype(np.float64)
        return replace(self.taken(firsts), weights=weights)

    def observed(self) -> Observations:
        """Give the rows as the steps of a fit take them."""
        weights = None if self.weights is None else self.weights / self.weights.max()
        return Observations(self.rows, weights, self.has_gaps, self.n_jobs)

    def size(self) -> float:
        """Give the number of rows that the sample is worth."""
        return len(self.rows) if self.weights is None else self._worth(np.ones((len(self.rows), 1)))

    def least_size(self) -> float:
        """Give the `size` of the rows in the two columns that have the fewest in common."""
        return self._worth(np.isfinite(self.rows).astype(float)) if self.has_gaps else self.size()

    def _worth(self, is_seen: Floats) -> float:
        """Whole weights count copies of rows. Others are relative, and get Kish's size."""
        weights = np.ones(len(is_seen)) if self.weights is None else self.weights
        if _are_whole(weights):
            return float((is_seen.T * weights @ is_seen).min())
        totals, squares = (is_seen.T * (weights / weights.max()) ** k @ is_seen for k in (1, 2))
        return float((totals**2 / np.maximum(squares, 1e-300)).min())

    def avoiding_collapse(self, attempt: Callable[[Self, Floats], T]) -> tuple[T, Array]:
        """Give `attempt(sample, dither_steps)`, and the columns that had to be dithered for it."""
        steps = np.zeros(self.rows.shape[1])
        try:
            return attempt(self, steps), np.flatnonzero(steps)
        except CollapseError:
            steps = quantization_steps(self.filled, self.n_jobs, only_grids=True)
            if not steps.any():
                raise
        dithered = self._with_values(dither(self.filled, steps, self.rows.dtype))
        return attempt(dithered, steps), np.flatnonzero(steps)

    def grid_steps(self) -> Floats:
        """Give the step of each column that lies on a grid, and 0 for the others."""
        return quantization_steps(spread_sample(self.filled, 8192), self.n_jobs, only_grids=True)


def _as_weights(sample_weight: ArrayLike | None, n: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = as_floats(sample_weight, "sample_weight").astype(np.float64, copy=False)
    if weights.shape != (n,):
        raise ValueError(
            f"sample_weight must have one number for each of the {n:,} rows, "
            f"but its shape is {weights.shape}"
        )
    if not (0 <= weights.min() <= weights.max() < np.inf and weights.any()):
        raise ValueError("sample_weight must be finite and not negative, and not all zero")
    return weights


def _are_whole(weights: Floats) -> bool:
    return bool(weights.max() < 2**53 and (weights % 1 == 0).all())


def _typically_filled(rows: Array) -> Array:
    """Fill a column's gaps with its commonest value, so that copies with other gaps stay copies."""
    is_missing = np.isnan(rows)
    if (empty := np.flatnonzero(is_missing.all(axis=0))).size:
        raise ValueError(f"column {empty[0]} of X (counted from 0) holds only NaN: drop it")
    typical = np.zeros(rows.shape[1], rows.dtype)
    for column in np.flatnonzero(is_missing.any(axis=0)):
        seen = spread_sample(rows[~is_missing[:, column], column], 8192)
        values, counts = np.unique(seen, return_counts=True)
        commonest = values[counts == counts.max()]
        typical[column] = commonest[abs(commonest - np.median(seen)).argmin()]
    return np.where(is_missing, typical, rows)
