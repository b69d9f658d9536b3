"""The multivariate t model."""

import copy
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.arrays import read_only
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
    as_dims,
    as_points,
    as_positive,
    as_tail_weight,
    by_name,
    checked_lengths,
)
from entroscale.radial._fit import fit_general, fit_spherical
from entroscale.radial._products import all_lengths
from entroscale.radial._report import FitReport
from entroscale.radial._sampling import Seed, draw
from entroscale.radial._shape import as_shape
from entroscale.radial._special import t_entropy, t_log_falloff, t_log_peak, t_multi_information

_ESTIMATOR_OFFSETS = {"map": 2, "mean": -2, "inverse_mean": 0}


class MultivariateT:
    """The multivariate t distribution: a Gaussian whose variance is scaled by a hidden z.

    A point is `loc + √z · g`, where g is Gaussian and z is inverse-gamma. If the shape is a
    multiple of the identity, the model is isotropic, g is standard and z has the data's squared
    units, as in Lyu's paper. Otherwise g has the shape as its covariance, and z has no units.

    Points lie along the last axis of an array, and a single point gives a single number. If the
    model was fitted to a data frame, or its shape is one, later frames are matched to it by name.

    Args:
        loc: The centre, of length d.
        shape: A positive semi-definite d×d matrix, or a number for that multiple of the identity.
            If it is singular, the density is that within its span, and 0 outside.
        df: The degrees of freedom, from 1e-100 up. With `inf` the model is a Gaussian.

    Attributes:
        report: For a fitted model, what was left out or dithered. Otherwise None.
    """

    def __init__(self, loc: ArrayLike, shape: ArrayLike, df: float) -> None:
        self._names = column_names(shape)
        centre = np.array(as_floats(by_name(loc, self._names, "loc"), "loc"), np.float64, ndmin=1)
        if centre.ndim != 1 or centre.size == 0 or not np.isfinite(centre).all():
            raise ValueError("loc must be a vector of finite numbers")
        self._loc = centre
        self._shape = as_shape(shape, len(centre))
        self._df = as_tail_weight(df, "df", allow_inf=True)
        self._measure = self._shape.measure(centre)
        self._log_peak = t_log_peak(self._df, self.rank) - self._shape.log_det / 2
        self.report: FitReport | None = None

    @classmethod
    def isotropic(cls, alpha: float, beta: float, dim: int) -> Self:
        """Give the paper's model about 0, whose density is proportional to (α + x′x)^(−β − d/2)."""
        df = 2 * as_positive(beta, "beta")
        return cls(np.zeros(as_count(dim, "dim")), as_positive(alpha, "alpha") / df, df)

    @classmethod
    def fit(cls, X: ArrayLike, *, n_jobs: int | None = -1) -> Self:
        """Fit the location, the shape and df together by maximum likelihood.

        df may come out below 1, or as `inf` if the tails are no heavier than a Gaussian's.
        Constant or linearly dependent columns give a singular shape. A spike of repeated rows is
        left out. If the fit would collapse, quantized columns are dithered, or for a handful of
        rows df is held fixed. Each of those gives a `FitWarning`, and is recorded in `report`.

        Raises:
            ValueError: There are no more rows than columns, or the fit collapses all the same.
        """
        return cls._fitted(*fit_general(_as_sample(X), n_jobs), column_names(X))

    @classmethod
    def fit_isotropic(cls, X: ArrayLike, *, tied: bool = True, n_jobs: int | None = -1) -> Self:
        """Fit an isotropic model about 0.

        Args:
            X: The rows.
            tied: Hold α = 2(β − 1), as §5 of the paper does. The rows must then be centred and
                whitened already, and β cannot go below 1. If False, α and β are both free.
            n_jobs: The number of threads.
        """
        return cls._fitted(*fit_spherical(_as_sample(X), tied, n_jobs), column_names(X))

    @classmethod
    def _fitted(cls, estimate: Estimate, report: FitReport, names: list[str] | None) -> Self:
        model = cls(estimate.loc, estimate.shape, estimate.df)
        model.report, model._names = report, names
        return model

    def with_names(self, names: Sequence[str] | None) -> Self:
        """Give the same model with these names for its columns, or with none."""
        if names is not None and len(names) != self.dim:
            raise ValueError(f"the model has {self.dim} columns, but there are {len(names)} names")
        named = copy.copy(self)
        named._names = None if names is None else list(map(str, names))
        return named

    @property
    def loc(self) -> Floats:
        """The centre."""
        return read_only(self._loc)

    @property
    def shape(self) -> Floats:
        """The shape matrix, as in SciPy."""
        return read_only(self._shape.matrix)

    @property
    def feature_names(self) -> list[str] | None:
        """The names of the columns, if they had any."""
        return None if self._names is None else list(self._names)

    @property
    def df(self) -> float:
        """The degrees of freedom."""
        return self._df

    @property
    def dim(self) -> int:
        """The number of columns."""
        return self._shape.dim

    @property
    def rank(self) -> int:
        """The dimension of the span in which the model lives."""
        return self._shape.rank

    @property
    def beta(self) -> float:
        """The paper's β, which is df/2."""
        return self._df / 2

    @property
    def is_isotropic(self) -> bool:
        """Whether the shape is a multiple of the identity."""
        return self._shape.is_isotropic

    @property
    def alpha(self) -> float:
        """The paper's α, which is df times the shape. Only an isotropic model has one."""
        if not self.is_isotropic:
            raise AttributeError("only an isotropic model has alpha; after whitening it equals df")
        return self._df * self.scale_unit

    @property
    def scale_unit(self) -> float:
        """The hidden scale's unit: an isotropic model's shape, as a number, and otherwise 1."""
        return self._shape.unit

    def logpdf(self, X: ArrayLike, *, n_jobs: int | None = -1) -> Floats:
        """Give the log density at each point."""
        rows, layout = as_points(by_name(X, self._names), self.dim)
        radii = all_lengths(self._measure, rows, n_jobs)
        densities = t_log_falloff(radii, self._df, self.rank)
        if len(rows) and not math.isfinite(densities[densities.argmin()]):
            check_finite(rows, "X")
            far = ~np.isfinite(densities)
            densities[far] = self._far_falloff(rows[far])
        densities += self._log_peak
        if self.rank < self.dim:
            densities[self._shape.is_outside(rows, self._loc, radii, n_jobs)] = -math.inf
        return densities.reshape(layout)[()]

    def _far_falloff(self, rows: Array) -> Floats | float:
        """Work in logarithms, for rows whose squared radius overflows."""
        if self._df == math.inf:
            return -math.inf
        halves = rows / 2 - self._loc / 2
        sizes = abs(halves).max(axis=1)
        radii = self._shape.measure(np.zeros(self.dim))(halves / sizes[:, None])
        logarithms = np.log(radii) + 2 * np.log(sizes) + (math.log(4) - math.log(self._df))
        return np.asarray(logarithms * (-(self._df + self.rank) / 2))

    def pdf(self, X: ArrayLike, *, n_jobs: int | None = -1) -> Floats:
        """Give the density at each point."""
        return np.exp(self.logpdf(X, n_jobs=n_jobs))

    def rvs(
        self, size: int | tuple[int, ...] = 1, random_state: Seed = None, *, n_jobs: int | None = -1
    ) -> Floats:
        """Draw points as a Gaussian scale mixture (Fact 3), in an array of shape (size, dim)."""

        def fill(generator: np.random.Generator, points: Floats) -> None:
            self._shape.colour(generator.standard_normal((len(points), self.rank)), points)
            if self._df < math.inf:
                gammas = generator.standard_gamma(self.beta, (len(points), 1))
                # Near df = 0 some draws underflow, and would put their points at inf or NaN.
                points *= np.sqrt(self.beta / np.maximum(gammas, 1e-300))
            points += self._loc

        return draw(fill, size, self.dim, random_state, n_jobs)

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
        """Give the law of some dimensions (Fact 4)."""
        chosen = as_dims(dims, self.dim)
        return self._over(chosen, self._loc[chosen], self._shape.part(chosen), self._df)

    def conditional(self, dims: ArrayLike, values: ArrayLike) -> "MultivariateT":
        """Give the law of the other dimensions, when `dims` have `values`."""
        given = as_dims(dims, self.dim)
        rest = np.delete(np.arange(self.dim), given)
        known = self.marginal(given)
        point = as_floats(by_name(values, known.feature_names, "values"), "values").reshape(1, -1)
        if len(rest) == 0 or point.size != len(given):
            raise ValueError("give one value for each of dims, and leave at least one dimension")
        check_finite(point, "values")
        radius = known._radii(point)[0][0]
        if known.logpdf(point)[0] == -math.inf:
            raise ValueError("values lie outside the model's span, so nothing follows from them")
        growth = 1 if self._df == math.inf else (self._df + radius) / (self._df + known.rank)
        shift, shape = self._shape.given(given, rest, point[0] - self._loc[given])
        return self._over(rest, self._loc[rest] + shift, growth * shape, self._df + known.rank)

    def _over(self, dims: Array, loc: Floats, shape: ArrayLike, df: float) -> "MultivariateT":
        """Give a model of some of the dimensions, with their names."""
        names = None if self._names is None else [self._names[k] for k in dims]
        return MultivariateT(loc, shape, df).with_names(names)

    def conditional_variance(self, X: ArrayLike, dim: int) -> Floats:
        """Give the variance of one dimension given each point's others (Lemma 1).

        It is infinite unless df + d > 3.
        """
        rows, layout = as_points(by_name(X, self._names), self.dim)
        others = np.delete(np.arange(self.dim), as_dims([dim], self.dim))
        if len(others) == 0:
            raise ValueError("a model of one dimension has no others to condition on")
        at_centre = self.conditional(others, self._loc[others])
        radii, _ = self.marginal(others)._radii(rows.take(others, axis=1))
        variance = at_centre.cov()[0, 0] if at_centre.df > 2 else math.inf
        return (variance * (1 + radii / self._df)).reshape(layout)[()]

    def mixing_distribution(self) -> Any:
        """Give the law of the hidden scale z (Facts 2 and 3), as a frozen SciPy distribution."""
        return self._scale_distribution(self.beta, self.beta)

    def scale_posterior(self, X: ArrayLike) -> Any:
        """Give the law of z given each point (Lemma 2), as one frozen SciPy distribution."""
        radii, layout = self._radii(X)
        return self._scale_distribution(
            self.beta + self.rank / 2, self.beta + radii.reshape(layout) / 2
        )

    def _scale_distribution(self, order: float, scale: Floats | float) -> Any:
        from scipy import stats

        if self._df == math.inf:  # All the mass is at one value.
            return stats.rv_discrete(values=([0], [1.0]))(np.full(np.shape(scale), self.scale_unit))
        return stats.invgamma(order, scale=scale * self.scale_unit)

    def latent_scale(self, X: ArrayLike, estimator: str = "map") -> Floats:
        """Estimate each point's hidden scale z (Lemma 2).

        Args:
            X: The points.
            estimator: "map" for the posterior's mode, "mean" for its mean, which is infinite
                unless df + d > 2, or "inverse_mean" for 1 over the mean of 1/z.
        """
        check_choice(estimator, "estimator", _ESTIMATOR_OFFSETS)
        radii, layout = self._radii(X)
        divisor = 1 + (self.rank + _ESTIMATOR_OFFSETS[estimator]) / self._df
        factor = self.scale_unit / divisor if divisor > 0 else math.inf
        return (factor * (1 + radii / self._df)).reshape(layout)[()]

    def _radii(self, X: ArrayLike) -> tuple[Floats, tuple[int, ...]]:
        rows, layout = as_points(by_name(X, self._names), self.dim)
        return checked_lengths(self._measure, rows, -1), layout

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
