"""Outlier probabilities: the chance that no other point binds to a given one."""

from numbers import Real
from typing import NamedTuple

import numpy as np

from entroscale._core.messages import bad_parameter
from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array, Floats
from entroscale.affinity import Graph, copy_groups, exponential
from entroscale.inference._plateaus import own_plateaus
from entroscale.neighbors import Neighbors

CONTAMINATION = 0.1
_BLOCK_ENTRIES = 1 << 16


class Kernels(NamedTuple):
    """Point i binds to one at distance d with the weight peakᵢ·exp(−precisionᵢ·(d − nearestᵢ))."""

    peak: Floats
    precision: Floats
    nearest: Floats


def outlier_probabilities(graph: Graph, n_jobs: int | None = -1) -> tuple[Floats, Kernels]:
    """Give each point's outlier probability and binding kernel."""
    neighbors, n = graph.neighbors, graph.n_points
    indices, distances = neighbors.indices, neighbors.distances
    binding = graph.weights(exponential)
    nearest = np.where(indices[:, 0] < 0, 0, distances[:, 0])
    kernels = Kernels(binding.probabilities[:, 0].copy(), binding.precision, nearest)

    # A point that is in nobody's list would score exactly 1, like every other such point. The
    # tails of its own neighbours' kernels, which their lists cut off, tell those points apart.
    probabilities, weights = np.ones(n), binding.probabilities
    if graph.n_neighbors < n - 1:
        # A weight that is due to all the rows alike must not fall on the few that a list has.
        if (is_arbitrary := own_plateaus(graph)).any():
            weights = np.where(is_arbitrary, 0, weights)
        probabilities = unchosen(neighbors, kernels, distances[:, -1].copy(), is_arbitrary, n_jobs)

    def bind(start: int, stop: int) -> None:
        missed = 1 - weights[start:stop].ravel()
        np.multiply.at(probabilities, indices[start:stop].ravel(), missed)

    map_blocks(bind, n, max(1, _BLOCK_ENTRIES // graph.n_neighbors), 1)
    groups, lowest = copy_groups(neighbors), np.ones(n)
    np.minimum.at(lowest, groups, probabilities)
    return lowest[groups], kernels


def outlier_threshold(probabilities: Floats, contamination: float = CONTAMINATION) -> float:
    """Give the probability that this share of the points exceed. 1 exceeds it, however common."""
    quantile = np.quantile(probabilities, 1 - as_contamination(contamination))
    return float(min(quantile, np.nextafter(1, 0)))


def unchosen(
    neighbors: Neighbors, kernels: Kernels, beyond: Floats | None, is_cut: Array, n_jobs: int | None
) -> Floats:
    """Give the probability that none of a row's neighbours binds to it, if it is offered to them.

    With `beyond`, each neighbour is offered only the rows farther than its entry there. The
    neighbours that `is_cut` marks are offered nothing.
    """

    def offer(start: int, stop: int) -> Floats:
        others = neighbors.indices[start:stop].astype(np.intp)
        distances = neighbors.distances[start:stop]
        is_offered = (others >= 0) & ~is_cut[start:stop]
        if beyond is not None:
            is_offered &= distances > beyond[others]
        gaps = kernels.nearest[others] - distances
        # A tied row's precision is inf, and inf·0 must count as 0.
        exponents = np.zeros_like(gaps)
        is_apart = is_offered & (gaps != 0)
        with np.errstate(over="ignore", under="ignore"):
            np.multiply(kernels.precision[others], gaps, out=exponents, where=is_apart)
            weights = np.exp(exponents) * kernels.peak[others] * is_offered
            probabilities: Floats = 1 / (1 + weights).prod(axis=1)
        return probabilities

    n_rows, width = neighbors.indices.shape
    return np.concatenate(map_blocks(offer, n_rows, max(1, _BLOCK_ENTRIES // width), n_jobs))


def as_contamination(value: object) -> float:
    """Require a share of the rows that can be called outliers."""
    if not isinstance(value, Real) or not 0 < float(value) <= 0.5:
        raise bad_parameter(
            "contamination", f"must be a share above 0 and at most 0.5; got {value!r}"
        )
    return float(value)
