"""Dependence measured on data, in nats."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from entroscale._core.blas import serial_blas
from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_rows, check_shape
from entroscale.radial._checks import by_name
from entroscale.radial._copula import copula_information
from entroscale.radial._divisive import Divisive
from entroscale.radial._gaussianization import Gaussianization
from entroscale.radial._products import Projection, over_blocks
from entroscale.radial._quantization import without_ties
from entroscale.radial._span import Span, require_more_rows_than_columns
from entroscale.radial._student import MultivariateT
from entroscale.radial._ties import without_copies
from entroscale.radial._transformer import RadialTransformer

_WINDOW = 3  # Wider spacings are biased on heavy tails.


def multi_information(X: ArrayLike, *, n_jobs: int | None = -1) -> float:
    """Give a lower bound on the dependence among the columns: zero does not show independence.

    It is the mean log density, in nats, of a t copula fitted to the ranks, less its small-sample
    bias. That is tight for t or Gaussian data under any change of each column's scale, however
    nonlinear, and blind to such dependence as a parabola's. Ties are broken at random with a fixed
    seed. Constant columns are set aside, and so are copies of rows in finely measured data.

    Raises:
        ValueError: Some columns are linearly dependent, so that the answer is infinite.
    """
    rows = without_copies(as_rows(X), n_jobs)
    varying = _varying_columns(rows, n_jobs)
    if len(varying) < 2:
        return 0.0
    with serial_blas():
        return max(copula_information(_columns(rows, varying), n_jobs), 0.0)


def dependence_reduction(X: ArrayLike, fitted_transform: Any, *, n_jobs: int | None = -1) -> float:
    """Measure the multi-information, in nats, that an invertible transform removes from `X`.

    This is Σ H(xₖ) − Σ H(yₖ) + E log |det J|, which takes only entropies in one dimension and
    assumes no model. It is negative if the transform adds dependence. Quantized columns are
    dithered by one step with a fixed seed, and a clipped value or an exact 0 among finely measured
    ones until it is no denser than they are. Constant columns are set aside, and so are copies of
    rows in finely measured data.

    Args:
        X: The rows.
        fitted_transform: Anything with the methods `transform` and `log_det_jacobian`.
        n_jobs: The number of threads.

    Raises:
        ValueError: Some columns are linearly dependent, so that their dependence is infinite.
    """
    if not all(hasattr(fitted_transform, name) for name in ("transform", "log_det_jacobian")):
        raise ValueError("fitted_transform must have the methods transform and log_det_jacobian")
    if is_ours := isinstance(fitted_transform, RadialTransformer):
        X = fitted_transform.checked_table(X)
    rows = without_copies(as_rows(X), n_jobs)
    varying = _varying_columns(rows, n_jobs)
    if is_ours and fitted_transform.rank_ != len(varying):
        raise ValueError(
            f"the transform acts in {fitted_transform.rank_} dimensions, but {len(varying)} "
            "columns of X vary: drop the constant or dependent columns, and fit it again"
        )
    rows = without_ties(rows, n_jobs)
    table = _like(X, rows)
    outputs = as_rows(fitted_transform.transform(table), "the transform's result")
    if outputs.shape != rows.shape:
        raise ValueError("fitted_transform must keep the number of columns")
    log_det = float(np.mean(fitted_transform.log_det_jacobian(table)))
    return _entropies(rows, varying, n_jobs) - _entropies(outputs, varying, n_jobs) + log_det


@dataclass(frozen=True)
class Comparison:
    """The dependence that each transform removes from some rows, in nats, whitening included.

    Attributes:
        model: The t model behind all four.
        whitening: Symmetric (ZCA) whitening alone.
        paper: Divisive normalization at the model's own α.
        optimal: Divisive normalization at the best constant.
        gaussianization: Radial Gaussianization.
    """

    model: MultivariateT
    whitening: float
    paper: float
    optimal: float
    gaussianization: float


def compare_transforms(
    X: ArrayLike, model: MultivariateT | None = None, *, n_jobs: int | None = -1
) -> Comparison:
    """Measure `dependence_reduction` for whitening, for both constants of DN, and for RG.

    Args:
        X: The rows.
        model: The model to whiten and normalize by. By default it is fitted to `X`.
        n_jobs: The number of threads.
    """
    rows = without_copies(as_rows(by_name(X, model.feature_names) if model else X), n_jobs)
    varying = _varying_columns(rows, n_jobs)
    model = model or MultivariateT.fit(X, n_jobs=n_jobs)
    if (model.dim, model.rank) != (rows.shape[1], len(varying)):
        raise ValueError(
            f"the model has {model.dim} columns, of which {model.rank} vary freely, "
            f"but X has {rows.shape[1]} and {len(varying)}"
        )
    rows = without_ties(rows, n_jobs)
    matrix, _, log_det = model.whitening()
    whiten, outputs = Projection(model.loc, matrix), np.empty((len(rows), len(varying)))
    before = _entropies(rows, varying, n_jobs) + log_det

    def removed_by(transformer: Divisive | Gaussianization | None) -> float:
        # Whitening each time spares a second copy of the data.
        def fill(part: slice) -> float:
            white = np.empty(rows[part].shape)
            whiten(rows[part], white)
            white = _columns(white, varying)
            outputs[part] = transformer.transform(white) if transformer else white
            return float(transformer.log_det_jacobian(white).sum()) if transformer else 0.0

        mean_log_det = sum(over_blocks(fill, rows, n_jobs)) / len(rows)
        return before - _entropies(outputs, np.arange(len(varying)), n_jobs) + mean_log_det

    white_model = MultivariateT(np.zeros(model.rank), 1.0, model.df)
    transformers = (
        Divisive("ml", whiten=False, n_jobs=1),
        Divisive("optimal", whiten=False, n_jobs=1),
        Gaussianization(whiten=False, n_jobs=1),
    )
    removed = [removed_by(None), *(removed_by(t.use_model(white_model)) for t in transformers)]
    return Comparison(model, *removed)


def _columns(rows: Array, chosen: Array) -> Array:
    return rows if len(chosen) == rows.shape[1] else rows.take(chosen, axis=1)


def _like(X: Any, rows: Array) -> Any:
    """Give the rows a data frame's column names, which a fitted transformer will look for."""
    if not hasattr(X, "columns"):
        return rows
    return type(X)(dict(zip(X.columns, rows.T, strict=True)))


def _varying_columns(rows: Array, n_jobs: int | None) -> Array:
    with serial_blas():
        require_more_rows_than_columns(*rows.shape)
        span = Span.of(rows, n_jobs)
    varying = np.flatnonzero(span.scatter.diagonal() > 0)
    if len(dependent := np.setdiff1d(varying, span.basis)):
        raise ValueError(
            f"column(s) {', '.join(map(str, dependent[:10]))} of X (counted from 0) are linearly "
            "dependent on the others, so the dependence is infinite: drop them. For patches, "
            "dither the pixels, remove each patch's mean, and drop one column"
        )
    return varying


def _entropies(rows: Array, columns: Array, n_jobs: int | None) -> float:
    """Sum the columns' entropies, estimated from the spacings of their sorted values."""
    check_shape(rows.shape, "X", min_rows=_WINDOW + 1)
    n = len(rows)

    def work(start: int, stop: int) -> float:
        ordered: Floats = np.ascontiguousarray(rows.T[columns[start:stop]], np.float64)
        ordered.sort()
        spacings = ordered[:, _WINDOW:] - ordered[:, :-_WINDOW]
        if not spacings.all():  # Far values can round to one float.
            np.maximum(spacings, abs(np.spacing(ordered[:, _WINDOW:])), out=spacings)
        return float(np.log(spacings, out=spacings).sum())

    total = sum(map_blocks(work, len(columns), max(1, (1 << 18) // n), n_jobs))
    correction = float(special.digamma(n + 1) - special.digamma(_WINDOW))
    return total / (n - _WINDOW) + len(columns) * correction
