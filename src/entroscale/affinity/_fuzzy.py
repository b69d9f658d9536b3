"""UMAP's kind of weights, as McInnes, Healy and Melville define it and umap-learn has it."""

import math

import numpy as np

from entroscale._core import progress
from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array, Floats, Sparse
from entroscale.affinity._graph import Graph
from entroscale.affinity._kinds import fuzzy_union
from entroscale.calibration import solve_rows

_BLOCK_ENTRIES = 1 << 16
# σ is at least a thousandth of the mean distance, so that rounding decides no near tie.
_MOST_PRECISION = 1000.0
_TOLERANCE = 1e-7


def fuzzy(graph: Graph) -> Sparse:
    """The kind W + Wᵀ − W∘Wᵀ, in float32, where W holds each point's `memberships`."""
    return fuzzy_union(graph, memberships(graph.neighbors.distances, graph.settings.n_jobs))


def memberships(distances: Floats, n_jobs: int | None) -> Array:
    """Give exp(−max(0, d − ρ)/σ) for k sorted distances a row, of which ρ is the first above 0.

    σ makes each row sum to log₂(k + 1), or as near to it as its ties and its padding allow.
    """
    n, k = distances.shape
    weights = np.empty((n, k), np.float32)

    def solve(start: int, stop: int) -> None:
        gaps = _gaps(distances[start:stop])
        sums = np.full(len(gaps), math.log2(k + 1))
        with progress.reporting_to(progress.Reporter()):
            roots = solve_rows(
                gaps, sums, squared=True, dtype=np.float64, n_jobs=1, tol=_TOLERANCE, by_sum=True
            )
        # The least precision is above 0, so that padding gets no weight.
        gaps *= -roots.precision.clip(_TOLERANCE, _MOST_PRECISION)[:, None]
        np.exp(gaps, out=weights[start:stop], dtype=np.float32)

    map_blocks(solve, n, max(1, _BLOCK_ENTRIES // k), n_jobs, "Calibrating")
    return weights


def _gaps(distances: Floats) -> Floats:
    """Give max(0, d − ρ) over the row's mean distance, which counts the point's own 0."""
    is_present = distances < np.inf
    known = np.where(is_present, distances, 0)
    nearest = np.take_along_axis(known, (known > 0).argmax(axis=1)[:, None], axis=1)
    mean = known.sum(axis=1, keepdims=True) / (1 + is_present.sum(axis=1, keepdims=True))
    return np.asarray(np.maximum(distances - nearest, 0) / np.where(mean > 0, mean, 1))


def fuzzy_by_class(weights: Sparse, classes: Array, apart: float) -> Sparse:
    """Weaken the edges of a symmetric matrix between classes, by the factor exp(−`apart`).

    An edge to the unknown class, −1, is weakened by exp(−1). Each row is then scaled to a largest
    weight of 1, so that no point is cut loose, and the rows are united again.
    """
    lengths = np.diff(weights.indptr)
    own, other = classes.repeat(lengths), classes[weights.indices]
    factors = np.where((own < 0) | (other < 0), math.exp(-1), math.exp(-apart) ** (own != other))
    weakened = weights.copy()
    weakened.data = weights.data * factors
    largest = weakened.max(axis=1).toarray().ravel()
    weakened.data /= np.where(largest > 0, largest, 1).repeat(lengths)
    weakened = weakened.astype(np.float32)
    return (weakened + weakened.T - weakened.multiply(weakened.T)).tocsr()
