"""Kinds of weights beside the entropic one. Each is a function to pass to `Graph.weights`."""

import numpy as np

from entroscale._core.typing import Array, Sparse
from entroscale.affinity._graph import Graph
from entroscale.affinity._matrices import symmetric_matrix
from entroscale.calibration import Calibration

# 1 − exp(−40) rounds to 1.
_CERTAIN = 40


def exponential(graph: Graph) -> Calibration:
    """The kind ∝ exp(−β·d), at the graph's perplexity, as in stochastic outlier selection."""
    # Passed as if they were squared, the distances enter the kernel as they are.
    distances = graph.neighbors.distances
    return graph.settings.calibrate(distances, graph.target, np.float64, squared=True)


def entropic_union(graph: Graph) -> Sparse:
    """The fuzzy union of the entropic weights, with each row over its largest."""
    probabilities = graph.calibration.probabilities
    largest = np.where(probabilities[:, :1] > 0, probabilities[:, :1], 1)
    return fuzzy_union(graph, probabilities / largest)


def fuzzy_union(graph: Graph, memberships: Array) -> Sparse:
    """Give UMAP's R + Rᵀ − R∘Rᵀ in float32, from a membership of 0 to 1 for each neighbour.

    The memberships are overwritten.
    """
    # It is 1 − (1 − R)∘(1 − Rᵀ), which in logarithms is the sum that `symmetric_matrix` makes.
    strengths = memberships.astype(np.float32, copy=False)
    with np.errstate(divide="ignore"):
        np.log1p(np.negative(strengths, out=strengths), out=strengths)
    np.minimum(np.negative(strengths, out=strengths), _CERTAIN, out=strengths)
    union = symmetric_matrix(graph.neighbors.indices, strengths, graph.settings.n_jobs)
    union.data *= -2
    np.negative(np.expm1(union.data, out=union.data), out=union.data)
    return union
