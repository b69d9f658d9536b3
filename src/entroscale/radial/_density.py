"""The t model's parameters, and what it says of single points, which may have gaps."""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.arrays import read_only
from entroscale._core.blas import serial_blas
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_floats, column_names
from entroscale.radial._checks import (
    are_finite,
    as_points,
    as_tail_weight,
    by_name,
    check_lengths,
    labelled_like,
)
from entroscale.radial._gaps import Gaps
from entroscale.radial._products import all_lengths
from entroscale.radial._sampling import Seed, draw
from entroscale.radial._shape import as_shape
from entroscale.radial._special import t_log_falloff, t_log_peak, t_log_peaks


class Measured(NamedTuple):
    """Rows as a model sees them. Without gaps, `dims` and `log_peaks` are single numbers.

    Attributes:
        rows: The rows, with each gap at its conditional centre.
        radii: The squared Mahalanobis radius of each row's observed cells.
        dims: The dimension of the span of those cells.
        log_peaks: Their log density at the centre.
    """

    rows: Array
    radii: Floats
    dims: Array | int
    log_peaks: Floats | float


class Density:
    """The base of `MultivariateT`, which describes the arguments."""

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
        """Give the log density at each point. With gaps, it is that of the observed cells."""
        rows, layout = as_points(by_name(X, self._names), self.dim)
        measured = self._measured(rows, n_jobs)
        densities = self._log_densities(measured)
        if self.rank < self.dim:
            is_outside = self._shape.is_outside(measured.rows, self._loc, measured.radii, n_jobs)
            densities[is_outside] = -math.inf
        return densities.reshape(layout)[()]

    def _log_densities(self, measured: Measured) -> Floats:
        """Give the log densities, of which rows outside the span keep that of their part within."""
        rows, radii, dims, log_peaks = measured
        densities = t_log_falloff(radii, self._df, dims)
        if len(rows) and not math.isfinite(densities[densities.argmin()]):
            far = ~np.isfinite(densities)
            densities[far] = self._far_falloff(rows[far], np.broadcast_to(dims, far.shape)[far])
        densities += log_peaks
        return densities

    def _far_falloff(self, rows: Array, dims: Array) -> Floats | float:
        """Work in logarithms, for rows whose squared radius overflows."""
        if self._df == math.inf:
            return -math.inf
        halves = rows / 2 - self._loc / 2
        sizes = abs(halves).max(axis=1)
        radii = self._shape.measure(np.zeros(self.dim))(halves / sizes[:, None])
        logarithms = np.log(radii) + 2 * np.log(sizes) + (math.log(4) - math.log(self._df))
        return np.asarray(logarithms * (-(self._df + dims) / 2))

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

    def mahalanobis(self, X: ArrayLike) -> Floats:
        """Give each point's squared Mahalanobis distance under the shape, from its observed cells.

        It is squared, as scikit-learn's is. Over d, it follows the F distribution with d and df.
        """
        measured, layout = self._points(X)
        return measured.radii.reshape(layout)[()]

    def impute(self, X: ArrayLike) -> Floats:
        """Fill each NaN with its conditional mean, given the rest of its point, in a copy of X.

        A pandas frame or series comes back as one, with its own labels in its own order.
        """
        ordered = by_name(X, self._names)
        measured, _ = self._points(ordered)
        return labelled_like(X, ordered, measured.rows)

    def _points(self, X: ArrayLike) -> tuple[Measured, tuple[int, ...]]:
        """Measure points whose radii must be finite, and give the shape of one result for each."""
        rows, layout = as_points(by_name(X, self._names), self.dim)
        measured = self._measured(rows, -1)
        check_lengths(measured.radii, measured.rows)
        return measured, layout

    def _measured(self, rows: Array, n_jobs: int | None) -> Measured:
        radii = all_lengths(self._measure, rows, n_jobs)
        if are_finite(radii) or not (gaps := Gaps(rows)).is_missing.any():
            return Measured(rows, radii, self.rank, self._log_peak)
        with serial_blas():
            rows, dims, log_dets = self._shape.complete(gaps, self._loc, n_jobs)
        radii = all_lengths(self._measure, rows, n_jobs)
        return Measured(rows, radii, dims, t_log_peaks(self._df, dims) - log_dets / 2)
