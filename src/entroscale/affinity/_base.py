"""What the scikit-learn estimators that are built on a graph share."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from entroscale._core.state import State
from entroscale._core.validation import check_shape, name_inputs
from entroscale.affinity._build import as_graph, build_graph
from entroscale.affinity._graph import Graph
from entroscale.affinity._settings import USUAL, GraphDefaults, Settings
from entroscale.neighbors import Neighbors


class GraphEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that is fitted on rows, neighbours, distances or a fitted graph.

    A subclass's `fit` calls `_build_graph`, does its work, and only then calls `_keep_graph`, so
    that an error or Ctrl-C leaves the estimator as it was.
    """

    _defaults: ClassVar[GraphDefaults] = USUAL
    _graph_attribute: ClassVar[str] = "graph_"

    metric: str | Callable[..., float]
    graph_: Graph

    def _settings(self) -> Settings:
        """Gather those of the parameters that are fields of `Settings`."""
        names = (field.name for field in fields(Settings) if hasattr(self, field.name))
        return Settings(**{name: getattr(self, name) for name in names})

    def _build_graph(self, X: Any) -> Graph:
        return build_graph(X, self._settings(), self._names_in(X), defaults=self._defaults)

    def _names_in(self, X: Any) -> list[str] | None:
        """Give the names of an input's columns. An estimator must be a fitted one."""
        if isinstance(X, GraphEstimator):
            check_is_fitted(X, X._graph_attribute)
        return _feature_names(X)

    def _keep_graph(self, graph: Graph) -> Self:
        setattr(self, self._graph_attribute, graph)
        self.__dict__.pop("n_features_in_", None)
        if graph.n_features is not None:
            self.n_features_in_ = graph.n_features
        name_inputs(self, graph.feature_names)
        return self

    @property
    def _graph(self) -> Graph:
        check_is_fitted(self, self._graph_attribute)
        return as_graph(self)

    def _use_threads(self, n_jobs: int | None) -> Graph:
        """Change the number of threads of a fitted estimator and of its graph, and give that."""
        graph = self._graph.with_settings(replace(self._graph.settings, n_jobs=n_jobs))
        self._keep_graph(graph).set_params(n_jobs=n_jobs)
        return graph

    def _graph_for(self, X: Any) -> Graph:
        """Give the fitted graph, once new rows are known to have its columns."""
        graph = self._graph
        if not isinstance(X, Neighbors):
            check_shape(X.shape if hasattr(X, "shape") else np.asarray(X).shape, "X")
            validate_data(self, X, reset=False, skip_check_array=True)
        return graph

    def _graph_state(self) -> State:
        return {"graph": self._graph.to_state(), "settings": self._settings().to_state()}

    @classmethod
    def _from_graph_state(cls, state: State, **parameters: Any) -> Self:
        estimator = cls._with_settings(Settings.from_state(state["settings"]), **parameters)
        return estimator._keep_graph(Graph.from_state(state["graph"]))

    @classmethod
    def _with_settings(cls, settings: Settings, **parameters: Any) -> Self:
        names = vars(settings).keys() & cls._get_param_names()
        return cls(**{name: getattr(settings, name) for name in names} | parameters)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags


def _feature_names(X: Any) -> list[str] | None:
    """Read a data frame's column names by scikit-learn's rules."""
    if not hasattr(X, "shape"):
        return None
    probe = BaseEstimator()
    validate_data(probe, X, skip_check_array=True)
    return list(map(str, probe.feature_names_in_)) if hasattr(probe, "feature_names_in_") else None
