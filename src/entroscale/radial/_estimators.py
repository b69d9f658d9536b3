"""Divisive normalization and radial Gaussianization, as scikit-learn transformers."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from entroscale._core.state import State
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_rows
from entroscale.radial._divisive import Divisive
from entroscale.radial._gaussianization import Gaussianization
from entroscale.radial._transformer import RadialTransformer


def as_table(X: Any, name: str = "X") -> Any:
    """Give what `validate_data` can count the columns of: a data frame as it is, or else rows."""
    return X if hasattr(X, "columns") else as_rows(X, name, finite=False)


class _Estimator(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, RadialTransformer):  # type: ignore[misc]
    """scikit-learn's contract: the names of the columns, and the error for an unfitted object."""

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit the t model to the rows of `X`. `y` is ignored."""
        super().fit(table := as_table(X))
        validate_data(self, table, skip_check_array=True)
        return self

    def _rows(self, X: Any, name: str = "X") -> Array:
        if not hasattr(self, "_frame"):  # The check itself takes longer than a small transform.
            check_is_fitted(self)
        if hasattr(X, "columns") or (name == "X" and hasattr(self, "feature_names_in_")):
            validate_data(self, as_table(X, name), reset=False, skip_check_array=True)
        return super()._rows(X, name)

    def to_state(self) -> State:
        """Give what `save` writes."""
        check_is_fitted(self)
        return super().to_state()


class DivisiveNormalization(_Estimator, Divisive):
    """Divide each row by its own hidden scale: y = w/√(c + w′w), where w is the whitened row.

    The result lies in the unit ball, and is float64 whatever the input.

    Args:
        alpha: The constant c. "auto" measures which removes the most dependence from the rows,
            and makes the map all but linear if none does. Should whitening add more than DN
            removes, it only centres and scales the columns.
            "optimal" is the best under the fitted
            model, and stands in for "auto" when `use_model` gets no rows.
            "ml" is the model's own α, as in Lyu's paper, which adds dependence in low dimension.
            A number is taken as it is, in whitened units. For a Gaussian, which has nothing to
            remove, the last two names give a constant so large that the map is all but linear.
        whiten: Centre the rows and whiten them symmetrically (ZCA) by the fitted shape. If False,
            w is the row itself, and the model is an isotropic t about 0.
        n_jobs: The number of threads.

    Of the attributes, only `alpha_` can be set. `use_model` replaces the others together.

    Attributes:
        model_: The fitted `MultivariateT`. It is None only if `whiten=False` and a number for
            `alpha` make it needless, and the rows admit no fit.
        alpha_: The constant in use.
        mean_: The centre that is subtracted.
        whitening_: The matrix for which w = (x − mean_) @ whitening_, or None.
        colouring_: Its inverse, or None.
        whitening_log_det_: Its log determinant, within the model's span.
        rank_: The dimension of that span.
    """

    # `set_output` wraps only a class's own `transform`.
    def transform(self, X: ArrayLike, return_divisors: bool = False) -> Any:
        """Normalize the rows.

        Args:
            X: The rows.
            return_divisors: Also give each row's √(c + w′w), with which `inverse_transform` keeps
                every digit however far out the row is.
        """
        return super().transform(X, return_divisors)


class RadialGaussianization(_Estimator, Gaussianization):
    """Keep each whitened row's direction, and give it the length that it would have if Gaussian.

    Under the fitted t model the result is a standard Gaussian, with no dependence left. That makes
    it the yardstick for divisive normalization.

    Args:
        radii: Where a length's rank comes from: the fitted "model", or the "data" themselves.
            The data's own radii remove more from real signals, whose tails are not a t's.
        whiten: Centre the rows and whiten them symmetrically (ZCA) by the fitted shape. If False,
            the model is an isotropic t about 0.
        n_jobs: The number of threads.

    Attributes:
        model_: The fitted `MultivariateT`. The attributes of the whitening are those of
            `DivisiveNormalization`.
    """

    def transform(self, X: ArrayLike) -> Floats:
        """Gaussianize the rows."""
        return super().transform(X)
