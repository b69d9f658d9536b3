"""A weighted graph in the form that the kernels take, and its aggregation into a smaller one.

Indices are unsigned, which spares Numba's test for a negative one.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, diags

from entroscale._core import simd
from entroscale._core.compile import as_intp, inlined, kernel
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Sparse
from entroscale.inference._locality import NEARBY

NODE = np.uint32
AHEAD = 4
"""How many nodes ahead a kernel starts to fetch edges."""

_LEAST_BLOCK_EDGES = 1 << 16
_MOST_BLOCKS = 32


class Network(NamedTuple):
    """An undirected graph with no loops. A node's edges lie from its start to its stop.

    A node's volume is the weight of all its edges, those inside it included.
    """

    starts: Array
    stops: Array
    targets: Array
    weights: Array
    volumes: Array


class Groups(NamedTuple):
    """Nodes sorted by group. Those of group g are `members[bounds[g]:bounds[g + 1]]`."""

    bounds: Array
    members: Array


def network_of(affinity: Sparse) -> Network:
    """Wrap a symmetric CSR matrix whose indices are sound and whose weights are at least 0."""
    volumes = (affinity @ np.ones(affinity.shape[0], affinity.dtype)).astype(np.float64)
    if (loops := affinity.diagonal()).any():
        affinity = csr_matrix(affinity - diags(loops))
    bounds = affinity.indptr.astype(np.uint64)
    targets = affinity.indices.astype(np.int32, copy=False).view(NODE)
    weights = affinity.data.astype(np.float32, copy=False)
    return Network(bounds[:-1], bounds[1:], targets, weights, volumes)


def matrix_of(network: Network) -> Sparse:
    """Give a network in CSR, with the weight inside each node on the diagonal."""
    lengths = (network.stops - network.starts).astype(np.intp)
    bounds = np.append(0, lengths.cumsum())
    edges = np.arange(bounds[-1]) + np.repeat(network.starts.astype(np.intp) - bounds[:-1], lengths)
    arrays = network.weights[edges], network.targets[edges].astype(np.int32), bounds
    links = csr_matrix(arrays, shape=(len(lengths), len(lengths)))
    inside = np.maximum(network.volumes - links @ np.ones(len(lengths)), 0)
    return csr_matrix(links + diags(inside))


def block_size(network: Network, n_items: int) -> int:
    """Give the number of items in a thread's block, where all of them cover every edge once."""
    return -(-n_items // min(_MOST_BLOCKS, 1 + len(network.targets) // _LEAST_BLOCK_EDGES))


def grouped(labels: Array, order: Array) -> Groups:
    """Sort the nodes by label. Those with one label stay in the given order."""
    groups = Groups(np.zeros(int(labels.max()) + 3, np.intp), np.empty_like(order))
    _sort(labels, order, groups)
    return Groups(groups.bounds[:-1], groups.members)


def shuffled(n: int, random: np.random.Generator) -> Array:
    """Give the numbers below n in an order that is random within each run of `NEARBY`."""
    within = random.permutation(min(n, NEARBY)).astype(NODE)
    order: Array = (np.arange(0, n, NEARBY, dtype=NODE)[:, None] + within).ravel()
    return order if len(order) == n else order[order < n]


def compact(labels: Array) -> Array:
    """Renumber labels from 0 with no gaps, in the same order."""
    numbers: Array = (np.cumsum(np.bincount(labels) > 0) - 1).astype(NODE)[labels]
    return numbers


def aggregated(network: Network, labels: Array, workers: Workers) -> Network:
    """Give the network with one node for each label."""
    groups = grouped(labels, np.arange(len(labels), dtype=NODE))
    n = len(groups.bounds) - 1
    # Each block has room for the worst case, of which only the written pages take any memory.
    room = np.minimum(np.bincount(labels, network.stops - network.starts), n) + 1
    offsets = np.append(0, room.cumsum()).astype(np.int64)
    coarse = Network(
        np.empty(n, np.uint64),
        np.empty(n, np.uint64),
        np.empty(offsets[-1], NODE),
        np.empty(offsets[-1], np.float32),
        np.bincount(labels, network.volumes),
    )

    def join(first: int, last: int) -> None:
        _join(network, labels, groups, first, last, offsets[first], np.zeros(n, np.float32), coarse)

    workers.map_blocks(join, n, block_size(network, n))
    return coarse


@inlined
def prefetch_edges(network: Network, node: int) -> None:
    """Start to fetch a node's first edges."""
    start = as_intp(network.starts[node])
    for offset in 0, 16:
        simd.prefetch(network.targets, start + offset)
        simd.prefetch(network.weights, start + offset)


@inlined
def add_links(
    network: Network,
    node: int | np.uint32,
    labels: Array,
    links: Array,
    linked: Array,
    end: np.uint64,
) -> np.uint64:
    """Add a node's weights to `links`, by label. List new labels in `linked`, and give its end."""
    for edge in range(network.starts[node], network.stops[node]):
        label, weight = labels[network.targets[edge]], network.weights[edge]
        before = links[label]
        links[label] = before + weight
        # Whether a label is new cannot be predicted, so it is arithmetic and not a branch.
        linked[end] = label
        end += np.uint64((before == 0) & (weight > 0))
    return end


@kernel
def _sort(labels: Array, order: Array, groups: Groups) -> None:
    bounds, members = groups
    for label in labels:
        bounds[label + 2] += 1
    for at in range(1, len(bounds)):
        bounds[at] += bounds[at - 1]
    for node in order:
        members[bounds[labels[node] + 1]] = node
        bounds[labels[node] + 1] += 1


@kernel
def _join(
    network: Network,
    labels: Array,
    groups: Groups,
    first: int,
    last: int,
    offset: int,
    links: Array,
    coarse: Network,
) -> None:
    bounds, members = groups
    end = np.uint64(offset)
    for group in range(first, last):
        # The group's own label never counts as new, so it gets no loop.
        start, links[group] = end, 1
        for at in range(bounds[group], bounds[group + 1]):
            prefetch_edges(network, members[min(at + AHEAD, len(members) - 1)])
            end = add_links(network, members[at], labels, links, coarse.targets, end)
        for edge in range(start, end):
            other = coarse.targets[edge]
            coarse.weights[edge], links[other] = links[other], 0
        coarse.starts[group], coarse.stops[group], links[group] = start, end, 0
