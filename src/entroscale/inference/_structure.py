"""Two things that a neighbour graph hides: which rows are copies, and what lies across its gaps."""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components

from entroscale._typing import Array, Sparse
from entroscale.affinity import Graph
from entroscale.affinity._spectrum import components_by_size
from entroscale.neighbors import NeighborIndex, Neighbors


def copy_groups(neighbors: Neighbors) -> Array:
    """Number the points from 0, with one number for all those at distance 0 from one another."""
    n = len(neighbors.indices)
    if neighbors.distances[:, 0].all():
        return np.arange(n)
    is_copy = neighbors.distances == 0
    copies, pointers = neighbors.indices[is_copy], np.append(0, is_copy.sum(axis=1).cumsum())
    links = csr_matrix((np.ones(len(copies)), copies, pointers), shape=(n, n))
    groups: Array = connected_components(links, directed=False)[1]
    return groups


def without_copies(graph: Graph) -> tuple[Sparse, Array]:
    """Give the affinities with each row's copies merged into one node, and each row's node."""
    n, nodes = graph.n_points, copy_groups(graph.neighbors)
    if nodes.max() == n - 1:
        return graph.affinity, np.arange(n)
    membership = csr_matrix((np.ones(n), nodes, np.arange(n + 1)))
    return membership.T.tocsr() @ (graph.affinity @ membership), nodes


def nearest_across_gaps(graph: Graph, is_stranded: Array) -> Array | None:
    """For each stranded row, give the row outside that is nearest to its connected component.

    Gives None if the graph holds no rows to search.
    """
    if (rows := graph.rows) is None:
        return None
    stranded, others = np.flatnonzero(is_stranded), np.flatnonzero(~is_stranded)
    settings = graph.settings
    index = NeighborIndex(
        rows[others], metric=settings.metric, method="exact", n_jobs=settings.n_jobs, copy=False
    )
    nearest = index.search(1, rows[stranded])
    components = components_by_size(graph.affinity[stranded][:, stranded])
    order = np.argsort(nearest.distances[:, 0], kind="stable")
    bridges = order[np.unique(components[order], return_index=True)[1]]
    sources: Array = others[nearest.indices[bridges, 0]][components]
    return sources
