"""Maximum-likelihood fits of the t model that never end in a collapse.

The likelihood is unbounded when too many rows lie in one point or plane. So spikes of repeated
rows are left out, the fit is made within the rows' span, and it climbs to the interior maximum.
If it shrinks onto a plane all the same, quantized columns are dithered and it starts again. A
handful of rows may have no interior maximum at all, and then df is held where they have one.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from entroscale._core.blas import serial_blas
from entroscale._core.memory import require_memory
from entroscale._core.typing import Array, Floats
from entroscale.radial._ascent import Ascent, Estimate, maximize
from entroscale.radial._checks import checked_lengths
from entroscale.radial._products import Lengths, all_lengths
from entroscale.radial._quantization import dither, quantization_steps
from entroscale.radial._report import FitReport, announced
from entroscale.radial._sampling import spread_sample
from entroscale.radial._span import TOO_SMALL, Span, require_more_rows_than_columns
from entroscale.radial._tails import CollapseError, Radii, fit_free, fit_tied
from entroscale.radial._ties import spike_rows

T = TypeVar("T")

_FEW_ROWS_PER_COLUMN = 5
_LEAST_SQUARE = 1e-295  # The smaller squares of a sample must keep their digits too.


def fit_general(rows: Array, n_jobs: int | None) -> tuple[Estimate, FitReport]:
    """Give the location, shape and df of the greatest likelihood."""
    n, d = rows.shape
    require_more_rows_than_columns(n, d)
    require_memory(rows.nbytes + 100 * d * d, f"a t model of {d:,} columns", "use fewer columns")
    rows, report = _without_spikes(rows, n_jobs)
    require_more_rows_than_columns(len(rows), d, report.n_left_out)
    with serial_blas():
        span = Span.of(rows, n_jobs)
        if len(span.basis) == 0:
            raise ValueError("all the rows of X are equal, so they have no shape to fit")
        rows, (loc, shape) = span.restrict(rows), span.start()

        def attempt(rows: Array, steps: Floats) -> Estimate:
            return maximize(rows, Ascent(loc, shape + np.diag(steps**2 / 12)), n_jobs)

        try:
            found, dithered = _avoiding_collapse(attempt, rows, n_jobs)
            report = replace(report, dithered_columns=tuple(span.basis[dithered].tolist()))
        except CollapseError:
            n, d = rows.shape
            if n > _FEW_ROWS_PER_COLUMN * (d + 1):
                raise _blaming_columns(rows, span.basis) from None
            # Below df = d/(n − 1) even one row draws the model in, so hold df well above that.
            found = maximize(rows, Ascent(loc, shape), n_jobs, held_df=2 * d / (n - 1))
            report = replace(report, is_df_held=True)
        whole = Estimate(*span.extend(found.loc, found.shape), found.df)
    return whole, announced(replace(report, n_iterations=found.n_iterations))


def fit_spherical(rows: Array, tied: bool, n_jobs: int | None) -> tuple[Estimate, FitReport]:
    """Give the likeliest isotropic t about 0. If `tied`, its variance is 1."""
    dim = rows.shape[1]
    measure = Lengths(np.zeros(dim))
    lengths = checked_lengths(measure, rows, n_jobs)
    if lengths.max() < _LEAST_SQUARE:
        raise CollapseError(
            TOO_SMALL if rows.any() else "all the rows of X are 0, so they have no scale to fit"
        )
    report = FitReport(len(rows))
    if not lengths.all():  # The centre is fixed, so only a spike there can draw the model in.
        rows, report = _without_spikes(rows, n_jobs)

    def attempt(rows: Array, steps: Floats) -> tuple[float, float]:
        has_changed = report.n_left_out or steps.any()
        radii = Radii(all_lengths(measure, rows, n_jobs) if has_changed else lengths, dim)
        if not tied:
            return fit_free(radii, radii.median())
        beta = fit_tied(radii)
        return 2 * beta, 1 - 1 / beta

    (df, scale), dithered = _avoiding_collapse(attempt, rows, n_jobs)
    report = replace(report, dithered_columns=tuple(dithered.tolist()))
    return Estimate(np.zeros(dim), np.array(scale), df), announced(report)


def _without_spikes(rows: Array, n_jobs: int | None) -> tuple[Array, FitReport]:
    is_spike = spike_rows(rows, n_jobs)
    if is_spike is None:
        return rows, FitReport(len(rows))
    return rows[~is_spike], FitReport(len(rows), int(is_spike.sum()))


def _avoiding_collapse(
    attempt: Callable[[Array, Floats], T], rows: Array, n_jobs: int | None
) -> tuple[T, Array]:
    """Give the result of `attempt(rows, dither_steps)`, and the columns that had to be dithered."""
    steps = np.zeros(rows.shape[1])
    try:
        return attempt(rows, steps), np.flatnonzero(steps)
    except CollapseError:
        steps = quantization_steps(rows, n_jobs, only_grids=True)
        if not steps.any():
            raise
    return attempt(dither(rows, steps, rows.dtype), steps), np.flatnonzero(steps)


def _blaming_columns(rows: Array, numbers: Array) -> CollapseError:
    """Give the error that names the columns in which most rows have one value, if there are any."""
    sample = spread_sample(rows)
    shares = (sample == np.median(sample, axis=0)).mean(axis=0)
    worst = np.argsort(-shares, kind="stable")[: min(10, np.count_nonzero(shares > 0.5))]
    if len(worst) == 0:
        return CollapseError()
    return CollapseError(
        f"the t fit collapses, because column(s) {', '.join(map(str, numbers[worst]))} of X "
        f"(counted from 0) have one value in up to {shares.max():.0%} of the rows: drop them, or "
        "add noise as large as their measuring error"
    )
