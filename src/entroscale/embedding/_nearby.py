"""The narrow part of a kernel, which a coarse mesh cannot hold, summed over nearby pairs.

The points are sorted into strips that run along x and are one reach thick, so that a point's
partners lie in a few runs of memory: three on a flat map, and nine on a deep one.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from entroscale._core import simd
from entroscale._core.arrays import padded_zeros
from entroscale._core.compile import inlined
from entroscale._core.compile import kernel as compiled
from entroscale._core.simd import LANES, Lanes, entry, load, multiply_add
from entroscale._core.typing import Array
from entroscale.embedding._kernels import Mixture, force, offset, value
from entroscale.embedding._points import Forces, MapPoints
from entroscale.embedding._splines import Frame
from entroscale.embedding._stencils import gaussian_rate

REACH = 3.5
"""How far apart a nearby pair can be, in spacings of the mesh."""

_NARROWEST = 1.0  # The narrowest Gaussian that the mesh keeps, in its spacings.
_CELLS_IN_REACH = 4  # Along a strip.
_DEGREE = 5


class _Cells(NamedTuple):
    """Points in the order of their cells, with each cell's first slot and each slot's point."""

    reach: float
    corner: tuple[float, ...]
    shape: tuple[int, ...]
    starts: Array
    order: Array
    planes: Array


class NearbyPairs:
    """What the kernel adds to the Gaussians on a mesh, which are those below `rate`.

    Attributes:
        own: Where `push_own` writes, since the mesh's part comes later.
    """

    def __init__(self, kernel: Mixture, points: MapPoints, frame: Frame) -> None:
        self._kernel, self.rate = kernel, gaussian_rate(_NARROWEST * frame.spacing)
        reach, (length, *others) = REACH * frame.spacing, frame.shape
        shape = tuple(math.ceil(size / REACH) for size in (length * _CELLS_IN_REACH, *others))
        self._wide_part = _wide_part(kernel, self.rate, reach)
        self.own = Forces.on(points)
        self._cells = _Cells(
            reach,
            tuple(first * frame.spacing for first in frame.corner),
            shape,
            np.empty(math.prod(shape) + 2, np.int32),
            np.empty(points.n, np.int32),
            padded_zeros(len(shape), points.n + LANES),
        )

    def sort(self, points: MapPoints) -> float:
        """Note where the points are now, and give the number of pairs that share a cell."""
        return _sort(points.planes, self._cells)

    def push_own(self, start: int, stop: int) -> float:
        """Write the push and the density in some slots, and give the sum of those densities."""
        cells = self._cells
        return _push(
            self._kernel, self._wide_part, cells, cells.planes, True, self.own, start, stop
        )

    def push(self, points: MapPoints, forces: Forces, start: int, stop: int) -> None:
        """Add to the push and the density at some other points."""
        _push(self._kernel, self._wide_part, self._cells, points.planes, False, forces, start, stop)


@lru_cache(64, typed=True)
def _wide_part(kernel: Mixture, rate: float, reach: float) -> Array:
    """Give the mesh's Gaussians, and their slope in d², as polynomials in (d / reach)²."""
    curve = Chebyshev.interpolate(lambda x: kernel.gaussians(x * reach**2, rate), 16, (0, 1))
    coefficients = np.zeros((2, _DEGREE + 1), np.float32)
    for row, part in zip(coefficients, (curve, curve.deriv() / reach**2), strict=True):
        found = part.cutdeg(_DEGREE).convert(kind=Polynomial).coef
        row[: len(found)] = found
    return coefficients


@inlined
def _place(cells: _Cells, planes: Array, point: int, axis: int) -> float:
    """Give a point's distance from the corner along an axis, in reaches."""
    coordinate: float = entry(planes, axis * planes.shape[1] + point)
    return (coordinate - cells.corner[axis]) * (1 / cells.reach)


@inlined
def _cell(place: float, n_cells: int) -> int:
    return int(min(max(0.0, place), n_cells - 1.0))


@inlined
def _cell_of(cells: _Cells, planes: Array, point: int) -> int:
    strip, shape = 0, cells.shape
    for axis in range(len(shape) - 1, 0, -1):
        strip = strip * shape[axis] + _cell(_place(cells, planes, point, axis), shape[axis])
    return strip * shape[0] + _cell(_place(cells, planes, point, 0) * _CELLS_IN_REACH, shape[0])


@compiled
def _sort(planes: Array, cells: _Cells) -> float:
    starts, order = cells.starts, cells.order
    starts[:] = 0
    for point in range(len(order)):
        starts[_cell_of(cells, planes, point) + 2] += 1
    crowding = 0.0
    for cell in range(2, len(starts)):
        crowding += float(starts[cell]) ** 2
        starts[cell] += starts[cell - 1]
    for point in range(len(order)):
        cell = _cell_of(cells, planes, point) + 1
        order[starts[cell]] = point
        for axis in range(len(cells.shape)):
            cells.planes[axis, starts[cell]] = planes[axis, point]
        starts[cell] += 1
    return crowding


@inlined
def _find_runs(cells: _Cells, planes: Array, point: int, runs: Array) -> int:
    """List the runs of slots that hold all within reach of a point, and give their number."""
    shape, last, n_runs = cells.shape, len(cells.shape) - 1, 0
    x, y = _place(cells, planes, point, 0), _place(cells, planes, point, 1)
    z, depth = (_place(cells, planes, point, last), shape[last]) if last == 2 else (0.0, 1)
    for slab in range(_cell(z - 1, depth), _cell(z + 1, depth) + 1):
        room = 1 - max(0.0, slab - z, z - slab - 1) ** 2
        for row in range(_cell(y - 1, shape[1]), _cell(y + 1, shape[1]) + 1):
            half = math.sqrt(max(0.0, room - max(0.0, row - y, y - row - 1) ** 2))
            strip = (slab * shape[1] + row) * shape[0]
            first = entry(cells.starts, strip + _cell((x - half) * _CELLS_IN_REACH, shape[0]))
            end = entry(cells.starts, strip + _cell((x + half) * _CELLS_IN_REACH, shape[0]) + 1)
            runs[n_runs, 0], runs[n_runs, 1] = first, end
            n_runs += (half > 0) & (end > first)
    return n_runs


@inlined
def _polynomial(coefficients: Array, row: int, x: Lanes) -> Lanes:
    total = simd.splat(entry(coefficients, row * (_DEGREE + 1) + _DEGREE))
    for power in range(_DEGREE - 1, -1, -1):
        total = multiply_add(total, x, entry(coefficients, row * (_DEGREE + 1) + power))
    return total


@compiled
def _push(
    kernel: Mixture,
    wide_part: Array,
    cells: _Cells,
    planes: Array,
    is_own: bool,
    forces: Forces,
    start: int,
    stop: int,
) -> float:
    (_, _, push, density), others, size = forces, cells.planes, cells.planes.shape[1]
    is_deep, zero = len(cells.shape) == 3, simd.splat(np.float32(0))
    runs, kernel_sum = np.empty((16, 2), np.int32), 0.0
    for point in range(start, stop):
        x, y, z = planes[0, point], planes[1, point], planes[len(cells.shape) - 1, point]
        total = push_x = push_y = push_z = zero
        for run in range(_find_runs(cells, planes, point, runs)):
            for slot in range(runs[run, 0], runs[run, 1], LANES):
                dx, dy = x - load(others, slot), y - load(others, size + slot)
                dz = z - load(others, 2 * size + slot) if is_deep else zero
                d2 = multiply_add(dx, dx, multiply_add(dy, dy, dz * dz))
                base, share = d2 + offset(kernel), d2 * (1 / cells.reach**2)
                slots = simd.lane_numbers() + slot
                counts = (slots < runs[run, 1]) & (share < 1) & (slots != (point if is_own else -1))
                nearness = value(kernel, base)
                strength = nearness * force(kernel, base, 1) + _polynomial(wide_part, 1, share)
                strength = simd.where(counts, strength, 0)
                total += simd.where(counts, nearness - _polynomial(wide_part, 0, share), 0)
                push_x = multiply_add(strength, dx, push_x)
                push_y = multiply_add(strength, dy, push_y)
                push_z = multiply_add(strength, dz, push_z)
        at = entry(cells.order, point) if is_own else point
        if is_own:
            density[at] = push[0, at] = push[1, at] = push[len(cells.shape) - 1, at] = 0
        density[at] += simd.total(total)
        push[0, at] += simd.total(push_x)
        push[1, at] += simd.total(push_y)
        if is_deep:
            push[2, at] += simd.total(push_z)
        kernel_sum += density[at]
    return kernel_sum
