"""What the three estimators share: how each comes by its graph, and how that is saved."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from entroscale._state import State
from entroscale._typing import Floats
from entroscale.affinity import (
    EntropicAffinity,
    Graph,
    Settings,
    adopt_features,
    check_features,
    fit_graph,
    graph_tags,
    settings_of,
)
from entroscale.inference._defaults import GraphDefaults


class GraphEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that is fitted on rows, neighbours, distances or a fitted graph."""

    _defaults: ClassVar[GraphDefaults]

    metric: str | Callable[..., float]
    graph_: Graph

    def _fit_graph(self, X: Any) -> Graph:
        if isinstance(X, EntropicAffinity):
            check_is_fitted(X)
            X = X.graph_
        if isinstance(X, Graph):
            return fit_graph(self, self._defaults.reuse(X, settings_of(self)))
        X, settings = self._defaults.fill(X, settings_of(self))
        return fit_graph(self, X, **vars(settings))

    def _graph_for(self, X: Any) -> Graph:
        """Give the fitted graph, once new rows are known to have its columns."""
        check_is_fitted(self, "graph_")
        check_features(self, X)
        return self.graph_

    def _graph_state(self) -> State:
        check_is_fitted(self, "graph_")
        return {"settings": settings_of(self).to_state(), "graph": self.graph_.to_state()}

    @classmethod
    def _from_graph_state(cls, state: State, **parameters: Any) -> Self:
        settings = vars(Settings.from_state(state["settings"])).copy()
        del settings["perplexities"]
        estimator = cls(**settings, **parameters)
        estimator.graph_ = Graph.from_state(state["graph"])
        adopt_features(estimator, estimator.graph_)
        return estimator

    def __sklearn_tags__(self) -> Any:
        return graph_tags(super().__sklearn_tags__(), self.metric)


def as_probabilities(values: Floats, name: str) -> Floats:
    """Check what was read from a public attribute, which a user may have changed."""
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"{name} holds NaN, inf or a negative number: fit again")
    return values
