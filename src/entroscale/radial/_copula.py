"""Multi-information from the t copula of the ranks."""

import math

import numpy as np
from scipy import interpolate, optimize, special

from entroscale._core.typing import Array, Floats
from entroscale.radial._products import (
    Projection,
    all_lengths,
    over_blocks,
    over_columns,
    weighted_moments,
)
from entroscale.radial._sampling import spread_sample
from entroscale.radial._shape import independent_columns, inverse_factor
from entroscale.radial._special import t_log_falloff, t_log_peak

_LEAST_DF = 0.2
_MOST_DF = 1e4
_ROWS_FOR_DF = 16_384


def copula_information(rows: Array, n_jobs: int | None) -> float:
    """Give the best t copula's mean log density, less what chance alone would give it."""
    n, d = rows.shape
    # The likelihood is flat at its peak, so some of the rows place df well enough.
    few = spread_sample(rows, max(_ROWS_FOR_DF, 40 * d))
    copula = _Copula(few, n_jobs)
    best = optimize.minimize_scalar(
        lambda heaviness: -copula.fit(1 / math.expm1(heaviness)),
        bounds=(math.log1p(1 / _MOST_DF), math.log1p(1 / _LEAST_DF)),
        options={"xatol": 2e-3},
    )
    if len(few) < n:
        copula = _Copula(rows, n_jobs, copula.correlation)
    heavy = copula.fit(1 / math.expm1(best.x))
    information = max(heavy, copula.fit(math.inf)) if best.x < 0.05 else heavy
    return information - chance_information(n, d)


def chance_information(n: int, d: int) -> float:
    """Give the mean of −log det R / 2, for the correlations R of n rows of independent columns."""
    halves = (n - 1 - np.arange(1, d)) / 2
    return float((special.digamma((n - 1) / 2) - special.digamma(halves)).sum()) / 2


class _Copula:
    def __init__(self, rows: Array, n_jobs: int | None, start: Floats | None = None) -> None:
        self._ranks, self._n_jobs = _ranks(rows, n_jobs), n_jobs
        self._scores: Floats = np.empty(rows.shape)
        self._origin = np.zeros(rows.shape[1])
        self.correlation = np.eye(rows.shape[1]) if start is None else start

    def fit(self, df: float) -> float:
        """Fit the correlations, starting from the last ones, and give the mean log density."""
        scores, (n, d) = self._scores, self._scores.shape
        quantiles = _quantiles(n, df)
        over_blocks(
            lambda part: quantiles.take(self._ranks[:, part].T, out=scores[part], mode="clip"),
            scores,
            self._n_jobs,
        )
        marginals = d * (t_log_peak(df, 1) + t_log_falloff(quantiles**2, df, 1).mean())
        last = -math.inf
        for _ in range(200):
            factor, whitener = inverse_factor(self.correlation)
            radii = all_lengths(Projection(self._origin, whitener), scores, self._n_jobs)
            joint = t_log_falloff(radii, df, d).mean() - np.log(factor.diagonal()).sum()
            if abs(joint - last) < 1e-5 * d:
                break
            last = joint
            _, square = weighted_moments(scores, self._origin, radii, df, self._n_jobs)
            if len(independent_columns(square, 1e-12)) < d:
                raise ValueError(
                    "some columns of X have ranks that the others determine, as a column and its "
                    "logarithm do, so their dependence is infinite: drop one of them"
                )
            scales = np.sqrt(square.diagonal())
            self.correlation = square / scales / scales[:, None]
        return float(joint + t_log_peak(df, d) - marginals)


def _ranks(rows: Array, n_jobs: int | None) -> Array:
    """Rank each column, in a row of the result. Ties are broken at random, as dither would."""
    n, d = rows.shape
    places = np.arange(n, dtype=np.int32 if n < 2**31 else np.int64)
    ranks = np.empty((d, n), places.dtype)

    def rank(column: int) -> None:
        values = np.ascontiguousarray(rows[:, column])
        order = np.argsort(values)
        if not np.diff(values[order]).all():
            shuffle = np.random.default_rng([0x5CA1E, column]).permutation(n)
            order = shuffle[np.argsort(values[shuffle], kind="stable")]
        ranks[column, order] = places

    over_columns(rank, rows, n_jobs)
    return ranks


def _quantiles(n: int, df: float) -> Floats:
    """Give a t's quantile at each of n ranks. Many are read off a spline."""
    levels = (np.arange((n + 1) // 2) + 1) / (n + 1)
    if df == math.inf:
        lower = special.ndtri(levels)
    elif n <= 1000:
        lower = special.stdtrit(df, levels)
    else:
        normal = special.ndtri(levels)
        knots = np.linspace(normal[0], 0, 200)
        exact = np.arcsinh(special.stdtrit(df, special.ndtr(knots)))
        lower = np.sinh(interpolate.CubicSpline(knots, exact)(normal))
    return np.concatenate([lower, -lower[: n // 2][::-1]])
