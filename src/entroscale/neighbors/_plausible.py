"""Tell distances from what is mistaken for them: similarities, connectivities and plain tables.

The tests read a sample of the rows, and need no diagonal, since users fill it with anything.
"""

from collections.abc import Callable

import numpy as np

from entroscale._core.typing import Array

# Gives the other points that a row lists, or −1, and its values for them.
Row = Callable[[int], tuple[Array, Array]]

_N_ROWS, _N_COLUMNS = 96, 256
# How many standard errors from a coin's tosses a vote of the rows must lie.
_CERTAIN = 4.5
_FEWEST_VOTERS = 32
# One minus a float32 similarity misses 0 by less than this.
_ROUNDING = 1e-5


def without_rounding(values: Array) -> Array:
    """Give 0 for the slightly negative values that `1 - similarity` leaves for equal rows."""
    if not values.size or values.min() >= 0:
        return values
    floor = -min(_ROUNDING, values.max(where=np.isfinite(values), initial=0) / 100)
    return np.where((floor <= values) & (values < 0), 0, values)


def check_not_connectivities(values: Array) -> None:
    """Refuse the values of a sparse matrix that only say which points are linked."""
    # The mean of such a matrix and its transpose holds halves too.
    if values.size and values.max() == 1 and ((values == 1) | (values == 0.5)).all():
        raise ValueError(
            "X holds only ones, or ones and halves, so it is a matrix of connectivities and not "
            "of distances: build it with mode='distance'. If the distances are all 1, double them"
        )


def check_not_triangle(columns: Array, lengths: Array) -> None:
    """Refuse the entries of a sparse matrix that all lie on one side of its diagonal."""
    sides = columns - np.arange(len(lengths), dtype=np.int32).repeat(lengths)
    if np.count_nonzero(sides) >= _FEWEST_VOTERS and (sides.min() >= 0 or sides.max() <= 0):
        raise ValueError("X is one triangle of a matrix of distances: pass X + X.T")


def check_square(matrix: Array) -> None:
    """Refuse a dense square matrix that is one triangle, a table, or 0 where it has no value."""
    points = _spaced(len(matrix), _N_ROWS)
    sample = matrix[np.ix_(points, points)]
    pairs = np.triu(np.isfinite(sample) & np.isfinite(sample.T), 1)
    upper, lower = sample[pairs], sample.T[pairs]
    if len(upper) < _FEWEST_VOTERS:
        return
    if np.mean((upper == 0) != (lower == 0)) > 0.5:
        raise ValueError(
            "X holds 0 for most pairs on one side of its diagonal and not on the other, so it is "
            "not a whole matrix of distances: if it is one triangle, pass X + X.T"
        )
    # Points at distance 0 are copies, so they are at 0 from the same others.
    is_zero, is_apart = sample == 0, pairs & (sample > _ROUNDING * upper.max())
    if is_zero.mean() > 0.5 and 2 * (is_zero @ is_zero)[is_apart].sum() > is_apart.sum():
        raise ValueError(
            "X is mostly 0, even between points that differ, so it holds similarities or the "
            "links of a graph. If its other entries are distances, pass it as a sparse matrix"
        )
    own = sample.diagonal()
    is_ordinary = (sample.min(axis=1) < own) & (own < sample.max(axis=1))
    if is_ordinary.mean() > 0.5 and np.isclose(upper, lower, rtol=1e-3, atol=0).mean() < 0.5:
        raise ValueError(
            "X is not symmetric and its diagonal is not 0, so it does not hold the distances "
            "between its own rows: if it is a table of points, name another metric"
        )


def check_not_similarities(row: Row, n_points: int, name: str) -> None:
    """Refuse values that break the laws of distance, and are larger for points that are alike.

    Either sign alone is innocent: squared distances break the triangle inequality, for one.
    """
    votes, is_lawless, n_peaks, n_listed = [], False, 0, 0
    points = _spaced(n_points, _N_ROWS)
    for point in points:
        columns, values, own = _others(row, point)
        if not len(values) or values.min() == values.max():
            continue
        n_listed += len(values)
        n_peaks += abs(own - 1) < _ROUNDING and values.max() < 1 + _ROUNDING
        is_lawless |= own > values.min() + _ROUNDING * values.max()
        likeness = []
        for end in values.argmin(), values.argmax():
            their_columns, theirs, _ = _others(row, columns[end])
            _, here, there = np.intersect1d(columns, their_columns, True, return_indices=True)
            sides = values[here], theirs[there], values[end]
            is_lawless |= (
                2 * np.maximum(np.maximum(*sides[:2]), sides[2]) > 1.01 * sum(sides)
            ).any()
            # Points that are alike rank the others alike, or if their lists are short, share them.
            is_full = len(columns) > 0.9 * (n_points - 1)
            shared = len(here) / max(1, len(columns), len(their_columns))
            likeness.append(_rank_correlation(*sides[:2]) if is_full else shared)
        votes.append(np.sign(likeness[1] - likeness[0]))

    is_reversed = sum(votes) > _CERTAIN * np.sqrt(np.count_nonzero(votes))
    # Short lists say little, but nobody fills their diagonal: a 1 there is a similarity's.
    is_short = n_points < _FEWEST_VOTERS or 2 * n_listed < len(points) * n_points
    if (is_lawless and is_reversed) or (is_short and 0 < n_peaks == len(votes)):
        raise ValueError(
            f"{name} gives larger values to points that are more alike, so these are similarities "
            "or weights, not distances. Turn them into distances, such as 1 - similarity, and in "
            "a dense matrix write inf, not 0, for a pair that is not linked"
        )


def _spaced(n: int, most: int) -> Array:
    return np.linspace(0, n - 1, min(n, most)).astype(np.intp)


def _others(row: Row, point: int) -> tuple[Array, Array, float]:
    """Give the other points that a row lists, their finite values, and its own value or 0."""
    columns, values = row(point)
    listed = (columns >= 0) & np.isfinite(values)
    columns, firsts = np.unique(columns[listed], return_index=True)
    values, is_own = values[listed][firsts].astype(np.float64), columns == point
    return columns[~is_own], values[~is_own], float(values[is_own].sum())


def _rank_correlation(first: Array, second: Array) -> float:
    sample = _spaced(len(first), _N_COLUMNS)
    a, b = _centred_ranks(first[sample]), _centred_ranks(second[sample])
    return float(a @ b / max(1.0, np.sqrt(float(a @ a) * float(b @ b))))


def _centred_ranks(values: Array) -> Array:
    ordered = np.sort(values)
    return ordered.searchsorted(values) + ordered.searchsorted(values, "right") - len(values)
