"""The descent from a start to a map."""

from dataclasses import dataclass

import numpy as np

from entroscale._core import progress
from entroscale._core.simd import LANES
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse
from entroscale.embedding._attraction import Edges
from entroscale.embedding._motion import Motion, Step
from entroscale.embedding._points import Points
from entroscale.embedding._repulsion import Field, exact_push

_EARLY_STEPS = 250
_MESH_FROM = 2200  # Rows. Below this the exact sum is the quicker one.
_SORT_AT = (0, 30, 120, 350)  # Steps. Neighbours that are close in memory pull twice as fast.
_ROWS_AT_ONCE = 4096
_PAIRS_AT_ONCE = 1 << 21
_LIMIT_EVERY = 25  # Steps.
_MOST_CONTRACTION = 0.4  # The pull on a narrow map, as a share of the push.
_SHAKE = 4e-6  # Of the largest coordinate: some dozens of float32's steps.


@dataclass(frozen=True)
class Schedule:
    """The settings of `TSNE` that steer the descent. A `learning_rate` of None is "auto"."""

    max_iter: int
    early_exaggeration: float
    exaggeration: float
    learning_rate: float | None


def uses_mesh(points: Points) -> bool:
    """Tell whether the push of these points comes from a mesh, or from the exact sum."""
    return points.n_dims == 2 and points.n >= _MESH_FROM


def lay_out(
    affinity: Sparse,
    rows: Array,
    start: Array,
    schedule: Schedule,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[Floats, float]:
    """Give the map of some `rows` of a symmetric CSR `affinity`, and its KL divergence."""
    n_early = min(_EARLY_STEPS, schedule.max_iter // 3)
    with Workers(n_jobs) as workers, progress.task("Laying out", schedule.max_iter) as advance:
        layout, limit = Layout(affinity, rows, start, workers), np.inf
        for step in range(schedule.max_iter):
            if step in _SORT_AT and uses_mesh(layout.motion.points):
                layout.sort()
            if step == n_early:
                layout.shake(rng)
            asked = schedule.early_exaggeration if step < n_early else schedule.exaggeration
            if asked > 1 and step and step % _LIMIT_EVERY == 0:
                # It only falls after the early steps, so that the map can settle.
                limit = min(layout.exaggeration_limit(), limit if step > n_early else np.inf)
            layout.step(min(asked, limit), schedule.learning_rate)
            advance(1)
        positions, divergence = layout.positions(), layout.kl_divergence()
    if not np.isfinite(positions).all() or not np.isfinite(divergence):
        raise FloatingPointError("the map left the range of float32: lower learning_rate")
    return positions, max(0.0, divergence)


class Layout:
    """A map on its way. It keeps the points in an order of its own."""

    def __init__(self, affinity: Sparse, rows: Array, start: Array, workers: Workers) -> None:
        self.motion = Motion(start)
        self._workers, self._rows, self._order = workers, rows, np.arange(len(rows))
        self._edges = Edges(affinity, rows)
        self._total_weight = self._edges.arrange(rows, rows, workers) or 1.0
        self._field = Field() if uses_mesh(self.motion.points) else None
        self._shift = np.zeros(len(self.motion.pull))

    def step(self, exaggeration: float, learning_rate: float | None) -> None:
        """Move every point once, and keep the map centred."""
        motion, n = self.motion, self.motion.points.n
        rate = 4 * learning_rate if learning_rate else n / max(1.0, exaggeration)
        step = Step(exaggeration / self._total_weight, 1 / self._begin_forces(), rate)

        def move(start: int, stop: int) -> Array:
            if self._field:
                self._field.push(motion.points, motion.push, motion.density, start, stop)
            return motion.move(step, self._shift, start, stop)

        self._shift = np.add.reduce(self._workers.map_blocks(move, n, 4 * _ROWS_AT_ONCE)) / -n

    def exaggeration_limit(self) -> float:
        """Give the most exaggeration under which no axis of the map shrinks to nothing.

        A map narrower than the kernel is pushed apart at rate 1, and pulled together along an axis
        at the exaggeration times the graph Laplacian's Rayleigh quotient there. That quotient is
        large where the graph has little structure or few rows, and tiny on a wide map.
        """
        points = self.motion.points
        places = points.positions()
        places -= places.mean(axis=0)
        pull = self.motion.pull[: points.n_dims, : points.n] * (points.n / self._total_weight)
        # Einsum calls no BLAS, whose sums depend on its threads.
        spread, inward = np.einsum("ni,nj", places, places), -np.einsum("in,nj", pull, places)
        quotient = np.linalg.eigvals(np.linalg.pinv(spread, 1e-10) @ inward).real.max()
        return max(1.0, _MOST_CONTRACTION / quotient) if quotient > 0 else np.inf

    def sort(self) -> None:
        """Number the points along a Z-shaped curve over the map."""
        places = self.motion.points.planes[:2, : len(self._order)]
        scale = 255 / max(float(np.ptp(places)), 1e-30)
        column, row = ((places - places.min()) * scale).astype(np.uint8)
        interleaved = sum((np.arange(256, dtype=np.uint16) & 1 << bit) << bit for bit in range(8))
        order = np.argsort(
            np.take(interleaved, column) + 2 * np.take(interleaved, row), stable=True
        )
        self.motion.renumber(order)
        self._order = self._order[order]
        rows = self._rows[self._order]
        self._edges.arrange(rows, rows, self._workers)

    def shake(self, rng: np.random.Generator) -> None:
        """Part points that the early steps drew onto one float32 value: no force ever would."""
        positions = self.motion.points.positions()
        noise = rng.normal(0, _SHAKE * (np.abs(positions).max() or 1), positions.shape)
        self.motion.points = Points(positions + noise)

    def positions(self) -> Floats:
        """Give the map, centred, in the order of the start."""
        positions = self.motion.points.positions()
        positions[self._order] = positions - positions.mean(axis=0)
        return positions

    def kl_divergence(self) -> float:
        """Give KL(P‖Q), with no exaggeration."""
        points, total = self.motion.points, self._total_weight
        parts = self._workers.map_blocks(
            lambda start, stop: self._edges.log_ratio(points, start, stop), points.n, _ROWS_AT_ONCE
        )
        return float(sum(parts) / total + np.log(self._begin_forces() / total))

    def _begin_forces(self) -> float:
        """Compute the pull, and the push or its field. Give Z, the kernel's sum over all pairs."""
        motion, points, field = self.motion, self.motion.points, self._field
        block = _ROWS_AT_ONCE if field else LANES * (1 + _PAIRS_AT_ONCE // (LANES * points.n))

        def work(task: int, _: int) -> float:
            # The field is one task, which runs beside the many of the pull.
            if field and task == 0:
                return field.charge(points) - points.n
            start = (task - bool(field)) * block
            stop = min(start + block, points.n)
            self._edges.pull(points, points, motion.pull, start, stop)
            if field:
                return 0.0
            exact_push(points, points, motion.push, motion.density, start, stop)
            return float(motion.density[start:stop].sum(dtype=np.float64))

        return sum(self._workers.map_blocks(work, -(-points.n // block) + bool(field), 1))
