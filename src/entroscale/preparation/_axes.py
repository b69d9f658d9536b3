"""Principal components. Sparse rows are not made dense for them."""

from typing import Any, NamedTuple, Self

import numpy as np

from entroscale._core import progress
from entroscale._core.blas import serial_blas
from entroscale._core.messages import bad_parameter
from entroscale._core.threads import Workers, map_blocks
from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import as_generator, is_sparse

_WIDEST_DECOMPOSED = 4096
_BLOCK_ROWS = 4096
_N_PARTS = 8
_FEWEST_IN_PART = 1 << 19


class PrincipalAxes(NamedTuple):
    """The projection on principal axes."""

    mean: Array
    axes: Array

    @classmethod
    def fit(cls, rows: Array | Sparse, n_axes: int, random_state: Any, n_jobs: int | None) -> Self:
        """Find the axes of the largest variance. Each one's largest entry is positive."""
        if n_axes > (most := most_components(rows)):
            raise bad_parameter(
                "n_components", f"is {n_axes}, but these rows have at most {most} components"
            )
        mean = np.asarray(rows.mean(axis=0, dtype=np.float64)).ravel().astype(rows.dtype)
        with progress.task("Finding principal components"), serial_blas(), Workers(n_jobs) as pool:
            if not is_sparse(rows) and (most <= _WIDEST_DECOMPOSED or n_axes == most):
                axes = _decomposed(rows, mean, n_axes, pool)
            else:
                axes = _iterated(rows, mean, n_axes, as_generator(random_state), pool)
        signs = np.sign(axes[np.arange(n_axes), abs(axes).argmax(axis=1)])
        return cls(mean, np.ascontiguousarray(axes * signs[:, None], rows.dtype))

    def __call__(self, rows: Array | Sparse, n_jobs: int | None) -> Array:
        def project(start: int, stop: int) -> Array:
            if is_sparse(rows):
                return np.asarray(rows[start:stop] @ self.axes.T - self.mean @ self.axes.T)
            return np.asarray((rows[start:stop] - self.mean) @ self.axes.T)

        with serial_blas():
            return np.concatenate(map_blocks(project, rows.shape[0], _BLOCK_ROWS, n_jobs))


def most_components(rows: Array | Sparse) -> int:
    """Give the number of components that can be found."""
    return int(min(rows.shape) - is_sparse(rows))


def _decomposed(rows: Array, mean: Array, n_axes: int, pool: Workers) -> Array:
    """Decompose the Gram matrix of the shorter side. Centring comes first, for rows far from 0."""
    from scipy.linalg import eigh

    is_wide = rows.shape[0] < rows.shape[1]
    unit = max(float(rows.max()), -float(rows.min())) or 1.0
    tall, centre = ((rows - mean).T, 0) if is_wide else (rows, mean)

    def part(first: int, last: int) -> Array:
        gram = np.zeros((tall.shape[1],) * 2)
        for start in range(first, last, _BLOCK_ROWS):
            block = (tall[start : min(start + _BLOCK_ROWS, last)] - centre) / np.float64(unit)
            gram += block.T @ block
        return gram

    gram = sum(pool.map_blocks(part, len(tall), max(_BLOCK_ROWS, -(-len(tall) // _N_PARTS))))
    size = tall.shape[1]
    vectors = eigh(gram, subset_by_index=(size - n_axes, size - 1))[1][:, ::-1]
    return np.asarray(np.linalg.qr(tall @ vectors)[0] if is_wide else vectors).T


def _iterated(
    rows: Array | Sparse, mean: Array, n_axes: int, random: np.random.Generator, pool: Workers
) -> Array:
    """Run Lanczos's method on the covariance, which is applied to vectors and never formed."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    n_rows, n_columns = rows.shape
    if is_sparse(rows):
        if not rows.size:
            return np.eye(n_axes, n_columns)
    else:
        rows, mean = rows - mean, np.zeros_like(mean)
    step = -(-n_rows // int(np.clip(rows.size // _FEWEST_IN_PART, 1, _N_PARTS)))
    parts = [(part := rows[start : start + step], part.T) for start in range(0, n_rows, step)]

    def covariance(vector: Array) -> Array:
        def product(at: int, _: int) -> Array:
            scores = parts[at][0] @ vector - mean @ vector
            return np.asarray(parts[at][1] @ scores - mean * scores.sum())

        return np.asarray(sum(pool.map_blocks(product, len(parts), 1)))

    operator = LinearOperator((n_columns, n_columns), covariance, dtype=rows.dtype)
    start = np.asarray(random.normal(size=n_columns), rows.dtype)
    tolerance = np.sqrt(np.finfo(rows.dtype).eps)
    return np.asarray(eigsh(operator, n_axes, which="LA", v0=start, tol=tolerance)[1][:, ::-1].T)
