"""Entropies in one dimension, measured with no model."""

import numpy as np
from scipy import special

from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import check_shape

_WINDOW = 3  # Wider spacings are biased on heavy tails.


def marginal_entropies(rows: Array, columns: Array, n_jobs: int | None) -> float:
    """Sum the columns' entropies, estimated from the spacings of their sorted values."""
    check_shape(rows.shape, "X", min_rows=_WINDOW + 1)
    n = len(rows)

    def work(start: int, stop: int) -> float:
        ordered: Floats = np.ascontiguousarray(rows.T[columns[start:stop]], np.float64)
        ordered.sort()
        spacings = ordered[:, _WINDOW:] - ordered[:, :-_WINDOW]
        if not spacings.all():  # Far values can round to one float.
            np.maximum(spacings, abs(np.spacing(ordered[:, _WINDOW:])), out=spacings)
        return float(np.log(spacings, out=spacings).sum())

    total = sum(map_blocks(work, len(columns), max(1, (1 << 18) // n), n_jobs))
    correction = float(special.digamma(n + 1) - special.digamma(_WINDOW))
    return total / (n - _WINDOW) + len(columns) * correction
