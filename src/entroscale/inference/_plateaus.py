"""Neighbours that are no nearer than any other row.

Under Jaccard's or the cosine distance, a row is equally far from all those with which it shares no
feature. A search fills its list with the first of them, which says nothing about the row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_floats, in_column_order, is_sparse
from entroscale.affinity import Graph, RowSource, copy_groups, first_points
from entroscale.neighbors import Neighbors

# A distance that none of this many rows exceeds is the distance to nearly all of them. Two rule
# out the ordinary ties, as on a lattice, at little cost.
_FEW_PROBES, _PROBES = 2, 128
_ROUNDING_STEPS = 8


def on_plateau(graph: Graph, neighbors: Neighbors, X: Any) -> Array:
    """Mark the `neighbors` of new points `X` that are tied with the farthest fitted point."""

    def is_last_farthest(tied: Array, last: Floats) -> Array | None:
        if isinstance(X, Neighbors):
            return None
        if isinstance(graph.source, RowSource):
            rows = graph.source.prepared(in_column_order(X, graph.feature_names))
            return is_farthest(graph, rows[tied], last)
        return None if is_sparse(X) else _are_tied(graph, as_floats(X, "X")[tied].max(axis=1), last)

    return _marks(graph, neighbors, is_last_farthest)


def own_plateaus(graph: Graph) -> Array:
    """Mark the graph's own neighbours that are tied with the farthest point."""

    def is_last_farthest(tied: Array, last: Floats) -> Array | None:
        source = graph.source
        if isinstance(source, RowSource):
            return is_farthest(graph, source.index.rows[tied], last)
        return None if source.farthest is None else _are_tied(graph, source.farthest[tied], last)

    return _marks(graph, graph.neighbors, is_last_farthest)


def _marks(
    graph: Graph, neighbors: Neighbors, is_last_farthest: Callable[[Array, Floats], Array | None]
) -> Array:
    """Mark the final ties of the lists that end at the farthest point, or that seem to."""
    distances = neighbors.distances
    marks, last = np.zeros(distances.shape, bool), distances[:, -1]
    if distances.shape[1] < 2:
        return marks
    tied = np.flatnonzero((last > 0) & _are_tied(graph, distances[:, -2], last))
    if not len(tied):
        return marks
    if (is_flat := is_last_farthest(tied, last[tied])) is None:
        # Our searches break ties by the lower row, so a tie with all ends among the first rows.
        fitted = graph.neighbors.distances
        is_longest = last[tied] >= fitted.max(where=fitted < np.inf, initial=0)
        is_flat = is_longest & (neighbors.indices[tied, -1] <= distances.shape[1])
    tied = tied[is_flat]
    marks[tied] = _are_tied(graph, distances[tied], last[tied, None])
    return marks


def is_farthest(graph: Graph, rows: Any, distances: Floats) -> Array:
    """Tell the rows for which their entry of `distances` is that of the graph's farthest point."""
    random, answers = np.random.default_rng(0), np.zeros(len(distances), bool)

    def farthest(points: Array, among: Any) -> Floats:
        assert graph.index is not None
        found: Floats = graph.index.among(np.sort(points)).search(len(points), among).distances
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


def _are_tied(graph: Graph, first: Floats, second: Floats) -> Array:
    """Compare finite distances up to the rounding of the graph's rows."""
    slack = 1 - _ROUNDING_STEPS * float(np.finfo(graph.dtype).eps)
    are_tied: Array = (first >= slack * second) & (second >= slack * first) & (second < np.inf)
    return are_tied
