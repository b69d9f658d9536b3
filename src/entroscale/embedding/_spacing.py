"""Where a mesh lies over a map, and how fine it is."""

import math

import numpy as np

from entroscale._core.typing import Array
from entroscale.embedding._kernels import Mixture
from entroscale.embedding._multilevel import BORDER
from entroscale.embedding._nearby import REACH
from entroscale.embedding._splines import Frame

_SPACING = 1 / 3  # For a kernel of width 1. At 1/2 the KL divergence ends 1% higher.
_MOST_HALVINGS = 5  # Float32 cannot tell the potentials of closer nodes apart.
_MOST_NODES = 1 << 24  # With the coarser levels, and room to grow, they take up to 300 MB.
_COARSER = 2 ** (1 / 3)  # Spacings come from a ladder, so that few stencils are ever made.
_SAMPLE_PAIRS = 1 << 15

# By the number of axes:
_FEWEST_NODES = {2: 32, 3: 16}  # Along the longest side.
_SNAP = {2: 16, 3: 4}  # The mesh's corners move by this many nodes, so that it seldom changes.
# The times for a node, for a point to find its nearby pairs, and for one of those, in nanoseconds.
_COSTS = {2: (1.3, 35.0, 0.3), 3: (4.0, 100.0, 0.45)}

Box = list[tuple[float, float]]
"""The least and the greatest coordinate along each axis."""


def frame_over(box: Box, spacing: float) -> Frame:
    """Give a mesh that holds the splines of all points in a box."""
    snap = _SNAP[len(box)]
    firsts = [math.floor((low / spacing - 2) / snap) * snap for low, _ in box]
    lasts = [math.ceil((high / spacing + 4) / snap) * snap for _, high in box]
    shape = [last - first for first, last in zip(firsts, lasts, strict=True)]
    return Frame(spacing, tuple(firsts), tuple(shape))


def fine_spacing(kernel: Mixture, extent: float, n_axes: int) -> float:
    """Give the spacing at which a mesh holds the whole kernel, on a map of some extent."""
    usual = _SPACING * min(1.0, math.sqrt(kernel.offset()))  # A heavy tail has a sharp peak.
    halvings = math.ceil(math.log2(usual * _FEWEST_NODES[n_axes] / extent))
    return usual / 2.0 ** min(max(halvings, 0), _MOST_HALVINGS)


def quickest_spacing(box: Box, fine: float, planes: Array, is_fixed: bool) -> float:
    """Weigh a mesh's nodes against the nearby pairs that it leaves, as a sample counts them."""
    n_axes, n = planes.shape
    for_node, for_point, for_pair = _COSTS[n_axes]

    def mesh_time(spacing: float) -> float:
        shape = frame_over(box, spacing).shape
        fits = math.prod(size + 2 * BORDER for size in shape) <= _MOST_NODES
        return math.prod(shape) * for_node if fits else math.inf

    best, least = fine, mesh_time(fine)
    # A fixed map's mesh is solved once, while its pairs would be summed at every step.
    if least <= n * for_point or (is_fixed and least < math.inf):
        return fine
    pairs = np.random.default_rng(0).integers(n, size=(2, min(_SAMPLE_PAIRS, 2 * n)))
    d2 = sum(np.square(axis[pairs[0]] - axis[pairs[1]]) for axis in planes)
    widest = max(high - low for low, high in box)
    for rung in range(1, math.ceil(math.log(max(widest / fine, 2), _COARSER))):
        spacing = fine * _COARSER**rung
        nearby = n * for_point + n * n * np.mean(d2 < (REACH * spacing) ** 2) * for_pair
        if nearby >= least:
            break
        if (time := mesh_time(spacing) + nearby) < least:
            best, least = spacing, time
    return best
