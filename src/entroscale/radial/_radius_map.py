"""The map from a t's radius to the Gaussian's radius of the same rank, and back.

The exact map costs microseconds a row, in incomplete beta and gamma functions. It is smooth in
the logarithms, so it is computed once at some nodes, over the whole range of a float, and rows
are read off polynomials through those.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special

from entroscale._core.compile import kernel
from entroscale._core.typing import Floats
from entroscale.radial._special import t_log_peak

_NODES = (1 - np.cos(np.linspace(0, np.pi, 12))) / 2
_LAGUERRE = np.polynomial.laguerre.laggauss(12)
_FAR = 1e-100  # A tail's probability below which logarithms take over.
_LEAST_LOG, MOST_LOG = -60.0, 700.0  # Of r². Below the first, the map is a constant factor.

Curve = Callable[[Floats], Floats]


class Polynomials:
    """A function through the nodes `x`, with one row of nodes, and one polynomial, to a piece."""

    def __init__(self, x: Floats, y: Floats) -> None:
        self._starts, self._nodes = x[:, 0].copy(), x.copy()
        self.end = float(x[-1, -1])
        self._differences = y.copy()
        for k in range(1, x.shape[1]):
            steps = np.diff(self._differences[:, k - 1 :], axis=1)
            self._differences[:, k:] = steps / (x[:, k:] - x[:, :-k])

    def __call__(self, x: Floats) -> Floats:
        y = np.empty(len(x))
        _evaluate(x, self._starts, self._nodes, self._differences, y)
        return y


@kernel
def _evaluate(x: Floats, starts: Floats, nodes: Floats, differences: Floats, y: Floats) -> None:
    for i in range(len(x)):
        value = max(x[i], starts[0])
        piece, span = 0, len(starts)
        while span > 1:
            half = span >> 1
            piece += half * (starts[piece + half] <= value)
            span -= half
        total = 0.0
        for k in range(len(_NODES) - 1, -1, -1):
            total = total * (value - nodes[piece, k]) + differences[piece, k]
        y[i] = total


@lru_cache(maxsize=32)
def log_gains(df: float, dim: int) -> tuple[Polynomials, Polynomials]:
    """Give log(r′/r) as a function of log r², and log(r/r′) as a function of log r′²."""
    bend = 6 + math.log(df + dim)
    edges = np.concatenate(
        [
            -4 + min(math.log(df), 0) - np.geomspace(-_LEAST_LOG, 2, 16) + 2,
            np.arange(-3.5 + min(math.log(df), 0), bend - 0.25, 0.5),
            bend - 3 + np.geomspace(3, MOST_LOG - bend + 3, 30),
        ]
    )
    before = edges[:-1, None] + np.diff(edges)[:, None] * _NODES
    after = _gaussian_log_radii(before.ravel(), df, dim).reshape(before.shape)
    gains = (after - before) / 2
    return Polynomials(before, gains), Polynomials(after, -gains)


def _gaussian_log_radii(u: Floats, df: float, dim: int) -> Floats:
    """Map log r² exactly, through whichever tail is the smaller."""
    h, beta, log_df = dim / 2, df / 2, math.log(df)
    share, rest = special.expit(u - log_df), special.expit(log_df - u)
    # Of a number and its complement, only the smaller has all its digits.
    is_near = share < 0.5
    a, b, x = np.where(is_near, h, beta), np.where(is_near, beta, h), np.minimum(share, rest)
    own, other = special.betainc(a, b, x), special.betaincc(a, b, x)
    lower, upper = np.where(is_near, own, other), np.where(is_near, other, own)
    low, high = (lower >= _FAR) & (lower < 0.5), (upper >= _FAR) & (lower >= 0.5)
    result = np.empty_like(u)
    result[low] = np.log(2 * special.gammaincinv(h, lower[low]))
    result[high] = np.log(2 * special.gammainccinv(h, upper[high]))

    far = ~(low | high)
    constant = t_log_peak(df, dim) + h * math.log(math.pi) - math.lgamma(h)
    log_tails, _ = _log_tail(
        lambda u: constant + h * u - (beta + h) * np.logaddexp(0, u - log_df),
        u[far],
        h - (beta + h) * share[far],
    )
    result[far] = _far_gaussian_log_radii(log_tails, lower[far] < 0.5, h)
    return result


def _far_gaussian_log_radii(log_tails: Floats, is_lower: Floats, h: float) -> Floats:
    """Invert χ²'s log tail by Newton's method, from a bound whence concavity makes it converge."""
    below = (log_tails + math.lgamma(h + 1)) / h
    above = np.log(h + np.sqrt(-2 * h * log_tails) - log_tails)
    u = np.where(is_lower, below, above)
    for _ in range(50):
        found, slopes = _log_tail(lambda u: h * u - np.exp(u) - math.lgamma(h), u, h - np.exp(u))
        step = (log_tails - found) / slopes
        u += step
        if abs(step).max(initial=0) < 1e-10:
            break
    return np.asarray(u + math.log(2))


def _log_tail(log_density: Curve, u: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    """Give the log of the mass beyond points far in a log-concave tail, and its derivative.

    There the density is nearly exponential, which suits Gauss–Laguerre.
    """
    nodes, weights = _LAGUERRE
    here = log_density(u)
    bends = log_density(u[:, None] - nodes / slopes[:, None]) - here[:, None] + nodes
    widths = (np.exp(np.minimum(bends, 0)) * weights).sum(axis=1) / slopes
    return here + np.log(abs(widths)), 1 / widths
