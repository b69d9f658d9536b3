"""The multivariate t model."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.state import State, stored_array, stored_names
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import (
    as_count,
    as_floats,
    as_rows,
    check_choice,
    check_finite,
    column_names,
)
from entroscale.radial._ascent import Estimate
from entroscale.radial._checks import (
    as_coefficients,
    as_df,
    as_dims,
    as_points,
    as_positive,
    as_shrinkage,
    by_name,
    point_by_name,
)
from entroscale.radial._density import Density
from entroscale.radial._fit import fit_general, fit_spherical
from entroscale.radial._report import FitReport
from entroscale.radial._special import t_entropy, t_multi_information
from entroscale.radial._training import TrainingRows

_ESTIMATOR_OFFSETS = {"map": 2, "mean": -2, "inverse_mean": 0}


class MultivariateT(Density):
    """The multivariate t distribution: a Gaussian whose variance is scaled by a hidden z.

    A point is `loc + √z · g`, where g is Gaussian and z is inverse-gamma. If the shape is a
    multiple of the identity, the model is isotropic, g is standard and z has the data's squared
    units, as in Lyu's paper. Otherwise g has the shape as its covariance, and z has no units.

    Points lie along the last axis of an array, and a single point gives a single number. If the
    model was fitted to a data frame, or its shape is one, later frames are matched to it by name.
    NaN is a missing cell, and a point with gaps is judged by the cells that it has.

    Args:
        loc: The centre, of length d.
        shape: A positive semi-definite d×d matrix, or a number for that multiple of the identity.
            If it is singular, the density is that within its span, and 0 outside.
        df: The degrees of freedom, from 1e-100 up. With `inf` the model is a Gaussian.

    Attributes:
        report: For a fitted model, what was left out, dithered or shrunk, and the standard error
            of df. Otherwise None.
    """

    report: FitReport | None = None

    @classmethod
    def isotropic(cls, alpha: float, beta: float, dim: int) -> Self:
        """Give the paper's model about 0, whose density is proportional to (α + x′x)^(−β − d/2)."""
        df = 2 * as_positive(beta, "beta")
        return cls(np.zeros(as_count(dim, "dim")), as_positive(alpha, "alpha") / df, df)

    @classmethod
    def fit(
        cls,
        X: ArrayLike,
        *,
        df: float | None = None,
        sample_weight: ArrayLike | None = None,
        shrinkage: float | str = "auto",
        n_jobs: int | None = -1,
    ) -> Self:
        """Fit the location, the shape and df together by maximum likelihood.

        df may come out below 1, or as `inf` if the tails are no heavier than a Gaussian's.
        Constant or linearly dependent columns give a singular shape. A spike of repeated rows is
        left out. If the fit would collapse, quantized columns are dithered, or for a handful of
        rows df is held fixed. Each of those gives a `FitWarning`, and is recorded in `report`.

        Args:
            X: The rows, in which NaN is a missing cell.
            df: A value at which to hold df.
            sample_weight: A weight for each row. Whole numbers count copies of their rows.
            shrinkage: The share, from 0 to 1, by which the shape's correlations shrink toward 0.
                "auto" is 0 from ten rows a column up. Below that, they shrink toward their mean,
                by the share under which left-out rows are likeliest. With any but 0, the columns
                may outnumber the rows.
            n_jobs: The number of threads.

        Raises:
            ValueError: The fit collapses all the same.
        """
        held, share = as_df(df), as_shrinkage(shrinkage)
        training = TrainingRows.of(_as_sample(X), sample_weight, n_jobs)
        return cls._of_estimate(*fit_general(training, held, share), column_names(X))

    @classmethod
    def fit_isotropic(cls, X: ArrayLike, *, tied: bool = True, n_jobs: int | None = -1) -> Self:
        """Fit an isotropic model about 0.

        Args:
            X: The rows.
            tied: Hold α = 2(β − 1), as §5 of the paper does. The rows must then be centred and
                whitened already, and β cannot go below 1. If False, α and β are both free.
            n_jobs: The number of threads.
        """
        return cls._of_estimate(*fit_spherical(_as_sample(X), tied, n_jobs), column_names(X))

    @classmethod
    def _of_estimate(cls, found: Estimate, report: FitReport, names: Sequence[str] | None) -> Self:
        model = cls(found.loc, found.shape, found.df).with_names(names)
        model.report = report
        return model

    def cov(self) -> Floats:
        """Give the covariance, which exists only if df > 2."""
        if self._df <= 2:
            raise ValueError(f"the covariance exists only for df > 2, and df is {self._df:.3g}")
        return self.shape / (1 - 2 / self._df)

    def entropy(self) -> float:
        """Give the differential entropy in nats (Fact 6)."""
        return t_entropy(self._df, self.rank) + self._shape.log_det / 2

    def multi_information(self) -> float:
        """Give the marginals' entropies less the joint one, in nats (Lemma 6).

        Constant columns do not count, and linearly dependent ones make it infinite.
        """
        variances = self._shape.variances[self._shape.variances > 0]
        if len(variances) > self.rank:
            return math.inf
        return t_multi_information(self.beta, self.rank) + self._shape.correlation()

    def marginal(self, dims: ArrayLike) -> "MultivariateT":
        """Give the law of some dimensions, chosen by number or by name (Fact 4)."""
        chosen = as_dims(dims, self.dim, self._names)
        return self._over(chosen, self._loc[chosen], self._shape.part(chosen), self._df)

    def project(self, weights: ArrayLike | Mapping[str, float]) -> Any:
        """Give the law of a weighted sum, such as a portfolio's return, as a frozen SciPy t.

        Args:
            weights: One for each column. A dictionary or a pandas series may name only some.
        """
        from scipy import stats

        vector = as_coefficients(weights, self.dim, self._names)
        if not (scale := self._shape.spread(vector)) > 0:
            raise ValueError("the sum with these weights is constant, so it has no t law")
        return stats.t(self._df, loc=float(vector @ self._loc), scale=scale)

    def cdf(self, X: ArrayLike) -> Floats:
        """Give the probability of lying at or below each point in every column. NaN is no limit.

        With several limits it is a quasi-Monte Carlo integral, which is the same at each call.
        """
        from entroscale.radial._probability import lower_orthant

        rows, layout = as_points(by_name(X, self._names), self.dim)
        found = [lower_orthant(row - self._loc, self.shape, self._df) for row in rows]
        return np.reshape(found, layout)[()]

    def conditional(self, dims: ArrayLike, values: ArrayLike) -> "MultivariateT":
        """Give the law of the other dimensions, when `dims` have `values`."""
        given = as_dims(dims, self.dim, self._names)
        rest = np.delete(np.arange(self.dim), given)
        known = self.marginal(given)
        ordered = point_by_name(values, known.feature_names, "values")
        point = as_floats(ordered, "values").reshape(1, -1)
        if len(rest) == 0 or point.size != len(given):
            raise ValueError("give one value for each of dims, and leave at least one dimension")
        check_finite(point, "values")
        radius = known.mahalanobis(point)[0]
        if known.logpdf(point)[0] == -math.inf:
            raise ValueError("values lie outside the model's span, so nothing follows from them")
        growth = 1 if self._df == math.inf else (self._df + radius) / (self._df + known.rank)
        shift, shape = self._shape.given(given, rest, point[0] - self._loc[given])
        return self._over(rest, self._loc[rest] + shift, growth * shape, self._df + known.rank)

    def _over(self, dims: Array, loc: Floats, shape: ArrayLike, df: float) -> "MultivariateT":
        """Give a model of some of the dimensions, with their names."""
        names = None if self._names is None else [self._names[k] for k in dims]
        return MultivariateT(loc, shape, df).with_names(names)

    def conditional_variance(self, X: ArrayLike, dim: int | str) -> Floats:
        """Give the variance of one dimension given each point's others (Lemma 1).

        It is infinite unless df + d > 3.
        """
        rows, layout = as_points(by_name(X, self._names), self.dim)
        others = np.delete(np.arange(self.dim), as_dims([dim], self.dim, self._names))
        if len(others) == 0:
            raise ValueError("a model of one dimension has no others to condition on")
        at_centre = self.conditional(others, self._loc[others])
        check_finite(known := rows.take(others, axis=1), "X")
        radii = self.marginal(others).mahalanobis(known)
        variance = at_centre.cov()[0, 0] if at_centre.df > 2 else math.inf
        return (variance * (1 + radii / self._df)).reshape(layout)[()]

    def mixing_distribution(self) -> Any:
        """Give the law of the hidden scale z (Facts 2 and 3), as a frozen SciPy distribution.

        At df = inf the scale is constant, and `pdf` raises a `ValueError` that says so.
        """
        return self._scale_distribution(self.beta, self.beta)

    def scale_posterior(self, X: ArrayLike) -> Any:
        """Give the law of z given each point (Lemma 2), as one frozen SciPy distribution."""
        (_, radii, dims, _), layout = self._points(X)
        order = self.beta + (np.reshape(dims, layout) if np.ndim(dims) else dims) / 2
        return self._scale_distribution(order, self.beta + radii.reshape(layout) / 2)

    def _scale_distribution(self, order: Floats | float, scale: Floats | float) -> Any:
        from scipy import stats

        from entroscale.radial._probability import ConstantScale

        if self._df == math.inf:
            return ConstantScale(0, 0, "constant")(np.full(np.shape(scale), self.scale_unit))
        return stats.invgamma(order, scale=scale * self.scale_unit)

    def latent_scale(self, X: ArrayLike, estimator: str = "map") -> Floats:
        """Estimate each point's hidden scale z (Lemma 2).

        Args:
            X: The points.
            estimator: "map" for the posterior's mode, "mean" for its mean, which is infinite
                unless df + d > 2, or "inverse_mean" for 1 over the mean of 1/z.
        """
        check_choice(estimator, "estimator", _ESTIMATOR_OFFSETS)
        (_, radii, dims, _), layout = self._points(X)
        divisor = np.maximum(1 + (dims + _ESTIMATOR_OFFSETS[estimator]) / self._df, 0)
        with np.errstate(divide="ignore"):
            factor = self.scale_unit / divisor
        return np.asarray(factor * (1 + radii / self._df)).reshape(layout)[()]

    def whitening(self) -> tuple[Floats, Floats, float]:
        """Give the symmetric (ZCA) whitening matrix, its inverse and its log determinant.

        `(X - loc) @ matrix` is isotropic with α = df. For a singular shape the matrix is still
        invertible, and the determinant is that within the span.
        """
        return *self._shape.symmetric_roots(), -self._shape.log_det / 2

    def to_state(self) -> State:
        """Give what `save` writes."""
        shape = np.array(self.scale_unit) if self.is_isotropic else self.shape
        state: State = {"loc": self._loc, "shape": shape, "df": np.array(self._df)}
        state["feature_names"] = self.feature_names
        return state if self.report is None else state | {"report": self.report.to_state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a model from what `load` read."""
        is_isotropic = np.ndim(state.get("shape", 0)) == 0
        model = cls(
            stored_array(state, "loc", "f", (None,)),
            stored_array(state, "shape", "f", () if is_isotropic else (None, None)),
            float(stored_array(state, "df", "f", ())),
        )
        if "report" in state:
            model.report = FitReport.from_state(state["report"], model.dim)
        model._names = stored_names(state, model.dim)
        return model

    def __repr__(self) -> str:
        rank = f", rank={self.rank}" if self.rank < self.dim else ""
        return f"MultivariateT(dim={self.dim}{rank}, df={self._df:.6g})"


def _as_sample(X: ArrayLike) -> Array:
    values = as_floats(X, "X")
    return as_rows(values[:, None] if values.ndim == 1 else values, finite=False)
