"""The pull of each point's neighbours: Σⱼ pᵢⱼ (yⱼ − yᵢ)/(1 + |yᵢ − yⱼ|²)."""

import numpy as np

from entroscale._core import simd
from entroscale._core.arrays import padded_zeros, round_up
from entroscale._core.compile import inlined, kernel
from entroscale._core.simd import LANES, Lanes, entry, load, multiply_add
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Sparse
from entroscale.embedding._points import Points

_ROWS_AT_ONCE = 4096
_AHEAD = 2048  # Edges. They stream from memory at every step.


class Edges:
    """Chosen rows of a CSR matrix of weights, in float32, each padded to whole vectors."""

    def __init__(self, matrix: Sparse, rows: Array) -> None:
        self._matrix = matrix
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
            return _pack(*source, rows, numbers, *self._arrays(), start, stop)

        return sum(workers.map_blocks(pack, len(rows), _ROWS_AT_ONCE))

    def pull(self, moving: Points, fixed: Points, out: Array, start: int, stop: int) -> None:
        """Write the pull of the `fixed` points on some of the `moving` ones."""
        _pull(*self._arrays(), moving.planes, fixed.planes, fixed.pairs, out, start, stop)

    def log_ratio(self, points: Points, start: int, stop: int) -> float:
        """Give Σ pᵢⱼ log(pᵢⱼ (1 + |yᵢ − yⱼ|²)) over some rows: the KL divergence's own part."""
        first, last = self._starts[start], self._starts[stop]
        ratios = np.empty(last - first, np.float32)
        _ratios(*self._arrays(), points.planes, points.pairs, ratios, start, stop)
        return float(np.sum(np.log(ratios) * self._weights[first:last], dtype=np.float64))

    def _arrays(self) -> tuple[Array, Array, Array]:
        return self._starts, self._targets, self._weights


@kernel
def _pack(
    indptr: Array,
    indices: Array,
    data: Array,
    rows: Array,
    numbers: Array,
    starts: Array,
    targets: Array,
    weights: Array,
    start: int,
    stop: int,
) -> float:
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
def _offsets(
    moving: Array, point: int, fixed: Array, pairs: Array, targets: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Give the offsets from a point to some neighbours, and one plus their squared lengths."""
    both = simd.gather(pairs, targets)
    dx = simd.reinterpret(simd.convert(both, np.int32), np.float32) - moving[0, point]
    dy = simd.reinterpret(simd.convert(both >> 32, np.int32), np.float32) - moving[1, point]
    dz = simd.splat(np.float32(0))
    one_plus_r2 = multiply_add(dx, dx, multiply_add(dy, dy, 1))
    if len(moving) == 3:
        dz = simd.gather(fixed, targets + 2 * fixed.shape[1]) - moving[2, point]
        one_plus_r2 = multiply_add(dz, dz, one_plus_r2)
    return dx, dy, dz, one_plus_r2


@kernel
def _pull(
    starts: Array,
    targets: Array,
    weights: Array,
    moving: Array,
    fixed: Array,
    pairs: Array,
    out: Array,
    start: int,
    stop: int,
) -> None:
    for point in range(start, stop):
        x = y = z = simd.splat(np.float32(0))
        for edge in range(starts[point], starts[point + 1], LANES):
            dx, dy, dz, one_plus_r2 = _offsets(moving, point, fixed, pairs, load(targets, edge))
            simd.prefetch(targets, edge + _AHEAD)
            simd.prefetch(weights, edge + _AHEAD)
            strength = simd.quick_divide(load(weights, edge), one_plus_r2)
            x = multiply_add(strength, dx, x)
            y = multiply_add(strength, dy, y)
            z = multiply_add(strength, dz, z)
        out[0, point], out[1, point] = simd.total(x), simd.total(y)
        if len(moving) == 3:
            out[2, point] = simd.total(z)


@kernel
def _ratios(
    starts: Array,
    targets: Array,
    weights: Array,
    planes: Array,
    pairs: Array,
    out: Array,
    start: int,
    stop: int,
) -> None:
    for point in range(start, stop):
        for edge in range(starts[point], starts[point + 1], LANES):
            one_plus_r2 = _offsets(planes, point, planes, pairs, load(targets, edge))[3]
            weight = load(weights, edge)
            simd.store(out, edge - starts[start], simd.where(weight > 0, weight * one_plus_r2, 1))
