"""One step of gradient descent with momentum and a gain for each coordinate, as in openTSNE."""

from typing import NamedTuple

import numpy as np

from entroscale._core import simd
from entroscale._core.arrays import padded_zeros
from entroscale._core.compile import kernel
from entroscale._core.simd import LANES, load, multiply_add, store
from entroscale._core.typing import Array
from entroscale.embedding._points import Points

_MOMENTUM = 0.8
_LONGEST_STEP = 5.0


class Step(NamedTuple):
    """The force is `pull` times the pull plus `push` times the push, cut to `strongest`."""

    pull: float
    push: float
    rate: float
    strongest: float = np.inf


class Motion:
    """Points that move, and the forces on them, which the caller fills in before each move."""

    def __init__(self, positions: Array) -> None:
        self.points = Points(positions)
        self.pull, self.push, self._velocity, self._gains = (
            padded_zeros(*self.points.planes.shape) for _ in range(4)
        )
        self._gains += 1
        self.density = padded_zeros(1, self.points.n)[0]

    def move(self, step: Step, shift: Array, start: int, stop: int) -> Array:
        """Move some points by their force and by `shift`, and give the sum of their positions."""
        points, sums = self.points, np.zeros_like(shift)
        state = points.planes, points.pairs, self._velocity, self._gains
        _move(*state, self.pull, self.push, *step, shift, sums, start, stop)
        return sums

    def renumber(self, order: Array) -> None:
        """Put the points in another order."""
        for values in self.points.planes, self.points.pairs, self._velocity, self._gains:
            values[..., : len(order)] = values.take(order, axis=-1)


@kernel
def _move(
    planes: Array,
    pairs: Array,
    velocity: Array,
    gains: Array,
    pull: Array,
    push: Array,
    pull_scale: float,
    push_scale: float,
    rate: float,
    strongest: float,
    shift: Array,
    sums: Array,
    start: int,
    stop: int,
) -> None:
    n_dims, size = planes.shape
    zero = simd.splat(np.float32(0))
    for point in range(start, stop, LANES):
        force2 = speed2 = zero
        for at in range(point, n_dims * size, size):
            force = multiply_add(load(pull, at), pull_scale, load(push, at) * push_scale)
            store(push, at, force)
            force2 = multiply_add(force, force, force2)
        reach = simd.minimum(strongest / simd.sqrt(force2), 1) * rate
        for at in range(point, n_dims * size, size):
            force, speed, gain = load(push, at), load(velocity, at), load(gains, at)
            gain = simd.where((force > 0) ^ (speed > 0), multiply_add(gain, 0.8, 0.01), gain + 0.2)
            speed = multiply_add(speed, _MOMENTUM, reach * gain * force)
            store(gains, at, gain)
            store(velocity, at, speed)
            speed2 = multiply_add(speed, speed, speed2)
        brake = simd.minimum(_LONGEST_STEP / simd.sqrt(speed2), 1)
        is_point = simd.lane_numbers() < stop - point
        for dim in range(n_dims):
            at = dim * size + point
            speed = load(velocity, at) * brake
            place = simd.where(is_point, load(planes, at) + speed + shift[dim], 0)
            store(velocity, at, speed)
            store(planes, at, place)
            sums[dim] += simd.total(place)
        x = simd.convert(simd.reinterpret(load(planes, point), np.int32), np.int64)
        y = simd.convert(simd.reinterpret(load(planes, size + point), np.int32), np.int64)
        store(pairs, point, (x & 0xFFFFFFFF) | (y << 32))
