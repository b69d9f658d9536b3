"""The shape matrix of a t model, factored for distances, samples and whitening.

Everything is done on the correlations, so the columns' units never matter.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack, norm, qr

from entroscale._core.arrays import read_only
from entroscale._core.blas import serial_blas
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_floats, check_finite
from entroscale.radial._checks import as_positive
from entroscale.radial._gaps import Gaps
from entroscale.radial._products import Lengths, Projection, over_blocks

Measure: TypeAlias = Callable[[Array], Floats]

_EPSILON = float(np.finfo(np.float64).eps)
_MOST_ROWS_FOR_SVD = 1024


def flatness(dtype: Any) -> float:
    """Give the share of a column's variance at which what others leave of it is only rounding."""
    return 1e-9 if dtype == np.float32 else 1e-12


def independent_columns(matrix: Floats, tolerance: float) -> Array:
    """Pick columns that vary, and that each keep over `tolerance` of their variance."""
    varying = np.flatnonzero(matrix.diagonal() > 0)
    if len(varying) == 0:
        return varying
    scales = np.sqrt(matrix.diagonal()[varying])
    correlation = matrix[varying][:, varying] / scales / scales[:, None]
    _, pivots, rank, _ = lapack.dpstrf(correlation, tol=tolerance, lower=True)
    return np.sort(varying[pivots[:rank] - 1])


def inverse_factor(matrix: Floats) -> tuple[Floats, Floats]:
    """Give a Cholesky factor L, and the transpose of its inverse, by which rows are whitened."""
    factor, failure = lapack.dpotrf(matrix, lower=True)
    if failure:
        raise np.linalg.LinAlgError("shape must be positive semi-definite")
    return factor, lapack.dtrtri(factor, lower=True)[0].T


def full_rank_factors(matrix: Floats, tolerance: float) -> tuple[Floats, Floats, Floats] | None:
    """Give `inverse_factor`, and each column's variance given all the others.

    Give None if any of those is below `tolerance` of the column's own variance.
    """
    try:
        factor, whitener = inverse_factor(matrix)
    except np.linalg.LinAlgError:
        return None
    variances = 1 / np.einsum("ij,ij->i", whitener, whitener)
    is_full = (variances > tolerance * matrix.diagonal()).all()
    return (factor, whitener, variances) if is_full else None


class Sphere:
    """A multiple of the identity, which is never written out unless asked for."""

    is_isotropic = True

    def __init__(self, variance: float, dim: int) -> None:
        self.unit = variance
        self.dim = self.rank = dim
        self.variances = np.full(dim, variance)
        self.log_det = dim * math.log(variance)

    @property
    def matrix(self) -> Floats:
        return read_only(np.diag(self.variances))

    def measure(self, centre: Floats) -> Measure:
        """Give the function from rows to their squared Mahalanobis radii."""
        return Lengths(centre, self.unit**-0.5)

    def colour(self, white: Floats, out: Floats) -> None:
        """Give this shape to rows whose shape is the identity."""
        np.multiply(white, math.sqrt(self.unit), out=out)

    def is_outside(self, rows: Array, centre: Floats, radii: Floats, n_jobs: int | None) -> Array:
        """Tell which rows leave the span, which is the whole space."""
        return np.zeros(len(rows), bool)

    def spread(self, weights: Floats) -> float:
        """Give the scale of a weighted sum of the columns."""
        return math.sqrt(self.unit) * float(norm(weights))

    def correlation(self) -> float:
        """Give the multi-information of a Gaussian with this shape."""
        return 0.0

    def part(self, dims: Array) -> float:
        """Give the shape of some dimensions."""
        return self.unit

    def given(self, known: Array, rest: Array, offsets: Floats) -> tuple[float, float]:
        """Give the shift and the shape of `rest`, on which `known` have no bearing."""
        return 0.0, self.unit

    def complete(self, gaps: Gaps, centre: Floats, _: int | None) -> tuple[Floats, Array, Floats]:
        """Give rows with their gaps filled, and the rank and log determinant of the rest."""
        rows = np.where(gaps.is_missing, centre, gaps.rows)
        return rows, gaps.dims, gaps.dims * math.log(self.unit)

    def symmetric_roots(self) -> tuple[Floats, Floats]:
        """Give the matrices that whiten rows symmetrically, and that undo it."""
        return np.diag(self.variances**-0.5), np.diag(self.variances**0.5)


class Ellipsoid:
    """A positive semi-definite matrix. If it is singular, the model lives in its span.

    Attributes:
        basis: Columns that determine the others.
        factor: F, of shape (dim, rank), with F F′ the matrix.
        whitener: P, of the same shape, with P′F the identity.
        log_det: The sum of the logarithms of the eigenvalues that are not 0.
    """

    is_isotropic = False
    unit = 1.0

    def __init__(self, matrix: Floats) -> None:
        self.matrix = read_only(matrix)
        self.dim = len(matrix)
        self.variances = matrix.diagonal().copy()
        self.basis = np.arange(self.dim)
        tolerance = max(1e-14, 4 * self.dim * _EPSILON)
        # Limiting BLAS would take longer than factoring a small matrix, which it never threads.
        with serial_blas() if self.dim > 24 else nullcontext():
            if factors := full_rank_factors(matrix, tolerance):
                self.factor, self.whitener, _ = factors
                self.log_det = 2 * float(np.log(self.factor.diagonal()).sum())
            else:
                self._factor_in_span(tolerance)
        self.rank = len(self.basis)

    def _factor_in_span(self, tolerance: float) -> None:
        self.basis = basis = independent_columns(self.matrix, tolerance)
        if len(basis) == 0 or self.variances.min() < 0:
            raise ValueError("shape must be positive semi-definite, and not all 0")
        self._others = others = np.delete(np.arange(self.dim), basis)
        factor, whitener = inverse_factor(self.matrix[basis][:, basis])
        self.factor, self.whitener = np.zeros((2, self.dim, len(basis)))
        self.factor[basis], self.whitener[basis] = factor, whitener
        self.factor[others] = self.matrix[others] @ self.whitener
        scales = np.sqrt(self.variances)
        unexplained = self.matrix[others] - self.factor[others] @ self.factor.T
        if (abs(unexplained) > 1e-8 * np.outer(scales[others], scales)).any():
            raise ValueError("shape must be positive semi-definite")
        slopes = self.whitener @ self.factor[others].T
        stretch = np.log1p(np.linalg.svd(slopes, compute_uv=False) ** 2).sum()
        self.log_det = float(2 * np.log(factor.diagonal()).sum() + stretch)
        # A centred row times this is what the basis fails to predict of the other columns.
        self._departure = -slopes
        self._departure[others, np.arange(len(others))] = 1

    def measure(self, centre: Floats) -> Measure:
        """Give the function from rows to their squared Mahalanobis radii, within the span."""
        return Projection(centre, self.whitener)

    def is_outside(self, rows: Array, centre: Floats, radii: Floats, n_jobs: int | None) -> Array:
        """Tell which rows leave the span of a singular shape by more than rounding."""
        depart = Projection(centre, self._departure)
        allowed = 10 * np.sqrt(flatness(rows.dtype) * self.variances[self._others])
        rounding = 8 * np.finfo(rows.dtype).eps * abs(centre[self._others])

        def work(part: slice) -> Array:
            departures = np.empty((len(radii[part]), len(allowed)))
            depart(rows[part], departures)
            limits = np.outer(1 + np.sqrt(radii[part]), allowed) + rounding
            return np.asarray((abs(departures) > limits).any(axis=1))

        return np.concatenate(over_blocks(work, rows, n_jobs))

    @cached_property
    def _colouring(self) -> Projection:
        return Projection(np.zeros(self.rank), self.factor.T)

    def colour(self, white: Floats, out: Floats) -> None:
        """Give this shape to rows, of `rank` columns, whose shape is the identity."""
        self._colouring(white, out)

    def spread(self, weights: Floats) -> float:
        """Give the scale of a weighted sum of the columns."""
        return float(norm(weights @ self.factor))

    def correlation(self) -> float:
        """Give the multi-information of a Gaussian with this shape, over the basis."""
        # Each term is −log(1 − R²), for a column and those before it, in its accurate form.
        factor = self.factor[self.basis]
        explained = np.square(np.tril(factor, -1) / factor.diagonal()[:, None]).sum(axis=1)
        return float(np.log1p(explained).sum()) / 2

    def part(self, dims: Array) -> Floats:
        """Give the shape of some dimensions."""
        return np.asarray(self.matrix[np.ix_(dims, dims)])

    def given(self, known: Array, rest: Array, offsets: Floats) -> tuple[Floats, Floats]:
        """Give the shift and the shape of `rest` for a Gaussian whose `known` are at `offsets`."""
        with serial_blas():
            whitener = Ellipsoid(self.part(known)).whitener
            directions = whitener.T @ self.factor[known]
            loadings = self.factor[rest] @ directions.T
            # Projecting the factor keeps the result positive, as a difference of shapes would not.
            left = self.factor[rest] - loadings @ directions
            left[np.square(left).sum(axis=1) < 1e-18 * self.variances[rest]] = 0
            if not left.any():
                raise ValueError("these dimensions determine all the others, which have no spread")
            return loadings @ (offsets @ whitener), left @ left.T

    def complete(
        self, gaps: Gaps, centre: Floats, n_jobs: int | None
    ) -> tuple[Floats, Array, Floats]:
        """Give rows with their gaps filled, and the rank and log determinant of the rest."""
        if self.rank == self.dim:
            rows, log_dets, _ = gaps.complete(centre, self.whitener, n_jobs)
            return rows, gaps.dims, log_dets + self.log_det
        # A singular shape has no inverse, so each pattern of gaps needs factors of its own.
        rows = np.where(gaps.is_missing, centre, gaps.rows)
        ranks, log_dets = np.zeros(len(rows), np.intp), np.zeros(len(rows))
        for numbers in gaps.patterns():
            is_missing = gaps.is_missing[numbers[0]]
            seen, unseen = np.flatnonzero(~is_missing), np.flatnonzero(is_missing)
            if self.variances[seen].any():
                part = Ellipsoid(self.part(seen))
                white = (rows[np.ix_(numbers, seen)] - centre[seen]) @ part.whitener
                loadings = part.whitener.T @ self.matrix[np.ix_(seen, unseen)]
                rows[np.ix_(numbers, unseen)] += white @ loadings
                ranks[numbers], log_dets[numbers] = part.rank, part.log_det
        return rows, ranks, log_dets

    def symmetric_roots(self) -> tuple[Floats, Floats]:
        """Give the matrices that whiten rows symmetrically (ZCA), and that undo it.

        They are the Cholesky factors turned by a rotation, so each undoes the other however the
        columns are scaled. A row's part outside the span is sent to the span's complement.
        """
        scales = np.sqrt(self.variances)
        varying = np.flatnonzero(scales)
        whitener, factor = self.whitener[varying], self.factor[varying]
        with serial_blas():
            rotation = _polar_rotation(factor, scales[varying])
            if len(varying) > self.rank:
                is_dependent = scales[self._others] > 0
                dependent = self._others[is_dependent]
                axes = np.eye(self.dim)[varying][:, dependent]
                departure = self._departure[varying][:, is_dependent] / scales[dependent]
                complement = np.linalg.qr(np.hstack([rotation, axes]))[0][:, self.rank :]
                rotation = np.hstack([rotation, complement])
                whitener = np.hstack([whitener, departure])
                factor = np.hstack([factor, axes * scales[dependent]])
            whitening, colouring = np.eye(self.dim) / scales.max(), np.eye(self.dim) * scales.max()
            whitening[np.ix_(varying, varying)] = whitener @ rotation.T
            colouring[np.ix_(varying, varying)] = rotation @ factor.T
        return whitening, colouring


Shape: TypeAlias = Sphere | Ellipsoid


def as_shape(shape: ArrayLike, dim: int) -> Shape:
    """Check and factor a symmetric matrix, or a number for that multiple of the identity."""
    matrix = as_floats(shape, "shape").astype(np.float64, copy=False)
    if matrix.size == 1 and (matrix.ndim == 0 or dim == 1):
        return Sphere(as_positive(matrix.item(), "shape"), dim)
    if matrix.shape != (dim, dim):
        raise ValueError(f"shape must be a number or {dim}×{dim} like loc, not {matrix.shape}")
    check_finite(matrix, "shape")
    if (matrix == matrix.T).all():
        matrix = matrix.copy()
    else:
        scales = np.sqrt(abs(matrix.diagonal()))
        if (abs(matrix - matrix.T) > 1e-6 * scales * scales[:, None]).any():
            raise ValueError("shape must be symmetric")
        matrix = (matrix + matrix.T) / 2
    variance = float(matrix[0, 0])
    if variance > 0 and np.count_nonzero(matrix) == dim and (matrix.diagonal() == variance).all():
        return Sphere(variance, dim)
    return Ellipsoid(matrix)


def _polar_rotation(factor: Floats, scales: Floats) -> Floats:
    """Give the Q with orthonormal columns for which F Q′ is symmetric. F's rows have `scales`."""
    is_graded = scales.max() > 1e3 * scales.min()
    # An SVD loses small rows beside large ones, and is one long call that Ctrl-C cannot stop.
    if not is_graded and len(factor) <= _MOST_ROWS_FOR_SVD:
        left, _, right = np.linalg.svd(factor, full_matrices=False)
        return np.asarray(left @ right)
    if factor.shape[0] == factor.shape[1]:
        return _newton_polar(factor)
    # With the rows sorted and the columns pivoted, QR keeps each row's digits.
    order, rotation = np.argsort(-scales), np.empty_like(factor)
    basis, triangle, *pivots = qr(factor[order], mode="economic", pivoting=is_graded)
    square = triangle[:, np.argsort(pivots[0])] if is_graded else triangle
    rotation[order] = basis @ _newton_polar(square)
    return rotation


def _newton_polar(square: Floats) -> Floats:
    """Average a matrix with its inverse transpose, scaled to the same norm, until it is one."""
    change = math.inf  # SciPy's norm of a vector cannot overflow, as NumPy's would.
    while change > 1e-8:  # The next change would be its square.
        inverse = np.linalg.inv(square.T)
        balance = math.sqrt(norm(inverse.ravel())) / math.sqrt(norm(square.ravel()))
        square, inverse = square * balance, inverse / balance
        change = norm((square - inverse).ravel())
        square = (square + inverse) / 2
    return square
