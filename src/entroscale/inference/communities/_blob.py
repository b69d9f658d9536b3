"""Whether communities are only the slices of one Gaussian blob."""

from typing import Any

import numpy as np

from entroscale._core.blas import serial_blas
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import is_sparse

_MOST_ROWS = 10_000
_MOST_DIRECTIONS = 16
# The limit in standard errors for one direction, and its rise with the logarithm of their number.
_LIMIT, _RISE = 3.3, 0.4


def is_blob(rows: Any, points: Array, labels: Array, random: np.random.Generator) -> bool:
    """Test some rows along the directions in which their communities lie.

    A blob is normal along any direction. Clusters make it skewed, or flatter than normal. Heavy
    tails do neither. Each half of the rows is tested along the directions found in the other,
    since in many dimensions a row would otherwise pull a direction towards itself.
    A core within a shell shows along no direction, but in the distances from the centre.
    """
    points = random.permutation(points)[:_MOST_ROWS]
    sizes = np.bincount(labels[points])
    largest = np.argsort(-sizes, kind="stable")[: min(_MOST_DIRECTIONS, np.count_nonzero(sizes))]
    if len(points) < 4 or len(largest) < 2:
        return True
    table = rows[points].astype(np.float64)
    if not is_sparse(table):
        table -= table[0].copy()
    table /= abs(table).max() or 1
    members, n = labels[points, None] == largest, len(points)
    halves, along = (slice(n // 2), slice(n // 2, n)), []
    with serial_blas(), np.errstate(all="ignore"):
        for own, other in halves, halves[::-1]:
            directions = table[own].T @ (members[own] - members[own].mean(axis=0))
            along.append(_standardized(table[other] @ directions))
        z = np.vstack(along)
        hermite = z * (z * z - 3)
        skewness = np.abs(hermite.mean(axis=0)) / np.sqrt(np.maximum(hermite.var(axis=0), 6) / n)
        scores = np.r_[skewness, _flatness(z), _flatness(_standardized(_radii(table)))]
    return not (scores > _LIMIT + _RISE * np.log(len(largest))).any()


def _standardized(values: Floats) -> Floats:
    standardized: Floats = (values - values.mean(axis=0)) / values.std(axis=0)
    return standardized


def _flatness(z: Floats) -> Floats:
    """Give the standard errors by which the kurtosis is below 3, on the scale of its reciprocal."""
    flatness: Floats = 3 * (3 / ((z * z) ** 2).mean(axis=0) - 1) / np.sqrt(24 / len(z))
    return flatness


def _radii(table: Any) -> Floats:
    centre = np.asarray(table.mean(axis=0)).ravel()
    squares = (table.multiply(table) if is_sparse(table) else table * table) @ np.ones(len(centre))
    radii = np.sqrt(np.maximum(squares - 2 * (table @ centre) + centre @ centre, 0))
    # Radii that differ only by rounding must come out equal.
    rounded: Floats = np.round(radii / radii.max(), 5)
    return rounded
