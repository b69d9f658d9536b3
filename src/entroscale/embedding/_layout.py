"""A map on its way: a kernel, a repulsion and an optimizer at work on a graph."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats
from entroscale.embedding._attraction import log_ratio, pull
from entroscale.embedding._edges import Edges
from entroscale.embedding._kernels import Kernel
from entroscale.embedding._optimizers import Optimizer, Step, move
from entroscale.embedding._points import Forces, MapPoints
from entroscale.embedding._repulsion import Repulsion

_ROWS_AT_ONCE, _MOVED_AT_ONCE = 2048, 16384
# A pull that comes late drives oscillations. So the heavy edges stand in for the light ones, and
# only what they miss is kept from an earlier step. Standing in for a little more damps the map.
_DAMPING = 0.27
_SHAKE = 4e-6  # Of the largest coordinate: some dozens of float32's steps.


class MapMethod(NamedTuple):
    """The parts of one kind of map, for fitting and for placing new rows.

    If it `is_normalized`, the push is divided by the kernel's sum: over all pairs in a fit, and
    over its own pairs for a new row.
    """

    kernel: Kernel
    repulsion: Callable[[Any, MapPoints], Repulsion]
    optimizer: Callable[[MapPoints], Optimizer]
    is_normalized: bool


class Lags(NamedTuple):
    """For how many steps the light edges' pull serves, and for how many the push does.

    Both change slowly. A map at rest is the same whatever they are.
    """

    light: int = 1
    push: int = 1


_NO_LAGS = Lags()


class MapLayout:
    """The points that some symmetric `edges` join. It keeps both in its own order."""

    def __init__(self, method: MapMethod, edges: Edges, start: Array, workers: Workers) -> None:
        self._method, self._edges, self._workers = method, edges, workers
        self._order = np.arange(len(start))
        self.points = MapPoints.at(start)
        self.forces = Forces.on(self.points)
        self.total_weight = float(edges.degrees.sum(dtype=np.float64)) or 1.0
        self._age = 0  # The steps since the points were last sorted or shaken.
        self._step, self._kernel_sum = Step(0.0, 0.0, 0.0), 1.0
        self._repulsion = method.repulsion(method.kernel, self.points)
        self._optimizer = method.optimizer(self.points)
        self._shift = np.zeros(len(self.points.planes))

    def take(self, step: Step, lags: Lags = _NO_LAGS) -> None:
        """Move every point once, and keep the map centred."""
        points, forces, kernel = self.points, self.forces, self._method.kernel
        is_light_due, is_push_due = (self._age % lag == 0 for lag in lags)
        stand_in = self._edges.light_ratio + _DAMPING if len(self._edges.tiers) > 1 else 0.0
        outs = [forces.pull, forces.light] if is_light_due else [forces.pull]

        def attract(start: int, stop: int) -> None:
            for edges, out in zip(self._edges.tiers, outs, strict=False):
                pull(kernel, edges, points, points, out, start, stop)
            if is_light_due and stand_in:
                forces.light[:, start:stop] -= stand_in * forces.pull[:, start:stop]

        tasks = self._repulsion.prepare(points, forces) if is_push_due else []
        kernel_sum = self._beside(tasks, attract)
        if is_push_due and self._method.is_normalized:
            self._kernel_sum = kernel_sum
        self._step = step = step._replace(push=step.push / self._kernel_sum, heavy=1 + stand_in)

        def work(start: int, stop: int) -> Array:
            if is_push_due:
                self._repulsion.push(points, forces, start, stop)
            return move(self._optimizer, points, forces, step, self._shift, start, stop)

        sums = self._workers.map_blocks(work, points.n, _MOVED_AT_ONCE)
        self._shift = sum(sums[1:], sums[0]) / -points.n
        self._age += 1

    def last_pull(self) -> Array:
        """Give the whole pull of the last step, as planes."""
        forces, points = self.forces, self.points
        whole: Array = (forces.pull * self._step.heavy + forces.light)[: points.n_dims, : points.n]
        return whole

    def last_force(self) -> Array:
        """Give the force of the last step, as planes."""
        push = self.forces.push[: self.points.n_dims, : self.points.n]
        return self.last_pull() * self._step.pull + push * self._step.push

    def sort(self) -> None:
        """Number the points along a Z-shaped curve over the map."""
        places = self.points.planes[:2, : len(self._order)]
        scale = 255 / max(float(np.ptp(places)), 1e-30)
        column, row = ((places - places.min()) * scale).astype(np.uint8)
        interleaved = sum((np.arange(256, dtype=np.uint16) & 1 << bit) << bit for bit in range(8))
        order = np.argsort(
            np.take(interleaved, column) + 2 * np.take(interleaved, row), stable=True
        )
        self.points.rows[: len(order)] = self.points.rows[order]
        for values in self.points.planes, self.points.pairs, *self._optimizer:
            values[..., : len(order)] = values.take(order, axis=-1)
        self._order = self._order[order]
        self._edges.reorder(order, self._workers)
        self._age = 0

    def shake(self, rng: np.random.Generator) -> None:
        """Part points that the early steps drew onto one float32 value: no force ever would."""
        positions = self.points.positions()
        noise = rng.normal(0, _SHAKE * (np.abs(positions).max() or 1), positions.shape)
        self.points, self._age = MapPoints.at(positions + noise), 0

    def positions(self) -> Floats:
        """Give the map, centred, in the order of the start."""
        positions = self.points.positions()
        positions[self._order] = positions - positions.mean(axis=0)
        return positions

    def kl_divergence(self) -> float:
        """Give KL(P‖Q), where P is the graph and Q the kernel, each over its sum."""
        points, total = self.points, self.total_weight
        ratios = (
            partial(log_ratio, self._method.kernel, each, points) for each in self._edges.tiers
        )
        parts = [sum(self._workers.map_blocks(each, points.n, _ROWS_AT_ONCE)) for each in ratios]
        # A repulsion of its own leaves the descent as it would have been.
        tasks = self._method.repulsion(self._method.kernel, points).prepare(
            points, Forces.on(points)
        )
        kernel_sum = sum(self._workers.map_blocks(lambda task, _: tasks[task](), len(tasks), 1))
        return float(sum(parts) / total + np.log(kernel_sum / total))

    def _beside(
        self, tasks: list[Callable[[], float]], attract: Callable[[int, int], None]
    ) -> float:
        """Compute the pull beside the repulsion's tasks. Give the kernel's sum over all pairs."""
        n, block = self.points.n, self._repulsion.rows_at_once
        # A lone task runs beside the pull. Many share its blocks, which halves the handovers.
        lead = int(len(tasks) == 1)

        def work(task: int, _: int) -> float:
            if 0 <= (start := (task - lead) * block) < n:
                attract(start, min(start + block, n))
            return tasks[task]() if task < len(tasks) else 0.0

        return sum(self._workers.map_blocks(work, max(len(tasks), -(-n // block) + lead), 1))
