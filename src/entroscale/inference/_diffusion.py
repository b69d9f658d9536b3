"""Labels spread over a graph, solved so that the farthest rows are right too.

Scores fall exponentially with the number of edges to a label. Far from all labels they drown in
any solver's tolerance, and then in underflow. So each round keeps only the rows whose scores are
large, and the next solves for the rest, with those as their labels and the scale set back to 1.
"""

from numbers import Real
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from entroscale import _progress
from entroscale._memory import require_memory
from entroscale._threads import Workers, serial_blas
from entroscale._typing import Array, Floats, Sparse
from entroscale.affinity import Graph
from entroscale.affinity._groups import copy_groups, graph_of_groups
from entroscale.affinity._products import multiply, normalized, with_values
from entroscale.inference._gaps import nearest_across_gaps

ALPHA = 0.95
TOLERANCE = 1e-3
_TABLES_HELD = 9
_DENSE_ROWS = 250
# Residuals where the largest source is 1. The first rounds are rough, since they settle all the
# rows of most data. Later ones are as fine as can be, to reach far.
_ROUGH_RESIDUALS_OVER_TOLERANCE = (0.1, 1e-4)
_LEAST_RESIDUAL = 1e-13
# Float32 serves up to these. Past them, its rounding outgrows the residual.
_FLOAT32_RESIDUAL, _FLOAT32_ALPHA = 5e-5, 0.99
# Roughly how far a score's error exceeds the largest residual, for α from 0.2 to 0.999.
_ERROR_PER_RESIDUAL = 5


def spread_labels(
    graph: Graph,
    codes: Array,
    alpha: float = ALPHA,
    tol: float = TOLERANCE,
    n_jobs: int | None = -1,
    source: Any = None,
) -> tuple[Floats, int]:
    """Spread class numbers from 0 up to the points that have −1. `graph` was fitted on `source`.

    Returns:
        Each point's share of each class, all 0 where none reaches; and the iterations taken.
    """
    alpha, tol = as_fraction(alpha, "alpha"), as_fraction(tol, "tol")
    n_classes = int(codes.max()) + 1
    require_memory(
        8 * len(codes) * n_classes * _TABLES_HELD,
        f"spreading {n_classes:,} classes over {len(codes):,} rows",
        "check that the labels are classes, and not names or measurements",
    )
    copies = copy_groups(graph.neighbors)
    distinct = graph_of_groups(graph, copies, source)
    given = np.zeros((distinct.n_points, n_classes))
    np.add.at(given, (copies[codes >= 0], codes[codes >= 0]), 1)
    labelled = np.unique(copies[codes >= 0])
    given[labelled] /= given[labelled].sum(axis=1, keepdims=True)

    shares, n_iterations = _diffuse(distinct.affinity, given, alpha, tol, n_jobs)
    shares[labelled] = given[labelled]
    is_stranded = shares.sum(axis=1) == 0
    if is_stranded.any() and distinct.rows is not None:
        shares[is_stranded] = shares[nearest_across_gaps(distinct, is_stranded)]
    return shares[copies], n_iterations


def as_fraction(value: object, name: str) -> float:
    """Require a number strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be a number above 0 and below 1; got {value!r}")
    return float(value)


def _diffuse(
    affinity: Sparse, seeds: Floats, alpha: float, tol: float, n_jobs: int | None
) -> tuple[Floats, int]:
    """Solve (I − α·D^(−½)·W·D^(−½))·F = seeds.

    Returns:
        F with its rows scaled to sum to 1, or 0 where no seed reaches; and the iterations taken.
    """
    adjacency, _ = normalized(affinity)
    shares, waiting, n_iterations = np.zeros_like(seeds), np.arange(len(seeds)), 0
    rough = iter(_ROUGH_RESIDUALS_OVER_TOLERANCE)
    with (
        Workers(n_jobs) as workers,
        serial_blas(),
        _progress.task("Spreading labels", len(seeds)) as advance,
    ):
        while (largest := seeds.max()) > 0:
            seeds = seeds / largest
            residual = max(tol * next(rough, 0), _LEAST_RESIDUAL)
            scores, error, n_steps = _solve(adjacency, seeds, alpha, residual, workers)
            totals = scores.sum(axis=1, keepdims=True)
            # The row of the largest source has a total of 1 or more, so some row is always kept.
            is_kept = totals[:, 0] >= min(error / tol, 0.5)
            shares[waiting[is_kept]] = scores[is_kept] / totals[is_kept]
            advance(int(is_kept.sum()))
            n_iterations += n_steps
            if is_kept.all():
                break

            scores[~is_kept] = 0
            edges, waiting = adjacency[~is_kept], waiting[~is_kept]
            seeds = multiply(edges, scores, workers, alpha, seeds[~is_kept])
            adjacency = edges[:, ~is_kept]
    return shares, n_iterations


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
    rounded, n_steps = with_values(adjacency, adjacency.data.astype(dtype, copy=False)), 0

    # With scores = (I + αS)·y, the system is (I − α²S²)·y = seeds, which takes half the steps.
    def apply(flat: Array) -> Array:
        nonlocal n_steps
        n_steps += 1
        y = flat.reshape(seeds.shape)
        return multiply(rounded, multiply(rounded, y, workers), workers, -(alpha**2), y).ravel()

    operator = LinearOperator((seeds.size, seeds.size), apply, dtype=dtype)
    flat, _ = cg(operator, seeds.astype(dtype, copy=False).ravel(), rtol=0, atol=residual)
    y = flat.reshape(seeds.shape).astype(np.float64, copy=False)
    scores = multiply(adjacency, y, workers, alpha, y)
    residuals = multiply(adjacency, scores, workers, alpha, seeds - scores)
    error = _ERROR_PER_RESIDUAL * max(np.abs(residuals).max(), _LEAST_RESIDUAL)
    return np.maximum(scores, 0), error, n_steps
