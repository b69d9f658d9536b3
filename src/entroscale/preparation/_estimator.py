"""The preparation as a scikit-learn transformer."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from entroscale._core.state import State
from entroscale._core.threads import thread_count
from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import check_shape, name_inputs
from entroscale.preparation._prepare import Prepared, prepare
from entroscale.preparation._steps import Gaps, Steps


class Preparation(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """From a data frame, an array or sparse rows to rows whose distances mean something.

    NaN is a gap, and is filled from the rest of its row. A row with under half as many cells as
    the median row has too little to go on. It is left out of the fit, and is filled like any
    other, with a warning; `gaps` tells which they are.

    Args:
        scale: "standard", "none", or "auto" to standardize if a few columns would otherwise
            decide every distance. Sparse rows are never centred, and "auto" leaves them alone.
        counts: Whether the rows are raw counts. They are brought to one depth, and the logarithms
            of 2,000 variable genes are standardized and reduced to principal components.
        categories: The names or positions of the columns that are categories. Each weighs as much
            as an average column of numbers. By default, all columns of a table with no numbers.
        n_components: The number of principal components to reduce to: for counts, 50 by default.
        random_state: The seed of the search for the components of sparse or very large rows.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.

    Attributes:
        steps_: The fitted steps.
        standardized_: Whether the columns of numbers were standardized.
    """

    def __init__(
        self,
        *,
        scale: str = "auto",
        counts: bool = False,
        categories: Sequence[str | int] | None = None,
        n_components: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.scale = scale
        self.counts = counts
        self.categories = categories
        self.n_components = n_components
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the steps."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array | Sparse:
        """Fit the steps, and give a prepared row for each row."""
        prepared = self._fit(X)
        if prepared.gaps.is_usable.all():
            return prepared.rows
        return self.steps_.transform(X, self.n_jobs)

    def transform(self, X: Any) -> Array | Sparse:
        """Prepare new rows as the fitted ones were."""
        return self._steps_for(X).transform(X, self.n_jobs)

    def gaps(self, X: Any) -> Gaps:
        """Give `is_usable`, which tells the rows with enough to go on, and their gaps' `counts`."""
        return self._steps_for(X).gaps(X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the prepared columns: numbers, then `column=level`; or `pc1`, `pc2` and so on."""
        check_is_fitted(self)
        steps, known = self.steps_, self.steps_.columns
        names = known if input_features is None else list(map(str, input_features))
        if known and names != known:
            raise ValueError("input_features is not equal to feature_names_in_")
        if names is not None and len(names) != steps.n_columns:
            raise ValueError(f"input_features should have length equal to {steps.n_columns}")
        if steps.projection:
            return np.array([f"pc{i + 1}" for i in range(len(steps.projection.axes))], object)
        names = names or [f"x{place}" for place in range(steps.n_columns)]
        return np.array(steps.feature_names(names), object)

    @property
    def standardized_(self) -> bool:
        """Whether the columns of numbers were standardized."""
        return bool(self.steps_.scaling or (self.steps_.counts and self.scale != "none"))

    def to_state(self) -> State:
        """Give what `save` writes."""
        check_is_fitted(self)
        parameters = self.get_params()
        if not isinstance(self.categories, str | None):
            parameters["categories"] = list(self.categories)
        if not isinstance(self.random_state, int | np.integer):
            parameters["random_state"] = None
        return {"parameters": parameters, "steps": self.steps_.to_state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a fitted transformer from what `load` read."""
        thread_count((estimator := cls(**state["parameters"])).n_jobs)
        return estimator._keep(Steps.from_state(state["steps"]))

    def _fit(self, X: Any) -> Prepared:
        prepared = prepare(X, **self.get_params())
        self._keep(prepared.steps)
        return prepared

    def _keep(self, steps: Steps) -> Self:
        self.steps_, self.n_features_in_ = steps, steps.n_columns
        name_inputs(self, steps.columns)
        return self

    def _steps_for(self, X: Any) -> Steps:
        check_is_fitted(self)
        check_shape(X.shape if hasattr(X, "shape") else np.asarray(X).shape, "X")
        validate_data(self, X, reset=False, skip_check_array=True)
        return self.steps_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = not self.counts
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
