"""The mixture of t models, as a scikit-learn estimator."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from entroscale._core.typing import Array
from entroscale.radial._estimators import as_table
from entroscale.radial._mixture import Mixture


class StudentMixture(Mixture, DensityMixin, BaseEstimator):  # type: ignore[misc]
    """A mixture of multivariate t models, with the methods of scikit-learn's `GaussianMixture`.

    Far rows fall in the components' tails, so they do not stretch a cluster. More of them than
    there are columns may still claim a component. NaN is a missing cell. With one component it is
    `MultivariateT.fit`.

    Args:
        n_components: The number of components.
        df: A value at which to hold every df. By default each component has its own, fitted.
        tol: The fit stops when a step gains less than this in mean log density.
        max_iter: The most steps.
        n_init: The number of starts. They race on a sample of the rows, so more cost little.
        random_state: The seed of the starts, and of `sample`.
        n_jobs: The number of threads, which changes no bit.

    Attributes:
        weights_: Each component's share of the rows, from the largest down.
        components_: Each component, as a `MultivariateT`.
        converged_: Whether the fit stopped by `tol`.
        n_iter_: The steps that it took on all the rows.
        report_: What was done to avoid a collapse, as a `FitReport`.
    """

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit the mixture to the rows of `X`, in which NaN is a missing cell. `y` is ignored."""
        super().fit(table := as_table(X))
        validate_data(self, table, skip_check_array=True)
        return self

    def _require_fitted(self) -> None:
        check_is_fitted(self)

    def _rows(self, X: Any) -> Array:
        self._require_fitted()
        validate_data(self, table := as_table(X), reset=False, skip_check_array=True)
        return super()._rows(table)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
