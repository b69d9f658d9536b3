"""Mahalanobis and standardized distances, which are Euclidean distances between whitened rows."""

import numpy as np

from entroscale._core.blas import serial_blas
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import check_finite


class Whitening:
    """The map to unit variance that some rows define. It drops directions with no variance."""

    def __init__(self, rows: Array, metric: str) -> None:
        # Each column is brought to its own unit first, so that no choice of units costs a digit.
        self._origin = rows[0].astype(np.float64)
        largest = np.abs(rows).max(axis=0).astype(np.float64)
        self._unit = np.ldexp(1.0, np.frexp(largest)[1] - 1)
        offsets = self._offsets(rows)
        offsets -= offsets.mean(axis=0)
        spread = np.sqrt(np.einsum("ij,ij->j", offsets, offsets) / max(1, len(rows) - 1))
        self._weights = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        self._axes = None
        if metric == "mahalanobis" and spread.any():
            offsets *= self._weights
            self._axes = _unit_axes(offsets, np.finfo(rows.dtype).eps * self._weights)

    def __call__(self, rows: Array, workers: Workers) -> Floats:
        """Give the rows whitened."""
        out = np.empty((len(rows), rows.shape[1] if self._axes is None else len(self._axes)))

        def whiten(start: int, stop: int) -> None:
            block = self._offsets(rows[start:stop]) * self._weights
            # BLAS would round a row by its place in the block, and equal rows would differ.
            axes = self._axes
            out[start:stop] = block if axes is None else np.einsum("ij,kj->ik", block, axes)

        workers.map_blocks(whiten, len(rows), max(1, (1 << 16) // rows.shape[1]))
        check_finite(out, "the whitened table")
        return out

    def _offsets(self, rows: Array) -> Floats:
        offsets: Floats = rows / self._unit
        offsets -= self._origin / self._unit
        return offsets


def _unit_axes(standard: Floats, rounding: Floats) -> Floats:
    """Give the principal axes over their spreads, less those that hold only rounding errors."""
    n, n_columns = standard.shape
    with serial_blas():
        _, spreads, axes = np.linalg.svd(np.linalg.qr(standard, "r"), full_matrices=False)
    spreads /= np.sqrt(n - 1)
    noise = np.minimum(np.linalg.norm(axes * rounding, axis=1), 1e-3)
    kept = spreads > noise + 1e-13 * n_columns * spreads[0]
    if 2 < n <= kept.sum() + 1:
        raise ValueError(
            f"the mahalanobis metric puts {n} rows of {n_columns} columns all equally far apart: "
            "it needs many more rows than columns"
        )
    return np.ascontiguousarray(axes[kept] / spreads[kept, None])
