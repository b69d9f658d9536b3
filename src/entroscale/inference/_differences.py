"""The columns in which a row differs most from its neighbours."""

from collections.abc import Callable
from typing import Any

import numpy as np

from entroscale._core.typing import Array, Floats
from entroscale._core.validation import is_sparse
from entroscale.affinity import Graph, conditional_matrix
from entroscale.inference._reference import probabilities_in, searched_blocks
from entroscale.neighbors import least_in_rows

_MOST_COLUMNS = 3
# A column is named if the row differs there at least half as much as where it differs most.
_LEAST_RELATIVE_SQUARE = 0.5**2


def can_name_columns(reference: Graph) -> bool:
    """Tell whether distances trace back to columns. Divisive normalization mixes them all."""
    steps = reference.source.steps
    return reference.rows is not None and not (steps and steps.normalization)


def columns_apart(
    reference: Graph, rows: Any, numbered: Callable[[int], list[str]]
) -> list[list[str]]:
    """Name for each prepared row the columns that set it apart, the chief one first.

    `numbered` gives so many names, for columns that have none.
    """
    n_columns, named = reference.n_features or 0, []
    names = reference.feature_names or numbered(n_columns)
    for block, neighbors in searched_blocks(reference, rows, n_columns):
        weights = probabilities_in(reference, neighbors)
        matrix = conditional_matrix(neighbors.indices, weights, reference.n_points, 1)
        squares = _squares_by_column(reference, _dense(block) - _dense(matrix @ reference.rows))
        places, negated = least_in_rows(-squares, min(_MOST_COLUMNS, n_columns))
        order = np.lexsort((places, negated))
        places, largest = (np.take_along_axis(each, order, 1) for each in (places, -negated))
        is_named = largest > _LEAST_RELATIVE_SQUARE * largest[:, :1]
        for row, is_kept in zip(places, is_named, strict=True):
            named.append([names[place] for place in row[is_kept]])
    return named


def _squares_by_column(reference: Graph, differences: Array) -> Floats:
    """Trace differences between prepared rows back to the input's columns, in each row's scale."""
    steps = reference.source.steps
    if steps and steps.projection:
        differences = differences @ steps.projection.axes
    largest = np.abs(differences).max(axis=1, keepdims=True)
    squares: Floats = np.square(differences / np.where(largest > 0, largest, 1), dtype=np.float64)
    if not steps:
        return squares
    totals = np.zeros((len(squares), steps.n_columns))
    np.add.at(totals.T, steps.sources, squares.T)
    return totals


def _dense(rows: Any) -> Array:
    return np.asarray(rows.toarray() if is_sparse(rows) else rows)
