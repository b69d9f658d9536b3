"""The graph that each method works best on, shrunk to fit small data."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from entroscale._validation import check_shape
from entroscale.affinity import Graph, Settings
from entroscale.neighbors import Neighbors
from entroscale.neighbors._given import given_neighbors


@dataclass(frozen=True)
class GraphDefaults:
    """What stands in for a `perplexity` and an `n_neighbors` of None.

    Attributes:
        perplexity: The usual one.
        neighbors_per_perplexity: How far the kernel's tail reaches.
        yields_to_graph: Whether a perplexity that was named for a fitted graph goes first.
    """

    perplexity: float
    neighbors_per_perplexity: float
    yields_to_graph: bool

    def fill(self, X: Any, settings: Settings) -> tuple[Any, Settings]:
        """Give the arguments of `build_graph`, with the perplexity and the neighbours settled."""
        if isinstance(X, Neighbors) or settings.metric == "precomputed":
            X, _ = given_neighbors(X, self._wanted(settings), n_jobs=settings.n_jobs)
            return X, self._settled(settings, X.indices.shape[1])
        shape = X.shape if hasattr(X, "shape") else np.asarray(X).shape
        check_shape(shape, "X", min_rows=2)
        return X, self._settled(settings, shape[0] - 1)

    def reuse(self, graph: Graph, settings: Settings) -> Graph:
        """Adapt a fitted graph, with no search. What was named for it goes before the defaults."""
        named = graph.settings
        if settings.perplexity is None and self.yields_to_graph:
            is_chosen = named.perplexity is not None or named.perplexities is not None
            if is_chosen and settings.n_neighbors is None:
                return graph
            settings = replace(settings, perplexity=named.perplexity)
        if settings.n_neighbors is None and named.n_neighbors is not None:
            settings = replace(settings, n_neighbors="all")
        settings = self._settled(settings, graph.n_neighbors)
        indices, distances = (
            np.ascontiguousarray(array[:, : settings.n_neighbors])
            for array in (graph.neighbors.indices, graph.neighbors.distances)
        )
        nearest = replace(graph.neighbors, indices=indices, distances=distances)
        return replace(graph, neighbors=nearest).with_perplexity(settings.perplexity)

    def _wanted(self, settings: Settings) -> int | None:
        if settings.n_neighbors is not None:
            return settings.wanted_neighbors
        asked = self.perplexity if settings.perplexity is None else settings.perplexity
        return math.ceil(self.neighbors_per_perplexity * float(np.max(asked)))

    def _settled(self, settings: Settings, n_available: int) -> Settings:
        settings.plan(n_available)  # It refuses more neighbours than there are.
        k = min(n_available, self._wanted(settings) or n_available)
        usual = max(1.0, min(self.perplexity, k / 3))
        perplexity = usual if settings.perplexity is None else settings.perplexity
        return replace(settings, perplexity=perplexity, n_neighbors=k)


# The perplexity of the first two was chosen on the digits and on Fashion-MNIST.
CLUSTERING = GraphDefaults(7.0, 3, yields_to_graph=True)
SPREADING = GraphDefaults(5.0, 3, yields_to_graph=True)
# This kernel takes unsquared distances, so its tail is long and its perplexity is its own.
OUTLIERS = GraphDefaults(4.5, 10, yields_to_graph=False)
