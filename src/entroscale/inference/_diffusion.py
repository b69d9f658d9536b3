"""Labels spread over a graph, solved so that the farthest rows are right too.

Scores fall exponentially with the number of edges to a label. Far from all labels they drown in
any solver's tolerance, and then in underflow. So each round keeps only the rows whose scores are
large, and the next solves for the rest, with those as their labels and the scale set back to 1.
A round takes only the rows within its reach, or a long curve would cost the square of its length.
"""

import math
from copy import copy

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_matrix
from scipy.sparse.linalg import LinearOperator, cg

from entroscale._core import progress
from entroscale._core.blas import serial_blas
from entroscale._core.compile import strict_kernel
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse
from entroscale.spectral import multiply

_DENSE_ROWS = 250
# Residuals where the largest source is 1. The first rounds are rough, since they settle all the
# rows of most data. Later ones are as fine as can be, to reach far.
_ROUGH_RESIDUALS_OVER_TOLERANCE = (0.1, 1e-4)
_LEAST_RESIDUAL = 1e-13
# Nearer to 0, one step underflows. Nearer to 1, the system is singular and its solver never ends.
_LEAST_ALPHA, _LARGEST_ALPHA = 1e-100, 1 - 1e-10
# Float32 serves up to these. Past them, its rounding outgrows the residual.
_FLOAT32_RESIDUAL, _FLOAT32_ALPHA = 5e-5, 0.99
# Roughly how far a score's error exceeds the largest residual, for α from 0.2 to 0.999.
_ERROR_PER_RESIDUAL = 5
# A row's place is its number in the round that solves for it, or one of these.
_WAITING, _SETTLED = -1, -2


def diffuse(
    adjacency: Sparse, front: Array, given: Floats, alpha: float, tol: float, n_jobs: int | None
) -> tuple[Floats, int]:
    """Solve (I − α·S)·F = Y, where S is the normalized `adjacency` and Y is `given` at `front`.

    Returns:
        F with its rows scaled to sum to 1, or 0 where no seed reaches; and the iterations taken.
    """
    alpha = min(max(alpha, _LEAST_ALPHA), _LARGEST_ALPHA)
    n, n_iterations, front = adjacency.shape[0], 0, front.astype(np.intp)
    shares, seeds = np.zeros((n, given.shape[1])), np.zeros((n, given.shape[1]))
    seeds[front] = given
    places, queue = np.full(n, _WAITING), np.empty(n, np.intp)
    rough, n_hops = iter(_ROUGH_RESIDUALS_OVER_TOLERANCE), _reach(alpha)
    with (
        Workers(n_jobs) as workers,
        serial_blas(),
        progress.task("Spreading labels", n) as advance,
    ):
        while len(front):
            seeds[front] /= seeds[front].max()
            sources = front[seeds[front].max(axis=1) > _LEAST_RESIDUAL]
            size = _visit(adjacency.indptr, adjacency.indices, sources, n_hops, places, queue)
            rows = np.sort(queue[:size])
            places[rows] = np.arange(size)
            if size == n:
                system = adjacency, seeds
            else:
                system = _among(adjacency[rows], places, size), seeds[rows]
            residual = max(tol * next(rough, 0), _LEAST_RESIDUAL)
            scores, error, n_steps = _solve(*system, alpha, residual, workers)
            totals = scores.sum(axis=1, keepdims=True)
            # The row of the largest source has a total of 1 or more, so some row is always kept.
            is_kept = totals[:, 0] >= min(error / tol, 0.5)
            kept, scores = rows[is_kept], scores[is_kept]
            shares[kept] = scores / totals[is_kept]
            advance(len(kept))
            n_iterations += n_steps
            if len(kept) == n:
                break

            places[rows] = _WAITING
            size = _visit(adjacency.indptr, adjacency.indices, kept, 1, places, queue)
            beyond = np.sort(queue[len(kept) : size])
            places[beyond] = _WAITING
            inward = _among(adjacency[beyond], places, len(kept))
            places[kept] = _SETTLED
            seeds[beyond] = multiply(inward, scores, workers, alpha, seeds[beyond])
            front = np.union1d(front[places[front] == _WAITING], beyond)
            front = front[seeds[front].any(axis=1)]
    return shares, n_iterations


def _reach(alpha: float) -> int:
    """Count the edges over which scores fall below the least residual, on any graph."""
    # This is the rate at which Chebyshev's polynomials approach 1/(1 − α·x).
    decay = math.log1p(math.sqrt(1 - alpha**2)) - math.log(alpha)
    return math.ceil(-math.log(_LEAST_RESIDUAL * (1 - alpha)) / decay)


@strict_kernel
def _visit(
    pointers: Array, indices: Array, sources: Array, n_hops: int, places: Array, queue: Array
) -> int:
    """List in `queue` the waiting rows within `n_hops` of the sources, and give their number."""
    start = end = 0
    for source in sources:
        places[source], queue[end], end = end, source, end + 1
    while start < end < len(queue) and n_hops:
        stop, n_hops = end, n_hops - 1
        for row in queue[start:stop]:
            for other in indices[pointers[row] : pointers[row + 1]]:
                if places[other] == _WAITING:
                    places[other], queue[end], end = end, other, end + 1
        start = stop
    return end


def _among(rows: Sparse, places: Array, n_columns: int) -> Sparse:
    """Keep the columns that have a place. SciPy's indexing would walk through all the others."""
    columns = places[rows.indices]
    is_kept = columns >= 0
    pointers = np.append(0, is_kept.cumsum())[rows.indptr]
    return csr_matrix((rows.data[is_kept], columns[is_kept], pointers), (rows.shape[0], n_columns))


def _solve(
    adjacency: Sparse, seeds: Floats, alpha: float, residual: float, workers: Workers
) -> tuple[Floats, float, int]:
    """Give the scores, their error and the steps taken. The classes are solved as one system."""
    if len(seeds) <= _DENSE_ROWS:
        system = adjacency.toarray(order="F") * -alpha
        system.flat[:: len(seeds) + 1] += 1
        factor = cho_factor(system, overwrite_a=True, check_finite=False)
        return cho_solve(factor, seeds, check_finite=False), _LEAST_RESIDUAL, 1
    # A rough round runs in float32, at twice the speed. Its error is measured in float64.
    dtype = np.float32 if residual >= _FLOAT32_RESIDUAL and alpha <= _FLOAT32_ALPHA else np.float64
    rounded, n_steps = copy(adjacency), 0
    rounded.data = adjacency.data.astype(dtype, copy=False)

    # With scores = (I + αS)·y, the system is (I − α²S²)·y = seeds, which takes half the steps.
    def apply(flat: Array) -> Array:
        nonlocal n_steps
        n_steps += 1
        y = flat.reshape(seeds.shape)
        return multiply(rounded, multiply(rounded, y, workers), workers, -(alpha**2), y).ravel()

    operator = LinearOperator((seeds.size, seeds.size), apply, dtype=dtype)
    flat, _ = cg(operator, seeds.astype(dtype, copy=False).ravel(), rtol=0, atol=residual)
    rounded = adjacency  # This frees the copy.
    scores = flat.reshape(seeds.shape).astype(np.float64, copy=False)
    scores = multiply(adjacency, scores, workers, alpha, scores)
    residuals = multiply(adjacency, scores, workers, alpha, seeds - scores)
    error = _ERROR_PER_RESIDUAL * max(residuals.max(), -residuals.min(), _LEAST_RESIDUAL)
    return np.maximum(scores, 0, out=scores), error, n_steps
