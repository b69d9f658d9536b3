"""Between points and a mesh, by cubic B-splines: charges go to it, and a potential comes back."""

from typing import NamedTuple

import numpy as np

from entroscale._core import simd
from entroscale._core.compile import inlined
from entroscale._core.compile import kernel as compiled
from entroscale._core.simd import LANES, Lanes, entry, load, store
from entroscale._core.typing import Array
from entroscale.embedding._multilevel import BORDER, Shape
from entroscale.embedding._points import Forces


class Frame(NamedTuple):
    """Where a mesh lies: its spacing, and its first node and its size, both counted in nodes."""

    spacing: float
    corner: tuple[int, ...]
    shape: Shape


@inlined
def _along(planes: Array, point: int, frame: Frame, axis: int) -> tuple[Lanes, Lanes]:
    """Give the first of the four nodes around some points, and their places within their cells."""
    first, size = frame.corner[axis], frame.shape[axis]
    place = load(planes, axis * planes.shape[1] + point) * (1 / frame.spacing)
    place = simd.minimum(simd.maximum(place, first + 1), first + size - 3)
    cell = simd.floor(place)
    return simd.convert(cell - first, np.int32) + (BORDER - 1), place - cell


@inlined
def _locate(
    planes: Array, point: int, frame: Frame, mesh: Array
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Give the first node around some points, as a flat offset, and their places in their cells."""
    (column, x), (row, y) = _along(planes, point, frame, 0), _along(planes, point, frame, 1)
    z = y
    if len(frame.shape) == 3:
        slab, z = _along(planes, point, frame, len(frame.shape) - 1)
        row += slab * mesh.shape[1]
    return row * mesh.shape[2] + column, x, y, z


@inlined
def _store_spline(weights: Array, axis: int, t: Lanes) -> None:
    u, at = 1 - t, 4 * axis * LANES
    store(weights, at, u * u * u * (1 / 6))
    store(weights, at + LANES, t * t * (t * 0.5 - 1) + 2 / 3)
    store(weights, at + 2 * LANES, u * u * (u * 0.5 - 1) + 2 / 3)
    store(weights, at + 3 * LANES, t * t * t * (1 / 6))


@compiled
def spread(planes: Array, n: int, charges: Array, frame: Frame) -> None:
    """Add a unit of charge for each point."""
    is_deep, (_, n_rows, stride), flat = len(frame.shape) == 3, charges.shape, charges.reshape(-1)
    weights, nodes = np.empty(12 * LANES, np.float32), np.empty(LANES, np.int32)
    for point in range(0, n, LANES):
        first, x, y, z = _locate(planes, point, frame, charges)
        store(nodes, 0, first)
        _store_spline(weights, 0, x)
        _store_spline(weights, 1, y)
        _store_spline(weights, 2, z)
        for lane in range(min(LANES, n - point)):
            a, b = entry(weights, lane), entry(weights, LANES + lane)
            c, d = entry(weights, 2 * LANES + lane), entry(weights, 3 * LANES + lane)
            for slab in range(4 if is_deep else 1):
                of_slab = entry(weights, (8 + slab) * LANES + lane) if is_deep else np.float32(1)
                for row in range(4):
                    share = of_slab * entry(weights, (4 + row) * LANES + lane)
                    node = np.uint64(entry(nodes, lane) + (slab * n_rows + row) * stride)
                    flat[node] += share * a
                    flat[node + np.uint64(1)] += share * b
                    flat[node + np.uint64(2)] += share * c
                    flat[node + np.uint64(3)] += share * d


@inlined
def _value_and_slope(t: Lanes, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> tuple[Lanes, Lanes]:
    """Evaluate a spline from differences of its coefficients, which are large and alike."""
    before, across, after = b - a, c - b, d - c
    linear, square = (before + across) * 0.5, (across - before) * 0.5
    cube = (after + before - across * 2) * (1 / 6)
    value = b + square * (1 / 3) + t * (linear + t * (square + t * cube))
    return value, linear + t * (square * 2 + t * cube * 3)


@inlined
def _in_row(potential: Array, node: Lanes, x: Lanes) -> tuple[Lanes, Lanes]:
    a, b = simd.gather(potential, node), simd.gather(potential, node + 1)
    c, d = simd.gather(potential, node + 2), simd.gather(potential, node + 3)
    return _value_and_slope(x, a, b, c, d)


@inlined
def _in_slab(potential: Array, node: Lanes, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Give the potential, and its slopes along x and y."""
    stride = potential.shape[2]
    a, b = _in_row(potential, node, x), _in_row(potential, node + stride, x)
    c, d = _in_row(potential, node + 2 * stride, x), _in_row(potential, node + 3 * stride, x)
    value, slope_y = _value_and_slope(y, a[0], b[0], c[0], d[0])
    return value, _value_and_slope(y, a[1], b[1], c[1], d[1])[0], slope_y


@inlined
def _across_slabs(parts: Array, part: int, z: Lanes) -> tuple[Lanes, Lanes]:
    at = 4 * part * LANES
    a, b = load(parts, at), load(parts, at + LANES)
    return _value_and_slope(z, a, b, load(parts, at + 2 * LANES), load(parts, at + 3 * LANES))


@inlined
def _push(slope: Lanes, t: Lanes, ripple: float, frame: Frame) -> Lanes:
    # Without the ripple a point pushes itself, and those of a sparse map stick to the mesh.
    return (slope - t * (1 - t) * (1 - t * 2) * ripple) * (-0.5 / frame.spacing)


@compiled
def interpolate(
    planes: Array,
    potential: Array,
    frame: Frame,
    ripple: float,
    forces: Forces,
    start: int,
    stop: int,
) -> None:
    """Write the potential at some points as their density, and −½ its slope as their push."""
    (_, _, push, density), is_deep, size = forces, len(frame.shape) == 3, planes.shape[1]
    parts, area = np.empty(12 * LANES, np.float32), potential[0].size
    for point in range(start, stop, LANES):
        node, x, y, z = _locate(planes, point, frame, potential)
        value = slope_x = slope_y = x
        for slab in range(4 if is_deep else 1):
            value, slope_x, slope_y = _in_slab(potential, node + slab * area, x, y)
            if is_deep:
                store(parts, slab * LANES, value)
                store(parts, (4 + slab) * LANES, slope_x)
                store(parts, (8 + slab) * LANES, slope_y)
        if is_deep:
            value, slope_z = _across_slabs(parts, 0, z)
            slope_x, slope_y = _across_slabs(parts, 1, z)[0], _across_slabs(parts, 2, z)[0]
            store(push, 2 * size + point, _push(slope_z, z, ripple, frame))
        store(density, point, value)
        store(push, point, _push(slope_x, x, ripple, frame))
        store(push, size + point, _push(slope_y, y, ripple, frame))
