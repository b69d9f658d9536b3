"""Whether rows are one population whose columns are skewed in themselves.

Incomes, sizes and counts are skewed with no clusters in them, and a root or a logarithm makes them
normal. No such smooth map hides groups that lie apart in a column. Other groups show in how the
columns go together, which their ranks keep.
"""

import numpy as np
from scipy.special import boxcox, ndtri

from entroscale._core.typing import Floats

# Box and Cox's maps are (x + shift)^power, with x from a column's end and in units of its median.
_SHIFTS = 0, 0.03, 0.1, 0.3, 1, 3
_POWERS = -0.25, 0, 0.125, 0.25, 0.375, 0.5, 0.75, 1
_QUANTILES = 40
# The share of their variance that the best map may leave: this, and that over the number of rows.
# Two groups that are 5 deviations apart leave 0.02 or more.
_MISFIT, _CHANCE_MISFIT = 0.006, 1.8
# Density is read over this share of the rows, but over no fewer than so many.
_WINDOW, _FEWEST = 0.05, 5
# Both are in standard errors.
_VALLEY, _COSKEW = 4.5, 5
# Coskewness is measured on so many principal components, with so many rows for each.
_MOST_COMPONENTS, _ROWS_PER_COMPONENT = 24, 10
# Ties and small samples add up to this share to Mardia's statistic.
_SLACK = 0.2


def normal_scores(table: Floats, random: np.random.Generator) -> Floats | None:
    """Give normal columns of the same ranks and spreads, or None if a column shows groups."""
    n, columns = len(table), np.ascontiguousarray(table.T[np.ptp(table, axis=0) > 0])
    spreads = columns.std(axis=1, keepdims=True)
    # Counts are spread over their step, or each value would be a peak.
    steps = np.diff(np.sort(columns))
    steps = steps.min(axis=1, where=steps > 0, initial=np.inf, keepdims=True)
    columns += steps * random.random(columns.shape)
    order = np.argsort(columns)
    ordered = np.take_along_axis(columns, order, axis=1)
    if not len(columns) or _has_a_valley(ordered) or not _maps_to_normal(ordered):
        return None
    np.put_along_axis(columns, order, spreads * ndtri((np.arange(n) + 0.5) / n), axis=1)
    return columns.T


def is_coskewed(scores: Floats) -> bool:
    """Test the third moments of centred columns all at once, as Mardia (1970) does."""
    n = len(scores)
    variances, axes = np.linalg.eigh(scores.T @ scores / n)
    rank = int(np.count_nonzero(variances > 1e-6 * variances[-1]))
    d = min(rank, _MOST_COMPONENTS, 1 + n // _ROWS_PER_COMPONENT)
    z = scores @ (axes[:, -d:] / np.sqrt(variances[-d:]))
    statistic = sum(np.square((z.T * column) @ z).sum() for column in z.T) / (6 * n)
    n_moments = d * (d + 1) * (d + 2) / 6
    return bool(statistic > (1 + _SLACK) * n_moments + _COSKEW * np.sqrt(2 * n_moments))


def _maps_to_normal(columns: Floats) -> bool:
    """Tell whether some power of each sorted column has the quantiles of a normal one."""
    n = columns.shape[1]
    ranks = np.unique(((np.arange(_QUANTILES) + 0.5) * n / _QUANTILES).astype(int))
    normal = ndtri((ranks + 0.5) / n)
    normal -= normal.mean()
    # The long tail may be on either side.
    sides = np.stack([columns[:, ranks] - columns[:, :1], columns[:, -1:] - columns[:, ranks]])
    sides /= np.median(sides, axis=-1, keepdims=True)
    shifted, best = np.add.outer(_SHIFTS, sides), np.zeros(len(columns))
    for power in _POWERS:
        mapped = boxcox(shifted, power)
        fits = (mapped @ normal / len(ranks)) ** 2 / (mapped.var(axis=-1) * normal.var())
        best = np.fmax(best, np.fmax.reduce(fits, axis=(0, 1)))
    return bool((1 - best <= _MISFIT + _CHANCE_MISFIT / n).all())


def _has_a_valley(columns: Floats) -> bool:
    """Tell whether a sorted column is anywhere much sparser than on both sides."""
    window = max(_FEWEST, int(_WINDOW * columns.shape[1]))
    widths = columns[:, window:] - columns[:, :-window]
    left = np.minimum.accumulate(widths, axis=1)
    right = np.minimum.accumulate(widths[:, ::-1], axis=1)[:, ::-1]
    return bool((widths > np.exp(_VALLEY * np.sqrt(2 / window)) * np.maximum(left, right)).any())
