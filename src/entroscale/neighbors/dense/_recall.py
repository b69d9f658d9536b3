"""How much an approximate search may skip before it misses too many neighbours."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from entroscale._core.typing import Array, Floats

TARGET_RECALL = 0.99
# Queries are sampled in runs of one cell, which share their planes and their reading of the index.
_SHORTEST_RUN, _LONGEST_RUN = 8, 24
_FEWEST_RUNS, _MOST_RUNS = 96, 256
MIN_QUERIES = 4 * _SHORTEST_RUN * _FEWEST_RUNS
"""With fewer queries, measuring the recall would cost about as much as an exact search."""

_FIRST_STRETCH = 2.0
_N_TRIALS = 5
_MILD_STRETCH = 1.3  # It misses little, in half the time of an exact search.
_MOST_BLUR = 0.1
# Keeping to the near cells may cost a small part of the misses that are allowed.
_FEWEST_NEAR, _NEAR_RECALL = 128, 0.997


class Trial(NamedTuple):
    distances: Floats
    """By run, query and neighbour."""
    cost: float
    blur: float
    """The error of 8 bits, as a share of the k-th squared distance, for an unlucky query."""


class Plan(NamedTuple):
    stretch: float
    n_near: int | None = None
    """How many of the cells nearest to a query's home are searched, if not all."""
    is_coarse: bool = False
    """Whether candidates are picked in 8 bits, which may drop one near the k-th."""
    recall: float = 1.0


EXACT = Plan(1.0)


def plan_search(
    search: Callable[[Array, Plan], Trial],
    shape: tuple[int, ...],
    most_near: int,
    random: np.random.Generator,
) -> Plan:
    """Tune a plan on one sample of the queries, and measure its recall on another.

    `search(positions, plan)` answers some of the queries, whose lists have the `shape`. The plan
    keeps to `most_near` cells or fewer, if that will do. It is `EXACT` where an approximate search
    would save little.
    """
    n_queries, k = shape
    sample = _sample(n_queries, random)
    truth = search(sample, EXACT)
    n_near = _near_enough(partial(search, sample), truth, max(_FEWEST_NEAR, k + 1), most_near)
    shortcuts = n_near, truth.blur <= _MOST_BLUR
    # The share missed grows about as a power of (stretch − 1), so the search is on a log scale.
    passed, failed, excess = 0.0, np.inf, _FIRST_STRETCH - 1
    for _ in range(_N_TRIALS):
        trial = search(sample, Plan(1 + excess, *shortcuts))
        if _recall(trial, truth, margin=2) >= TARGET_RECALL:
            passed, cost = excess, trial.cost
        elif trial.cost > 0.8 * truth.cost:
            break
        else:
            failed = excess
        excess = min(2 * excess, np.sqrt(passed * failed)) if passed else excess / 2
    if not passed or cost > 0.8 * truth.cost:
        return EXACT

    sample, plan = _sample(n_queries, random), Plan(1 + passed, *shortcuts)
    truth = search(sample, EXACT)
    while _recall(trial := search(sample, plan), truth, margin=1) < TARGET_RECALL:
        excess = 0.9 * (plan.stretch - 1)
        plan = Plan(1 + excess, *shortcuts) if excess > passed / 2 else Plan(1 + excess)
    return plan._replace(recall=_recall(trial, truth, margin=0))


def _near_enough(search: Callable[[Plan], Trial], truth: Trial, n: int, most: int) -> int | None:
    """Find how many near cells, from n up, hold almost all of the neighbours."""

    @cache
    def found(n_near: int | None) -> float:
        return _recall(search(Plan(_MILD_STRETCH, n_near)), truth, margin=0)

    while n <= most:
        if found(n) >= _NEAR_RECALL or found(n) >= _NEAR_RECALL * found(None):
            return n
        n *= 2
    return None


def _sample(n_queries: int, random: np.random.Generator) -> Array:
    """Give a line of positions from each equal share of the queries."""
    n_runs = min(max(n_queries // 8000, _FEWEST_RUNS), _MOST_RUNS)
    share = n_queries / n_runs
    run = int(min(max(share // 250, _SHORTEST_RUN), _LONGEST_RUN))
    starts = (np.arange(n_runs) * share + random.uniform(0, share - run, n_runs)).astype(np.intp)
    return starts[:, None] + np.arange(run)


def _recall(trial: Trial, truth: Trial, margin: float) -> float:
    """Give the share of true neighbours found, less `margin` standard errors."""
    last = truth.distances[..., -1:]
    # Any row tied with the k-th will do for another such, but not for a nearer one that was missed.
    tied = np.minimum((trial.distances == last).sum(axis=2), (truth.distances == last).sum(axis=2))
    n_found = (trial.distances < last).sum(axis=2) + tied
    runs = n_found.mean(axis=1) / truth.distances.shape[2]
    return float(runs.mean() - margin * runs.std(ddof=1) / np.sqrt(len(runs)))
