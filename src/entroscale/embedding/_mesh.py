"""The push on a map of up to three dimensions, from the potential of its points on a mesh.

A mesh that is fine enough for the whole kernel grows with the map's area or volume. Where that
would be slow, a coarser one takes the kernel's wide part, and nearby pairs add the rest.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from entroscale._core.typing import Floats
from entroscale.embedding._kernels import Kernel
from entroscale.embedding._multilevel import Pyramid
from entroscale.embedding._nearby import REACH, NearbyPairs
from entroscale.embedding._points import Forces, MapPoints
from entroscale.embedding._splines import Frame, interpolate, spread

_SPACING = 1 / 3  # For a kernel of width 1. At 1/2 the KL divergence ends 1% higher.
_MOST_HALVINGS = 5  # Float32 cannot tell the potentials of closer nodes apart.
_TINY = 0.005  # Across a smaller map the kernel is 1, to more digits than a mesh would give.
_MARGIN = 10.0  # Around a fixed map, for new points. Past it the potential is flat.
_FAINTEST = 1e-4  # Of a point's own density. The mesh's error hides anything fainter.
_MOST_NODES = 1 << 24  # They take about 200 MB.
_SAMPLE_PAIRS = 1 << 15

# By the number of axes:
_FEWEST_NODES = {2: 32, 3: 16}  # Along the longest side.
_SNAP = {2: 16, 3: 4}  # The mesh's corners move by this many nodes, so that it seldom changes.
_QUICK_NODES = {2: 1 << 20, 3: 1 << 16}  # A mesh of so many is never made coarser.
# The times for a node, for a point to find its nearby pairs, and for one of those, in nanoseconds.
_COSTS = {2: (2.0, 40.0, 0.3), 3: (4.0, 100.0, 0.6)}

_Box = list[tuple[float, float]]


class MeshRepulsion:
    """The potential is the kernel's sum over the points, and its slope is −2 times the push."""

    rows_at_once = 4096

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._finest: Frame | None = None
        self._frame: Frame | None = None
        self._nearby: NearbyPairs | None = None

    def prepare(self, points: MapPoints, forces: Forces) -> list[Callable[[], float]]:
        self._cover(points, 0.0)
        tasks: list[Callable[[], float]] = [self._charge]
        if self._nearby:
            n, block, push = points.n, self.rows_at_once, self._nearby.push_own
            tasks += [
                partial(push, self._near, at, min(at + block, n)) for at in range(0, n, block)
            ]
        return tasks

    def fix(self, points: MapPoints) -> None:
        self._cover(points, _MARGIN)
        self._charge()

    def push(self, points: MapPoints, forces: Forces, start: int, stop: int) -> None:
        push, density = forces.push[:, start:stop], forces.density[start:stop]
        is_own, n = points is self._source, self._source.n
        if self._finest is None:
            push[:], density[:] = (points.planes[:, start:stop] - self._centre) * n, n
            return
        potential, ripple = self._pyramid.potential, self._pyramid.ripple * is_own
        interpolate(points.planes, potential, self._frame, ripple, forces, start, stop)
        if self._nearby:
            if is_own:
                push += self._near.push[:, start:stop]
            else:
                self._nearby.push(points, forces, start, stop)
        if not is_own:
            np.maximum(density, _FAINTEST, out=density)
        push[points.n_dims :] = 0

    def _cover(self, points: MapPoints, margin: float) -> None:
        """Have a mesh that reaches `margin` beyond the points."""
        self._source, planes = points, points.planes[:, : points.n]
        lows, highs = planes.min(axis=1).tolist(), planes.max(axis=1).tolist()
        box = [(low - margin, high + margin) for low, high in zip(lows, highs, strict=True)]
        if (extent := max(high - low for low, high in box)) < _TINY:
            self._finest = self._frame = self._nearby = None
            self._centre = planes.sum(axis=1, keepdims=True) / np.float32(points.n)
            return
        finest = _frame(box, self._fine_spacing(extent, len(box)))
        if finest != self._finest:
            self._finest, self._spacing = finest, _quickest_spacing(box, finest, planes)
        frame = finest if self._spacing == finest.spacing else _frame(box, self._spacing)
        if frame != self._frame:
            self._frame = frame
            is_coarse = frame.spacing > finest.spacing
            self._nearby = NearbyPairs(self._kernel, points, frame) if is_coarse else None
            self._near = Forces.on(points)
            rate = self._nearby.rate if self._nearby else np.inf
            self._pyramid = Pyramid(self._kernel, frame.shape, frame.spacing, rate)
            self._own_density = float(self._kernel.gaussians(np.zeros(()), rate))
        if self._nearby:
            self._nearby.sort(points)

    def _charge(self) -> float:
        """Compute the potential, and give its part of the kernel's sum over distinct points."""
        points = self._source
        if self._finest is None:
            return points.n * (points.n - 1.0)
        self._pyramid.clear()
        spread(points.planes, points.n, self._pyramid.charges, self._frame)
        own = points.n * self._own_density
        return max(self._pyramid.solve() - own, _FAINTEST * own, _FAINTEST**4)

    def _fine_spacing(self, extent: float, n_axes: int) -> float:
        """Give the usual spacing times a power of two, so that few stencils are ever made."""
        usual = _SPACING * min(1.0, math.sqrt(self._kernel.offset()))  # A heavy tail peaks sharply.
        halvings = math.ceil(math.log2(usual * _FEWEST_NODES[n_axes] / extent))
        return usual / 2.0 ** min(max(halvings, 0), _MOST_HALVINGS)


def _frame(box: _Box, spacing: float) -> Frame:
    snap = _SNAP[len(box)]
    firsts = tuple(math.floor((low / spacing - 2) / snap) * snap for low, _ in box)
    lasts = (math.ceil((high / spacing + 4) / snap) * snap for _, high in box)
    return Frame(spacing, firsts, tuple(b - a for a, b in zip(firsts, lasts, strict=True)))


def _quickest_spacing(box: _Box, finest: Frame, planes: Floats) -> float:
    """Weigh a mesh's nodes against the nearby pairs that it leaves, as a sample counts them."""
    n_axes, n = planes.shape
    if math.prod(finest.shape) <= _QUICK_NODES[n_axes]:
        return finest.spacing
    ends = planes[:, np.random.default_rng(0).integers(n, size=(2, _SAMPLE_PAIRS))]
    d2 = np.square(ends[:, 0] - ends[:, 1]).sum(axis=0)
    for_node, for_point, for_pair = _COSTS[n_axes]
    times = {}
    for spacing in finest.spacing * 2 ** np.arange(0, math.log2(max(finest.shape)), 1 / 3):
        if (nodes := math.prod(_frame(box, spacing).shape)) <= _MOST_NODES:
            pairs = n * n * np.count_nonzero(d2 < (REACH * spacing) ** 2) / _SAMPLE_PAIRS
            nearby = n * for_point + pairs * for_pair if spacing > finest.spacing else 0
            times[float(spacing)] = nodes * for_node + nearby
    return min(times, key=times.__getitem__)
