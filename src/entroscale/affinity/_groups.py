"""The graph in which each group of points counts once.

Many copies fill one another's lists of neighbours, and so shatter a graph. Maps, clusters and
labels are therefore made for the distinct rows, and shared among their copies.
"""

import numpy as np

from entroscale._core.arrays import read_only
from entroscale._core.typing import Array
from entroscale._core.warnings import warn_caller
from entroscale.affinity._copies import copy_groups, first_points
from entroscale.affinity._graph import Graph, entropic
from entroscale.neighbors import Neighbors, given_neighbors


def copies_of(graph: Graph) -> Array:
    """Each point's number among the distinct ones, as a kind of weights."""
    return read_only(copy_groups(graph.neighbors))


def calibrated(graph: Graph) -> Graph:
    """Solve a graph of distinct rows, and warn of any that miss their perplexity."""
    return graph.solved(entropic) if graph.n_points > 1 else graph


def graph_of_groups(graph: Graph, groups: Array) -> Graph:
    """Give the graph of each group's first point. Groups are numbered in order; −1 drops a point.

    The lists that held a dropped point are sought anew in the graph's source. Where that cannot
    be searched, they stay short.
    """
    if groups.max() == graph.n_points - 1:
        return graph
    firsts = first_points(groups)
    n, k = len(firsts), max(1, min(graph.n_neighbors, len(firsts) - 1))
    old, source = graph.neighbors.indices[firsts, :k], graph.source.among(firsts)
    indices = np.where(old < 0, -1, groups[old]).astype(np.int32)
    distances = graph.neighbors.distances[firsts, :k]

    if len(stale := np.flatnonzero(((old >= 0) & (old != firsts[indices])).any(axis=1))):
        found = source.search_again(stale, min(k + 1, n))
        found = found or Neighbors(indices[stale], distances[stale])
        others = np.where(found.indices == stale[:, None], -1, found.indices)
        found, _ = given_neighbors(Neighbors(others, found.distances), k, n_points=n, n_jobs=1)
        width = found.indices.shape[1]
        indices[stale], distances[stale] = -1, np.inf
        indices[stale, :width], distances[stale, :width] = found.indices, found.distances
        _warn_of_cut_off(np.setdiff1d(stale[indices[stale, 0] < 0], indices), n)

    # With fewer neighbours to be had, the perplexity shrinks in step.
    target = graph.target.of_rows(firsts).scaled(k / graph.n_neighbors, k)
    settings = graph.settings.aiming_at(target, n_neighbors=k, device="cpu")
    return Graph(settings, Neighbors(indices, distances), source, graph.dtype)


def _warn_of_cut_off(points: Array, n_points: int) -> None:
    if len(points) and n_points > 1:
        warn_caller(
            f"{len(points):,} of {n_points:,} distinct rows have only their own copies for "
            "neighbours, so nothing ties them to the others: drop the copies before the search, "
            "or fit on the rows",
            UserWarning,
        )
