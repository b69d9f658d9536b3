"""The one way from an input to its graph. Nothing here needs scikit-learn."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from entroscale._core.memory import require_memory
from entroscale._core.messages import Message, Parameter, bad_parameter
from entroscale.affinity._graph import Graph, entropic
from entroscale.affinity._settings import USUAL, GraphDefaults, Settings
from entroscale.affinity._sources import DistanceSource, RowSource
from entroscale.neighbors import Neighbors, given_neighbors
from entroscale.preparation import Prepared

# Rows. An index is as large as they are, and the first new rows can have it built again.
_KEEPS_INDEX_UP_TO = 500_000


def build_graph(
    X: Any,
    settings: Settings | None = None,
    feature_names: Sequence[str] | None = None,
    *,
    defaults: GraphDefaults = USUAL,
) -> Graph:
    """Find each point's neighbours, and its probabilities over them at the chosen perplexity.

    This is `EntropicAffinity.fit` without scikit-learn, which is slow to import.

    Args:
        X: Dense or sparse rows, `Prepared` rows, a `Neighbors`, distances if the metric is
            "precomputed", or a fitted graph. That keeps its metric and is not searched again,
            and what was named for it goes before the defaults.
        settings: The parameters; by default those of `EntropicAffinity`.
        feature_names: The names of the columns, to keep with the graph.
        defaults: What stands in for a `perplexity` and an `n_neighbors` of None.
    """
    settings = settings or Settings()
    if (fitted := graph_in(X)) is not None:
        graph = _of_graph(fitted, settings, defaults)
    elif isinstance(X, Neighbors) or settings.metric == "precomputed":
        graph = _of_distances(X, settings, defaults, feature_names)
    else:
        graph = _of_rows(X, settings, defaults, feature_names)
    return graph.solved(defaults.kind or entropic)


def borrowed_graph(
    X: Any, settings: Settings, names: Sequence[str] | None, defaults: GraphDefaults
) -> tuple[Graph, Callable[[], Graph]]:
    """Give a graph to work on while `X` stays as it is, and a function that gives one to keep.

    A large array is copied only by that function, once the work has given back its memory.
    """
    is_large = isinstance(X, np.ndarray) and X.ndim == 2 and _drops_index(len(X), settings)
    if not is_large or settings.metric == "precomputed":
        graph = build_graph(X, settings, names, defaults=defaults)
        return graph, lambda: graph
    graph = _of_rows(X, settings, defaults, names, copies=False).solved(defaults.kind or entropic)
    return graph, lambda: replace(graph, source=RowSource.of(X, settings, None, copy=True))


def graph_in(fitted: object) -> Graph | None:
    """Give a `Graph` itself, or the one inside a fitted estimator; None for anything else."""
    # `UMAP` keeps it under another name, since scripts take that one's `graph_` for a matrix.
    graph = getattr(fitted, getattr(fitted, "_graph_attribute", "graph_"), fitted)
    return graph if isinstance(graph, Graph) else None


def as_graph(fitted: object) -> Graph:
    """Require a `Graph`, or a fitted estimator that holds one."""
    if (graph := graph_in(fitted)) is None:
        raise ValueError(
            "graph must be a fitted graph, such as EntropicAffinity().fit(X); "
            f"got a {type(fitted).__name__} that holds none"
        )
    return graph


def _of_rows(
    X: Any,
    asked: Settings,
    defaults: GraphDefaults,
    names: Sequence[str] | None,
    copies: bool = True,
) -> Graph:
    if isinstance(X, Prepared):
        source, names = RowSource.of(X.rows, asked, X.steps, copy=False), X.steps.columns
    else:
        source = RowSource.of(X, asked, None, copy=copies)
    n_points, dtype = source.index.rows.shape[0], source.index.rows.dtype
    if n_points < 2:
        raise ValueError("X has 1 sample, but a graph needs at least 2 rows")
    settings = asked.settled(n_points, n_points - 1, defaults)
    k = settings.plan(n_points - 1)
    _require_room(n_points, k, dtype)
    neighbors = source.index.search(k)
    if _drops_index(n_points, settings):
        source = replace(source, index=copy(source.index))  # A copy leaves out what was built.
    return Graph(settings, neighbors, source, dtype, names)


def _drops_index(n_points: int, settings: Settings) -> bool:
    return n_points > _KEEPS_INDEX_UP_TO and not settings.is_on_device


def _of_distances(
    X: Any, asked: Settings, defaults: GraphDefaults, names: Sequence[str] | None
) -> Graph:
    neighbors, dtype = given_neighbors(X, asked.wanted_neighbors(defaults), n_jobs=asked.n_jobs)
    n_points, k = neighbors.indices.shape
    typical = int(np.median(np.count_nonzero(neighbors.indices >= 0, axis=1)))
    settings = asked.settled(n_points, k, defaults, typical)
    _require_room(n_points, k, dtype)
    return Graph(settings, neighbors, DistanceSource.of(X, neighbors, settings), dtype, names)


def _of_graph(graph: Graph, asked: Settings, defaults: GraphDefaults) -> Graph:
    own = graph.settings
    if asked.metric not in (Settings.metric, "precomputed", own.metric):
        raise bad_parameter(
            "metric",
            f"is {asked.metric!r}, but the fitted graph's is {own.metric!r}: "
            "pass the rows, or leave it out",
        )
    inherited = own.named_target() if defaults.inherits_perplexity else None
    merged = own.aiming_at(
        asked.named_target() or inherited,
        n_neighbors=asked.n_neighbors or own.n_neighbors,
        solver=own.solver if asked.solver == Settings.solver else asked.solver,
        symmetric=asked.symmetric or own.symmetric,
        n_jobs=asked.n_jobs,
    )
    return graph.with_settings(merged.settled(graph.n_points, graph.n_neighbors, defaults))


def _require_room(n_points: int, k: int, dtype: np.dtype[Any]) -> None:
    # An edge has an index, a distance and a probability, and two entries in the symmetric matrix.
    require_memory(
        n_points * k * (22 + 3 * dtype.itemsize),
        f"a graph of {n_points:,} points with {k:,} neighbours each",
        Message("lower the perplexity or ", Parameter("n_neighbors"), ", or take fewer rows"),
    )
