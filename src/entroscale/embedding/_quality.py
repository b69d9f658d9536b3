"""How far a map can be trusted. Any map will do, ours or not."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from entroscale._core import simd
from entroscale._core.blas import serial_blas
from entroscale._core.compile import strict_kernel
from entroscale._core.simd import LANES
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_count, as_floats, as_generator, as_rows, is_sparse
from entroscale.affinity import graph_in
from entroscale.neighbors import NeighborIndex, Neighbors, given_neighbors

Distances: TypeAlias = Callable[[Array, Array], Floats]
"""Gives values that rise with the distances from some points to some others."""

_ALL_RANKED_UP_TO, _N_RANKED, _N_CORRELATED = 5000, 2000, 1000
_MOST_RIVALS = 50_000
_QUERIES_AT_ONCE, _COLUMNS_AT_ONCE, _PAIRED_AT_ONCE = 500, 512, 16
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class MapQuality:
    """The scores of a map. Each is 1 at best.

    Those that need more distances than the nearest are None where only neighbours are known.

    Attributes:
        neighbors_kept: The share of a row's k nearest that are also its k nearest on the map.
        trustworthiness: scikit-learn's. It falls as rows that are far apart meet on the map, and
            is 0.5 for a random map. Past 5,000 rows it is taken over 2,000 of them, and past
            50,000 their ranks are estimated among that many.
        trustworthiness_error: The standard error that this sample leaves, or 0 without one.
        distance_correlation: Spearman's, of the distances among up to 1,000 rows in the data and
            on the map. It tells whether the arrangement of the clusters means anything.
        k: The number of neighbours, which is less than half of the rows.
        row_scores: Each row's share of neighbours kept.
    """

    neighbors_kept: float
    trustworthiness: float | None
    trustworthiness_error: float | None
    distance_correlation: float | None
    k: int
    row_scores: Floats = field(repr=False)


def map_quality(
    X: Any,
    embedding: Any,
    k: int = 10,
    *,
    metric: str | Callable[..., float] = "euclidean",
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> MapQuality:
    """Score a map against the data that it was made from.

    Args:
        X: Dense or sparse rows, a fitted graph or estimator, a `Neighbors`, or distances if the
            metric is "precomputed".
        embedding: The map, with a row for each point.
        k: The number of neighbours to compare.
        metric: The distance between rows. A fitted graph keeps its own.
        random_state: The seed of the samples.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.
    """
    points, rng = as_rows(embedding, "embedding", min_rows=2), as_generator(random_state)
    n = len(points)
    k = min(as_count(k, "k"), max(1, (n - 1) // 2))
    true, distances = _data(X, k, metric, n_jobs)
    if len(true) != n:
        raise ValueError(f"embedding has {n:,} rows, but X has {len(true):,}")
    k = true.shape[1]
    on_map = NeighborIndex(points, n_jobs=n_jobs, copy=False)
    shown, is_kept = on_map.search(k).indices, np.zeros((n, k), bool)
    for column in np.ascontiguousarray(true).T:
        is_kept |= shown == column[:, None]
    scores = is_kept.sum(axis=1) / np.maximum(1, (true >= 0).sum(axis=1))
    if distances is None:
        return MapQuality(float(scores.mean()), None, None, None, k, scores)

    rows = _sample(n, n if n <= _ALL_RANKED_UP_TO else _N_RANKED, rng)
    with serial_blas(), Workers(n_jobs) as workers:
        some, rivals = _sample(n, _N_CORRELATED, rng), _sample(n, _MOST_RIVALS, rng)
        ranks = 1 + _count_nearer(distances, rows, shown[rows], rivals, workers) * (n / len(rivals))
        pairs = np.triu(np.ones((len(some), len(some)), bool), 1)
        sides = distances, on_map.pairwise()
        ranked = workers.map_blocks(lambda i, _: _centred_ranks(sides[i](some, some)[pairs]), 2, 1)
        correlation = ranked[0] @ ranked[1] / (np.prod([np.linalg.norm(r) for r in ranked]) or 1)
    correlation = np.clip(correlation, -1, 1)
    excess = np.where(is_kept[rows], 0, np.maximum(ranks - k, 0)).sum(axis=1)
    trust = 1 - 2 * excess / max(1, k * (2 * n - 3 * k - 1))
    error = float(trust.std() * np.sqrt(1 / len(rows) - 1 / n))
    return MapQuality(
        float(scores.mean()), float(trust.mean()), error, float(correlation), k, scores
    )


def _data(X: Any, k: int, metric: Any, n_jobs: int | None) -> tuple[Array, Distances | None]:
    """Give each point's true neighbours, and the other distances if those are known."""
    if (graph := graph_in(X)) is not None:
        index = graph.index and graph.index.with_threads(n_jobs)
        found = index.search(k) if index and graph.n_neighbors < k else graph.neighbors
        return found.indices[:, :k], index.pairwise() if index else None
    if not isinstance(X, Neighbors) and metric != "precomputed":
        index = NeighborIndex(X, metric=metric, n_jobs=n_jobs, copy=False)
        return index.search(k).indices, index.pairwise()
    true = given_neighbors(X, k, n_jobs=n_jobs)[0].indices
    if isinstance(X, Neighbors) or is_sparse(X):
        return true, None
    matrix = as_floats(X, "X")
    return true, lambda first, second: matrix[np.ix_(first, second)].astype(np.float64)


def _sample(n: int, size: int, rng: np.random.Generator) -> Array:
    return np.sort(rng.choice(n, size, replace=False)) if size < n else np.arange(n)


def _count_nearer(
    distances: Distances, rows: Array, others: Array, rivals: Array, workers: Workers
) -> Array:
    """Count the `rivals` that are nearer to a row than each of its `others`. Ties do not count."""

    def count(start: int, stop: int) -> Array:
        queries, listed = rows[start:stop], others[start:stop]
        limits = np.empty(listed.shape)
        for at in range(0, len(queries), _PAIRED_AT_ONCE):
            part = slice(at, at + _PAIRED_AT_ONCE)
            block = distances(queries[part], listed[part].ravel())
            limits[part] = block.reshape(len(block), len(block), -1).diagonal().T
        limits *= 1 - _ROUNDING
        counts, places = np.zeros(listed.shape, np.int64), np.searchsorted(rivals, queries)
        places[rivals.take(places, mode="clip") != queries] = -1
        for first in range(0, len(rivals), _COLUMNS_AT_ONCE):
            last = first + _COLUMNS_AT_ONCE
            block = np.ascontiguousarray(distances(queries, rivals[first:last]))
            own = np.flatnonzero((places >= first) & (places < last))
            block[own, places[own] - first] = np.inf
            _count_below(block, limits, counts)
        return counts

    parts = workers.map_blocks(count, len(rows), _QUERIES_AT_ONCE, "Scoring the map")
    return np.concatenate(parts)


@strict_kernel
def _count_below(values: Floats, limits: Floats, counts: Array) -> None:
    width = values.shape[1]
    for row in range(len(values)):
        highest = limits[row, 0]
        for at in range(limits.shape[1]):
            highest = max(highest, limits[row, at])
        for column in range(0, width, LANES):
            inside = simd.lane_numbers() < width - column
            lanes = simd.load_where(values, row * width + column, inside)
            if simd.count(inside & (lanes < highest)):  # On a good map, few rows are so near.
                for at in range(limits.shape[1]):
                    counts[row, at] += simd.count(inside & (lanes < limits[row, at]))


def _centred_ranks(values: Floats) -> Floats:
    """Give ties their mean rank. SciPy's function for this is slow to import."""
    order = np.argsort(values)
    ordered, ranks = values[order], np.empty(len(values))
    starts = np.flatnonzero(np.append(True, ordered[1:] > ordered[:-1] * (1 + 1e-12)))
    counts = np.diff(starts, append=len(values))
    ranks[order] = np.repeat(starts + (counts - len(values)) / 2, counts)
    return ranks
