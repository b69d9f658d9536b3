"""Whether communities are only the slices of one blob."""

from typing import Any

import numpy as np

from entroscale._core.blas import serial_blas
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import is_sparse
from entroscale.inference.communities._skew import is_coskewed, normal_scores

_MOST_ROWS = 10_000
_MOST_DIRECTIONS = 16
# The limit in standard errors for one direction, and its rise with the logarithm of their number.
_LIMIT, _RISE = 3.3, 0.4
# Two groups that overlap can give a column one peak and a skew of up to about this.
_STRONG_SKEW = 1
# Ranking is slow, so a few rows are tried first, and a wider table keeps its skew.
_FEW_ROWS, _MOST_COLUMNS = 500, 1000


def is_blob(rows: Any, points: Array, labels: Array, random: np.random.Generator) -> bool:
    """Test some rows along the directions in which their communities lie.

    A blob is normal along any direction. Clusters make it skewed, or flatter than normal. Heavy
    tails do neither. Skew is excused if a power or a logarithm makes each column normal, and their
    ranks go together as those of normal columns do.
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
    members, limit = labels[points, None] == largest, _LIMIT + _RISE * np.log(len(largest))

    def is_normal_in_ranks(n: int) -> bool:
        scores = normal_scores(table[:n], random)
        if scores is None or any(_departures(scores, members[:n], limit)):
            return False
        return not is_coskewed(scores)

    with serial_blas(), np.errstate(all="ignore"):
        skew, is_flat = _departures(table, members, limit)
        if is_flat or not skew or table.shape[1] > _MOST_COLUMNS:
            return not (is_flat or skew)
        table = table.toarray() if is_sparse(table) else table
        # A sum of columns is less skewed than they are, unless clusters lie along it.
        z = _standardized(table)
        is_own = (np.abs((z * z * z).mean(axis=0)) > max(skew, _STRONG_SKEW)).any()
        counts = sorted({min(_FEW_ROWS, len(points)), len(points)})
        return bool(is_own) and all(map(is_normal_in_ranks, counts))


def _departures(table: Any, members: Array, limit: float) -> tuple[float, bool]:
    """Give the largest skew that exceeds `limit` standard errors, or 0; and whether flatness does.

    Each half of the rows is tested along the directions found in the other, since in many
    dimensions a row would otherwise pull a direction towards itself. A core within a shell shows
    along no direction, but in the distances from the centre.
    """
    n = len(members)
    halves, along = (slice(n // 2), slice(n // 2, n)), []
    for own, other in halves, halves[::-1]:
        directions = table[own].T @ (members[own] - members[own].mean(axis=0))
        along.append(_standardized(table[other] @ directions))
    z = np.vstack(along)
    hermite = z * (z * z - 3)
    skews, errors = np.abs(hermite.mean(axis=0)), np.sqrt(np.maximum(hermite.var(axis=0), 6) / n)
    flatness = np.r_[_flatness(z), _flatness(_standardized(_radii(table)))]
    return float(skews.max(where=skews > limit * errors, initial=0)), bool((flatness > limit).any())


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
