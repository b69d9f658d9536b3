"""The push on a flat map, from the potential of its points on a mesh."""

import math
from collections.abc import Callable

import numpy as np

from entroscale._core import simd
from entroscale._core.compile import inlined
from entroscale._core.compile import kernel as compiled
from entroscale._core.simd import LANES, Lanes, entry, load, store
from entroscale._core.typing import Array
from entroscale.embedding._kernels import Kernel
from entroscale.embedding._multilevel import BORDER, Pyramid
from entroscale.embedding._points import Forces, MapPoints

_SPACING = 1 / 3  # The kernel's width is 1. At 1/2 the KL divergence ends 1% higher.
_MOST_HALVINGS = 5  # Float32 cannot tell the potentials of closer nodes apart.
_TINY = 0.005  # Across a smaller map the kernel is 1, to more digits than a mesh would give.
_FEWEST_NODES = 32
_MOST_NODES = 4096  # Along one side. A wider map gets a coarser mesh, so memory is bounded.
_SNAP = 16  # The mesh's corners move by this many nodes, so that it seldom changes.
_MARGIN = 10.0  # Around a fixed map, for new points. Past it the potential is flat.


class MeshRepulsion:
    """The potential is the kernel's sum over the points, and its slope is −2 times the push."""

    rows_at_once = 4096

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._pyramid: Pyramid | None = None

    def prepare(self, points: MapPoints, forces: Forces) -> list[Callable[[], float]]:
        return [lambda: self.charge(points) - points.n]

    def fix(self, points: MapPoints) -> None:
        self.charge(points, _MARGIN)

    def charge(self, points: MapPoints, margin: float = 0.0) -> float:
        """Compute the potential within `margin` of the points, and give their total density."""
        self._source = points
        lows, highs = (
            bound(points.planes[:, : points.n], axis=1).tolist() for bound in (np.min, np.max)
        )
        extent = max(highs[0] - lows[0], highs[1] - lows[1]) + 2 * margin
        if extent < _TINY:
            self._pyramid = None
            self._centre = points.planes.sum(axis=1, keepdims=True) / np.float32(points.n)
            return float(points.n) ** 2
        spacing = _spacing(extent)
        first = [math.floor(((low - margin) / spacing - 2) / _SNAP) * _SNAP for low in lows]
        last = [math.ceil(((high + margin) / spacing + 4) / _SNAP) * _SNAP for high in highs]
        shape = (last[1] - first[1], last[0] - first[0])
        pyramid = self._pyramid
        if pyramid is None or (pyramid.shape, pyramid.spacing) != (shape, spacing):
            pyramid = self._pyramid = Pyramid(self._kernel, shape, spacing)
        self._corner = (float(first[0]), float(first[1]))
        pyramid.charges.fill(0)
        scratch = np.empty(8 * LANES, np.float32), np.empty(LANES, np.int32)
        _spread(points.planes, points.n, pyramid.charges, self._frame(pyramid), *scratch)
        return pyramid.solve()

    def push(self, points: MapPoints, forces: Forces, start: int, stop: int) -> None:
        if self._pyramid is None:
            offsets = points.planes[:, start:stop] - self._centre
            forces.push[:, start:stop] = offsets * self._source.n
            forces.density[start:stop] = self._source.n
            return
        frame = self._frame(self._pyramid)
        potential, ripple = self._pyramid.potential, self._pyramid.ripple * (points is self._source)
        _interpolate(points.planes, potential, frame, ripple, forces, start, stop)

    def _frame(self, pyramid: Pyramid) -> tuple[float, ...]:
        height, width = pyramid.shape
        return (1 / pyramid.spacing, *self._corner, float(width), float(height))


def _spacing(extent: float) -> float:
    """Give the usual spacing times a power of two, so that few sets of stencils are ever made."""
    if extent > _SPACING * _MOST_NODES:
        return _SPACING * 2.0 ** math.ceil(math.log2(extent / (_SPACING * _MOST_NODES)))
    halvings = math.ceil(math.log2(_SPACING * _FEWEST_NODES / extent))
    return _SPACING / 2.0 ** min(max(halvings, 0), _MOST_HALVINGS)


@inlined
def _locate(
    planes: Array, point: int, stride: int, frame: tuple[float, ...]
) -> tuple[Lanes, Lanes, Lanes]:
    """Give the first of the 4×4 nodes around some points, and their places within their cells."""
    scale, left, top, width, height = frame
    x = simd.minimum(simd.maximum(load(planes, point) * scale, left + 1), left + width - 3)
    y = load(planes, planes.shape[1] + point) * scale
    y = simd.minimum(simd.maximum(y, top + 1), top + height - 3)
    column, row = simd.floor(x), simd.floor(y)
    node = simd.convert(row - top, np.int32) * stride + simd.convert(column - left, np.int32)
    return node + (BORDER - 1) * (stride + 1), x - column, y - row


@inlined
def _spline(t: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    u = 1 - t
    inner_t, inner_u = t * t * (t * 0.5 - 1) + 2 / 3, u * u * (u * 0.5 - 1) + 2 / 3
    return u * u * u * (1 / 6), inner_t, inner_u, t * t * t * (1 / 6)


@inlined
def _value_and_slope(t: Lanes, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> tuple[Lanes, Lanes]:
    """Evaluate a spline from differences of its coefficients, which are large and alike."""
    before, across, after = b - a, c - b, d - c
    linear, square = (before + across) * 0.5, (across - before) * 0.5
    cube = (after + before - across * 2) * (1 / 6)
    value = b + square * (1 / 3) + t * (linear + t * (square + t * cube))
    return value, linear + t * (square * 2 + t * cube * 3)


@compiled
def _spread(
    planes: Array, n: int, charges: Array, frame: tuple[float, ...], weights: Array, nodes: Array
) -> None:
    stride = charges.shape[1]
    flat = charges.reshape(-1)
    for point in range(0, n, LANES):
        first, across, down = _locate(planes, point, stride, frame)
        store(nodes, 0, first)
        along_x, along_y = _spline(across), _spline(down)
        for tap in range(4):
            store(weights, tap * LANES, along_x[tap])
            store(weights, (4 + tap) * LANES, along_y[tap])
        for lane in range(min(LANES, n - point)):
            a, b = entry(weights, lane), entry(weights, LANES + lane)
            c, d = entry(weights, 2 * LANES + lane), entry(weights, 3 * LANES + lane)
            for row in range(4):
                share = entry(weights, (4 + row) * LANES + lane)
                node = np.uint64(entry(nodes, lane) + row * stride)
                flat[node] += share * a
                flat[node + np.uint64(1)] += share * b
                flat[node + np.uint64(2)] += share * c
                flat[node + np.uint64(3)] += share * d


@inlined
def _along_row(potential: Array, node: Lanes, across: Lanes) -> tuple[Lanes, Lanes]:
    a, b = simd.gather(potential, node), simd.gather(potential, node + 1)
    c, d = simd.gather(potential, node + 2), simd.gather(potential, node + 3)
    return _value_and_slope(across, a, b, c, d)


@compiled
def _interpolate(
    planes: Array,
    potential: Array,
    frame: tuple[float, ...],
    ripple: float,
    forces: Forces,
    start: int,
    stop: int,
) -> None:
    (_, push, density), stride = forces, potential.shape[1]
    for point in range(start, stop, LANES):
        node, across, down = _locate(planes, point, stride, frame)
        a, slope_a = _along_row(potential, node, across)
        b, slope_b = _along_row(potential, node + stride, across)
        c, slope_c = _along_row(potential, node + 2 * stride, across)
        d, slope_d = _along_row(potential, node + 3 * stride, across)
        value, slope_y = _value_and_slope(down, a, b, c, d)
        slope_x = _value_and_slope(down, slope_a, slope_b, slope_c, slope_d)[0]
        # Without this a point pushes itself, and those of a sparse map stick to the mesh.
        slope_x -= across * (1 - across) * (1 - across * 2) * ripple
        slope_y -= down * (1 - down) * (1 - down * 2) * ripple
        store(density, point, value)
        store(push, point, slope_x * (-0.5 * frame[0]))
        store(push, push.shape[1] + point, slope_y * (-0.5 * frame[0]))
