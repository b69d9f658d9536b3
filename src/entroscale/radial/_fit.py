"""Maximum-likelihood fits of the t model that never end in a collapse.

The likelihood is unbounded when too many rows lie in one point or plane. So spikes of repeated
rows are left out, the fit is made within the rows' span, and it climbs to the interior maximum.
If it shrinks onto a plane all the same, quantized columns are dithered and it starts again. A
handful of rows may have no interior maximum at all, and then df is held where they have one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from scipy.linalg import blas

from entroscale._core import progress
from entroscale._core.blas import serial_blas
from entroscale._core.memory import require_memory
from entroscale._core.state import State, stored_array
from entroscale._core.typing import Array, Floats
from entroscale._core.warnings import warn_caller
from entroscale.radial._checks import check_lengths
from entroscale.radial._products import Lengths, Projection, all_lengths, weighted_moments
from entroscale.radial._shape import (
    flatness,
    full_rank_factors,
    independent_columns,
    inverse_factor,
)
from entroscale.radial._tails import CollapseError, Radii, fit_free, fit_tied
from entroscale.radial._ties import (
    dither,
    quantization_steps,
    robust_frame,
    spike_rows,
    spread_sample,
)

T = TypeVar("T")

_TOLERANCE = 1e-10  # Of the last step's gain in log likelihood, in nats a row.
_COARSE_TOLERANCE = 1e-5
_MOST_ITERATIONS = 1000
_FEW_ROWS_PER_COLUMN = 5
_LEAST_SQUARE = 1e-295  # The smaller squares of a sample must keep their digits too.
_TOO_SMALL = "X's values are too small to square: use other units"


class FitWarning(UserWarning):
    """A fit left out a spike of repeated rows, dithered quantized columns, or held df fixed."""


@dataclass(frozen=True)
class FitReport:
    """How a model was fitted.

    Attributes:
        n_rows: The rows that were given.
        n_left_out: Those of them that were copies in a spike, such as flat patches or silence.
        dithered_columns: The quantized columns that were dithered, to avoid a collapse.
        n_iterations: The steps of expectation–maximization.
        is_df_held: Whether the rows were so few that df had to be held at 2d/(n − 1).
    """

    n_rows: int
    n_left_out: int = 0
    dithered_columns: tuple[int, ...] = ()
    n_iterations: int = 0
    is_df_held: bool = False

    def to_state(self) -> State:
        counts = np.array([self.n_rows, self.n_left_out, self.n_iterations, self.is_df_held])
        return {"counts": counts, "dithered_columns": np.array(self.dithered_columns, np.int64)}

    @classmethod
    def from_state(cls, state: State, dim: int) -> "FitReport":
        counts = stored_array(state, "counts", "i", (4,), (0, math.inf))
        n_rows, n_left_out, n_iterations, is_held = counts.tolist()
        columns = stored_array(state, "dithered_columns", "i", (None,), (0, dim - 1))
        return cls(n_rows, n_left_out, tuple(columns.tolist()), n_iterations, bool(is_held))


@dataclass(frozen=True)
class Span:
    """The affine span of some rows, with a first, robust guess of their place and shape."""

    centre: Floats
    scatter: Floats
    basis: Array

    @classmethod
    def of(cls, rows: Array, n_jobs: int | None) -> "Span":
        # Far rows are drawn in, or one of them would make all the columns look alike.
        median, scales = robust_frame(rows)
        radii = all_lengths(Lengths(median, scales), rows, n_jobs)
        check_lengths(radii, rows)
        typical = float(np.median(spread_sample(radii))) or 1.0
        with np.errstate(over="ignore", invalid="ignore"):
            shift, square = weighted_moments(rows, median, radii, typical, n_jobs)
            scatter = square - np.outer(shift, shift)
        if scales.max() > 1e140 or (not scales.any() and 0 < abs(rows).max() < 1e-140):
            raise ValueError(_TOO_SMALL)
        if not np.isfinite(scatter).all():
            raise ValueError("X's values are too large to square: use other units")
        is_constant = np.sqrt(square.diagonal()) <= 2 * np.finfo(np.float64).eps * abs(median)
        scatter[is_constant] = scatter[:, is_constant] = shift[is_constant] = 0
        return cls(median + shift, scatter, independent_columns(scatter, flatness(rows.dtype)))


def fit_general(rows: Array, n_jobs: int | None) -> tuple[Floats, Floats, float, FitReport]:
    """Give the location, shape and df of the greatest likelihood."""
    n, d = rows.shape
    require_more_rows_than_columns(n, d)
    require_memory(rows.nbytes + 100 * d * d, f"a t model of {d:,} columns", "use fewer columns")
    rows, report = _without_spikes(rows, n_jobs)
    require_more_rows_than_columns(len(rows), d, report.n_left_out)
    with serial_blas():
        span = Span.of(rows, n_jobs)
        basis = span.basis
        if len(basis) == 0:
            raise ValueError("all the rows of X are equal, so they have no shape to fit")
        start = span.centre[basis], span.scatter[basis][:, basis]
        if len(basis) < d:
            rows = rows.take(basis, axis=1)

        def attempt(rows: Array, steps: Floats) -> tuple[Floats, Floats, float, int]:
            return _maximize(rows, start[0], start[1] + np.diag(steps**2 / 12), n_jobs)

        try:
            (loc, shape, df, n_iterations), dithered = _avoiding_collapse(attempt, rows, n_jobs)
        except CollapseError:
            if len(rows) > _FEW_ROWS_PER_COLUMN * (len(basis) + 1):
                raise _blaming_columns(rows, basis) from None
            # Below df = d/(n − 1) even one row draws the model in, so hold df well above that.
            held_df = 2 * len(basis) / (len(rows) - 1)
            loc, shape, df, n_iterations = _maximize(rows, *start, n_jobs, held_df)
            report, dithered = replace(report, is_df_held=True), basis[:0]
        if len(basis) < d:
            whitener = inverse_factor(start[1])[1]
            slopes = span.scatter[:, basis] @ whitener @ whitener.T
            slopes[basis] = np.eye(len(basis))
            factor = slopes @ inverse_factor(shape)[0]
            loc, shape = span.centre + slopes @ (loc - start[0]), factor @ factor.T
    columns = tuple(basis[dithered].tolist())
    report = replace(report, dithered_columns=columns, n_iterations=n_iterations)
    return loc, shape, df, _announced(report)


def fit_spherical(rows: Array, tied: bool, n_jobs: int | None) -> tuple[float, float, FitReport]:
    """Give the df and the scale of an isotropic t about 0. If `tied`, its variance is 1."""
    dim = rows.shape[1]
    measure = Lengths(np.zeros(dim))
    lengths = all_lengths(measure, rows, n_jobs)
    check_lengths(lengths, rows)
    if lengths.max() < _LEAST_SQUARE:
        raise CollapseError(
            _TOO_SMALL if rows.any() else "all the rows of X are 0, so they have no scale to fit"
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
    return df, scale, _announced(replace(report, dithered_columns=tuple(dithered.tolist())))


def require_more_rows_than_columns(n: int, d: int, n_left_out: int = 0) -> None:
    if n <= d:
        aside = f" once {n_left_out:,} copies of repeated rows are left out" if n_left_out else ""
        raise ValueError(
            f"this needs more rows than columns, but X has {n:,} sample(s) of {d:,} columns"
            f"{aside}: add rows, or reduce the columns first"
        )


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


def _announced(report: FitReport) -> FitReport:
    notes = []
    if report.n_left_out:
        notes.append(
            f"left out {report.n_left_out:,} of {report.n_rows:,} rows, which are copies in a "
            "spike of repeated rows"
        )
    if report.dithered_columns:
        notes.append(
            f"dithered {len(report.dithered_columns):,} quantized column(s) by one step, "
            "without which it collapses"
        )
    if report.is_df_held:
        notes.append("held df fixed, because so few rows give the likelihood no maximum")
    if notes:
        warn_caller(f"The t fit {', and '.join(notes)}.", FitWarning)
    return report


def _maximize(
    rows: Array, loc: Floats, shape: Floats, n_jobs: int | None, held_df: float | None = None
) -> tuple[Floats, Floats, float, int]:
    """Alternate an exact step for df and the scale with an EM step for the location and shape."""
    d = rows.shape[1]
    _, whitener, own_variances = _factored(shape)
    floor = 1e-12 * own_variances
    df = math.nan
    with progress.task("Fitting the t model" if rows.size > 1 << 20 else None) as advance:
        for iteration in range(1, _MOST_ITERATIONS + 1):
            lengths = all_lengths(Projection(loc, whitener), rows, n_jobs)
            check_lengths(lengths, rows)
            if held_df:
                df, scale = held_df, 1.0
            else:
                radii = Radii(lengths, d)
                df, scale = fit_free(radii, radii.median() if iteration == 1 else df)
            shift, square = weighted_moments(rows, loc, lengths, df * scale, n_jobs)
            del lengths
            loc, shape = loc + shift, square - shift[:, None] * shift
            last_whitener = whitener / math.sqrt(scale)
            factor, whitener, variances = _factored(shape)
            gain = _divergence(last_whitener, shift, factor)
            if iteration == 16:
                # Quantizing alone leaves a variance of step²/12. A slow collapse is known by that
                # long before it reaches rounding error. Clean data have converged by now.
                steps = quantization_steps(spread_sample(rows, 8192), n_jobs, only_grids=True)
                floor = np.maximum(floor, 1e-3 * np.minimum(steps**2, own_variances))
            if (variances < floor).any():
                raise CollapseError
            # With hardly more rows than columns, EM crawls, and a coarser end must do.
            if gain < (_COARSE_TOLERANCE if held_df else _TOLERANCE):
                return loc, shape, df, iteration
            advance(1)
    raise CollapseError


def _divergence(whitener: Floats, shift: Floats, factor: Floats) -> float:
    """Give, to second order, the nats between two Gaussians. It is what a step of EM gains."""
    moved = shift @ whitener
    stretch = blas.dtrmm(1.0, whitener.T, factor, lower=True)
    stretch = stretch + stretch.T - 2 * np.eye(len(shift))
    return float(moved @ moved / 2 + np.vdot(stretch, stretch) / 4)


def _factored(shape: Floats) -> tuple[Floats, Floats, Floats]:
    if not (factors := full_rank_factors(shape, 1e-14)):
        raise CollapseError
    return factors
