"""Neighbours that are no nearer than any other row.

Under Jaccard's or the cosine distance, a row is equally far from all those with which it shares no
feature. A search fills its list with the first of them, which says nothing about the row.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from entroscale._typing import Array, Floats
from entroscale._validation import as_floats, is_sparse
from entroscale.affinity import Graph
from entroscale.affinity._groups import copy_groups, first_points, index_of
from entroscale.neighbors import Neighbors

# A distance that none of this many rows exceeds is the distance to nearly all of them. Two rule
# out the ordinary ties, as on a lattice, at little cost.
_FEW_PROBES, _PROBES = 2, 128
_ROUNDING_STEPS = 8


def on_plateau(graph: Graph, neighbors: Neighbors, asked: Any) -> Array:
    """Mark the entries of `neighbors` that are tied with one another and with the farthest row.

    Args:
        graph: The graph among whose points the neighbours are.
        neighbors: The lists of its own points, or of new ones.
        asked: The rows that the lists belong to, or their distances to the graph's points. With
            anything else, the lists alone must tell.
    """
    distances = neighbors.distances
    marks = np.zeros(distances.shape, bool)
    if distances.shape[1] < 2:
        return marks
    last = distances[:, -1]
    tied = np.flatnonzero((last > 0) & _are_tied(graph, distances[:, -2], last))
    if not len(tied):
        return marks
    if graph.rows is not None and not isinstance(asked, Neighbors):
        rows = asked.tocsr() if is_sparse(asked) else as_floats(asked, "X")
        tied = tied[is_farthest(graph, rows[tied], last[tied])]
    elif not is_sparse(asked) and np.ndim(asked) == 2 and graph.settings.metric == "precomputed":
        tied = tied[_are_tied(graph, as_floats(asked, "X").max(axis=1)[tied], last[tied])]
    else:
        # Our searches break ties by the lower row, so a tie with all ends among the first rows.
        fitted = graph.neighbors.distances
        is_longest = last[tied] >= fitted.max(where=fitted < np.inf, initial=0)
        tied = tied[is_longest & (neighbors.indices[tied, -1] <= distances.shape[1])]
    marks[tied] = _are_tied(graph, distances[tied], last[tied, None])
    return marks


def own_plateaus(graph: Graph, source: Any = None, points: Array | None = None) -> Array:
    """Mark as `on_plateau` does the lists of a graph, of these `points` of `source` or of all."""
    if graph.rows is not None:
        return on_plateau(graph, graph.neighbors, graph.rows)
    is_matrix = not is_sparse(source) and np.ndim(source) == 2
    if is_matrix and points is not None and len(points) < len(source):
        source = as_floats(source, "X")[points]
    return on_plateau(graph, graph.neighbors, source)


def is_farthest(graph: Graph, rows: Any, distances: Floats) -> Array:
    """Tell the rows for which their entry of `distances` is that of the graph's farthest point."""
    random, answers = np.random.default_rng(0), np.zeros(len(distances), bool)

    def farthest(points: Array, among: Any) -> Floats:
        found: Floats = index_of(graph, np.sort(points)).search(len(points), among).distances
        return found[:, -1]

    reach = farthest(random.choice(graph.n_points, _FEW_PROBES, replace=False), rows)
    open_rows = np.flatnonzero((reach < distances) | _are_tied(graph, reach, distances))
    if len(open_rows) and len(distinct := first_points(copy_groups(graph.neighbors))) > 1:
        reach = farthest(random.permutation(distinct)[:_PROBES], rows[open_rows])
        answers[open_rows] = _are_tied(graph, reach, distances[open_rows])
    return answers


def without_edges(weights: Array, is_cut: Array) -> Array:
    """Give each row's weights with some set to 0, and the rest scaled to sum to 1."""
    kept: Array = np.where(is_cut, 0, weights)
    rows = np.flatnonzero(is_cut.any(axis=1) & kept.any(axis=1))
    kept[rows] /= kept[rows].sum(axis=1, keepdims=True)
    return kept


def without_points(graph: Graph, is_dropped: Array) -> Graph:
    """Give the graph of the other points, with their edges to one another."""
    kept, settings = np.flatnonzero(~is_dropped), graph.settings
    places = np.append(np.where(is_dropped, -1, np.cumsum(~is_dropped) - 1), -1)
    indices = places[graph.neighbors.indices[kept]].astype(graph.neighbors.indices.dtype)
    distances = np.where(indices < 0, np.inf, graph.neighbors.distances[kept])
    parts = {name: array[kept] for name, array in vars(graph.calibration).items()}
    parts["probabilities"] = without_edges(parts["probabilities"], indices < 0)
    if np.ndim(settings.perplexity):
        settings = replace(settings, perplexity=settings.perplexity[kept])
    index = None if graph.rows is None else index_of(graph, kept)
    return Graph(
        settings, Neighbors(indices, distances), replace(graph.calibration, **parts), index
    )


def _are_tied(graph: Graph, first: Floats, second: Floats) -> Array:
    """Compare finite distances up to the rounding of the graph's rows."""
    slack = 1 - _ROUNDING_STEPS * float(np.finfo(graph.calibration.probabilities.dtype).eps)
    are_tied: Array = (first >= slack * second) & (second >= slack * first) & (second < np.inf)
    return are_tied
