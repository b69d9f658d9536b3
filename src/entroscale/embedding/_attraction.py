"""The pull of each point's neighbours: Σⱼ pᵢⱼ fᵢⱼ (yⱼ − yᵢ), with f the kernel's force."""

import numpy as np

from entroscale._core import simd
from entroscale._core.arrays import padded_zeros, round_up
from entroscale._core.compile import inlined
from entroscale._core.compile import kernel as compiled
from entroscale._core.simd import LANES, Lanes, entry, load, multiply_add, store
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Sparse
from entroscale.embedding._kernels import Kernel, force, offset, value
from entroscale.embedding._points import MOST_NARROW_DIMS, MapPoints

_ROWS_AT_ONCE = 4096
_AHEAD = 2048  # Edges. They stream from memory at every step.

_Arrays = tuple[Array, Array, Array]


class Edges:
    """Chosen rows of a CSR matrix of weights, in float32, each padded to whole vectors."""

    def __init__(self, matrix: Sparse, rows: Array, kernel: Kernel) -> None:
        self._matrix, self._kernel = matrix, kernel
        self._lengths = round_up(np.diff(matrix.indptr).astype(np.int64), LANES)
        size = int(self._lengths[rows].sum())
        self._targets = padded_zeros(1, size)[0].view(np.int32)
        self._weights = padded_zeros(1, size)[0]

    def arrange(self, rows: Array, columns: Array, workers: Workers) -> float:
        """Number the points as `rows` and their neighbours as `columns`; give the total weight.

        Edges to other columns are left out.
        """
        matrix = self._matrix
        self._starts = np.concatenate([[0], np.cumsum(self._lengths[rows])])
        numbers = np.full(matrix.shape[1], -1, np.int32)
        numbers[columns] = np.arange(len(columns))
        source = matrix.indptr, matrix.indices, matrix.data

        def pack(start: int, stop: int) -> float:
            return _pack(source, rows, numbers, self._arrays(), start, stop)

        return sum(workers.map_blocks(pack, len(rows), _ROWS_AT_ONCE))

    def pull(self, moving: MapPoints, fixed: MapPoints, out: Array, start: int, stop: int) -> None:
        """Write the pull of the `fixed` points on some of the `moving` ones."""
        if fixed.n_dims > MOST_NARROW_DIMS:
            _wide_pull(self._kernel, self._arrays(), moving.rows, fixed, out, start, stop)
        else:
            _pull(self._kernel, self._arrays(), moving.planes, fixed, out, start, stop)

    def log_ratio(self, points: MapPoints, start: int, stop: int) -> float:
        """Give Σ pᵢⱼ log(pᵢⱼ/wᵢⱼ) over some rows, with w the kernel."""
        first, last = self._starts[start], self._starts[stop]
        ratios = np.empty(last - first, np.float32)
        _ratios(self._kernel, self._arrays(), points, ratios, start, stop)
        return float(np.sum(np.log(ratios) * self._weights[first:last], dtype=np.float64))

    def _arrays(self) -> _Arrays:
        return self._starts, self._targets, self._weights


@compiled
def _pack(
    matrix: _Arrays, rows: Array, numbers: Array, edges: _Arrays, start: int, stop: int
) -> float:
    (indptr, indices, data), (starts, targets, weights) = matrix, edges
    total = 0.0
    for point in range(start, stop):
        slot = starts[point]
        for edge in range(indptr[rows[point]], indptr[rows[point] + 1]):
            target = entry(numbers, entry(indices, edge))
            # Lighter edges pull at nothing, and denormal numbers are slow.
            if target >= 0 and entry(data, edge) > 1e-20:
                targets[slot], weights[slot] = target, entry(data, edge)
                total += entry(data, edge)
                slot += 1
        for padding in range(slot, starts[point + 1]):
            targets[padding], weights[padding] = 0, 0
    return total


@inlined
def _gap(moving: Array, point: int, fixed: MapPoints, targets: Lanes, dim: int) -> Lanes:
    return simd.gather(fixed.planes[dim], targets) - moving[dim, point]


@inlined
def _gaps(
    kernel: Kernel, moving: Array, point: int, fixed: MapPoints, targets: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Give a point's gaps to some neighbours along three axes, and the kernel's base."""
    both = simd.gather(fixed.pairs, targets)
    dx = simd.reinterpret(simd.convert(both, np.int32), np.float32) - moving[0, point]
    dy = simd.reinterpret(simd.convert(both >> 32, np.int32), np.float32) - moving[1, point]
    dz, base = simd.splat(np.float32(0)), multiply_add(dx, dx, multiply_add(dy, dy, offset(kernel)))
    for dim in range(len(fixed.axes) - 1, 1, -1):
        dz = _gap(moving, point, fixed, targets, dim)
        base = multiply_add(dz, dz, base)
    return dx, dy, dz, base


@compiled
def _pull(
    kernel: Kernel,
    edges: _Arrays,
    moving: Array,
    fixed: MapPoints,
    out: Array,
    start: int,
    stop: int,
) -> None:
    starts, targets, weights = edges
    for point in range(start, stop):
        # Three axes are summed in registers, and any others in memory.
        x = y = z = simd.splat(np.float32(0))
        for dim in range(3, len(fixed.axes)):
            out[dim, point] = 0
        for edge in range(starts[point], starts[point + 1], LANES):
            others = load(targets, edge)
            dx, dy, dz, base = _gaps(kernel, moving, point, fixed, others)
            simd.prefetch(targets, edge + _AHEAD)
            simd.prefetch(weights, edge + _AHEAD)
            strength = force(kernel, base, load(weights, edge))
            x = multiply_add(strength, dx, x)
            y = multiply_add(strength, dy, y)
            z = multiply_add(strength, dz, z)
            for dim in range(3, len(fixed.axes)):
                gap = _gap(moving, point, fixed, others, dim)
                out[dim, point] += simd.total(strength * gap)
        out[0, point], out[1, point] = simd.total(x), simd.total(y)
        if len(fixed.axes) > 2:
            out[2, point] = simd.total(z)


@compiled
def _wide_pull(
    kernel: Kernel,
    edges: _Arrays,
    moving: Array,
    fixed: MapPoints,
    out: Array,
    start: int,
    stop: int,
) -> None:
    """Do as `_pull` does, with a vector's lanes along the axes and not along the edges."""
    starts, targets, weights = edges
    width = (len(fixed.axes) + LANES - 1) // LANES * LANES
    gaps, sums = np.empty(LANES * width, np.float32), np.empty(width, np.float32)
    bases, strengths = np.ones(LANES, np.float32), np.empty(LANES, np.float32)
    zero = simd.splat(np.float32(0))
    for point in range(start, stop):
        for at in range(0, width, LANES):
            store(sums, at, zero)
        for edge in range(starts[point], starts[point + 1], LANES):
            n_edges = simd.count(load(weights, edge) > 0)  # The padding comes last.
            for lane in range(n_edges):
                other, squares = np.int64(entry(targets, edge + lane)) * width, zero
                for at in range(0, width, LANES):
                    gap = load(fixed.rows, other + at) - load(moving, point * width + at)
                    store(gaps, lane * width + at, gap)
                    squares = multiply_add(gap, gap, squares)
                bases[lane] = simd.total(squares) + np.float32(offset(kernel))
            store(strengths, 0, force(kernel, load(bases, 0), load(weights, edge)))
            for at in range(0, width, LANES):
                total = load(sums, at)
                for lane in range(n_edges):
                    total = multiply_add(load(gaps, lane * width + at), strengths[lane], total)
                store(sums, at, total)
        for dim in range(len(fixed.axes)):
            out[dim, np.uint64(point)] = sums[dim]


@compiled
def _ratios(
    kernel: Kernel, edges: _Arrays, points: MapPoints, out: Array, start: int, stop: int
) -> None:
    starts, targets, weights = edges
    for point in range(start, stop):
        for edge in range(starts[point], starts[point + 1], LANES):
            base = _gaps(kernel, points.planes, point, points, load(targets, edge))[3]
            weight = load(weights, edge)
            ratio = simd.where(weight > 0, weight / value(kernel, base), 1)
            simd.store(out, edge - starts[start], ratio)
