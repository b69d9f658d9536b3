"""The copies of a row, and the graph in which each group of points counts once.

Many copies fill one another's lists of neighbours, and so shatter a graph. Maps, clusters and
labels are therefore made for the distinct rows, and shared among their copies.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from entroscale._threads import map_blocks
from entroscale._typing import Array, Floats
from entroscale._validation import as_floats, is_sparse
from entroscale._warnings import warn_caller
from entroscale.affinity._calibrate import solve_rows
from entroscale.affinity._graph import Graph
from entroscale.affinity._result import Calibration, average
from entroscale.neighbors import NeighborIndex, Neighbors
from entroscale.neighbors._given import given_neighbors

_BLOCK_ENTRIES = 1 << 20


def copy_groups(neighbors: Neighbors) -> Array:
    """Number the points in order, with one number for all at distance 0 from one another."""
    n = len(neighbors.indices)
    if neighbors.distances[:, 0].all():
        return np.arange(n)
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import connected_components

    is_copy = neighbors.distances == 0
    copies, pointers = neighbors.indices[is_copy], np.append(0, is_copy.sum(axis=1).cumsum())
    links = csr_matrix((np.ones(len(copies)), copies, pointers), shape=(n, n))
    return numbered_in_order(connected_components(links, directed=False)[1])


def numbered_in_order(groups: Array) -> Array:
    """Renumber groups from 0, in the order of their first points."""
    _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
    numbers: Array = np.argsort(np.argsort(firsts))[places]
    return numbers


def first_points(groups: Array) -> Array:
    """Give the first point of each group."""
    return np.unique(groups, return_index=True)[1]


def graph_of_groups(graph: Graph, groups: Array, source: Any = None) -> Graph:
    """Give the graph of each group's first point, where the groups are numbered in order.

    The lists that held a dropped point are sought anew, among the graph's rows or in `source`.
    Failing both, they stay short.

    Args:
        graph: The graph of all the points.
        groups: Each point's group.
        source: What the graph was fitted on. Only a full matrix of distances is of use.
    """
    if groups.max() == graph.n_points - 1:
        return graph
    firsts = first_points(groups)
    n, k = len(firsts), max(1, min(graph.n_neighbors, len(firsts) - 1))
    old = graph.neighbors.indices[firsts, :k]
    indices = np.where(old < 0, -1, groups[old]).astype(np.int32)
    distances = graph.neighbors.distances[firsts, :k]
    index = None if graph.rows is None else index_of(graph, firsts)

    if len(stale := np.flatnonzero(((old >= 0) & (old != firsts[indices])).any(axis=1))):
        if index is not None:
            found = index.search(min(k + 1, n), index.rows[stale])
        elif _is_dense(source):
            found = _nearest_in(as_floats(source, "X"), firsts[stale], firsts, k + 1)
        else:
            found = Neighbors(indices[stale], distances[stale])
        others = np.where(found.indices == stale[:, None], -1, found.indices)
        found, _ = given_neighbors(Neighbors(others, found.distances), k, n_points=n, n_jobs=1)
        width = found.indices.shape[1]
        indices[stale], distances[stale] = -1, np.inf
        indices[stale, :width], distances[stale, :width] = found.indices, found.distances
        _warn_of_cut_off(np.setdiff1d(stale[indices[stale, 0] < 0], indices), n)

    # With fewer neighbours to be had, the perplexity shrinks in step.
    target = graph.perplexity
    scaled = np.clip(np.multiply(target, k / graph.n_neighbors), 1, k)
    if isinstance(target, list):
        settings = replace(graph.settings, perplexities=scaled.tolist())
        calibration = average(_calibrated(distances, each, graph) for each in scaled)
    else:
        settings = replace(graph.settings, perplexity=scaled[firsts] if scaled.ndim else scaled)
        calibration = _calibrated(distances, settings.perplexity, graph)
    return Graph(settings, Neighbors(indices, distances), calibration, index)


def index_of(graph: Graph, points: Array) -> NeighborIndex:
    """Give a search among some points of a graph that holds its rows."""
    assert graph.index is not None
    return graph.index.among(points)


def _is_dense(source: Any) -> bool:
    return not isinstance(source, Neighbors) and not is_sparse(source) and np.ndim(source) == 2


def _nearest_in(matrix: Array, rows: Array, columns: Array, k: int) -> Neighbors:
    """Give the places among `columns` of the k least entries of some rows."""

    def least(start: int, stop: int) -> Array:
        block = matrix[np.ix_(rows[start:stop], columns)]
        return np.argsort(block, axis=1, stable=True)[:, :k].copy()

    places = np.concatenate(map_blocks(least, len(rows), 1 + _BLOCK_ENTRIES // len(columns), 1))
    return Neighbors(places, matrix[rows[:, None], columns[places]])


def _warn_of_cut_off(points: Array, n_points: int) -> None:
    if len(points) and n_points > 1:
        warn_caller(
            f"{len(points):,} of {n_points:,} distinct rows have only their own copies for "
            "neighbours, so nothing ties them to the others: drop the copies before the search, "
            "or fit on the rows",
            UserWarning,
        )


def _calibrated(distances: Floats, perplexity: float | Floats, like: Graph) -> Calibration:
    """Calibrate with no warning: the caller has had the one for the whole graph."""
    targets, dtype = np.full(len(distances), perplexity), like.calibration.probabilities.dtype
    return solve_rows(distances, targets, squared=False, dtype=dtype, n_jobs=like.settings.n_jobs)
