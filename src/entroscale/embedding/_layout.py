"""A map on its way: a kernel, a repulsion and an optimizer at work on a graph."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse
from entroscale.embedding._attraction import Edges
from entroscale.embedding._kernels import Kernel
from entroscale.embedding._optimizers import Optimizer, Step, move
from entroscale.embedding._points import Forces, MapPoints
from entroscale.embedding._repulsion import Repulsion

_ROWS_AT_ONCE = 4096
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


class MapLayout:
    """Some `rows` of a symmetric CSR `affinity` as points, which it keeps in its own order."""

    def __init__(
        self, method: MapMethod, affinity: Sparse, rows: Array, start: Array, workers: Workers
    ) -> None:
        self._method, self._workers = method, workers
        self._rows, self._order = rows, np.arange(len(rows))
        self.points = MapPoints.at(start)
        self.forces = Forces.on(self.points)
        self._edges = Edges(affinity, rows, method.kernel)
        self.total_weight = self._edges.arrange(rows, rows, workers) or 1.0
        self._repulsion = method.repulsion(method.kernel, self.points)
        self._optimizer = method.optimizer(self.points)
        self._shift = np.zeros(len(self.points.planes))

    def take(self, step: Step) -> None:
        """Move every point once, and keep the map centred."""
        points, kernel_sum = self.points, self._prepare_forces()
        if self._method.is_normalized:
            step = step._replace(push=step.push / kernel_sum)

        def work(start: int, stop: int) -> Array:
            self._repulsion.push(points, self.forces, start, stop)
            return move(self._optimizer, points, self.forces, step, self._shift, start, stop)

        sums = self._workers.map_blocks(work, points.n, 4 * _ROWS_AT_ONCE)
        self._shift = sum(sums[1:], sums[0]) / -points.n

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
        rows = self._rows[self._order]
        self._edges.arrange(rows, rows, self._workers)

    def shake(self, rng: np.random.Generator) -> None:
        """Part points that the early steps drew onto one float32 value: no force ever would."""
        positions = self.points.positions()
        noise = rng.normal(0, _SHAKE * (np.abs(positions).max() or 1), positions.shape)
        self.points = MapPoints.at(positions + noise)

    def positions(self) -> Floats:
        """Give the map, centred, in the order of the start."""
        positions = self.points.positions()
        positions[self._order] = positions - positions.mean(axis=0)
        return positions

    def kl_divergence(self) -> float:
        """Give KL(P‖Q), where P is the graph and Q the kernel, each over its sum."""
        points, total = self.points, self.total_weight
        parts = self._workers.map_blocks(
            lambda start, stop: self._edges.log_ratio(points, start, stop), points.n, _ROWS_AT_ONCE
        )
        return float(sum(parts) / total + np.log(self._prepare_forces() / total))

    def _prepare_forces(self) -> float:
        """Compute the pull beside the repulsion's tasks. Give the kernel's sum over all pairs."""
        points, block = self.points, self._repulsion.rows_at_once

        tasks, starts = self._repulsion.prepare(points, self.forces), range(0, points.n, block)
        # A lone task runs beside the pull. Many share its blocks, which halves the handovers.
        lead = int(len(tasks) == 1)

        def work(task: int, _: int) -> float:
            if 0 <= (start := (task - lead) * block) < points.n:
                stop = min(start + block, points.n)
                self._edges.pull(points, points, self.forces.pull, start, stop)
            return tasks[task]() if task < len(tasks) else 0.0

        return sum(self._workers.map_blocks(work, max(len(tasks), len(starts) + lead), 1))
