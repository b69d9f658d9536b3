"""What lies across the gaps of a disconnected graph."""

import numpy as np

from entroscale._typing import Array
from entroscale.affinity import Graph
from entroscale.affinity._groups import index_of
from entroscale.affinity._spectrum import components_by_size


def nearest_across_gaps(graph: Graph, is_stranded: Array) -> Array:
    """For each stranded row, give the row outside that is nearest to its connected component."""
    assert graph.rows is not None
    stranded, others = np.flatnonzero(is_stranded), np.flatnonzero(~is_stranded)
    nearest = index_of(graph, others).search(1, graph.rows[stranded])
    components = components_by_size(graph.affinity[stranded][:, stranded])
    order = np.argsort(nearest.distances[:, 0], kind="stable")
    bridges = order[np.unique(components[order], return_index=True)[1]]
    sources: Array = others[nearest.indices[bridges, 0]][components]
    return sources
