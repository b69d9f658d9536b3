"""Partitions at resolutions √2 apart, and how stable each is.

They are found on a small network of connected parts, so that all of them cost about as much as
one on the whole graph.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse
from entroscale.inference.communities._leiden import Optimizer
from entroscale.inference.communities._network import (
    NODE,
    Network,
    aggregated,
    matrix_of,
    network_of,
)

_MOST_PARTS = 2000
# The finest resolution is the number of nodes over this, within these limits.
_NODES_PER_RESOLUTION, _FINEST = 500, (4, 16)
# The coarsest is this over the number of nodes. It joins two halves that share a 400th of a node.
_COARSEST = 0.01
_RUNGS_AT_ONCE = 4
# A small network is resampled more often, since one draw says less about it.
_DRAWS, _PARTS_TO_DRAW = (1, 4), 2000
WINDOW = 2
"""A partition is compared with so many on either side."""


class Ladder(NamedTuple):
    """The rungs run from the finest to the coarsest.

    Attributes:
        resolutions: That of each rung.
        parts: Each node's part.
        partitions: Each part's community, with a row for each rung.
        persistence: A rung's mean adjusted Rand index with those in its window.
        stability: The mean of that, and of the same with the parts' weights drawn at random.
        modularity: That of each rung's partition at resolution 1.
    """

    resolutions: Floats
    parts: Array
    partitions: Array
    persistence: Floats
    stability: Floats
    modularity: Floats


def climb(network: Network, random: np.random.Generator, workers: Workers) -> Ladder:
    """Lower the resolution until only the graph's components are left."""
    n = len(network.volumes)
    finest = 2 ** np.round(np.log2(np.clip(n / _NODES_PER_RESOLUTION, *_FINEST)))
    resolutions = finest / 2 ** (np.arange(2 * np.log2(finest * n / _COARSEST)) / 2)
    parts, small = _coarsened(network, Optimizer(network, finest, random, workers))
    matrix, sizes = matrix_of(small), np.bincount(parts)
    seeds = random.integers(2**63, size=len(resolutions))
    n_draws = np.clip(_PARTS_TO_DRAW // len(sizes), *_DRAWS)
    found: list[list[Array]] = []

    def solve(offset: int, _: int) -> list[Array]:
        rung = len(found) + offset
        own = np.random.default_rng(seeds[rung])
        return [
            Optimizer(each, resolutions[rung], own, Workers(1)).communities(each, 1)
            for each in [small, *(_resampled(matrix, own) for _ in range(n_draws))]
        ]

    n_components = connected_components(matrix, directed=False)[0]
    while (n_left := len(resolutions) - len(found)) and (
        not found or max(labels.max() for labels in found[-1]) >= n_components
    ):
        found += workers.map_blocks(solve, min(_RUNGS_AT_ONCE, n_left), 1)
    plain, *draws = np.array(found, np.intp).swapaxes(0, 1)
    persistence = _agreements(plain, plain, sizes)
    stability = (persistence + np.mean([_agreements(plain, each, sizes) for each in draws], 0)) / 2
    modularity = np.array([_modularity(matrix, labels) for labels in plain])
    return Ladder(resolutions[: len(found)], parts, plain, persistence, stability, modularity)


def adjusted_rand(first: Array, second: Array, sizes: Array | None = None) -> float:
    """Give the adjusted Rand index of two partitions of items, which hold `sizes` points each."""

    def n_pairs(labels: Array) -> float:
        counts = np.bincount(labels, sizes).astype(np.float64)
        return float((counts * (counts - 1)).sum())

    cells = first.astype(np.intp) * (int(second.max()) + 1) + second
    if cells.max() > 16 * len(cells):
        cells = np.unique(cells, return_inverse=True)[1]
    one, other, both = n_pairs(first), n_pairs(second), n_pairs(cells)
    if one == other == both:
        return 1.0
    expected = one * other / n_pairs(np.zeros_like(first))
    return (both - expected) / ((one + other) / 2 - expected)


def _coarsened(network: Network, optimizer: Optimizer) -> tuple[Array, Network]:
    """Give each node's part, and the network of the parts, which lie within fine communities."""
    parts = np.arange(len(network.volumes), dtype=NODE)
    if len(parts) > _MOST_PARTS:
        labels = optimizer.started(network)
        while len(labels) > _MOST_PARTS:
            merged, labels = optimizer.refined(network, labels)
            if len(labels) == len(merged):
                break
            parts, network = merged[parts], aggregated(network, merged, optimizer.workers)
    return parts, network


def _resampled(matrix: Sparse, random: np.random.Generator) -> Network:
    """Weigh the nodes at random, as a Bayesian bootstrap does. That moves the cuts of chance."""
    factors, weighted = random.gamma(2, 0.5, matrix.shape[0]), matrix.copy()
    weighted.data *= np.repeat(factors, np.diff(matrix.indptr)) * factors[matrix.indices]
    return network_of(weighted)


def _agreements(partitions: Array, others: Array, sizes: Array) -> Floats:
    windows = np.arange(len(partitions))[:, None] + np.arange(-WINDOW, WINDOW + 1)
    return np.array(
        [
            np.mean([adjusted_rand(labels, others[rung], sizes) for rung in window])
            for labels, window in zip(partitions, windows.clip(0, len(others) - 1), strict=True)
        ]
    )


def _modularity(matrix: Sparse, labels: Array) -> float:
    sources = np.repeat(labels, np.diff(matrix.indptr))
    shares = matrix.data / (matrix.data.sum() or 1)
    inside = shares[sources == labels[matrix.indices]].sum()
    return float(inside - (np.bincount(sources, shares) ** 2).sum())
