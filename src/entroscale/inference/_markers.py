"""The columns that tell each group of rows from the rest."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, issparse

from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array, Floats, Sparse

_BLOCK_ENTRIES = 1 << 20
_MOST_BLOCKS = 16
_SAMPLE_ROWS = 256
_LEAST_EFFECT = 0.5
"""What Cohen called a medium effect."""


class Marker(NamedTuple):
    """A column in which a group differs from the other rows.

    Attributes:
        name: The column's name.
        effect: Cohen's d: the difference of the means, in standard deviations. It is negative
            where the group is lower, and infinite where neither side varies.
        mean: The mean in the group.
        other_mean: The mean in the other rows.
    """

    name: str
    effect: float
    mean: float
    other_mean: float

    def __str__(self) -> str:
        return f"{'high' if self.effect > 0 else 'low'} {self.name}"


def marking_columns(
    rows: Array | Sparse,
    names: Sequence[str],
    groups: Array,
    n_columns: int = 3,
    n_jobs: int | None = -1,
) -> list[list[Marker]]:
    """Give the columns that mark each group, strongest first.

    A column whose means differ by under half a standard deviation marks nothing, so a group may
    have fewer than `n_columns`, or none.

    Args:
        rows: A dense or sparse matrix. In a dense one, NaN is a gap.
        names: A name for each column.
        groups: Each row's group, numbered from 0. A row of group −1 is only ever among the others.
        n_columns: The most columns to give for a group.
        n_jobs: The number of threads; −1 is every CPU.
    """
    rows, groups = csr_matrix(rows) if issparse(rows) else np.asarray(rows), np.asarray(groups)
    if rows.shape != (*groups.shape, len(names)):
        raise ValueError(
            f"the rows have the shape {rows.shape}, but there are {groups.size:,} group numbers "
            f"and {len(names):,} names"
        )
    if groups.dtype.kind not in "iub" or groups.min() < -1:
        raise ValueError("groups must be whole numbers from 0, or −1 for a row with no group")
    # Sums about a value of the column keep their digits, and are exactly 0 for a constant.
    origin = np.zeros(len(names))
    if not issparse(rows):
        sample = rows[:: max(1, len(rows) // _SAMPLE_ROWS)]
        origin += np.nan_to_num(np.fmin.reduce(sample), posinf=0, neginf=0)
    moments = _moments(rows, origin, groups.astype(np.intp) + 1, n_jobs)
    total = moments.sum(axis=1)
    return [
        _markers(own, total - own, origin, names, n_columns) for own in moments.swapaxes(0, 1)[1:]
    ]


def _moments(rows: Array | Sparse, origin: Floats, groups: Array, n_jobs: int | None) -> Floats:
    """Give the count, the sum and the sum of squares of each group in each column."""
    n_rows, n_groups = len(groups), groups.max() + 1
    step = max(1, _BLOCK_ENTRIES * n_rows // max(1, rows.size))

    def of_block(start: int, stop: int) -> Floats:
        size = stop - start
        members = csr_matrix(
            (np.ones(size), (groups[start:stop], np.arange(size))), shape=(n_groups, size)
        )
        if issparse(rows):
            block: Any = rows[start:stop].astype(np.float64)
            sums, squares = (members @ block).toarray(), (members @ block.power(2)).toarray()
            return np.stack([np.broadcast_to(members.sum(axis=1), sums.shape), sums, squares])
        block = rows[start:stop] - origin
        is_known = np.isfinite(block)
        block[~is_known] = 0
        return np.stack([members @ is_known, members @ block, members @ (block * block)])

    def of_part(start: int, stop: int) -> Floats:
        return reduce(add, (of_block(at, min(at + step, stop)) for at in range(start, stop, step)))

    return reduce(add, map_blocks(of_part, n_rows, max(step, n_rows // _MOST_BLOCKS), n_jobs))


def _markers(
    own: Floats, others: Floats, origin: Floats, names: Sequence[str], n_columns: int
) -> list[Marker]:
    counts, sums, squares = np.stack([own, others], axis=1)
    with np.errstate(all="ignore"):
        means = sums / counts
        variances = np.maximum(squares / counts - means**2, 0)
        difference = means[0] - means[1]
        effects = difference / np.sqrt(variances.mean(axis=0))
        is_real = np.abs(difference) > 1e-6 * np.abs(means).max(axis=0)
    candidates = np.flatnonzero(is_real & (np.abs(effects) >= _LEAST_EFFECT))
    strongest = candidates[np.argsort(-np.abs(effects[candidates]), kind="stable")[:n_columns]]
    return [
        Marker(
            str(names[column]),
            float(effects[column]),
            *(means[:, column] + origin[column]).tolist(),
        )
        for column in strongest
    ]
