"""An order of a large graph's points in which neighbours lie near one another.

In the order of the rows, nearly every edge is a cache miss, and time grows faster than the rows.
"""

import numpy as np

from entroscale._core import simd
from entroscale._core.arrays import read_only
from entroscale._core.compile import as_intp, strict_kernel
from entroscale._core.typing import Array
from entroscale.affinity import Graph

NEARBY = 1 << 14
"""So many points in a row fit in the cache, with their neighbours."""

_LEAST_POINTS = 1 << 17
# Cells grow along so many edges of each point, whose list is fetched so many points ahead.
_GROWING_EDGES, _AHEAD = 8, 8


def is_large(graph: Graph) -> bool:
    """Tell whether to spend some work on saving memory. Symmetric weights lie off the lists."""
    return graph.n_points >= _LEAST_POINTS and not graph.settings.symmetric


def local_numbers(graph: Graph) -> Array:
    """Number the points cell by cell, where cells have grown along the edges from random points."""
    n = graph.n_points
    seeds = np.random.default_rng(0).choice(n, 1 + n // NEARBY, replace=False)
    cells, numbers = np.zeros(n, np.int32), np.empty(n, np.int32)
    cells[seeds], numbers[: len(seeds)] = 1 + np.arange(len(seeds)), seeds
    _grow(read_only(np.ascontiguousarray(graph.neighbors.indices)), cells, numbers, len(seeds))
    # NumPy sorts 16 bits in linear time. Cells that then share a number cost only some speed.
    numbers[np.argsort(cells.astype(np.uint16), kind="stable")] = np.arange(n, dtype=np.int32)
    return numbers


@strict_kernel
def _grow(indices: Array, cells: Array, queue: Array, tail: int) -> None:
    """Spread the cells of the queued points, breadth first, to all those whose cell is 0."""
    head, n_cells, (n, k) = 0, tail, indices.shape
    for point in range(n):
        while head < tail:
            simd.prefetch(indices, as_intp(queue[min(head + _AHEAD, tail - 1)]) * k)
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
