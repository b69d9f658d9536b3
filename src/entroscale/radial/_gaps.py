"""Rows with missing cells, completed by what a location and a shape expect of those cells.

With P the inverse of the shape, the missing cells m of a row have the conditional shape
C = inv(P[m, m]). So a row costs the cube of its gaps, and not of its columns. Once the gaps hold
their conditional means, the row's radius is that of its observed cells.
"""

import math
from typing import NamedTuple

import numpy as np

from entroscale._core.arrays import read_only
from entroscale._core.compile import kernel, subroutine
from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import check_finite

_MOST_BLOCKS = 32  # Each holds a d×d sum until all are done.
_NO_WEIGHTS = np.empty(0)


class Completion(NamedTuple):
    """Rows without gaps.

    Attributes:
        rows: The rows, with each gap at its conditional mean.
        log_dets: For each row, the log determinant of its observed cells' shape less the whole's.
        doubt: The weighted sum of the gaps' conditional shapes, as a d×d matrix.
    """

    rows: Floats
    log_dets: Floats
    doubt: Floats


class Gaps:
    """Rows in which NaN is a missing cell.

    Attributes:
        is_missing: Which cells are.
        dims: How many cells each row has.
    """

    def __init__(self, rows: Array) -> None:
        self.rows = read_only(rows)
        self.is_missing = np.isnan(rows)
        if np.isinf(rows).any():
            check_finite(np.where(self.is_missing, 0, rows), "X")
        self.dims = rows.shape[1] - np.count_nonzero(self.is_missing, axis=1)
        # Rows with the same gaps come together, and share one inverse.
        self._order = np.lexsort(np.packbits(self.is_missing, axis=1).T)

    def patterns(self) -> list[Array]:
        """Give the numbers of the rows that share each pattern of gaps."""
        ordered = self.is_missing[self._order]
        return np.split(self._order, 1 + np.flatnonzero((ordered[1:] != ordered[:-1]).any(axis=1)))

    def complete(
        self, loc: Floats, whitener: Floats, n_jobs: int | None, weights: Floats = _NO_WEIGHTS
    ) -> Completion:
        """Complete the rows under a shape of full rank. `doubt` is summed only with `weights`."""
        n, d = self.rows.shape
        loc, precision = read_only(loc), whitener @ whitener.T
        rows, log_dets, weights = np.empty((n, d)), np.empty(n), read_only(weights)

        def work(start: int, stop: int) -> Floats:
            scratch = np.empty(d, np.intp), np.empty(d * d), np.empty(d)
            doubt, order = np.zeros((d, d)), self._order[start:stop]
            _complete(self.rows, order, weights, loc, precision, scratch, rows, log_dets, doubt)
            return doubt

        doubts = map_blocks(work, n, max(2048, -(-n // _MOST_BLOCKS)), n_jobs)
        return Completion(rows, log_dets, sum(doubts[1:], doubts[0]))


@kernel
def _complete(
    rows: Array,
    order: Array,
    weights: Floats,
    loc: Floats,
    precision: Floats,
    scratch: tuple[Array, Floats, Floats],
    out: Floats,
    log_dets: Floats,
    doubt: Floats,
) -> None:
    places, shape, pulls = scratch
    d, last_m, log_det, weight = rows.shape[1], -1, 0.0, 0.0
    for at in range(len(order)):
        i, m, is_new = order[at], 0, False
        row = out[i]
        for j in range(d):
            is_missing = np.isnan(rows[i, j])
            row[j] = 0.0 if is_missing else rows[i, j] - loc[j]
            is_new |= is_missing & (places[m] != j)
            places[m] = j if is_missing else places[m]
            m += is_missing
        if is_new or m != last_m:
            for a in range(m):
                for b in range(m):
                    shape[a * m + b] = precision[places[a], places[b]]
            last_m, log_det = m, _invert(shape, m)
        log_dets[i] = log_det
        for a in range(m):
            pull, couplings = 0.0, precision[places[a]]
            for j in range(d):
                pull += couplings[j] * row[j]
            pulls[a] = pull
        for j in range(d):
            row[j] = rows[i, j]
        for a in range(m):
            mean = loc[places[a]]
            for b in range(m):
                mean -= shape[a * m + b] * pulls[b]
            row[places[a]] = mean
        if len(weights) == 0:
            continue
        weight += weights[i]
        if at + 1 == len(order) or not _have_same_gaps(rows[i], rows[order[at + 1]]):
            for a in range(m):
                for b in range(m):
                    doubt[places[a], places[b]] += weight * shape[a * m + b]
            weight = 0.0


@subroutine
def _have_same_gaps(first: Array, second: Array) -> bool:
    n_different = 0
    for j in range(len(first)):
        n_different += np.isnan(first[j]) != np.isnan(second[j])
    return n_different == 0


@subroutine
def _invert(matrix: Floats, m: int) -> float:
    """Invert a positive definite m×m matrix in place, and give its log determinant."""
    log_det = 0.0
    for k in range(m):
        pivots = matrix[k * m : k * m + m]
        log_det += math.log(pivots[k])
        inverse, pivots[k] = 1 / pivots[k], 1.0
        for b in range(m):
            pivots[b] *= inverse
        for a in range(m):
            if a != k:
                line = matrix[a * m : a * m + m]
                factor, line[k] = line[k], 0.0
                for b in range(m):
                    line[b] -= factor * pivots[b]
    return log_det
