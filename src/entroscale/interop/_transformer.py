"""Our search, in the form that scanpy and scikit-learn take from others."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import as_count, check_shape
from entroscale.neighbors import NeighborIndex


class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Stand in for scikit-learn's `KNeighborsTransformer`, as in scanpy's `transformer=`.

    It gives a CSR matrix of distances, nearest first. A row has `n_neighbors` + 1 of them, since
    a fitted row finds itself.

    Args:
        n_neighbors: The number of neighbours.
        metric: As in `nearest_neighbors`.
        search: "exact", "approximate", or "auto" to choose by the size of the data.
        random_state: The seed of an approximate search.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.
    """

    def __init__(
        self,
        n_neighbors: int = 15,
        *,
        metric: str | Callable[..., float] = "euclidean",
        search: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.search = search
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index dense or sparse rows."""
        as_count(self.n_neighbors, "n_neighbors")
        index = NeighborIndex(
            X,
            metric=self.metric,
            method=self.search,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )
        check_shape(index.rows.shape, "X", min_rows=2)
        validate_data(self, X, skip_check_array=True)
        self._index, self.n_samples_fit_ = index, index.rows.shape[0]
        return self

    def transform(self, X: Any) -> Sparse:
        """Give the distances from new rows to their nearest fitted ones."""
        check_is_fitted(self)
        check_shape(X.shape if hasattr(X, "shape") else np.asarray(X).shape, "X")
        validate_data(self, X, reset=False, skip_check_array=True)
        found = self._index.search(self._n_others + 1, X)
        return self._matrix(found.indices, found.distances)

    def fit_transform(self, X: Any, y: Any = None) -> Sparse:
        """Give each row's distances. It comes first itself, as scanpy needs, even among copies."""
        found = self.fit(X)._index.search(self._n_others)
        own = np.arange(self.n_samples_fit_, dtype=found.indices.dtype)
        return self._matrix(
            np.column_stack([own, found.indices]), np.pad(found.distances, ((0, 0), (1, 0)))
        )

    def _matrix(self, indices: Array, distances: Array) -> Sparse:
        pointers = np.arange(0, indices.size + 1, indices.shape[1])
        shape = len(indices), self.n_samples_fit_
        return csr_matrix((distances.ravel(), indices.ravel(), pointers), shape)

    @property
    def _n_others(self) -> int:
        return int(min(self.n_neighbors, self.n_samples_fit_ - 1))

    @property
    def _n_features_out(self) -> int:
        return int(self.n_samples_fit_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
