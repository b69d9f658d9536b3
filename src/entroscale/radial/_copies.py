"""Copies of rows, which a measure of dependence must not take for data."""

import numpy as np

from entroscale._core.typing import Array
from entroscale.radial._quantization import LEAST_COPIES, without_rounding, without_ties
from entroscale.radial._sampling import spread_sample
from entroscale.radial._ties import without_copies


def smooth_sample(rows: Array, size: int) -> Array:
    """Give up to `size` of the rows, free of the copies and ties that no density describes."""
    sample = spread_sample(rows, size)
    ordered = np.array(sample.T, order="C")
    ordered.sort()
    if (ordered[:, 1:] > ordered[:, :-1]).all():
        return sample
    return without_ties(distinct_rows(sample, 1), 1)


def distinct_rows(rows: Array, n_jobs: int | None) -> Array:
    """Make ties exact, and drop the copies that resampling or padding left.

    A row whose values are all common repeats by nature, as (0, 0) does in rectified columns.
    Dropping its copies would make independent columns dependent.
    """
    rows = without_rounding(rows, n_jobs)
    distinct = without_copies(rows, n_jobs)
    if len(distinct) == len(rows):
        return rows
    common, common_once = np.arange(len(rows)), np.arange(len(distinct))
    for column, once in zip(rows.T, distinct.T, strict=True):
        values, counts = np.unique(once, return_counts=True)
        values = values[counts >= LEAST_COPIES]
        common = common[np.isin(column[common], values)]
        common_once = common_once[np.isin(once[common_once], values)]
        if len(common) == len(common_once):
            return distinct
    # Resampling copied the common rows as often as it did the others.
    others = np.delete(distinct, common_once, axis=0)
    share = len(others) / (len(rows) - len(common)) if len(others) else 1
    is_kept = np.random.default_rng(0x5CA1E).random(len(common)) < share
    return np.concatenate([others, rows[common[is_kept]]])
