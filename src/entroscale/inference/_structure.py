"""Two things that a neighbour graph hides: which rows are copies, and what lies across its gaps."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components

from entroscale._typing import Array, Floats
from entroscale.affinity import Calibration, Graph
from entroscale.affinity._calibrate import solve_rows
from entroscale.affinity._result import average
from entroscale.affinity._spectrum import components_by_size
from entroscale.neighbors import NeighborIndex, Neighbors
from entroscale.neighbors._given import given_neighbors


def copy_groups(neighbors: Neighbors) -> Array:
    """Number the points in order, with one number for all at distance 0 from one another."""
    n = len(neighbors.indices)
    if neighbors.distances[:, 0].all():
        return np.arange(n)
    is_copy = neighbors.distances == 0
    copies, pointers = neighbors.indices[is_copy], np.append(0, is_copy.sum(axis=1).cumsum())
    links = csr_matrix((np.ones(len(copies)), copies, pointers), shape=(n, n))
    return numbered_in_order(connected_components(links, directed=False)[1])


def numbered_in_order(groups: Array) -> Array:
    """Renumber groups from 0, in the order of their first points."""
    _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
    numbers: Array = np.argsort(np.argsort(firsts))[places]
    return numbers


def graph_of_groups(graph: Graph, groups: Array) -> Graph:
    """Give the graph of each group's first point.

    Copies fill one another's lists and so shatter a graph; their first points join up again. Only
    the lists that held a dropped point are sought anew, and without rows they stay short.
    """
    if groups.max() == graph.n_points - 1:
        return graph
    firsts = np.unique(groups, return_index=True)[1]
    n, k = len(firsts), max(1, min(graph.n_neighbors, len(firsts) - 1))
    old = graph.neighbors.indices[firsts, :k]
    indices = np.where(old < 0, -1, groups[old]).astype(np.int32)
    distances = graph.neighbors.distances[firsts, :k]
    index = None if graph.rows is None else _index_of(graph, firsts)

    if len(stale := np.flatnonzero(((old >= 0) & (old != firsts[indices])).any(axis=1))):
        found = Neighbors(indices[stale], distances[stale])
        if index is not None:
            found = index.search(min(k + 1, n), index.rows[stale])
        others = np.where(found.indices == stale[:, None], -1, found.indices)
        found, _ = given_neighbors(Neighbors(others, found.distances), k, n_points=n, n_jobs=1)
        width = found.indices.shape[1]
        indices[stale], distances[stale] = -1, np.inf
        indices[stale, :width], distances[stale, :width] = found.indices, found.distances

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


def nearest_across_gaps(graph: Graph, is_stranded: Array) -> Array:
    """For each stranded row, give the row outside that is nearest to its connected component."""
    assert graph.rows is not None
    stranded, others = np.flatnonzero(is_stranded), np.flatnonzero(~is_stranded)
    nearest = _index_of(graph, others).search(1, graph.rows[stranded])
    components = components_by_size(graph.affinity[stranded][:, stranded])
    order = np.argsort(nearest.distances[:, 0], kind="stable")
    bridges = order[np.unique(components[order], return_index=True)[1]]
    sources: Array = others[nearest.indices[bridges, 0]][components]
    return sources


def _index_of(graph: Graph, points: Array) -> NeighborIndex:
    assert graph.rows is not None
    settings = graph.settings
    return NeighborIndex(
        graph.rows[points],
        metric=settings.metric,
        method=settings.search,
        n_jobs=settings.n_jobs,
        random_state=settings.random_state,
        copy=False,
    )


def _calibrated(distances: Floats, perplexity: float | Floats, like: Graph) -> Calibration:
    """Calibrate with no warning: the caller has had the one for the whole graph."""
    targets, dtype = np.full(len(distances), perplexity), like.calibration.probabilities.dtype
    return solve_rows(distances, targets, squared=False, dtype=dtype, n_jobs=like.settings.n_jobs)
