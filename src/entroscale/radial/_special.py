"""Differences of log Γ and its derivatives, in forms that keep their digits at large β."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from entroscale._core.typing import Array, Floats

_SERIES_FROM = 20.0
# Pairs of 2k and the Bernoulli number B₂ₖ.
_BERNOULLI = ((2, 1 / 6), (4, -1 / 30), (6, 1 / 42), (8, -1 / 30), (10, 5 / 66), (12, -691 / 2730))
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)


def log_gamma_ratio(beta: float, h: float) -> float:
    """Give log Γ(β + h) − log Γ(β) − h log β, which is 0 at β = ∞."""
    if beta < _SERIES_FROM:
        return math.lgamma(beta + h) - math.lgamma(beta) - h * math.log(beta)
    if beta == math.inf:
        return 0.0
    series = sum(b / (k * (k - 1)) * _power_gap(beta, h, k - 1) for k, b in _BERNOULLI)
    return (beta + h - 0.5) * math.log1p(h / beta) - h - series


def digamma_gap(beta: float, h: float) -> float:
    """Give ψ(β + h) − ψ(β)."""
    if beta < _SERIES_FROM:
        return float(special.digamma(beta + h) - special.digamma(beta))
    series = sum(b / k * _power_gap(beta, h, k) for k, b in _BERNOULLI)
    return math.log1p(h / beta) + _power_gap(beta, h, 1) / 2 + series


def trigamma_gap(beta: float, h: float) -> float:
    """Give ψ₁(β + h) − ψ₁(β)."""
    if beta < _SERIES_FROM:
        return float(special.zeta(2.0, beta + h) - special.zeta(2.0, beta))
    series = sum(b * _power_gap(beta, h, k + 1) for k, b in _BERNOULLI)
    return -_power_gap(beta, h, 1) - _power_gap(beta, h, 2) / 2 - series


def t_log_peak(df: float, dim: int) -> float:
    """Give the log density at the centre of a t with an identity shape."""
    return log_gamma_ratio(df / 2, dim / 2) - dim / 2 * math.log(2 * math.pi)


def t_log_peaks(df: float, dims: Array | int) -> Floats:
    """Give `t_log_peak` for each of many dimensions, of which few differ."""
    if not isinstance(dims, np.ndarray):
        return np.array(t_log_peak(df, dims))
    peaks, used = np.zeros(dims.max() + 1), np.flatnonzero(np.bincount(dims))
    peaks[used] = [t_log_peak(df, dim) for dim in used.tolist()]
    return np.asarray(peaks[dims])


def t_log_falloff(radii: Floats, df: float, dim: Array | int) -> Floats:
    """Give the log density at squared Mahalanobis radii, less that at the centre."""
    if df == math.inf:
        return radii * -0.5
    falloff = radii / df
    np.log1p(falloff, out=falloff)
    falloff *= -(df + dim) / 2
    return falloff


def t_entropy(df: float, dim: int) -> float:
    """Give Fact 6's entropy of a t with an identity shape."""
    spread = dim / 2 if df == math.inf else (df + dim) / 2 * digamma_gap(df / 2, dim / 2)
    return spread - t_log_peak(df, dim)


def t_multi_information(beta: float, dim: int) -> float:
    """Give Lemma 6 for the isotropic t, as integrals of terms of one sign."""
    if beta == math.inf or dim == 1:
        return 0.0
    inner = _integral(lambda t: (dim - 1) * t * _g(beta + t), beta, 0, 0.5)
    return -inner - _integral(lambda t: (dim / 2 - t) * _g(beta + t), beta, 0.5, dim / 2)


def tau_multi_information(beta: float, dim: int) -> float:
    """Give Lemma 6 for the τ model, likewise."""

    def f(x: Floats) -> Floats:
        return np.asarray(_g(x) + 2 * special.zeta(3.0, x))

    half = (dim - 1) / 2
    outer = _integral(lambda t: (dim - 1) * (0.5 - t) * f(beta + half + t), beta + half, 0, 0.5)
    return _integral(lambda t: t * f(beta + t), beta, 0, half) + outer


def _power_gap(beta: float, h: float, k: int) -> float:
    """Give β⁻ᵏ − (β + h)⁻ᵏ."""
    return -math.expm1(-k * math.log1p(h / beta)) * beta**-k


def _g(x: Floats) -> Floats:
    """Give ψ₁(x) + x ψ₂(x), whose leading terms cancel."""
    inverse = 1 / x
    series = -(inverse**2) / 2 - sum(k * b * inverse ** (k + 1) for k, b in _BERNOULLI)
    return np.where(x < _SERIES_FROM, special.zeta(2.0, x) - 2 * x * special.zeta(3.0, x), series)


def _integral(function: Callable[[Floats], Floats], beta: float, low: float, high: float) -> float:
    """Integrate over t by Gauss–Legendre in log(1 + t/β), in which the pole at −β is far away."""
    start, stop = math.log1p(low / beta), math.log1p(high / beta)
    t = beta * np.expm1(start + (stop - start) * (_NODES + 1) / 2)
    return float(_WEIGHTS @ (function(t) * (beta + t))) * (stop - start) / 2
