"""A large graph's network, with fewer edges and with neighbours numbered near one another.

The whole matrix and its aggregates would take more memory than the graph itself. So each row
keeps its heavy edges and a sample of its light ones, and any cut keeps its expected weight.
"""

import numpy as np

from entroscale._core.arrays import read_only
from entroscale._core.compile import strict_kernel
from entroscale._core.threads import Workers
from entroscale._core.typing import Array
from entroscale.affinity import Graph, symmetric_matrix
from entroscale.calibration import warn_of_missed_targets
from entroscale.inference._locality import local_numbers
from entroscale.inference.communities._network import Network, network_of

# A row keeps one in so many of its edges, but at least the second number of them.
_EDGES_PER_KEPT, _LEAST_KEPT = 4, 12
_BLOCK_ROWS = 1 << 13


def sketch(graph: Graph, random: np.random.Generator, workers: Workers) -> tuple[Network, Array]:
    """Give the network, and each point's node in it."""
    n, k = graph.n_points, graph.n_neighbors
    indices = read_only(np.ascontiguousarray(graph.neighbors.indices))
    nodes, solve = local_numbers(graph), graph.block_solver()
    shape = n, min(k, max(_LEAST_KEPT, k // _EDGES_PER_KEPT))
    kept = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    offsets = random.random(n, np.float32)

    def thin(start: int, stop: int) -> Array:
        rows = slice(start, stop)
        solved = solve(rows)
        weights = read_only(np.ascontiguousarray(solved.probabilities))
        _thin(indices[rows], weights, nodes[rows], offsets[rows], nodes, *kept)
        return solved.status

    warn_of_missed_targets(np.concatenate(workers.map_blocks(thin, n, _BLOCK_ROWS)))
    return network_of(symmetric_matrix(*kept, workers.n_threads)), nodes


@strict_kernel
def _thin(
    indices: Array,
    weights: Array,
    own_nodes: Array,
    offsets: Array,
    nodes: Array,
    targets: Array,
    kept: Array,
) -> None:
    """Keep each edge with the chance weight/step, at the weight `step` or its own if that is more.

    The light edges are laid end to end and sampled `step` apart, so a row keeps its sum too.
    """
    k, width = indices.shape[1], kept.shape[1]
    for row in range(len(indices)):
        node, rest, end = own_nodes[row], 0.0, 0
        for at in range(k):
            rest += weights[row, at]
        # Weights fall along a list, so the heavy edges come first.
        while end < width and 0 < weights[row, end] * (width - end) >= rest:
            targets[node, end], kept[node, end] = nodes[indices[row, end]], weights[row, end]
            rest, end = rest - weights[row, end], end + 1
        step = rest / (width - end)
        ahead = offsets[row] * step
        for at in range(end, k):
            ahead -= weights[row, at]
            if end < width and ahead < 0 < min(step, weights[row, at]):
                targets[node, end], kept[node, end] = nodes[indices[row, at]], step
                ahead, end = ahead + step, end + 1
