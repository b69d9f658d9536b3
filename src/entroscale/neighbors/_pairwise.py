"""Blocks of the matrix of all distances, for measures that need ranks past the nearest."""

from typing import Any

import numpy as np

from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse
from entroscale._core.validation import is_sparse
from entroscale.neighbors._metrics import REDUCTIONS, Reduction

_SAMPLE = 255


class Pairwise:
    """Gives values that rise with the distances between rows. Call it with BLAS on one thread."""

    def __init__(self, rows: Array | Sparse, reduction: Reduction) -> None:
        self._rows, self._reduction = rows, reduction
        self._is_euclidean = str(reduction.metric) in REDUCTIONS and not is_sparse(rows)
        if self._is_euclidean:
            sample = reduction.map_rows(rows[:: 1 + len(rows) // _SAMPLE], Workers(1))
            self._centre = np.median(sample, axis=0).astype(np.float64)
            self._unit = np.ldexp(1.0, -np.frexp(np.abs(sample - self._centre).max())[1])

    def __call__(self, first: Array | slice, second: Array | slice) -> Floats:
        """Give a row for each of the `first` points, and a column for each of the `second`."""
        if self._is_euclidean:
            # With a 1 and the squared length as further columns, one product gives it all.
            left, right = self._extended(first), self._extended(second)
            left[:, :-2] *= -2
            left[:, -2:] = left[:, :-3:-1].copy()
            return left @ right.T
        from entroscale.neighbors._other_metrics import all_distances

        return all_distances(self._rows[first], self._rows[second], self._reduction.metric)

    def _extended(self, points: Any) -> Floats:
        rows = self._reduction.map_rows(self._rows[points], Workers(1))
        out = np.ones((len(rows), rows.shape[1] + 2))
        centred = np.subtract(rows, self._centre, out=out[:, :-2])
        centred *= self._unit
        out[:, -1] = np.einsum("ij,ij->i", centred, centred)
        return out
