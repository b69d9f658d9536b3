"""The pull of each point's neighbours: Σⱼ pᵢⱼ fᵢⱼ (yⱼ − yᵢ), with f the kernel's force."""

import numpy as np

from entroscale._core import simd
from entroscale._core.compile import inlined
from entroscale._core.compile import kernel as compiled
from entroscale._core.simd import LANES, Lanes, entry, load, multiply_add, store
from entroscale._core.typing import Array
from entroscale.embedding._edges import Packed
from entroscale.embedding._kernels import Kernel, force, offset, value
from entroscale.embedding._points import MOST_NARROW_DIMS, MapPoints, gather_pairs

_AHEAD = 1024  # Edges. They stream from memory at every step.
_SOON = 5 * LANES  # Edges. So far ahead, the targets of a large map are fetched too.
_CACHED_POINTS = 1 << 18


def pull(
    kernel: Kernel,
    edges: Packed,
    moving: MapPoints,
    fixed: MapPoints,
    out: Array,
    start: int,
    stop: int,
) -> None:
    """Write the pull of the `fixed` points on some of the `moving` ones."""
    if fixed.n_dims > MOST_NARROW_DIMS:
        _wide_pull(kernel, edges, moving.rows, fixed, out, start, stop)
    else:
        _pull(kernel, edges, moving.planes, fixed.planes, fixed.pairs, fixed.axes, out, start, stop)


def log_ratio(kernel: Kernel, edges: Packed, points: MapPoints, start: int, stop: int) -> float:
    """Give Σ pᵢⱼ log(pᵢⱼ/wᵢⱼ) over some rows, with w the kernel."""
    starts = edges[2]
    weights, ratios = out = np.empty((2, starts[stop] - starts[start]), np.float32)
    _ratios(kernel, edges, points.planes, out, start, stop)
    return float(np.sum(np.log(ratios, out=ratios) * weights, dtype=np.float64))


@inlined
def _coordinates(planes: Array, dim: int, words: Array, edge: int, bits: int) -> Lanes:
    targets = simd.convert(load(words, edge) & ((1 << bits) - 1), np.int64)
    return simd.gather(planes, targets + dim * planes.shape[1])


@inlined
def _weights(words: Array, edge: int, bits: int, unit: float) -> Lanes:
    root = simd.convert(simd.convert(load(words, edge) >> bits, np.int32), np.float32) * unit
    return root * root


@compiled
def _pull(
    kernel: Kernel,
    edges: Packed,
    moving: Array,
    planes: Array,
    pairs: Array,
    axes: tuple[int, ...],
    out: Array,
    start: int,
    stop: int,
) -> None:
    (words, bits, starts, units), size = edges, moving.shape[1]
    is_large = len(pairs) > _CACHED_POINTS
    for point in range(start, stop):
        # Three axes are summed in registers, and any others in memory.
        x = y = z = dz = simd.splat(np.float32(0))
        at, edge = np.uint64(point), entry(starts, point)
        for dim in range(3, len(axes)):
            out[dim, at] = 0
        while edge < entry(starts, point + 1):
            simd.prefetch(words, edge + _AHEAD)
            if is_large and edge + _SOON < entry(starts, stop):
                for soon in range(edge + _SOON - LANES, edge + _SOON):
                    simd.prefetch(pairs, entry(words, soon) & ((1 << bits) - 1))
            dx, dy = gather_pairs(pairs, words, edge, (1 << bits) - 1)
            dx, dy = dx - entry(moving, point), dy - entry(moving, size + point)
            base = multiply_add(dx, dx, multiply_add(dy, dy, offset(kernel)))
            if len(axes) > 2:
                for dim in range(len(axes) - 1, 1, -1):
                    dz = _coordinates(planes, dim, words, edge, bits) - moving[dim, at]
                    base = multiply_add(dz, dz, base)
            strength = force(kernel, base, _weights(words, edge, bits, entry(units, point)))
            x, y = multiply_add(strength, dx, x), multiply_add(strength, dy, y)
            if len(axes) > 2:
                z = multiply_add(strength, dz, z)
                for dim in range(3, len(axes)):
                    gap = _coordinates(planes, dim, words, edge, bits) - moving[dim, at]
                    out[dim, at] += simd.total(strength * gap)
            edge += LANES
        out[0, at], out[1, at] = simd.total(x), simd.total(y)
        if len(axes) > 2:
            out[2, at] = simd.total(z)


@compiled
def _wide_pull(
    kernel: Kernel,
    edges: Packed,
    moving: Array,
    fixed: MapPoints,
    out: Array,
    start: int,
    stop: int,
) -> None:
    """Do as `_pull` does, with a vector's lanes along the axes and not along the edges."""
    words, bits, starts, units = edges
    width = (len(fixed.axes) + LANES - 1) // LANES * LANES
    gaps, sums = np.empty(LANES * width, np.float32), np.empty(width, np.float32)
    bases, strengths = np.ones(LANES, np.float32), np.empty(LANES, np.float32)
    zero = simd.splat(np.float32(0))
    for point in range(start, stop):
        for at in range(0, width, LANES):
            store(sums, at, zero)
        for edge in range(starts[point], starts[point + 1], LANES):
            weights = _weights(words, edge, bits, units[point])
            n_edges = simd.largest(simd.where(weights > 0, simd.lane_numbers() + 1, 0))
            for lane in range(n_edges):
                other, squares = (entry(words, edge + lane) & ((1 << bits) - 1)) * width, zero
                for at in range(0, width, LANES):
                    gap = load(fixed.rows, other + at) - load(moving, point * width + at)
                    store(gaps, lane * width + at, gap)
                    squares = multiply_add(gap, gap, squares)
                bases[lane] = simd.total(squares) + np.float32(offset(kernel))
            store(strengths, 0, force(kernel, load(bases, 0), weights))
            for at in range(0, width, LANES):
                total = load(sums, at)
                for lane in range(n_edges):
                    total = multiply_add(load(gaps, lane * width + at), strengths[lane], total)
                store(sums, at, total)
        for dim in range(len(fixed.axes)):
            out[dim, np.uint64(point)] = sums[dim]


@compiled
def _ratios(
    kernel: Kernel, edges: Packed, planes: Array, out: Array, start: int, stop: int
) -> None:
    """Write some rows' weights, and under them those over the kernel."""
    (words, bits, starts, units), (n_dims, size), at = edges, planes.shape, 0
    for point in range(start, stop):
        for edge in range(entry(starts, point), entry(starts, point + 1), LANES):
            base = simd.splat(np.float32(offset(kernel)))
            for dim in range(n_dims):
                gap = _coordinates(planes, dim, words, edge, bits) - entry(
                    planes, dim * size + point
                )
                base = multiply_add(gap, gap, base)
            weight = _weights(words, edge, bits, entry(units, point))
            store(out, at, weight)
            store(out, out.shape[1] + at, simd.where(weight > 0, weight / value(kernel, base), 1))
            at += LANES
