"""The local inverse Simpson index (Korsunsky and others, 2019)."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from entroscale._core.compile import strict_kernel
from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array, Floats
from entroscale.affinity import GraphDefaults, Settings, build_graph, exponential, graph_in
from entroscale.embedding._classes import as_classes

_ROWS_AT_ONCE = 16384


def lisi(
    X: Any,
    labels: Any,
    perplexity: float = 30,
    *,
    metric: str | Callable[..., float] = "euclidean",
    n_jobs: int | None = -1,
) -> Floats:
    """Give the effective number of labels around each row: 1 where they are apart.

    It is 1/Σ p² over the labels' shares of the row's 3 × perplexity nearest, weighted by
    exp(−β·d) at that perplexity, as in harmonypy 2. Well-mixed batches score near their number.

    Args:
        X: Dense or sparse rows, a fitted graph or estimator, a `Neighbors`, or distances if the
            metric is "precomputed".
        labels: Each row's batch or type.
        perplexity: The effective number of neighbours.
        metric: The distance between rows. A fitted graph keeps its own.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.
    """
    settings, codes = Settings(perplexity=perplexity, metric=metric, n_jobs=n_jobs), _codes(labels)
    if (fitted := graph_in(X)) is not None:
        k = settings.plan(fitted.n_points - 1)
        if fitted.n_neighbors < k and fitted.index:
            X = fitted.index.with_threads(n_jobs).search(k)
        else:
            settings = replace(settings, n_neighbors=min(k, fitted.n_neighbors))
    graph = build_graph(X, settings, defaults=GraphDefaults(kind=exponential))
    if len(codes) != graph.n_points:
        raise ValueError(f"labels has {len(codes):,} entries, but X has {graph.n_points:,} rows")
    indices, weights = graph.neighbors.indices, graph.weights(exponential).probabilities
    scores, n_labels = np.empty(len(codes)), codes.max() + 1

    def score(start: int, stop: int) -> None:
        part = slice(start, stop)
        _inverse_simpson(indices[part], weights[part], codes, np.zeros(n_labels), scores[part])

    map_blocks(score, len(codes), _ROWS_AT_ONCE, n_jobs)
    return scores


def _codes(labels: Any) -> Array:
    codes = as_classes(labels, "labels")
    if (gaps := np.flatnonzero(codes < 0)).size:
        raise ValueError(f"labels has a gap at row {gaps[0]} (counted from 0): give it a label")
    return codes


@strict_kernel
def _inverse_simpson(
    indices: Array, weights: Floats, codes: Array, shares: Floats, scores: Floats
) -> None:
    """`shares` is all zeros before and after. Padding has the index −1 and no weight."""
    for row in range(len(indices)):
        for at in range(indices.shape[1]):
            shares[codes[indices[row, at]]] += weights[row, at]
        simpson = 0.0
        for at in range(indices.shape[1]):
            code = codes[indices[row, at]]
            simpson += shares[code] ** 2
            shares[code] = 0
        scores[row] = 1 / simpson if simpson > 0 else 1.0
