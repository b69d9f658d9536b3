"""Maximum-likelihood fits of the t model that never end in a collapse.

The likelihood is unbounded when too many rows lie in one point or plane. So spikes of repeated
rows are left out, the fit is made within the rows' span, and it climbs to the interior maximum.
If it shrinks onto a plane all the same, quantized columns are dithered and it starts again. Few
rows get a shrunk shape. A handful may have no maximum at all, and then df is held.
"""

import math
from dataclasses import replace

import numpy as np

from entroscale._core.blas import serial_blas
from entroscale._core.typing import Array, Floats
from entroscale.radial._ascent import COARSE_TOLERANCE, TOLERANCE, Ascent, Estimate, maximize
from entroscale.radial._checks import checked_lengths
from entroscale.radial._products import Lengths, all_lengths
from entroscale.radial._report import FitReport, announced
from entroscale.radial._sampling import spread_sample
from entroscale.radial._shrinkage import LEAST_SHRINKAGE, Shrinkage
from entroscale.radial._span import TOO_SMALL, Span, require_more_rows_than_columns
from entroscale.radial._tails import CollapseError, Radii, fit_free, fit_tied
from entroscale.radial._training import TrainingRows

_SHRUNK_BELOW_ROWS_PER_COLUMN = 10
_FEW_ROWS_PER_COLUMN = 5
_ROUNDING_SQUARE = 1e-12
_LEAST_SQUARE = 1e-295  # The smaller squares of a sample must keep their digits too.


def fit_general(
    training: TrainingRows, df: float | None, shrinkage: float | None
) -> tuple[Estimate, FitReport]:
    """Give the likeliest location, shape and df. A df or a shrinkage of None is chosen too."""
    if shrinkage == 0:
        n, d = training.rows.shape
        require_more_rows_than_columns(n, d, training.report.n_left_out)
    with serial_blas():
        span = span_of(training)
        if shrinkage is not None or _has_few_rows(training, span):
            found, report = _fit_in_span(training, span, df, shrinkage)
        else:
            try:
                found, report = _fit_in_span(training, span, df, 0.0)
            except CollapseError:
                if not training.has_gaps:
                    raise
                # Gaps can leave some columns with few rows in common, however many each has.
                found, report = _fit_in_span(training, span, df, None)
    error = found.df_deviation and found.df_deviation / math.sqrt(training.size())
    report = replace(report, n_iterations=found.n_iterations, df_standard_error=error)
    return found, announced(report)


def span_of(training: TrainingRows) -> Span:
    """Give the span of the rows, and refuse them if it is a point."""
    span = Span.of(training.filled, training.n_jobs)
    if len(span.basis) == 0:
        what = "X has only 1 sample" if len(training.rows) == 1 else "all the rows of X are equal"
        raise ValueError(f"{what}, so there is no shape to fit")
    return span


def _has_few_rows(training: TrainingRows, span: Span) -> bool:
    n_varying = int(np.count_nonzero(span.scatter.diagonal()))
    return n_varying > 1 and training.least_size() < _SHRUNK_BELOW_ROWS_PER_COLUMN * n_varying


def _fit_in_span(
    training: TrainingRows, span: Span, df: float | None, share: float | None
) -> tuple[Estimate, FitReport]:
    """Fit with one share of shrinkage, or with the best if it is None, and guard that fit."""
    if share != 0:
        training = training.merged()  # A row is not left out while its copy stays in.
        if len(span.basis) >= len(training.rows) - 1:
            span = span.widened()
    training, (loc, shape) = training.in_columns(span.basis), span.start()
    n, d = training.rows.shape
    # Rows with gaps flatter the fit that filled them, so they get at least two rows' worth.
    least = min(2 / n, 0.5) if training.has_gaps else LEAST_SHRINKAGE

    def attempt(
        rows: TrainingRows, steps: Floats, df: float | None = df, tolerance: float = TOLERANCE
    ) -> tuple[Estimate, float]:
        start = shape + np.diag(steps**2 / 12)
        if share == 0:
            return maximize(rows, Ascent(loc, start), df, None, tolerance), 0.0
        shrinkage = Shrinkage(share, least)
        ascent = Ascent(loc, shrinkage.applied(start))
        return maximize(rows, ascent, df, shrinkage, tolerance), shrinkage.share

    try:
        (found, used), dithered = training.avoiding_collapse(attempt)
        report = replace(training.report, dithered_columns=tuple(span.basis[dithered].tolist()))
    except CollapseError:
        if df or n > _FEW_ROWS_PER_COLUMN * (d + 1):
            raise _explained(training, span.basis, df) from None
        # Below df = d/(n − 1) even one row draws the model in, so hold df well above that.
        # With hardly more rows than columns, EM crawls, and a coarser end must do.
        found, used = attempt(training, np.zeros(d), 2 * d / (n - 1), COARSE_TOLERANCE)
        report = replace(training.report, is_df_held=True)
    whole_loc, whole_shape = span.extend(found.loc, found.shape)
    return found._replace(loc=whole_loc, shape=whole_shape), replace(report, shrinkage=used)


def fit_spherical(rows: Array, tied: bool, n_jobs: int | None) -> tuple[Estimate, FitReport]:
    """Give the likeliest isotropic t about 0. If `tied`, its variance is 1."""
    dim = rows.shape[1]
    measure = Lengths(np.zeros(dim))
    lengths = checked_lengths(measure, rows, n_jobs)
    if lengths.max() < _LEAST_SQUARE:
        raise CollapseError(
            TOO_SMALL if rows.any() else "all the rows of X are 0, so they have no scale to fit"
        )
    training = TrainingRows(rows, rows, None, FitReport(len(rows)), n_jobs)
    # The centre is fixed, so only a spike there can draw the model in.
    if lengths.min() <= _ROUNDING_SQUARE * spread_sample(lengths, 64).max():
        training = TrainingRows.of(rows, None, n_jobs)

    def attempt(changed: TrainingRows, _: Floats) -> tuple[float, float]:
        is_same = changed.rows is rows
        radii = Radii(lengths if is_same else all_lengths(measure, changed.rows, n_jobs), dim)
        if not tied:
            return fit_free(radii, radii.median())
        beta = fit_tied(radii)
        return 2 * beta, 1 - 1 / beta

    (df, scale), dithered = training.avoiding_collapse(attempt)
    report = replace(training.report, dithered_columns=tuple(dithered.tolist()))
    return Estimate(np.zeros(dim), np.array(scale), df), announced(report)


def _explained(training: TrainingRows, numbers: Array, df: float | None) -> CollapseError:
    """Give the error that names a collapse's likely cause, such as columns with one value."""
    sample, weights = spread_sample(training.rows), training.weights
    centre = np.median(spread_sample(training.filled), axis=0)
    shares = (sample == centre).sum(axis=0) / np.maximum(np.isfinite(sample).sum(axis=0), 1)
    worst = np.argsort(-shares, kind="stable")[: min(10, np.count_nonzero(shares > 0.5))]
    if len(worst) == 0:
        if weights is not None and weights.max() > 0.1 * weights.sum():
            return CollapseError("the t fit collapses onto the row with the most sample_weight")
        cure = f"the t fit collapses onto a few rows at df = {df}: raise df, or add more rows"
        return CollapseError(cure) if df else CollapseError()
    return CollapseError(
        f"the t fit collapses, because column(s) {', '.join(map(str, numbers[worst]))} of X "
        f"(counted from 0) have one value in up to {shares.max():.0%} of the rows: drop them, or "
        "add noise as large as their measuring error"
    )
