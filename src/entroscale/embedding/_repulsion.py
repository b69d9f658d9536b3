"""The push of all points on each: Σⱼ wᵢⱼ fᵢⱼ (yᵢ − yⱼ), with w the kernel and f its force."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from entroscale._core import simd
from entroscale._core.compile import kernel as compiled
from entroscale._core.simd import LANES, entry, load, multiply_add, store
from entroscale._core.typing import Array
from entroscale.embedding._kernels import Kernel, Mixture, force, offset, value
from entroscale.embedding._mesh import MeshRepulsion
from entroscale.embedding._points import Forces, MapPoints

_MESH_FROM = 2200  # Rows; twice as many in three dimensions. Below, the exact sum is quicker.
_PAIRS_AT_ONCE = 1 << 21


class Repulsion(Protocol):
    """A way to sum the push. A fit calls `prepare` at each step, and placing calls `fix` once."""

    rows_at_once: int

    def prepare(self, points: MapPoints, forces: Forces) -> list[Callable[[], float]]:
        """Give the tasks that read all points before any moves. Their results sum to Σᵢ≠ⱼ wᵢⱼ."""

    def fix(self, points: MapPoints) -> None:
        """Take points that stay where they are, and push others."""

    def push(self, points: MapPoints, forces: Forces, start: int, stop: int) -> None:
        """Leave the push and the density of some points in `forces`. Others may be moving."""


def exact_or_mesh(kernel: Mixture, points: MapPoints) -> Repulsion:
    """Choose the quicker way to sum the push of points in up to three dimensions."""
    is_large = points.n >= _MESH_FROM * (len(points.axes) - 1)
    return MeshRepulsion(kernel) if is_large else ExactRepulsion(kernel, points)


class ExactRepulsion:
    """The sum over all pairs, in any number of dimensions."""

    def __init__(self, kernel: Kernel, points: MapPoints) -> None:
        self._kernel = kernel
        self._fixed: MapPoints | None = None
        self.rows_at_once = LANES * (1 + _PAIRS_AT_ONCE // (LANES * points.n))

    def prepare(self, points: MapPoints, forces: Forces) -> list[Callable[[], float]]:
        push = partial(_exact, self._kernel, points.planes, points, True, forces)
        n, block = points.n, self.rows_at_once
        return [partial(push, start, min(start + block, n)) for start in range(0, n, block)]

    def fix(self, points: MapPoints) -> None:
        self._fixed = points

    def push(self, points: MapPoints, forces: Forces, start: int, stop: int) -> None:
        if self._fixed is not None:  # Otherwise `prepare` has written it.
            _exact(self._kernel, points.planes, self._fixed, False, forces, start, stop)


@compiled
def _exact(
    kernel: Kernel,
    moving: Array,
    sources: MapPoints,
    is_own: bool,
    forces: Forces,
    start: int,
    stop: int,
) -> float:
    """Write the push on some points and their densities, and give the sum of those."""
    fixed, n, (_, _, push, density) = sources.planes, sources.n, forces
    has_z, size, fixed_size = len(sources.axes) > 2, moving.shape[1], fixed.shape[1]
    zero = simd.splat(np.float32(0))
    for point in range(start, stop, LANES):
        x, y = load(moving, point), load(moving, size + point)
        z = load(moving, 2 * size + point) if has_z else zero
        # A point's own term of 1 would swamp the float32 sum of a sparse map.
        numbers = simd.lane_numbers() + point if is_own else simd.splat(np.int32(-1))
        # Three axes are summed in registers, and any others in memory.
        total = push_x = push_y = push_z = zero
        for dim in range(3, len(sources.axes)):
            store(push, dim * size + point, zero)
        for other in range(n):
            dx, dy, dz = x - entry(fixed, other), y - entry(fixed, fixed_size + other), zero
            base = multiply_add(dx, dx, multiply_add(dy, dy, offset(kernel)))
            if has_z:
                dz = z - entry(fixed, 2 * fixed_size + other)
                base = multiply_add(dz, dz, base)
            for dim in range(3, len(sources.axes)):
                gap = load(moving, dim * size + point) - entry(fixed, dim * fixed_size + other)
                base = multiply_add(gap, gap, base)
            nearness = value(kernel, base)
            total += simd.where(numbers == other, 0, nearness)
            strength = nearness * force(kernel, base, 1)
            push_x = multiply_add(strength, dx, push_x)
            push_y = multiply_add(strength, dy, push_y)
            if has_z:
                push_z = multiply_add(strength, dz, push_z)
            for dim in range(3, len(sources.axes)):
                at = dim * size + point
                gap = load(moving, at) - entry(fixed, dim * fixed_size + other)
                store(push, at, multiply_add(strength, gap, load(push, at)))
        store(density, point, total)
        store(push, point, push_x)
        store(push, size + point, push_y)
        if has_z:
            store(push, 2 * size + point, push_z)
    kernel_sum = 0.0
    for point in range(start, stop):
        kernel_sum += entry(density, point)
    return kernel_sum
