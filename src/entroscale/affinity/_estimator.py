"""The graph as a scikit-learn estimator, and what the estimators built on it share."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from entroscale._state import State
from entroscale._typing import Floats, Sparse
from entroscale._validation import check_shape
from entroscale.affinity._graph import Graph, build_graph
from entroscale.affinity._result import Calibration
from entroscale.affinity._settings import Settings
from entroscale.neighbors import Neighbors


class EntropicAffinity(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The neighbour graph in which every point has the same effective number of neighbours.

    Point i gives its neighbour j the probability Cᵢⱼ ∝ exp(−dᵢⱼ² / 2σᵢ²). Its bandwidth σᵢ is
    found so that the entropy of its row is log(perplexity), to 1e-10. Distances are given and
    kept unsquared, and are squared for the kernel, in every metric.

    A fitted point is not its own neighbour, so `fit_transform(X)` differs from
    `fit(X).transform(X)`, where each row finds its fitted copy.

    Args:
        perplexity: The effective number of neighbours: a number, or one for each point. By
            default it is 30, or a third of the neighbours to be had if that is less.
        perplexities: Several perplexities whose probabilities are averaged, such as [30, 300].
        n_neighbors: The number of neighbours of each point, or "all". By default it is three
            times the largest perplexity, or all that there are if that is less.
        metric: "euclidean", "cosine", "correlation", any other that scikit-learn has, or
            "precomputed" to fit on a dense or sparse matrix of distances.
        search: "exact", "approximate", or "auto" to choose by the size of the data.
        random_state: The seed of an approximate search.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.
        device: "cpu", or a PyTorch device such as "cuda" on which to search and calibrate.

    Attributes:
        graph_: The fitted `Graph`, from which the other attributes are read.
    """

    graph_: Graph

    def __init__(
        self,
        perplexity: Any = None,
        *,
        perplexities: Sequence[float] | None = None,
        n_neighbors: int | str | None = None,
        metric: str | Callable[..., float] = "euclidean",
        search: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
        device: Any = "cpu",
    ) -> None:
        self.perplexity = perplexity
        self.perplexities = perplexities
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.search = search
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the graph of dense or sparse rows, of a `Neighbors`, or of precomputed distances.

        Warns:
            PerplexityWarning: Once, if some rows have too many ties or too few neighbours.
        """
        self.graph_ = fit_graph(self, X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Sparse:
        """Build the graph, and give `conditional_`."""
        return self.fit(X).conditional_

    def transform(self, X: Any) -> Sparse:
        """Give new points' probabilities over the fitted ones, in CSR with rows that sum to 1.

        `X` is as in `fit`; precomputed distances have a column for each fitted point. Where each
        fitted point has its own perplexity, a new one takes that of its nearest neighbour.
        """
        graph = self._graph
        check_features(self, X)
        return graph.transform(X)

    def with_perplexity(
        self, perplexity: Any = None, *, perplexities: Sequence[float] | None = None
    ) -> Self:
        """Give a new fitted graph on all the stored neighbours, with no search."""
        return self.from_graph(self._graph.with_perplexity(perplexity, perplexities=perplexities))

    @property
    def conditional_(self) -> Sparse:
        """C, in CSR. Its rows sum to 1."""
        return self._graph.conditional

    @property
    def affinity_(self) -> Sparse:
        """(C + Cᵀ)/2, in CSR and exactly symmetric. t-SNE's P is this over the number of points."""
        return self._graph.affinity

    @property
    def neighbors_(self) -> Neighbors:
        """Each point's neighbours and their distances, nearest first."""
        return self._graph.neighbors

    @property
    def calibration_(self) -> Calibration:
        """Each point's probabilities over `neighbors_`, with its precision and status."""
        return self._graph.calibration

    @property
    def bandwidth_(self) -> Floats:
        """The width σ of each point's kernel."""
        return self._graph.bandwidth

    @property
    def perplexity_(self) -> float | Floats | list[float]:
        """The perplexity that was aimed at, with the default worked out."""
        return self._graph.perplexity

    @property
    def n_neighbors_(self) -> int:
        """The number of neighbours of each point, with the default worked out."""
        return self._graph.n_neighbors

    @classmethod
    def from_graph(cls, graph: Graph) -> Self:
        """Give a fitted estimator around a `Graph`."""
        estimator = cls(**vars(graph.settings))
        estimator.graph_ = graph
        adopt_features(estimator, graph)
        return estimator

    def to_state(self) -> State:
        """Give what `save` writes."""
        return self._graph.to_state()

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a fitted estimator from what `load` read."""
        return cls.from_graph(Graph.from_state(state))

    @property
    def _graph(self) -> Graph:
        check_is_fitted(self, "graph_")
        return self.graph_

    @property
    def _n_features_out(self) -> int:
        return self._graph.n_points

    def __sklearn_tags__(self) -> Any:
        tags = graph_tags(super().__sklearn_tags__(), self.metric)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def settings_of(estimator: Any, **overrides: Any) -> Settings:
    """Gather those of an estimator's parameters that are fields of `Settings`."""
    names = (field.name for field in fields(Settings) if hasattr(estimator, field.name))
    return Settings(**{name: getattr(estimator, name) for name in names} | overrides)


def fit_graph(estimator: Any, X: Any, **overrides: Any) -> Graph:
    """Give the graph that an estimator's `fit` works on, and record the features of its input.

    Args:
        estimator: Its parameters are read by `settings_of`. It gains `n_features_in_` and
            `feature_names_in_` where the input has them.
        X: Whatever `build_graph` takes, or a fitted graph. That keeps its neighbours and
            metric, and its perplexity unless the estimator names another.
        **overrides: Fields of `Settings` to use in place of the estimator's.
    """
    settings = settings_of(estimator, **overrides)
    if isinstance(X, EntropicAffinity | Graph):
        graph = _as_asked(X if isinstance(X, Graph) else X._graph, settings)
    else:
        graph = build_graph(X, settings, _feature_names(X))
    adopt_features(estimator, graph)
    return graph


def adopt_features(estimator: Any, graph: Graph) -> None:
    """Set an estimator's `n_features_in_` and `feature_names_in_` to those of a graph."""
    for name in "n_features_in_", "feature_names_in_":
        vars(estimator).pop(name, None)
    if graph.n_features is not None:
        estimator.n_features_in_ = graph.n_features
    if graph.feature_names is not None:
        estimator.feature_names_in_ = np.array(graph.feature_names, dtype=object)


def check_features(estimator: Any, X: Any) -> None:
    """Require that new rows have the columns that an estimator was fitted on."""
    if not isinstance(X, Neighbors):
        check_shape(X.shape if hasattr(X, "shape") else np.asarray(X).shape, "X")
        validate_data(estimator, X, reset=False, skip_check_array=True)


def graph_tags(tags: Any, metric: Any) -> Any:
    """Mark in scikit-learn's tags the kinds of input that a graph takes."""
    tags.input_tags.sparse = True
    tags.input_tags.pairwise = tags.input_tags.positive_only = metric == "precomputed"
    return tags


def _feature_names(X: Any) -> list[str] | None:
    """Read a data frame's column names by scikit-learn's rules."""
    probe = BaseEstimator()
    validate_data(probe, X, skip_check_array=True)
    return list(map(str, probe.feature_names_in_)) if hasattr(probe, "feature_names_in_") else None


def _as_asked(graph: Graph, settings: Settings) -> Graph:
    """Recalibrate a fitted graph if need be, and refuse what would take another search."""
    if settings.metric not in (Settings().metric, "precomputed", graph.settings.metric):
        raise ValueError(
            f"metric is {settings.metric!r}, but the fitted graph's is {graph.settings.metric!r}: "
            "pass the rows, or leave metric out"
        )
    if settings.n_neighbors not in (None, "all", graph.n_neighbors):
        raise ValueError(
            f"n_neighbors is {settings.n_neighbors}, but the fitted graph has {graph.n_neighbors}: "
            "pass the rows or its neighbors_, or leave n_neighbors out"
        )
    asked = settings.perplexities or settings.perplexity
    own = graph.perplexity
    if asked is None or (type(asked) is type(own) and np.array_equal(asked, own)):
        return graph
    return graph.with_perplexity(settings.perplexity, perplexities=settings.perplexities)
