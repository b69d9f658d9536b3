"""What lies across the gaps of a disconnected graph."""

import numpy as np

from entroscale._core.typing import Array, Sparse
from entroscale.affinity import Graph
from entroscale.inference._plateaus import is_farthest
from entroscale.spectral import components_by_size


def nearest_across_gaps(graph: Graph, affinity: Sparse, is_stranded: Array) -> Array:
    """For each stranded row, give the row outside that is nearest to its part of `affinity`.

    It is −1 where the nearest is as far as the farthest.
    """
    assert graph.index is not None
    stranded, others = np.flatnonzero(is_stranded), np.flatnonzero(~is_stranded)
    nearest = graph.index.among(others).search(1, graph.index.rows[stranded])
    components = components_by_size(affinity[stranded][:, stranded])
    order = np.argsort(nearest.distances[:, 0], kind="stable")
    bridges = order[np.unique(components[order], return_index=True)[1]]
    is_arbitrary = is_farthest(
        graph, graph.index.rows[stranded[bridges]], nearest.distances[bridges, 0]
    )
    return np.where(is_arbitrary, -1, others[nearest.indices[bridges, 0]])[components]
