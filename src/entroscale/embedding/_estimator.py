"""What the estimators that make a map share."""

from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from entroscale._core.state import State, stored_array
from entroscale._core.typing import Floats
from entroscale.affinity import GraphEstimator
from entroscale.embedding._start import as_positions


class MapEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, GraphEstimator):  # type: ignore[misc]
    """An estimator whose `fit` leaves a map of its graph in `embedding_`."""

    embedding_: Floats

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Make the map, and give a copy of `embedding_`."""
        self.fit(X, y)
        return self.embedding_.copy()

    def _checked_embedding(self, most_dims: int) -> Floats:
        """Give `embedding_`, which a user may have replaced, once the loops can trust it."""
        embedding = as_positions(self.embedding_, "embedding_")
        if len(embedding) != self._graph.n_points or embedding.shape[1] > most_dims:
            raise ValueError(f"embedding_ has the shape {embedding.shape}, which is not the map's")
        return embedding

    def _map_state(self, options: State) -> State:
        return self._graph_state() | {
            "embedding": self.embedding_,
            "options": options | {"n_components": self._n_features_out},
        }

    @classmethod
    def _from_map_state(cls, state: State, options: State) -> Self:
        model = cls._from_graph_state(state, **options)
        shape = model._graph.n_points, model.n_components
        model.embedding_ = as_positions(stored_array(state, "embedding", "f", shape), "embedding")
        return model

    @property
    def _n_features_out(self) -> int:
        return int(self.embedding_.shape[1])
