"""Which communities are only pieces of one cluster, with no gap between them.

Modularity cuts a long or wide shape into pieces of even size. Across such a cut the edges are
like those on either side. Across a gap they are longer, and fewer of them are mutual.
"""

import numpy as np

from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats
from entroscale.affinity import Graph
from entroscale.inference._locality import is_large

_BLOCK_ENTRIES = 1 << 17
# The dimension is read from these many neighbours, but from at most one for every so many points,
# since a list that leaves its cluster reads far too low.
_NEAREST, _POINTS_PER_NEIGHBOR = (2, 10), 12
_HIGHEST_DIMENSION = 100
# In units of one point's list. Without it, a border of two edges would be judged by chance.
_PRIOR_EDGES = 0.03
# Edges with less than this of an even share of their lists' weight cross a void.
_VOID = 0.01
# What is summed over the edges from one community to another, in this order.
_WEIGHT, _LOG_LENGTH, _COUNT, _MUTUAL = range(4)


class Borders:
    """Sums over the edges within each community, and between each two that touch."""

    def __init__(self, graph: Graph, labels: Array, workers: Workers) -> None:
        self._n = int(labels.max()) + 1
        # The narrowest type keeps the labels in the cache.
        self._labels = labels = labels.astype(np.min_scalar_type(self._n))
        indices, distances = graph.neighbors.indices, graph.neighbors.distances
        k, solve = graph.n_neighbors, graph.block_solver() if is_large(graph) else None
        reach = distances[:, -1].copy()
        n_nearest = np.clip(len(labels) // _POINTS_PER_NEIGHBOR, *_NEAREST)
        self._falls = np.empty(len(labels))

        def summed(start: int, stop: int) -> tuple[Array, Floats]:
            rows = slice(start, stop)
            own, others, lengths = labels[rows], indices[rows], distances[rows]
            weight = solve(rows).probabilities if solve else graph.calibration.probabilities[rows]
            # A copy, or the padding of a short list, takes the length of its row's longest edge.
            is_edge = (others >= 0) & (lengths > 0)
            longest = lengths.max(axis=1, where=is_edge, initial=np.finfo(lengths.dtype).tiny)
            logs = np.log(np.where(is_edge, lengths, longest[:, None]))
            near = logs[:, :n_nearest]
            falls = np.maximum(near[:, -1:] - near[:, :-1], 0)
            self._falls[rows] = falls.sum(axis=1) / max(1, falls.shape[1])
            crosses = (labels[others] != own[:, None]) & (others >= 0)
            row, at = np.nonzero(crosses)
            other, inner = others[row, at], weight * ~crosses
            sums = np.zeros((4, len(own) + len(row)))
            sums[:2, : len(own)] = inner.sum(axis=1), (inner * logs).sum(axis=1)
            outer = sums[:, len(own) :]
            outer[_WEIGHT], outer[_LOG_LENGTH] = weight[row, at], weight[row, at] * logs[row, at]
            outer[_COUNT], outer[_MUTUAL] = 1 / k, (lengths[row, at] <= reach[other]) / k
            return self._by_pair(np.hstack([[own, own], [own[row], labels[other]]]), sums)

        blocks = workers.map_blocks(summed, len(labels), max(1, _BLOCK_ENTRIES // k))
        self._pairs, self._sums = self._by_pair(*map(np.hstack, zip(*blocks, strict=True)))

    def dimension(self, points: Array | slice = slice(None)) -> float:
        """Estimate the dimension near some points, as Levina and Bickel (2004) do."""
        return 1 / max(float(self._falls[points].mean()), 1 / _HIGHEST_DIMENSION)

    def joined(self, widest: float) -> Array:
        """Join communities, the most tightly linked first, until only wider gaps part them.

        A gap's width is the logarithm of how many times sparser the points are along it, by the
        lengths of its edges, plus that of how many of its edges there are to a mutual one.
        """
        groups, pairs, sums = np.arange(self._n), self._pairs, self._sums
        dimension = self.dimension()
        while True:
            is_inner = pairs[0] == pairs[1]
            inner = np.zeros((4, self._n))
            inner[:, pairs[0, is_inner]] = sums[:, is_inner]
            ends, outer = pairs[:, ~is_inner], sums[:, ~is_inner]
            with np.errstate(all="ignore"):
                usual = (inner[_LOG_LENGTH] / inner[_WEIGHT])[ends].max(axis=0)
                gaps = dimension * (outer[_LOG_LENGTH] / outer[_WEIGHT] - usual)
            mutual, count = outer[[_MUTUAL, _COUNT]] / 2 + _PRIOR_EDGES
            # A community with no edge inside has a gap of NaN, and is joined.
            is_open = ~(gaps + np.log(count / mutual) > widest)
            is_open &= outer[_WEIGHT] > _VOID * outer[_COUNT]
            if not is_open.any():
                joined: Array = groups[self._labels]
                return joined
            volumes = np.bincount(pairs.ravel(), np.tile(sums[_WEIGHT], 2))
            ends = ends[:, is_open]
            renamed = self._matched(ends, outer[_WEIGHT, is_open] / volumes[ends].prod(axis=0))
            groups = renamed[groups]
            pairs, sums = self._by_pair(renamed[pairs], sums)

    def _matched(self, ends: Array, tightness: Floats) -> Array:
        """Give one number to each two communities that are each other's most tightly linked."""
        ranks = np.argsort(np.argsort(-tightness, kind="stable"))
        best = np.full(self._n, len(ranks))
        np.minimum.at(best, ends.ravel(), np.tile(ranks, 2))
        first, second = ends[:, (best[ends] == ranks).all(axis=0)]
        renamed = np.arange(self._n)
        renamed[second] = first
        return renamed

    def _by_pair(self, pairs: Array, sums: Array) -> tuple[Array, Array]:
        keys = pairs.min(axis=0).astype(np.intp) * self._n + pairs.max(axis=0)
        keys, places = np.unique(keys, return_inverse=True)
        totals = np.array([np.bincount(places, values) for values in sums])
        return np.array(np.divmod(keys, self._n)), totals
