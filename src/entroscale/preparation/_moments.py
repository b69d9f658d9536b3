"""Columns' means and deviations, and standardization by them."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import is_sparse

_CELLS_AT_ONCE = 1 << 18
_CELLS_SAMPLED = 1 << 20
_FEWEST_SAMPLED = 500


class Moments(NamedTuple):
    """Each column's mean and standard deviation, without its gaps. A constant one's is 0."""

    mean: Array
    deviation: Array

    @classmethod
    def of(cls, rows: Array | Sparse, n_jobs: int | None = 1) -> Self:
        """Measure dense or sparse rows."""
        if is_sparse(rows):
            return cls(*_sparse_moments(rows))

        def by_block(work: Callable[[Array], Any]) -> list[Any]:
            return map_blocks(lambda a, b: work(rows[a:b]), len(rows), block_rows(rows), n_jobs)

        # In units of each column's largest value, no square overflows or vanishes.
        unit = np.fmax.reduce(by_block(lambda block: np.fmax.reduce(abs(block))), initial=0)
        unit = np.where(unit > 0, unit, 1).astype(np.float64)

        def average(term: Callable[[Array], Array]) -> Array:
            def sums(block: Array) -> Array:
                terms, count = term(block / unit), np.full(len(unit), len(block))
                if np.isnan(total := np.einsum("ij->j", terms)).any():
                    terms[is_gap := np.isnan(terms)] = 0
                    total, count = np.einsum("ij->j", terms), count - is_gap.sum(axis=0)
                return np.array([total, count])

            total, count = np.sum(by_block(sums), axis=0)
            return np.asarray(total / np.maximum(count, 1))

        mean = average(lambda values: values)
        deviation = np.sqrt(average(lambda values: (values - mean) ** 2))
        is_rounding = deviation <= max(np.finfo(rows.dtype).eps, 1e-13)
        return cls(mean * unit, np.where(is_rounding, 0, deviation) * unit)

    @property
    def divisor(self) -> Array:
        """The deviation, or 1 for a constant column."""
        return np.where(self.deviation > 0, self.deviation, 1.0)


def shares_of(deviation: Array) -> Array:
    """Give each column's share of the variance, which is its share of the squared distances."""
    variance = (deviation / (deviation.max(initial=0) or 1)) ** 2
    return np.asarray(variance / (variance.sum() or 1))


class Scaling(NamedTuple):
    """Standardization. Sparse rows are fitted with a `mean` of 0, and so stay sparse."""

    mean: Array
    divisor: Array

    @classmethod
    def fit(cls, rows: Array | Sparse, n_jobs: int | None) -> Self:
        """Measure the columns."""
        moments = Moments.of(rows, n_jobs)
        return cls(moments.mean * (not is_sparse(rows)), moments.divisor)

    def __call__(self, rows: Sparse, n_jobs: int | None) -> Array | Sparse:
        if is_sparse(rows) and not self.mean.any():
            return with_values(rows, rows.data / self.divisor[rows.indices])
        scaled = np.empty(rows.shape, rows.dtype)

        def scale(start: int, stop: int) -> None:
            scaled[start:stop] = (rows[start:stop] - self.mean) / self.divisor

        map_blocks(scale, len(scaled), block_rows(rows), n_jobs)
        return scaled


def sample_of(rows: Array | Sparse) -> Array | Sparse:
    """Give enough of the rows to judge their columns by, the same ones on every run."""
    n_rows, n_columns = rows.shape
    width = rows.nnz // n_rows if is_sparse(rows) else n_columns  # type: ignore[union-attr]
    size = max(_FEWEST_SAMPLED, _CELLS_SAMPLED // max(width, 64))
    if n_rows <= size:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))]


def block_rows(rows: Array | Sparse) -> int:
    """Give the number of rows whose dense copy stays in the cache."""
    return int(max(16, _CELLS_AT_ONCE // max(1, rows.shape[1])))


def with_values(rows: Sparse, values: Array) -> Sparse:
    """Give a CSR matrix with other values in the same places."""
    return type(rows)(
        (values.astype(rows.dtype, copy=False), rows.indices, rows.indptr), rows.shape
    )


def _sparse_moments(rows: Sparse) -> tuple[Array, Array]:
    n_rows, n_columns = rows.shape
    sums = np.zeros((2, n_columns))
    for start in range(0, rows.nnz, step := max(_CELLS_AT_ONCE, n_columns)):
        places = rows.indices[start : start + step].astype(np.intp)
        values = rows.data[start : start + step].astype(np.float64)
        sums += [np.bincount(places, each, n_columns) for each in (values, values * values)]
    mean, square = sums / n_rows
    variance = square - mean**2
    return mean, np.sqrt(np.where(variance > 1e-13 * square, variance, 0))
