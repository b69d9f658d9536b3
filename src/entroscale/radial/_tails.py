"""Maximum likelihood for the weight of the tails, given only the rows' squared radii."""

import math
from collections.abc import Callable

import numpy as np

from entroscale._core.arrays import read_only
from entroscale._core.compile import kernel
from entroscale._core.typing import Array, Floats
from entroscale.radial._special import digamma_gap, trigamma_gap

# Beyond these, the likelihood is collapsing, or no sample could tell the fit from a Gaussian.
_LEAST_BETA = 0.005
_MOST_BETA = 1e6
_LAST_STEP = 1e-6
_BINNED_FROM = 8192
_BITS_WITHIN_BIN = 45  # A bin is then 1/128 of an octave.
_LEAST_BINNED = 1e-300


class CollapseError(ValueError):
    """The likelihood grows without bound as the model shrinks onto some of the rows."""

    def __init__(
        self,
        message: str = "the t fit collapses, because too large a share of the rows lies in one "
        "point or plane: drop the columns that are nearly always the same, or add more rows",
    ) -> None:
        super().__init__(message)


class Radii:
    """Squared radii as weighted nodes.

    Many radii are gathered in narrow bins, each of which becomes two nodes with the bin's mean
    and variance. Means of smooth functions change by under 1e-8, and no longer cost a pass.
    """

    def __init__(self, radii: Floats, dim: Array | int, weights: Floats | None = None) -> None:
        """`dim` is the number of cells in every row, or in each row."""
        is_ragged = isinstance(dim, np.ndarray)
        if len(radii) >= _BINNED_FROM and not is_ragged:
            self.nodes, self.weights = _binned(radii, weights)
        elif weights is None:
            self.nodes, self.weights = radii, np.full(len(radii), 1 / len(radii))
        else:
            self.nodes, self.weights = radii, weights / weights.sum()
        self._weighted_halves = self.weights * (dim / 2)
        shares = enumerate(np.bincount(dim, self.weights).tolist()) if is_ragged else [(dim, 1.0)]
        self._groups = [(float(cells / 2), share) for cells, share in shares if share]
        self.half_dim = self.over_dims(lambda _, h: h, 0)
        self.variance = float(self.weights @ self.nodes) / (2 * self.half_dim)
        """The scale of the Gaussian that fits."""

    def over_dims(self, function: Callable[[float, float], float], beta: float) -> float:
        """Give the mean of `function(beta, h)`, where h is half of a row's number of cells."""
        if len(self._groups) == 1:
            return function(beta, self._groups[0][0])
        return sum(share * function(beta, h) for h, share in self._groups)

    def median(self) -> float:
        if (self.weights == self.weights[0]).all():
            half = (len(self.nodes) - 1) // 2
            return float(np.partition(self.nodes, half)[half])
        order = np.argsort(self.nodes)
        middle = np.searchsorted(np.cumsum(self.weights[order]), 0.5)
        return float(self.nodes[order[middle]])

    def beta_at(self, alpha: float) -> float:
        """Give the β that solves the scale's equation at α."""
        pulls = 1 / (alpha + self.nodes)
        return alpha * float(pulls @ self._weighted_halves / (pulls * self.nodes @ self.weights))

    def means(self, alpha: float) -> tuple[float, float, float, float, float]:
        """With y = r²/(α + r²), average y, y(1 − y), −log(1 − y), h(1 − y) and hy(1 − y)."""
        ratios = self.nodes / alpha
        return _means(ratios, np.log1p(ratios), self.weights, self._weighted_halves)


def fit_free(radii: Radii, start: float, last_step: float = _LAST_STEP) -> tuple[float, float]:
    """Give the df and the scale of the maximum that lies uphill from α = `start`.

    The scale's equation gives β for each α in closed form, which leaves a search over α. That ends
    with the first of Newton's steps in log α that is below `last_step`.
    """

    def slope(log_alpha: float) -> tuple[float, float]:
        share, product, logarithm, h_rest, h_product = radii.means(math.exp(log_alpha))
        beta = h_rest / share
        if beta < _LEAST_BETA:
            raise CollapseError
        growth = (h_product + beta * product) / share
        value = radii.over_dims(digamma_gap, beta) - logarithm
        change = radii.over_dims(trigamma_gap, beta) * growth + share
        return _straightened(value, change, beta, growth)

    if not radii.variance > 0:
        raise CollapseError
    top = math.log(2 * _MOST_BETA * radii.variance)
    bottom = top - 650  # Radii over α must stay finite.
    alpha = math.exp(_climb(slope, math.log(start or radii.variance), bottom, top, last_step))
    if alpha == math.inf:
        return math.inf, radii.variance
    df = 2 * radii.beta_at(alpha)
    return df, alpha / df


def df_deviation(radii: Radii, df: float) -> float:
    """Give the standard error of a fitted, finite df, times the root of the number of rows."""
    beta = df / 2
    # The scale is fitted too, and takes its share of the Fisher information about β.
    shared = radii.over_dims(lambda beta, h: h / (beta + h), beta)
    of_scale = radii.over_dims(lambda beta, h: beta * h / (beta + h + 1), beta)
    information = -radii.over_dims(trigamma_gap, beta) - shared**2 / of_scale
    return 2 / math.sqrt(max(information, 1e-300))


def fit_tied(radii: Radii) -> float:
    """Give §5's β, for which α = 2(β − 1), by Newton's method in log α."""
    h = radii.half_dim

    def slope(log_alpha: float) -> tuple[float, float]:
        alpha = math.exp(log_alpha)
        beta = 1 + alpha / 2
        share, product, logarithm, _, _ = radii.means(alpha)
        pull = 2 * ((beta + h) * share - h) / alpha
        value = digamma_gap(beta, h) - logarithm + pull
        change = trigamma_gap(beta, h) * alpha / 2 + 2 * share - pull
        change -= 2 * (beta + h) * product / alpha
        return _straightened(value, change, alpha / 2, alpha / 2)

    return 1 + math.exp(_climb(slope, math.log(2), -30, math.log(2 * _MOST_BETA))) / 2


def _straightened(value: float, change: float, size: float, growth: float) -> tuple[float, float]:
    """Multiply a slope by size·(1 + size), without which Newton crawls towards a large β."""
    factor = size * (1 + size)
    return value * factor, change * factor + value * (1 + 2 * size) * growth


def _climb(
    slope: Callable[[float], tuple[float, float]],
    x: float,
    bottom: float,
    top: float,
    last_step: float = _LAST_STEP,
) -> float:
    """Follow a slope uphill to its root by Newton's steps, kept short and within a bracket."""
    low, high, x = -math.inf, math.inf, min(x, top)
    while high - low > 1e-10:
        value, change = slope(x)
        if value > 0 and x >= top:
            return math.inf
        low, high = (x, high) if value > 0 else (low, x)
        step = -value / change if change < 0 else math.copysign(math.inf, value)
        if abs(step) < last_step:
            return x + step
        x = min(x + max(-1.5, min(step, 1.5)), top)
        if not low < x < high:
            x = (low + high) / 2
        if not x > bottom:
            raise CollapseError
    return x


def _binned(radii: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    # The bits of a positive float rise with it, and are linear in it within an octave.
    extremes = np.maximum([radii.min(), radii.max()], _LEAST_BINNED)
    first, last = extremes.view(np.int64) >> _BITS_WITHIN_BIN
    sums = np.zeros((last - first + 1, 3))
    given = read_only(np.empty(0) if weights is None else weights)
    _fill_bins(radii.view(np.int64), given, first, sums)
    used = np.flatnonzero(sums[:, 0])
    counts, totals, squares = sums[used].T
    low, high = (((first + used + k) << _BITS_WITHIN_BIN).view(np.float64) for k in (0, 1))
    mean = totals / counts
    deviation = np.sqrt(np.maximum(squares / counts - mean**2, 0))
    nodes = low + (high - low) * np.array([mean - deviation, mean + deviation])
    nodes[nodes < 2 * _LEAST_BINNED] = 0
    return nodes.ravel(), np.tile(counts / (2 * counts.sum()), 2)


@kernel
def _means(
    ratios: Floats, logarithms: Floats, weights: Floats, weighted_halves: Floats
) -> tuple[float, float, float, float, float]:
    y = product = logarithm = h_rest = h_product = 0.0
    for i in range(len(ratios)):
        rest = 1 / (1 + ratios[i])
        share = ratios[i] * rest
        y += weights[i] * share
        product += weights[i] * share * rest
        logarithm += weights[i] * logarithms[i]
        h_rest += weighted_halves[i] * rest
        h_product += weighted_halves[i] * share * rest
    return y, product, logarithm, h_rest, h_product


@kernel
def _fill_bins(bits: Array, weights: Floats, first: int, sums: Floats) -> None:
    for i in range(len(bits)):
        weight = weights[i] if len(weights) else 1.0
        index = max((bits[i] >> _BITS_WITHIN_BIN) - first, 0)
        place = (bits[i] & ((1 << _BITS_WITHIN_BIN) - 1)) * 0.5**_BITS_WITHIN_BIN
        sums[index, 0] += weight
        sums[index, 1] += weight * place
        sums[index, 2] += weight * place * place
