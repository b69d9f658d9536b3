"""How far the planes may be stretched before an approximate search misses too many neighbours."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from entroscale._core.typing import Array, Floats

TARGET_RECALL = 0.99
# Queries are sampled in runs of one cell, which a tile answers for the price of one query.
_RUN = 8
_FEWEST_RUNS, _MOST_RUNS = 96, 512
MIN_QUERIES = 4 * _RUN * _FEWEST_RUNS
"""With fewer queries, measuring the recall would cost about as much as an exact search."""

_FIRST_STRETCH = 2.0
_N_TRIALS = 5


class Trial(NamedTuple):
    distances: Floats
    cost: float


class Plan(NamedTuple):
    stretch: float
    recall: float


EXACT = Plan(1.0, 1.0)


def plan_search(
    search: Callable[[Array, float], Trial], n_queries: int, random: np.random.Generator
) -> Plan:
    """Tune the stretch on one sample of the queries, and measure its recall on another.

    `search(positions, stretch)` answers some of the queries. The plan is `EXACT` where an
    approximate search would save little.
    """
    sample = _sample(n_queries, random)
    truth = search(sample, 1.0)
    # The share missed grows about as a power of (stretch − 1), so the search is on a log scale.
    passed, failed, excess = 0.0, np.inf, _FIRST_STRETCH - 1
    for _ in range(_N_TRIALS):
        trial = search(sample, 1 + excess)
        if _recall(trial, truth, margin=2) >= TARGET_RECALL:
            passed, cost = excess, trial.cost
        elif trial.cost > 0.8 * truth.cost:
            break
        else:
            failed = excess
        excess = min(2 * excess, np.sqrt(passed * failed)) if passed else excess / 2
    if not passed or cost > 0.8 * truth.cost:
        return EXACT

    sample = _sample(n_queries, random)
    truth = search(sample, 1.0)
    while _recall(trial := search(sample, 1 + passed), truth, margin=1) < TARGET_RECALL:
        passed *= 0.85
    return Plan(1 + passed, _recall(trial, truth, margin=0))


def _sample(n_queries: int, random: np.random.Generator) -> Array:
    """Give one run of positions from each equal share of the queries."""
    n_runs = min(max(n_queries // 4000, _FEWEST_RUNS), _MOST_RUNS)
    share = n_queries / n_runs
    starts = (np.arange(n_runs) * share + random.uniform(0, share - _RUN, n_runs)).astype(np.intp)
    return (starts[:, None] + np.arange(_RUN)).ravel()


def _recall(trial: Trial, truth: Trial, margin: float) -> float:
    """Give the share of true neighbours found, less `margin` standard errors."""
    last = truth.distances[:, -1:]
    # Any row tied with the k-th will do for another such, but not for a nearer one that was missed.
    tied = np.minimum((trial.distances == last).sum(axis=1), (truth.distances == last).sum(axis=1))
    n_found = (trial.distances < last).sum(axis=1) + tied
    runs = n_found.reshape(-1, _RUN).mean(axis=1) / truth.distances.shape[1]
    return float(runs.mean() - margin * runs.std(ddof=1) / np.sqrt(len(runs)))
