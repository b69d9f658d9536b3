"""Dependence measured on data, in nats."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.blas import serial_blas
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_rows
from entroscale.radial._centred import without_mean
from entroscale.radial._checks import by_name
from entroscale.radial._copies import distinct_rows
from entroscale.radial._copula import chance_information, copula_information
from entroscale.radial._divisive import Divisive
from entroscale.radial._entropy import marginal_entropies
from entroscale.radial._gaussianization import Gaussianization
from entroscale.radial._products import Projection, over_blocks
from entroscale.radial._quantization import without_ties
from entroscale.radial._sampling import spread_sample
from entroscale.radial._span import Span, require_more_rows_than_columns
from entroscale.radial._student import MultivariateT
from entroscale.radial._transformer import RadialTransformer

_ROWS_FOR_ICA = 32_768


def multi_information(X: ArrayLike, *, n_jobs: int | None = -1) -> float:
    """Give a lower bound on the dependence among the columns: zero does not show independence.

    It is the mean log density, in nats, of a t copula fitted to the ranks, less its small-sample
    bias. That is tight for t or Gaussian data under any change of each column's scale, however
    nonlinear, and blind to such dependence as a parabola's. Ties are broken at random with a fixed
    seed. Constant columns are set aside, and so are copies of rows in finely measured data.

    Raises:
        ValueError: Some columns are linearly dependent, so that the answer is infinite.
    """
    rows = distinct_rows(as_rows(X), n_jobs)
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
    rows in finely measured data. A transform that was fitted to these rows gets no credit for
    removing their chance correlations.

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
    rows = distinct_rows(as_rows(X), n_jobs)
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
    return _marginals(rows, varying, n_jobs) - _marginals(outputs, varying, n_jobs) + log_det


@dataclass(frozen=True)
class Comparison:
    """The dependence that each transform removes from some rows, in nats, whitening included.

    Attributes:
        model: The t model behind the transforms.
        whitening: Symmetric (ZCA) whitening alone.
        paper: Divisive normalization at the model's own α.
        optimal: Divisive normalization at the constant that is best under the model.
        gaussianization: Radial Gaussianization by the model's radii.
        auto: Divisive normalization at the measured constant, which is its default.
        data_gaussianization: Radial Gaussianization by the data's own radii.
        ica: Independent component analysis, the usual linear baseline, if it was asked for.
    """

    model: MultivariateT
    whitening: float
    paper: float
    optimal: float
    gaussianization: float
    auto: float
    data_gaussianization: float
    ica: float | None


def compare_transforms(
    X: ArrayLike, model: MultivariateT | None = None, *, ica: bool = False, n_jobs: int | None = -1
) -> Comparison:
    """Measure `dependence_reduction` for whitening, and for each kind of DN and of RG.

    Args:
        X: The rows. Blocks less their means, as `entroscale.signals` cuts them, are dithered by
            the signal's step and measured in the d − 1 dimensions in which they vary.
        model: The model to whiten and normalize by. By default it is fitted to `X`.
        ica: Also measure scikit-learn's `FastICA`.
        n_jobs: The number of threads.
    """
    given = as_rows(by_name(X, model.feature_names) if model else X)
    free, model = without_mean(given, model)
    rows = distinct_rows(free, n_jobs)
    varying = _varying_columns(rows, n_jobs)
    model = model or MultivariateT.fit(X if free is given else free, shrinkage=0, n_jobs=n_jobs)
    if (model.dim, model.rank) != (rows.shape[1], len(varying)):
        raise ValueError(
            f"the model has {model.dim} columns, of which {model.rank} vary freely, "
            f"but X has {rows.shape[1]} and {len(varying)}"
        )
    rows = without_ties(rows, n_jobs)
    before, outputs = _marginals(rows, varying, n_jobs), np.empty(rows.shape)

    def removed_by(transformer: Divisive | Gaussianization | _Linear) -> float:
        def fill(part: slice) -> float:
            outputs[part] = transformer.transform(rows[part])
            return float(transformer.log_det_jacobian(rows[part]).sum())

        mean_log_det = sum(over_blocks(fill, rows, n_jobs)) / len(rows)
        return before - _marginals(outputs, varying, n_jobs) + mean_log_det

    transformers = (
        Divisive("ml", n_jobs=1),
        Divisive("optimal", n_jobs=1),
        Gaussianization(n_jobs=1),
        Divisive("auto", n_jobs=1),
        Gaussianization(radii="data", n_jobs=1),
    )
    paper, optimal, by_model, auto, by_data = (
        removed_by(each.use_model(model, rows)) for each in transformers
    )
    matrix, _, log_det = model.whitening()
    whitening = _Linear(model.loc, matrix, log_det)
    by_ica = None
    if ica:
        # FastICA trusts the covariance, which far rows set, so it also gets them drawn in by RG.
        few = spread_sample(rows, _ROWS_FOR_ICA)
        tries = whitening.transform(few), transformers[-1].transform(few)
        by_ica = max(removed_by(whitening.then_ica(white, varying)) for white in tries)
    return Comparison(model, removed_by(whitening), paper, optimal, by_model, auto, by_data, by_ica)


@dataclass(frozen=True)
class _Linear:
    """The map `(row - centre) @ matrix`, with a transformer's methods."""

    centre: Floats
    matrix: Floats
    log_det: float

    def transform(self, rows: Array) -> Floats:
        out = np.empty(rows.shape)
        Projection(self.centre, self.matrix)(rows, out)
        return out

    def log_det_jacobian(self, rows: Array) -> Floats:
        return np.full(len(rows), self.log_det)

    def then_ica(self, white: Floats, varying: Array) -> "_Linear":
        """Follow this whitening by the unmixing of some whitened rows."""
        from sklearn.decomposition import FastICA
        from sklearn.exceptions import ConvergenceWarning

        ica = FastICA(max_iter=100, w_init=np.eye(len(varying)))
        # Where no rotation is better than another, as for a t, the search has no end.
        with serial_blas(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            unmixing = ica.fit(white[:, varying]).components_.T
            matrix = self.matrix.copy()
            matrix[:, varying] = matrix[:, varying] @ unmixing
            log_det = self.log_det + np.linalg.slogdet(unmixing).logabsdet
        return _Linear(self.centre, matrix, float(log_det))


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
            "dependent on the others, so the dependence is infinite: drop them. For blocks less "
            "their means, take entroscale.radial.without_mean(X)[0]"
        )
    return varying


def _marginals(rows: Array, columns: Array, n_jobs: int | None) -> float:
    """Sum the columns' entropies, and add whatever chance correlation a fit has taken from them.

    A sample of independent columns still looks correlated, by about d²/4n nats. One that looks less
    so was whitened by its own statistics, and new rows would not be.
    """
    entropies = marginal_entropies(rows, columns, n_jobs)
    if (chance := chance_information(len(rows), len(columns))) < 1e-3:
        return entropies
    with serial_blas():
        scatter = Span.of(_columns(rows, columns), n_jobs).scatter
        scales = np.sqrt(scatter.diagonal())
        if not scales.all():
            return entropies
        seen = -np.linalg.slogdet(scatter / scales / scales[:, None]).logabsdet / 2
    return entropies + max(chance - float(seen), 0.0)
