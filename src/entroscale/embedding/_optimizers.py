"""One step of gradient descent. An optimizer only proposes each coordinate's velocity."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol, Self

import numpy as np

from entroscale._core import simd
from entroscale._core.arrays import padded_zeros
from entroscale._core.compile import inlined
from entroscale._core.compile import kernel as compiled
from entroscale._core.simd import LANES, Lanes, load, multiply_add, store
from entroscale._core.typing import Array
from entroscale.embedding._dispatch import dispatched
from entroscale.embedding._points import Forces, MapPoints

MOMENTUM = 0.8
_MEAN_MEMORY, _SQUARE_MEMORY = 0.8, 0.9
_FAINT_FORCE = 0.05  # Weaker ones get shorter steps, or a lone point would be pushed ever further.


class Step(NamedTuple):
    """The force is `pull` times the pull plus `push` times the push, cut to `strongest`.

    The optimizer follows it at `rate`, and no point moves further than `longest`. The velocity
    that it remembers is `coasting` times the step. `heavy` is a further factor on all but the
    `light` part of the pull.
    """

    pull: float
    push: float
    rate: float
    strongest: float = np.inf
    longest: float = 5.0
    coasting: float = 1.0
    heavy: float = 1.0


class Optimizer(Protocol):
    """A named tuple of what is remembered of each coordinate, shaped like the points' planes."""

    @property
    def velocity(self) -> Array:
        """The last step."""

    def propose(self, at: int, force: Lanes, rate: Lanes) -> Lanes:
        """Give the next velocity of the coordinates from a flat offset. This is compiled."""

    def __iter__(self) -> Iterator[Array]: ...


class Momentum(NamedTuple):
    """Momentum with a gain for each coordinate, as in openTSNE."""

    velocity: Array
    gains: Array

    @classmethod
    def at_rest(cls, points: MapPoints) -> Self:
        velocity, gains = (padded_zeros(*points.planes.shape) for _ in range(2))
        gains.fill(1)
        return cls(velocity, gains)

    def propose(self, at: int, force: Lanes, rate: Lanes) -> Lanes:
        speed, gain = load(self.velocity, at), load(self.gains, at)
        gain = simd.where((force > 0) ^ (speed > 0), multiply_add(gain, 0.8, 0.01), gain + 0.2)
        store(self.gains, at, gain)
        return multiply_add(speed, MOMENTUM, rate * gain * force)


class Adam(NamedTuple):
    """Kingma and Ba's method, with short memories: a steady force moves a point at the rate."""

    velocity: Array
    mean: Array
    square: Array

    @classmethod
    def at_rest(cls, points: MapPoints) -> Self:
        return cls(*(padded_zeros(*points.planes.shape) for _ in range(3)))

    def propose(self, at: int, force: Lanes, rate: Lanes) -> Lanes:
        mean = multiply_add(load(self.mean, at) - force, _MEAN_MEMORY, force)
        force2 = multiply_add(force, force, _FAINT_FORCE**2)
        square = multiply_add(load(self.square, at) - force2, _SQUARE_MEMORY, force2)
        store(self.mean, at, mean)
        store(self.square, at, square)
        return rate * mean / simd.sqrt(square)


@dispatched
def propose(optimizer: Optimizer, at: int, force: Lanes, rate: Lanes) -> Lanes:
    return optimizer.propose(at, force, rate)


def move(
    optimizer: Optimizer,
    points: MapPoints,
    forces: Forces,
    step: Step,
    shift: Array,
    start: int,
    stop: int,
) -> Array:
    """Move some points by their force and by `shift`, and give the sum of their positions."""
    sums = np.zeros((len(shift), LANES), np.float32)
    _move(optimizer, points.planes, points.pairs, forces, step, shift, sums, start, stop)
    if width := points.rows.shape[1] and points.n_dims:
        points.rows[start:stop, :width] = points.planes[:, start:stop].T
    total: Array = sums.sum(axis=1, dtype=np.float64)
    return total


@inlined
def _force(forces: Forces, step: Step, at: int) -> Lanes:
    pull = multiply_add(load(forces.pull, at), step.heavy, load(forces.light, at))
    return multiply_add(pull, step.pull, load(forces.push, at) * step.push)


@compiled
def _move(
    optimizer: Optimizer,
    planes: Array,
    pairs: Array,
    forces: Forces,
    step: Step,
    shift: Array,
    sums: Array,
    start: int,
    stop: int,
) -> None:
    velocity, (n_dims, size), zero = optimizer.velocity, planes.shape, simd.splat(np.float32(0))
    for point in range(start, stop, LANES):
        rate, speed2 = zero + step.rate, zero
        if step.strongest < np.inf:
            force2 = zero
            for dim in range(n_dims):
                force = _force(forces, step, dim * size + point)
                force2 = multiply_add(force, force, force2)
            rate = simd.minimum(step.strongest / simd.sqrt(force2), 1) * step.rate
        for dim in range(n_dims):
            at = dim * size + point
            speed = propose(optimizer, at, _force(forces, step, at), rate)
            store(velocity, at, speed)
            speed2 = multiply_add(speed, speed, speed2)
        brake = zero + 1
        if simd.count(speed2 > 0.99 * step.longest * step.longest):
            brake = simd.minimum(step.longest / simd.sqrt(speed2), 1)
        is_point = simd.lane_numbers() < stop - point
        for dim in range(n_dims):
            at = dim * size + point
            speed = load(velocity, at) * brake
            place = simd.where(is_point, load(planes, at) + speed + simd.entry(shift, dim), 0)
            store(velocity, at, speed * step.coasting)
            store(planes, at, place)
            store(sums, dim * LANES, load(sums, dim * LANES) + place)
        x = simd.convert(simd.reinterpret(load(planes, point), np.int32), np.int64)
        y = simd.convert(simd.reinterpret(load(planes, size + point), np.int32), np.int64)
        store(pairs, point, (x & 0xFFFFFFFF) | (y << 32))
