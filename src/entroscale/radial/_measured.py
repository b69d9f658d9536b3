"""Divisive normalization's constant, chosen by the dependence that it leaves in some rows.

In logarithms DN is a shift: log|yₖ| = log|wₖ| − g, with g = log(1 + w′w/c)/2 up to a constant.
So it changes the dependence by as much as it changes Σ H(sign wₖ, log|wₖ| − g) + 2g.
Logarithms have light tails, so a histogram gives each entropy, and nothing is sorted.
"""

import math

import numpy as np

from entroscale._core.compile import kernel
from entroscale._core.typing import Array, Floats
from entroscale.radial._sampling import spread_sample

_MOST_COLUMNS = 32
LINEAR = 1e6  # So many times the usual w′w, a constant leaves the rows all but unchanged.
_DEPTH = 40.0  # Of the histograms, in log|w|. Smaller values share a bin.


def measured_constant(white: Floats, rank: int) -> float:
    """Give the best constant for whitened rows, or a huge one if none surely removes anything."""
    radii = np.einsum("ij,ij->i", white, white)
    white, radii = white[radii > 0], radii[radii > 0]
    varying = np.flatnonzero((white != white[:1]).any(axis=0))
    if len(varying) == 0:
        return LINEAR * rank
    histograms = _Histograms(white[:, spread_sample(varying, _MOST_COLUMNS)])
    unchanged = histograms.mean_entropy(np.zeros(len(radii)))

    def removed(log_c: float) -> float:
        shifts = np.log1p(radii * math.exp(-log_c)) / 2
        return rank * (unchanged - histograms.mean_entropy(shifts)) - 2 * float(shifts.mean())

    # A scan comes first, since quiet and loud passages can each make a peak.
    usual, far = np.quantile(radii, [0.5, 0.999]).tolist()
    first, last = math.log(usual / rank / 2), math.log(16 * far)
    found = {u: removed(u) for u in np.linspace(first, last, 8).tolist()}
    step = (last - first) / 7
    while (step := step / 2) > 0.15:
        best = max(found, key=found.__getitem__)
        found |= {u: removed(u) for u in (best - step, best + step)}
    best = max(found, key=found.__getitem__)
    if found[best] > 2 * math.sqrt(rank) / len(radii):
        return math.exp(best)
    return float(max(LINEAR * usual, 100 * far))


class _Histograms:
    """Each column's signs and logarithms."""

    def __init__(self, rows: Floats) -> None:
        columns = np.ascontiguousarray(rows.T)
        logs = np.log(abs(columns) + 1e-300)
        lowest = logs.max(axis=1, keepdims=True) - _DEPTH
        self._width = 3 * len(rows) ** (-1 / 3)
        self._places, self._is_negative = (logs - lowest) / self._width, columns < 0

    def mean_entropy(self, shifts: Floats) -> float:
        """Give the columns' mean entropy, up to a constant, once each row is shifted down."""
        counts = np.zeros((len(self._places), 2, int(_DEPTH / self._width) + 3))
        _count(self._places, self._is_negative, shifts / self._width, counts)
        counts = counts[counts > 0]
        # The first term is the estimate's bias, which would favour narrow histograms.
        total = np.minimum(counts, 1).sum() / 3 - (counts * np.log(counts)).sum()
        return float(total / self._places.size)


@kernel
def _count(places: Floats, is_negative: Array, shifts: Floats, counts: Floats) -> None:
    """Share each value between its two nearest bins, so that the counts are continuous in c."""
    top = counts.shape[2] - 2.0
    for k in range(places.shape[0]):
        for i in range(places.shape[1]):
            place = places[k, i] - shifts[i]
            place = min(place, top) if place > 0 else 0.0
            side, below = np.uintp(is_negative[k, i]), np.uintp(place)
            counts[k, side, below] += 1 - (place - below)
            counts[k, side, below + np.uintp(1)] += place - below
