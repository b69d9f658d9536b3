"""The columns in which a row differs most from its neighbours."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import is_sparse
from entroscale.affinity import Graph, conditional_matrix
from entroscale.inference._radii import probabilities_in
from entroscale.inference._reference import searched_blocks
from entroscale.neighbors import Neighbors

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
    assert reference.rows is not None
    steps, n_columns = reference.source.steps, reference.n_features or 0
    names = reference.feature_names or numbered(n_columns)
    sources = np.array(steps.sources) if steps else np.arange(n_columns)
    axes = steps.projection.axes if steps and steps.projection else None
    # The mean of a sparse row's neighbours has, at most, all the entries of the reference.
    width, named = min(len(sources), reference.rows.size) if axes is None else len(sources), []
    for block, neighbors in searched_blocks(reference, rows, width):
        matrix = _weights_of_others(reference, neighbors)
        if is_sparse(block) != is_sparse(reference.rows):
            block = block.toarray() if is_sparse(block) else csr_matrix(block)
        differences = block - matrix @ reference.rows
        table = csr_matrix(differences if axes is None else differences @ axes)
        for start, stop in pairwise(table.indptr):
            places = _largest(sources[table.indices[start:stop]], table.data[start:stop])
            named.append([names[place] for place in places])
    return named


def _weights_of_others(reference: Graph, neighbors: Neighbors) -> Sparse:
    """A row of the reference is not its own neighbour, so it takes its list there."""
    nearest, is_copy = neighbors.indices[:, 0], neighbors.distances[:, :1] == 0
    own = reference.calibration.probabilities[nearest]
    indices = np.where(is_copy, reference.neighbors.indices[nearest], neighbors.indices)
    weights = np.where(is_copy, own, probabilities_in(reference, neighbors))
    return conditional_matrix(indices, weights, reference.n_points, 1)


def _largest(columns: Array, differences: Array) -> Array:
    """Pick the columns to name. A category's column has a difference for each of its levels."""
    columns, places = np.unique(columns, return_inverse=True)
    squares = np.bincount(places, np.square(differences / np.abs(differences).max(initial=0)))
    order = np.argsort(-squares, kind="stable")[:_MOST_COLUMNS]
    return np.asarray(columns[order[squares[order] > _LEAST_RELATIVE_SQUARE * squares[order[:1]]]])
