"""Outlier scores: each row's entropic radius among a fixed sample of the rows.

The sample's graph is the reference. Fitted and new rows are scored against it alike, so the time
grows only in step with their number.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from entroscale._core import progress
from entroscale._core.messages import bad_parameter
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_count, as_generator, in_column_order
from entroscale.affinity import Graph, GraphDefaults, RowSource, Settings, build_graph
from entroscale.inference._radii import own_radii, probabilities_in, radii_of
from entroscale.inference._tails import Tail
from entroscale.neighbors import Neighbors
from entroscale.preparation import Prepared

MAX_SAMPLES = 600
# A broad view keeps a small group of outliers from vouching for one another.
_ROWS_PER_PERPLEXITY = 15
_LEAST_PERPLEXITY, _MOST_LISTED_PERPLEXITY = 3, 200
# Longer lists rank no better, and the search for them is most of the time.
_NEIGHBORS_PER_PERPLEXITY = 1.5
# For the same reason, the sample's strangest rows are left out, if they are well into its tail.
_KEPT_QUANTILE, _KEPT_STEPS = 0.95, 2
_BLOCK_ENTRIES = 1 << 21


class Radii(NamedTuple):
    """The graph of a reference, some points' radii in it, and their prepared rows if any."""

    reference: Graph
    scores: Floats
    rows: Any = None


def fit_radii(
    X: Any,
    settings: Settings,
    feature_names: Sequence[str] | None = None,
    max_samples: int = MAX_SAMPLES,
) -> Radii:
    """Score anything that `build_graph` takes. With no rows to draw, all are the reference."""
    max_samples = as_count(max_samples, "max_samples", minimum=2)
    if np.ndim(settings.perplexity):
        raise bad_parameter("perplexity", "must be one number, or the radii cannot be compared")
    steps, fitted = None, getattr(X, "graph_", X)
    if isinstance(fitted, Graph) and fitted.rows is not None:
        fitted = build_graph(fitted, Settings(metric=settings.metric))  # It refuses another metric.
        X, steps, feature_names = fitted.rows, fitted.source.steps, fitted.feature_names
        settings = replace(settings, metric=fitted.settings.metric)
    elif isinstance(fitted, Graph | Neighbors) or settings.metric == "precomputed":
        graph = _graph_of_lists(fitted, settings, feature_names)
        return Radii(graph, graph.weights(own_radii).copy())
    elif isinstance(X, Prepared):
        X, steps, feature_names = X.rows, X.steps, X.steps.columns

    rows = RowSource.of(X, replace(settings, device="cpu"), None, copy=False).index.rows
    if (n := rows.shape[0]) < 2:
        raise ValueError("X has 1 sample, but outliers need at least 2 rows")

    def graph_of(points: Array) -> Graph:
        source = RowSource.of(rows[points], settings, steps, copy=False)
        own = _settled(settings, len(points))
        neighbors = source.index.search(own.plan(len(points) - 1))
        return Graph(own, neighbors, source, rows.dtype, feature_names)

    sample = np.sort(as_generator(settings.random_state).choice(n, min(n, max_samples), False))
    radii = (reference := graph_of(sample)).weights(own_radii)
    limit = max(np.quantile(radii, _KEPT_QUANTILE, method="higher"), Tail.of(radii).at(_KEPT_STEPS))
    if radii.max() > limit:
        reference = graph_of(sample[radii <= limit])
    return _radii_of_rows(reference, rows)


def radii_in(reference: Graph, X: Any) -> Radii:
    """Score new points. A copy of a fitted one gets that one's score."""
    if reference.rows is None or isinstance(X, Neighbors):
        return Radii(reference, _radii(reference, reference.neighbors_of(X)[0]))
    return _radii_of_rows(reference, prepared_rows(reference, X))


def prepared_rows(reference: Graph, X: Any) -> Any:
    """Give new rows in the form of the reference's."""
    assert isinstance(reference.source, RowSource)
    return reference.source.prepared(in_column_order(X, reference.feature_names))


def searched_blocks(reference: Graph, rows: Any, width: int = 0) -> Iterator[tuple[Any, Neighbors]]:
    """Give prepared rows and their neighbours, in blocks that stay small at `width` columns too."""
    assert reference.index is not None
    size = 1 + _BLOCK_ENTRIES // max(reference.n_neighbors, width)
    with progress.task("Scoring rows", rows.shape[0]) as advance:
        for start in range(0, rows.shape[0], size):
            block = rows[start : start + size]
            yield block, reference.index.search(reference.n_neighbors, block)
            advance(block.shape[0])


def _radii_of_rows(reference: Graph, rows: Any) -> Radii:
    blocks = [_radii(reference, neighbors) for _, neighbors in searched_blocks(reference, rows)]
    return Radii(reference, np.concatenate(blocks), rows)


def _radii(reference: Graph, neighbors: Neighbors) -> Floats:
    probabilities = probabilities_in(reference, neighbors)
    radii = radii_of(neighbors.distances, probabilities, reference.settings.n_jobs)
    # A row of the reference must not count itself as a neighbour.
    is_copy = neighbors.distances[:, 0] == 0
    radii[is_copy] = reference.weights(own_radii)[neighbors.indices[is_copy, 0]]
    return radii


def _usual_perplexity(n_points: int) -> float:
    return max(n_points / _ROWS_PER_PERPLEXITY, _LEAST_PERPLEXITY)


def _settled(settings: Settings, n_points: int) -> Settings:
    defaults = GraphDefaults(_usual_perplexity(n_points), _NEIGHBORS_PER_PERPLEXITY)
    if settings.perplexity is None:
        most = settings.plan(n_points - 1, defaults) / _NEIGHBORS_PER_PERPLEXITY
        usual = min(defaults.perplexity, most, (n_points - 1) / 2)
        settings = replace(settings, perplexity=max(1, usual))
    return settings.settled(n_points, n_points - 1, defaults)


def _graph_of_lists(X: Any, settings: Settings, names: Sequence[str] | None) -> Graph:
    lists = X.neighbors if isinstance(X, Graph) else X
    shape = np.shape(lists.indices if isinstance(lists, Neighbors) else lists)
    usual = min(_usual_perplexity(shape[0] if shape else 0), _MOST_LISTED_PERPLEXITY)
    return build_graph(X, settings, names, defaults=GraphDefaults(usual, inherits_perplexity=False))
