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
    compact,
    matrix_of,
    network_of,
)

_MOST_PARTS = 2000
# The finest resolution is the number of nodes over this, within these limits.
_NODES_PER_RESOLUTION, _FINEST = 500, (4, 16)
# The coarsest is this over the number of nodes. It joins two halves that share a 400th of a node.
_COARSEST = 0.01
# Threads share a round's rungs. Those of a network with few edges are solved as one.
_RUNGS_PER_ROUND, _FEW_EDGES = 4, 1 << 17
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
    n_draws = int(np.clip(_PARTS_TO_DRAW // len(sizes), *_DRAWS))
    batch = _RUNGS_PER_ROUND if matrix.nnz * (1 + n_draws) <= _FEW_EDGES else 1
    links, found = network_of(matrix), list[Array]()

    def solve(start: int, stop: int) -> Array:
        rungs = slice(len(found) + start, len(found) + stop)
        own = np.random.default_rng(seeds[rungs.start])
        return _solved(matrix, links, resolutions[rungs], n_draws, own)

    n_components = connected_components(matrix, directed=False)[0]
    while (n_left := len(resolutions) - len(found)) and (
        not found or found[-1].max() >= n_components
    ):
        n_rungs = min(_RUNGS_PER_ROUND, n_left)
        found.extend(np.concatenate(workers.map_blocks(solve, n_rungs, batch)))
    solutions = np.array(found)
    plain, agreements = solutions[:, 0], _agreements(solutions, sizes)
    stability = (agreements[:, 0] + agreements[:, 1:].mean(axis=1)) / 2
    modularity = np.array([_modularity(links, labels) for labels in plain])
    return Ladder(resolutions[: len(found)], parts, plain, agreements[:, 0], stability, modularity)


def adjusted_rand(first: Array, others: Array, sizes: Array) -> Floats:
    """Give the adjusted Rand index with each row of `others`, for items of `sizes` points."""

    def n_pairs(labels: Array) -> Array:
        width = int(labels.max()) + 1
        cells = (labels + width * np.arange(len(labels))[:, None]).ravel()
        if width > 16 * len(sizes):
            names, cells = np.unique(cells, return_inverse=True)
        else:
            names = np.arange(cells.max() + 1)
        counts = np.bincount(cells, np.tile(sizes, len(labels)))
        return np.bincount(names // width, counts * (counts - 1))

    one, other = n_pairs(first[None]), n_pairs(others)
    both = n_pairs(first.astype(np.intp) * (int(others.max()) + 1) + others)
    expected = one * other / max(1, float(sizes.sum()) * (sizes.sum() - 1))
    is_same = (one == both) & (other == both)
    return np.where(is_same, 1, (both - expected) / ((one + other) / 2 - expected + is_same))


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


def _solved(
    matrix: Sparse, links: Network, resolutions: Floats, n_draws: int, random: np.random.Generator
) -> Array:
    """Give the communities at each resolution: of the network, and of some draws of it.

    A draw weighs the nodes at random, as a Bayesian bootstrap does, which moves the cuts of chance.
    All are solved side by side as one network, since Python's steps outlast a small one's kernels.
    """
    n, shape = len(links.volumes), (len(resolutions), 1 + n_draws, len(links.volumes))
    factors = random.gamma(2, 0.5, shape)
    factors[:, 0] = 1
    factors = factors.reshape(-1, n)
    volumes = factors * (matrix @ factors.T).T
    # Weights times their penalty have the same communities at a penalty of 1.
    totals = volumes.sum(axis=1, keepdims=True)
    penalties = resolutions.repeat(1 + n_draws)[:, None] / np.where(totals > 0, totals, 1)
    volumes *= penalties
    factors = (factors * np.sqrt(penalties)).astype(np.float32)
    weights = factors.repeat((links.stops - links.starts).astype(np.intp), axis=1)
    weights *= factors.take(links.targets, axis=1) * links.weights
    copies = np.arange(len(factors), dtype=NODE)[:, None]
    offsets = copies.astype(np.uint64) * len(links.targets)
    arrays = links.starts + offsets, links.stops + offsets, links.targets + copies * n
    union = Network(*(array.ravel() for array in (*arrays, weights, volumes)))
    labels = Optimizer(union, float(volumes.sum()), random, Workers(1)).communities(union, 1)
    return np.array([compact(each) for each in labels.reshape(-1, n)], np.intp).reshape(shape)


def _agreements(solutions: Array, sizes: Array) -> Floats:
    """Compare each rung's plain partition with each draw's in its window, and give the means."""
    n_rungs, n_solutions, n = solutions.shape
    windows = (np.arange(n_rungs)[:, None] + np.arange(-WINDOW, WINDOW + 1)).clip(0, n_rungs - 1)
    indices = [
        adjusted_rand(own[0], solutions[window].reshape(-1, n), sizes)
        for own, window in zip(solutions, windows, strict=True)
    ]
    means: Floats = np.reshape(indices, (n_rungs, -1, n_solutions)).mean(axis=1)
    return means


def _modularity(links: Network, labels: Array) -> float:
    labels, total = labels.astype(np.min_scalar_type(labels.max())), links.volumes.sum() or 1
    sources = labels.repeat((links.stops - links.starts).astype(np.intp))
    across = (links.weights * (sources != labels.take(links.targets))).sum(dtype=np.float64)
    shares = np.bincount(labels, links.volumes) / total
    return float(shares.sum() - across / total - (shares**2).sum())
