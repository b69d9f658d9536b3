"""The fit of a mixture: a race between starts on some of the rows, whose winner gets them all.

A start that collapses drops out. If all do, the rows are too few or too coarse for the components,
and the shapes get a prior. Dither, the single fit's cure, would blur the clusters.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from entroscale._core import progress
from entroscale._core.blas import serial_blas
from entroscale._core.memory import require_memory
from entroscale._core.messages import bad_parameter
from entroscale._core.typing import Array, Floats
from entroscale.radial._ascent import Estimate
from entroscale.radial._fit import span_of
from entroscale.radial._mixture_ascent import FIRST_DF, MixtureAscent
from entroscale.radial._mixture_starts import around_strays, partitions, repartitions
from entroscale.radial._observations import Observations
from entroscale.radial._quantization import dither
from entroscale.radial._report import FitReport, announced
from entroscale.radial._tails import CollapseError
from entroscale.radial._training import TrainingRows

_LEAST_RACED_ROWS = 4096
_RACED_ROWS_PER_COLUMN = 20  # For each component.
_FIRST_STEPS = 3  # After these the starts are ranked.
_RACE_TOLERANCE = 3e-5
_PATIENCE = 100  # The steps in which a rival must be on course to pass the leader.


class MixtureEstimate(NamedTuple):
    """A mixture's parameters, and how they were found."""

    weights: Floats
    components: list[Estimate]
    report: FitReport
    is_converged: bool


@dataclass(frozen=True)
class MixtureFit:
    """The settings of a fit, which `StudentMixture` describes."""

    n_components: int
    df: float | None
    tol: float
    max_iter: int
    n_init: int
    generator: np.random.Generator

    def run(self, training: TrainingRows) -> MixtureEstimate:
        """Give the likeliest mixture that the starts lead to, with its largest component first."""
        (n, d), k = training.rows.shape, self.n_components
        if n < k:
            raise bad_parameter("n_components", f"is {k}, but there are only {n} sample(s) to fit")
        require_memory(k * (32 * n + 64 * d * d), f"a mixture of {k:,}", "use fewer components")
        with serial_blas():
            span = span_of(training)
            span = span.widened() if len(span.basis) >= n - 1 else span
            training = training.in_columns(span.basis)
            try:
                found = self._best(training, has_prior=False)
            except CollapseError:
                found = self._best(training, has_prior=True)
            order = np.argsort(-found.weights, kind="stable")
            components = [
                Estimate(*span.extend(found.parts[k].loc, found.parts[k].shape), found.dfs[k])
                for k in order
            ]
        report = replace(training.report, n_iterations=found.n_iterations)
        report = announced(replace(report, has_prior=found.prior is not None))
        return MixtureEstimate(found.weights[order], components, report, abs(found.gain) < self.tol)

    def _best(self, training: TrainingRows, has_prior: bool) -> MixtureAscent:
        (n, d), k = training.rows.shape, self.n_components
        size = max(_LEAST_RACED_ROWS, _RACED_ROWS_PER_COLUMN * k * (d + 1))
        whole, steps = training.observed(), training.grid_steps()
        few, rows = whole, training.filled
        if n > 2 * size:
            raced = training.taken(np.sort(self.generator.choice(n, size, replace=False)))
            few, rows = raced.observed(), raced.filled
            if (is_flat := np.ptp(rows, axis=0) == 0).any():  # It varies only in other rows.
                rows = dither(rows, is_flat * training.filled.std(axis=0))

        def started(rows: Array, parts: Array) -> MixtureAscent:
            return MixtureAscent.of_partition(rows, parts, k, self.df or FIRST_DF, steps, has_prior)

        def moved(rows: Array, shares: Floats, densities: Floats) -> Iterator[MixtureAscent]:
            n_rivals = min(max(self.n_init * _LEAST_RACED_ROWS // n, 2), self.n_init)
            is_few = len(rows) <= 2 * size
            splits = repartitions(rows, shares, n_rivals, self.generator) if is_few else ()
            for parts in chain(splits, around_strays(rows, shares, densities)):
                yield started(rows, parts)

        starts = [started(rows, each) for each in partitions(rows, k, self.n_init, self.generator)]
        starts = [start for start in starts if self._climb(start, few, _FIRST_STEPS)]
        starts.sort(key=lambda start: -start.likelihood)
        leaders: list[MixtureAscent] = []
        for start in starts:
            if self._overtakes(start, leaders, few):
                leaders.append(start)
        self._improve(leaders, few, partial(moved, rows))
        # The best may yet collapse, and then the next has its turn.
        for ascent in leaders[::-1] + [start for start in starts if start not in leaders]:
            finalists = [ascent]
            if few is not whole:  # A small cluster may have had too few rows in the sample.
                ascent.restart()
                if not self._climb(ascent, whole, self.max_iter):
                    continue
                self._improve(finalists, whole, partial(moved, training.filled))
            for finalist in reversed(finalists):
                if self._climb(finalist, whole, self.max_iter, self.tol):
                    return finalist
        raise CollapseError

    def _improve(
        self,
        leaders: list[MixtureAscent],
        observed: Observations,
        rivals_of: Callable[[Floats, Floats], Iterator[MixtureAscent]],
    ) -> None:
        """Add to the leaders, for as long as moving a component of the last gives a better one."""
        for _ in range(self.n_components if leaders else 0):
            rivals = rivals_of(*leaders[-1].posterior(observed))
            if not (
                rival := next((r for r in rivals if self._overtakes(r, leaders, observed)), None)
            ):
                return
            leaders.append(rival)

    def _overtakes(
        self, rival: MixtureAscent, leaders: list[MixtureAscent], observed: Observations
    ) -> bool:
        """Tell whether a rival ends above the last leader. It gives up if its pace is too slow."""
        goal = leaders[-1].likelihood + _RACE_TOLERANCE if leaders else -math.inf
        while abs(rival.gain) >= _RACE_TOLERANCE and rival.n_iterations < self.max_iter:
            if rival.n_iterations > 1 and rival.likelihood + _PATIENCE * rival.gain < goal:
                return False
            if not self._climb(rival, observed, rival.n_iterations + 1):
                return False
        return rival.likelihood > goal

    def _climb(
        self,
        ascent: MixtureAscent,
        observed: Observations,
        until: int,
        tol: float = _RACE_TOLERANCE,
    ) -> bool:
        """Step until the gain is below `tol`, or to step `until`. Tell if nothing collapsed."""
        until, is_df_free = min(until, self.max_iter), self.df is None and ascent.prior is None
        is_large = observed.rows.size * self.n_components > 1 << 22
        try:
            with progress.task("Fitting the mixture" if is_large else None) as advance:
                while ascent.n_iterations < until and not abs(ascent.gain) < tol:
                    ascent.step(observed, is_df_free)
                    advance(1)
        except CollapseError:
            return False
        return True
