"""Whether a few columns would decide every distance, merely because of their units."""

import numpy as np

from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import is_sparse
from entroscale.preparation._moments import Moments, Scaling, sample_of, shares_of

# The columns that count are few if they are under this share of all, and under this number.
_FEW_SHARE, _FEW = 0.45, 16
_FEW_LOCAL_SHARE = 0.6
_FEWEST_ROWS = 20
_DENSEST_QUARTER = 0.637  # Its width for a Gaussian, in standard deviations.
_FEWEST_IN_ORDER = 8
_MOST_COMPARED = 50


def has_mixed_units(rows: Array | Sparse) -> bool:
    """Tell rows whose distances a few columns decide, and would decide within a cluster too.

    Sparse rows, unit vectors and principal components are taken to have one unit.
    """
    if is_sparse(rows):
        return False
    sample = sample_of(rows)
    ordered, counts = np.sort(sample, axis=0), np.count_nonzero(~np.isnan(sample), axis=0)
    deviation = Moments.of(_winsorized(ordered, counts)).deviation
    if not _few_count(deviation, _FEW_SHARE):
        return False
    if not _few_count(_local_deviation(ordered, counts, deviation), _FEW_LOCAL_SHARE):
        return False
    are_unit_vectors = np.allclose(np.einsum("ij,ij->i", sample, sample), 1, 2e-3)
    return not (are_unit_vectors or _are_components(rows))


def _few_count(deviation: Array, share: float) -> bool:
    """The perplexity of the columns' shares of the variance is the number that count."""
    shares, n_varying = shares_of(deviation), np.count_nonzero(deviation)
    n_counting = np.exp(-np.sum(shares * np.log(np.where(shares > 0, shares, 1))))
    return bool(n_counting < min(1 + share * (n_varying - 1), _FEW))


def _winsorized(ordered: Array, counts: Array) -> Array:
    """Pull in each column's outer hundredths, so that a far row does not pass for a large unit."""
    n_outer = np.where(counts < _FEWEST_ROWS, 0, np.maximum(counts // 100, 1))
    ends = np.take_along_axis(ordered, np.array([n_outer, counts - 1 - n_outer]), axis=0)
    return np.asarray(np.clip(ordered, *ends))


def _local_deviation(ordered: Array, counts: Array, deviation: Array) -> Array:
    """Measure each column by its densest quarter, which the gaps between clusters do not widen.

    Where that quarter is all one value, or the rows are very few, the deviation stands in.
    """
    ends = np.arange(len(ordered))[:, None] + counts // 4
    widths = np.take_along_axis(ordered, ends.clip(max=len(ordered) - 1), axis=0) - ordered
    width = np.where(ends < counts, widths, np.inf).min(axis=0) / _DENSEST_QUARTER
    return np.where((width > 0) & (counts >= _FEWEST_ROWS), np.minimum(width, deviation), deviation)


def _are_components(rows: Array) -> bool:
    """Principal components are uncorrelated, and come in order of falling variance.

    Among some of the rows that they were fitted on, both hold only roughly. That is evidence
    enough for many columns. A few must be far less correlated than independent ones are.
    """
    ranks = np.argsort(np.argsort(-Moments.of(sample_of(rows)).deviation, kind="stable"))
    is_many = len(ranks) >= _FEWEST_IN_ORDER
    if np.corrcoef(ranks, np.arange(len(ranks)))[0, 1] < (0.9 if is_many else 0.999):
        return False
    leading = (sample_of(rows) if is_many else rows)[:, :_MOST_COMPARED]
    standard = np.nan_to_num(Scaling.fit(leading, 1)(leading, 1), copy=False).astype(np.float64)
    products = np.einsum("ij,ik->jk", standard, standard) / len(standard)
    correlation = np.sqrt(np.mean(products[np.triu_indices_from(products, 1)] ** 2))
    chance = len(standard) ** -0.5
    return bool(correlation < (0.15 + chance if is_many else 0.01 * chance))
