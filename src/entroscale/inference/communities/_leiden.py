"""The Leiden method of Traag, Waltman and van Eck (2019), with the same bits on any threads.

Modularity rises by w − penalty·u·v when two sets of volumes u and v, with the weight w between
them, are joined. The penalty is the resolution over the volume of the whole network.

Threads share only work whose order cannot matter: finding the nodes that would move, refining
separate communities, and aggregating. The moves themselves are few, and are made in turn.
"""

import numpy as np

from entroscale._core.compile import inlined, kernel
from entroscale._core.threads import Workers
from entroscale._core.typing import Array
from entroscale.inference.communities._network import (
    AHEAD,
    NODE,
    Groups,
    Network,
    add_links,
    aggregated,
    block_size,
    compact,
    grouped,
    prefetch_edges,
    shuffled,
)

# Small graphs vary most from run to run, and can afford more passes.
_PASSES, _EDGES_TO_VISIT = (2, 10), 1 << 20
# Passes join communities more readily than they split them.
_FINER_START = 3
# A move must gain this share of the node's volume, or rounding could undo it for ever.
_LEAST_GAIN = 1e-5


class Optimizer:
    """Raises the modularity, at one resolution, of a network and of those aggregated from it."""

    def __init__(
        self, network: Network, resolution: float, random: np.random.Generator, workers: Workers
    ) -> None:
        self.penalty = resolution / (float(network.volumes.sum()) or 1.0)
        self.resolution, self.random, self.workers = resolution, random, workers

    def communities(self, network: Network, n_passes: int | None = None) -> Array:
        """Give each node's community. −1 passes go on until one changes nothing."""
        n_passes = n_passes or int(np.clip(_EDGES_TO_VISIT // (1 + len(network.targets)), *_PASSES))
        labels = self.started(network)
        for _ in range(n_passes - 1):
            labels = self.improved(network, labels, descends=True)
        while True:
            before, labels = labels, self.improved(network, labels)
            if n_passes > 0 or _are_same(before, labels):
                return labels

    def started(self, network: Network) -> Array:
        """Give a first partition, by merging with no bounds and then moving from the top down.

        That is far quicker than moving every node out of a community of its own.
        """
        finer = Optimizer(network, self.resolution * _FINER_START, self.random, self.workers)
        return finer.improved(network, np.zeros(len(network.volumes), NODE), descends=True)

    def improved(self, network: Network, labels: Array, *, descends: bool = False) -> Array:
        """Make one pass: move, refine and aggregate, until each community is one node.

        Those nodes are connected, since only linked nodes are merged. A pass that `descends`
        also moves nodes on its way back, which gains more but may leave a community in pieces.
        """
        labels = self.moved(network, labels)
        parts, start = self.refined(network, labels)
        if len(start) == len(parts):
            return parts
        coarse = aggregated(network, parts, self.workers)
        labels = self.improved(coarse, start, descends=descends)
        spread: Array = (self.moved(coarse, labels) if descends else labels)[parts]
        return spread

    def moved(self, network: Network, labels: Array) -> Array:
        """Move nodes to neighbouring communities until none gains by it."""
        n, totals = len(labels), np.bincount(labels, network.volumes)
        if len(totals) == 1:
            return labels
        is_queued = np.empty(n, bool)

        def scratch() -> tuple[Array, Array]:
            return np.zeros(len(totals)), np.empty(len(totals) + 1, NODE)

        def find(first: int, last: int) -> None:
            _find_movers(network, labels, totals, self.penalty, first, last, *scratch(), is_queued)

        self.workers.map_blocks(find, n, block_size(network, n))
        movers = np.flatnonzero(is_queued)
        queue, labels = np.zeros(n + 1, NODE), labels.copy()
        queue[: len(movers)] = movers[shuffled(len(movers), self.random)]
        _move(network, labels, totals, self.penalty, queue, len(movers), *scratch(), is_queued)
        return labels

    def refined(self, network: Network, labels: Array) -> tuple[Array, Array]:
        """Split communities into small connected parts. Give each node's, and each part's label."""
        n = len(labels)
        groups = grouped(labels, shuffled(n, self.random))
        parts = np.empty(n, NODE)
        parts[groups.members] = np.arange(n, dtype=NODE)
        totals, is_alone = network.volumes[groups.members], np.ones(n, bool)

        def merge(first: int, last: int) -> None:
            links, linked = np.zeros(n, np.float32), np.empty(n + 1, NODE)
            _merge(
                network, groups, first, last, self.penalty, links, linked, parts, totals, is_alone
            )

        n_groups = len(groups.bounds) - 1
        self.workers.map_blocks(merge, n_groups, block_size(network, n_groups))
        return compact(parts), labels[groups.members[np.bincount(parts, minlength=n) > 0]]


def _are_same(first: Array, second: Array) -> bool:
    names = np.empty(len(first), second.dtype)
    names[first] = second
    return bool((names[first] == second).all()) and len(np.unique(first)) == second.max() + 1


@inlined
def _best_community(
    network: Network,
    node: int | np.uint32,
    labels: Array,
    totals: Array,
    penalty: float,
    links: Array,
    linked: Array,
) -> int:
    best: int = labels[node]
    inside = outside = np.float32(0)
    for edge in range(network.starts[node], network.stops[node]):
        weight, is_inside = network.weights[edge], labels[network.targets[edge]] == best
        inside += weight if is_inside else np.float32(0)
        outside += np.float32(0) if is_inside else weight
    volume = network.volumes[node]
    cost = penalty * volume
    # Most nodes would stay even if all their other edges led to one weightless community.
    if inside - cost * (totals[best] - volume) >= outside:
        return best
    end = add_links(network, node, labels, links, linked, np.uint64(0))
    most = links[best] - cost * (totals[best] - volume) + _LEAST_GAIN * volume
    for at in range(end):
        label = linked[at]
        gain, links[label] = links[label] - cost * totals[label], 0
        if gain > most:
            best, most = label, gain
    return best


@kernel
def _find_movers(
    network: Network,
    labels: Array,
    totals: Array,
    penalty: float,
    first: int,
    last: int,
    links: Array,
    linked: Array,
    is_mover: Array,
) -> None:
    for node in range(first, last):
        best = _best_community(network, NODE(node), labels, totals, penalty, links, linked)
        is_mover[node] = best != labels[node]


@kernel
def _move(
    network: Network,
    labels: Array,
    totals: Array,
    penalty: float,
    queue: Array,
    tail: int,
    links: Array,
    linked: Array,
    is_queued: Array,
) -> None:
    """Empty a circular queue of nodes. One that moves adds the neighbours that it leaves behind."""
    head = 0
    while head != tail:
        node = queue[head]
        prefetch_edges(network, queue[min(head + AHEAD, len(labels))])
        head, is_queued[node] = head + 1 if head < len(labels) else 0, False
        best = _best_community(network, node, labels, totals, penalty, links, linked)
        if best == labels[node]:
            continue
        totals[labels[node]] -= network.volumes[node]
        totals[best] += network.volumes[node]
        labels[node] = best
        for edge in range(network.starts[node], network.stops[node]):
            other = network.targets[edge]
            is_new = (labels[other] != best) & ~is_queued[other]
            queue[tail] = other
            is_queued[other] |= is_new
            tail += is_new
            tail = tail if tail <= len(labels) else 0


@kernel
def _merge(
    network: Network,
    groups: Groups,
    first: int,
    last: int,
    penalty: float,
    links: Array,
    linked: Array,
    parts: Array,
    totals: Array,
    is_alone: Array,
) -> None:
    """Join each node that is still alone to the best part of its own community.

    A part is named by its first node's place among the members. So another community's parts,
    which another thread may be changing, are always out of range.
    """
    bounds, members = groups
    for group in range(first, last):
        low, high = bounds[group], bounds[group + 1]
        for place in range(low, high):
            prefetch_edges(network, members[min(place + AHEAD, len(members) - 1)])
            if not is_alone[place]:
                continue
            node, best, most = members[place], place, 0.0
            cost = penalty * totals[place]
            for at in range(add_links(network, node, parts, links, linked, np.uint64(0))):
                part = linked[at]
                gain, links[part] = links[part] - cost * totals[part], 0
                if (gain > most) & (low <= part) & (part < high):
                    best, most = part, gain
            if best != place:
                parts[node], is_alone[best] = best, False
                totals[best] += totals[place]
