"""A point's entropic radius, √(Σ pⱼ·dⱼ²): how far away its effective neighbours are."""

from typing import Any

import numpy as np

from entroscale._core.arrays import read_only
from entroscale._core.compile import kernel
from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array, Floats
from entroscale.affinity import Graph
from entroscale.neighbors import Neighbors

# A point with no neighbour has the largest radius that a file can hold.
_ALONE = float(np.finfo(np.float64).max)
_BLOCK_ROWS = 4096


def own_radii(graph: Graph) -> Floats:
    """The radii of a graph's points, as a kind of weights."""
    probabilities = graph.calibration.probabilities
    return read_only(radii_of(graph.neighbors.distances, probabilities, graph.settings.n_jobs))


def probabilities_in(graph: Graph, neighbors: Neighbors, dtype: Any = None) -> Array:
    """Calibrate new points' lists. Ties harm no radius and no vote, so they get no warning."""
    target = graph.target.of_rows(neighbors.indices[:, 0])
    return graph.settings.calibrate(neighbors.distances, target, dtype or graph.dtype).probabilities


def radii_of(distances: Floats, probabilities: Array, n_jobs: int | None) -> Floats:
    """Give the radius of each row of sorted distances."""
    radii, lists = np.empty(len(distances)), (read_only(distances), read_only(probabilities))

    def fill(start: int, stop: int) -> None:
        _fill(lists[0][start:stop], lists[1][start:stop], radii[start:stop])

    map_blocks(fill, len(radii), _BLOCK_ROWS, n_jobs)
    return radii


@kernel
def _fill(distances: Array, probabilities: Array, radii: Array) -> None:
    for row in range(len(radii)):
        width = distances.shape[1]
        while width and probabilities[row, width - 1] == 0:
            width -= 1
        # Over the longest distance, no square overflows.
        longest, total = distances[row, width - 1] if width else _ALONE, 0.0
        if longest > 0:
            for place in range(width):
                total += probabilities[row, place] * (distances[row, place] / longest) ** 2
        radii[row] = longest * np.sqrt(total) if width else longest
