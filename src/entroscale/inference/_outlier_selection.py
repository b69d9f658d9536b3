"""Stochastic outlier selection as a scikit-learn estimator."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from entroscale._core.state import State, stored_array
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_probabilities
from entroscale.inference._binding import (
    CONTAMINATION,
    Kernels,
    as_contamination,
    outlier_probabilities,
    outlier_threshold,
    unchosen,
)
from entroscale.inference._defaults import OUTLIERS
from entroscale.inference._detector import Detector, as_offset
from entroscale.inference._plateaus import on_plateau


class StochasticOutlierSelection(Detector):
    """The probability that no other point chooses a row as its neighbour.

    Point i binds to j with the probability Bᵢⱼ ∝ exp(−βᵢ·dᵢⱼ), at the chosen perplexity. The
    distances are not squared, so B is not the graph's C. The outlier probability of j is
    ∏ᵢ (1 − Bᵢⱼ) (Janssens et al., 2012). Copies of a row share their lowest probability.

    A new row is offered to its nearest fitted rows, which keep their β. New rows do not affect
    one another, and a copy of a fitted row shares its probability.

    Args:
        perplexity: The effective number of neighbours. By default it is 4.5, on a fitted graph too.
        n_neighbors: The number of neighbours, or "all" for the paper's n² method. By default it
            is ten times the perplexity, since this kernel has a long tail.
        contamination: The share of the fitted rows to call outliers, up to 0.5.
        metric: As in `EntropicAffinity`.
        search: As in `EntropicAffinity`.
        random_state: The seed of an approximate search.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.
        device: "cpu", or a PyTorch device such as "cuda" on which to build the graph.

    Attributes:
        outlier_probability_: Each fitted row's probability, from 0 to 1.
        offset_: Minus the probability above which a row is called an outlier.
        graph_: The `Graph` that holds the neighbours.
    """

    _defaults = OUTLIERS

    outlier_probability_: Floats

    def __init__(
        self,
        perplexity: Any = None,
        *,
        n_neighbors: int | str | None = None,
        contamination: float = CONTAMINATION,
        metric: str | Callable[..., float] = "euclidean",
        search: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
        device: Any = "cpu",
    ) -> None:
        self.perplexity = perplexity
        self.n_neighbors = n_neighbors
        self.contamination = contamination
        self.metric = metric
        self.search = search
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score the rows of a fitted `EntropicAffinity`, or of anything one can be fitted on."""
        share = as_contamination(self.contamination)
        graph = self._build_graph(X)
        self.outlier_probability_, self._kernels = outlier_probabilities(graph, self.n_jobs)
        self.offset_ = -outlier_threshold(self.outlier_probability_, share)
        return self._keep_graph(graph)

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """Fit, and give −1 for each outlier and 1 for each other row."""
        return np.where(-self.fit(X).outlier_probability_ < self.offset_, -1, 1)

    def score_samples(self, X: Any) -> Floats:
        """Give minus the outlier probability of new rows: as in scikit-learn, lower is stranger."""
        graph = self._graph_for(X)
        neighbors, _ = graph.neighbors_of(X)
        is_cut = on_plateau(graph, neighbors, X) & (graph.n_neighbors < graph.n_points - 1)
        probabilities = unchosen(neighbors, self._kernels, None, is_cut, self.n_jobs)
        is_copy = neighbors.distances[:, 0] == 0
        copied = self.outlier_probability_[neighbors.indices[is_copy, 0]]
        probabilities[is_copy] = as_probabilities(copied, "outlier_probability_")
        return -probabilities

    def to_state(self) -> State:
        """Give what `save` writes."""
        return {
            **self._graph_state(),
            "contamination": float(self.contamination),
            "outlier_probability": self.outlier_probability_,
            "offset": self.offset_,
            "kernels": self._kernels._asdict(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a fitted estimator from what `load` read."""
        share = as_contamination(state["contamination"])
        model = cls._from_graph_state(state, contamination=share)
        shape, kernels = (model.graph_.n_points,), dict(state["kernels"])
        model.outlier_probability_ = stored_array(state, "outlier_probability", "f", shape, (0, 1))
        model.offset_ = as_offset(state.get("offset"))
        model._kernels = Kernels(
            stored_array(kernels, "peak", "f", shape, (0, 1)),
            stored_array(kernels, "precision", "f", shape, (0, math.inf)),
            stored_array(kernels, "nearest", "f", shape, (0, math.inf)),
        )
        return model
