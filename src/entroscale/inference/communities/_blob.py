"""Whether communities are only the slices of one Gaussian blob."""

from typing import Any

import numpy as np

from entroscale._core.blas import serial_blas
from entroscale._core.typing import Array

_MOST_ROWS = 10_000
_MOST_DIRECTIONS = 16
# The limit in standard errors for one direction, and its rise with the logarithm of their number.
_LIMIT, _RISE = 3.3, 0.4


def is_blob(rows: Any, points: Array, labels: Array, random: np.random.Generator) -> bool:
    """Test some rows along the directions in which their communities lie.

    A blob is normal along any direction. Clusters make it skewed, or flatter than normal. Heavy
    tails do neither. Each half of the rows is tested along the directions found in the other,
    since in many dimensions a row would otherwise pull a direction towards itself.
    """
    points = random.permutation(points)[:_MOST_ROWS]
    sizes = np.bincount(labels[points])
    largest = np.argsort(-sizes, kind="stable")[: min(_MOST_DIRECTIONS, np.count_nonzero(sizes))]
    if len(points) < 4 or len(largest) < 2:
        return True
    halves = np.array_split(points, 2)
    tables = [rows[half].astype(np.float64) for half in halves]
    scale, scores = max(abs(table).max() for table in tables) or 1, []
    with serial_blas(), np.errstate(all="ignore"):
        for half, own, other in zip(halves, tables, tables[::-1], strict=True):
            members = labels[half, None] == largest
            along = other @ (own.T @ ((members - members.mean(axis=0)) / scale) / scale)
            scores.append((along - along.mean(axis=0)) / along.std(axis=0))
        z, n = np.vstack(scores), len(points)
        hermite = z * (z * z - 3)
        skewness = np.abs(hermite.mean(axis=0)) / np.sqrt(np.maximum(hermite.var(axis=0), 6) / n)
        # The reciprocal of the kurtosis is closer to normal on the side that matters.
        flatness = 3 * (3 / ((z * z) ** 2).mean(axis=0) - 1) / np.sqrt(24 / n)
    return not (np.maximum(skewness, flatness) > _LIMIT + _RISE * np.log(len(largest))).any()
