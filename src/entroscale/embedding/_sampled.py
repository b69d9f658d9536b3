"""UMAP's push, −∇ of the mean of log(1 − w) over all points, estimated from a few of them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from entroscale._core import simd
from entroscale._core.arrays import aligned_zeros
from entroscale._core.compile import as_intp, inlined
from entroscale._core.compile import kernel as compiled
from entroscale._core.simd import LANES, Lanes, entry, load, multiply_add
from entroscale._core.typing import Array
from entroscale.embedding._kernels import Membership, offset, parting
from entroscale.embedding._points import Forces, MapPoints

RUN = 4 * LANES
"""How many points push each one at a step."""

_RUN_BITS = 6
_N_RUNS = 1 << _RUN_BITS
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # Knuth's multiplier for hashing.


class SampledRepulsion:
    """Each step draws a pool of runs of points, which stays in the cache and needs no gathers.

    A run has one point from each stretch of the layout's order, so it covers the whole map. The
    bits of a point's position choose its run: no thread, block or batch has any say in that.
    """

    rows_at_once = 8192

    def __init__(self, kernel: Membership, points: MapPoints, rng: np.random.Generator) -> None:
        self._kernel, self._rng, self._is_fixed = kernel, rng, False
        self._pool = aligned_zeros((_N_RUNS, len(points.planes), RUN))

    def prepare(self, points: MapPoints, forces: Forces) -> list[Callable[[], float]]:
        def push(start: int) -> float:
            stop = min(start + self.rows_at_once, points.n)
            _push(self._kernel, points, self._pool, forces.push, start, stop)
            return 0.0  # Nothing divides by the kernel's sum, so it is not estimated.

        self._draw(points)
        return [partial(push, start) for start in range(0, points.n, self.rows_at_once)]

    def fix(self, points: MapPoints) -> None:
        self._draw(points)
        self._is_fixed = True

    def push(self, points: MapPoints, forces: Forces, start: int, stop: int) -> None:
        if self._is_fixed:  # Otherwise `prepare` has written it.
            _push(self._kernel, points, self._pool, forces.push, start, stop)

    def _draw(self, points: MapPoints) -> None:
        shares = self._rng.random((_N_RUNS, RUN)) + np.arange(RUN)
        chosen = (shares * (points.n / RUN)).astype(np.intp)
        self._pool[:] = points.planes.take(chosen, axis=1, mode="clip").swapaxes(0, 1)


@inlined
def _gap(points: MapPoints, point: int, pool: Array, at: int, dim: int) -> Lanes:
    place = entry(points.planes, dim * points.planes.shape[1] + point)
    return place - load(pool, dim * RUN + at)


@compiled
def _push(
    kernel: Membership, points: MapPoints, pool: Array, out: Array, start: int, stop: int
) -> None:
    strengths = np.empty(RUN, np.float32)
    for point in range(start, stop):
        bits = np.uint64(entry(points.pairs, point)) * _GOLDEN
        run = as_intp(bits >> np.uint64(64 - _RUN_BITS)) * len(points.axes) * RUN
        for at in range(0, RUN, LANES):
            base = simd.splat(np.float32(offset(kernel)))
            for dim in range(len(points.axes)):
                gap = _gap(points, point, pool, run + at, dim)
                base = multiply_add(gap, gap, base)
            simd.store(strengths, at, parting(kernel, base))
        for dim in range(len(points.axes)):
            total = simd.splat(np.float32(0))
            for at in range(0, RUN, LANES):
                gap = _gap(points, point, pool, run + at, dim)
                total = multiply_add(load(strengths, at), gap, total)
            out[dim, np.uint64(point)] = simd.total(total) * np.float32(1 / RUN)
