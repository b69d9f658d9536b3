"""A large graph's network, with fewer edges and with neighbours numbered near one another.

The whole matrix and its aggregates would take more memory than the graph itself, and in the order
of the rows nearly every edge would be a cache miss. So each row keeps its heavy edges and a sample
of its light ones, weighted so that any cut keeps its expected weight.
"""

import numpy as np

from entroscale._core import simd
from entroscale._core.arrays import read_only
from entroscale._core.compile import as_intp, strict_kernel
from entroscale._core.threads import Workers
from entroscale._core.typing import Array
from entroscale.affinity import Graph, symmetric_matrix
from entroscale.inference._distinct import LARGE
from entroscale.inference.communities._network import (
    AHEAD,
    NEARBY,
    NODE,
    Network,
    grouped,
    network_of,
)

# A row keeps one in so many of its edges, but at least the second number of them.
_EDGES_PER_KEPT, _LEAST_KEPT = 4, 12
# Cells grow along so many edges of each point.
_GROWING_EDGES = 8
_BLOCK_ROWS = 1 << 13


def is_large(graph: Graph) -> bool:
    """Tell whether a graph is worth a sketch. Symmetric weights are not on its lists."""
    return graph.n_points >= LARGE and not graph.settings.symmetric


def sketch(graph: Graph, random: np.random.Generator, workers: Workers) -> tuple[Network, Array]:
    """Give the network, and each point's node in it."""
    n, k = graph.n_points, graph.n_neighbors
    indices = read_only(np.ascontiguousarray(graph.neighbors.indices))
    weights = read_only(np.ascontiguousarray(graph.calibration.probabilities))
    nodes = _nodes(indices, random)
    shape = n, min(k, max(_LEAST_KEPT, k // _EDGES_PER_KEPT))
    kept = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    offsets = random.random(n, np.float32)

    def thin(start: int, stop: int) -> None:
        _thin(indices, weights, nodes, offsets, start, stop, *kept)

    workers.map_blocks(thin, n, _BLOCK_ROWS)
    return network_of(symmetric_matrix(*kept, workers.n_threads)), nodes


def _nodes(indices: Array, random: np.random.Generator) -> Array:
    """Number the points cell by cell, where cells have grown along the edges from random points."""
    n = len(indices)
    seeds = random.choice(n, 1 + n // NEARBY, replace=False)
    cells, nodes = np.zeros(n, NODE), np.empty(n, NODE)
    cells[seeds], nodes[: len(seeds)] = 1 + np.arange(len(seeds)), seeds
    _grow(indices, cells, nodes, len(seeds))
    points = np.arange(n, dtype=NODE)
    nodes[grouped(cells, points).members] = points
    return nodes


@strict_kernel
def _grow(indices: Array, cells: Array, queue: Array, tail: int) -> None:
    """Spread the cells of the queued points, breadth first, to all those whose cell is 0."""
    head, n_cells, (n, k) = 0, tail, indices.shape
    for point in range(n):
        while head < tail:
            simd.prefetch(indices, as_intp(queue[min(head + 2 * AHEAD, tail - 1)]) * k)
            source, head = queue[head], head + 1
            for at in range(min(k, _GROWING_EDGES)):
                other = indices[source, at]
                if other >= 0 and cells[other] == 0:
                    cells[other], queue[tail], tail = cells[source], other, tail + 1
        if cells[point] == 0:
            # No list led here, so the point joins its nearest or starts a cell.
            cell = cells[max(0, indices[point, 0])]
            n_cells += cell == 0
            cells[point], queue[tail], tail = cell or n_cells, point, tail + 1


@strict_kernel
def _thin(
    indices: Array,
    weights: Array,
    nodes: Array,
    offsets: Array,
    start: int,
    stop: int,
    targets: Array,
    kept: Array,
) -> None:
    """Keep each edge with the chance weight/step, at the weight `step` or its own if that is more.

    The light edges are laid end to end and sampled `step` apart, so a row keeps its sum too.
    """
    k, width = indices.shape[1], kept.shape[1]
    for row in range(start, stop):
        node, rest, end = nodes[row], 0.0, 0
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
