"""The choice of a resolution, and so of the number of clusters. docs/clusters.md gives the rules.

The constants were chosen on the tuning sets of benchmarks/accuracy/clusters.py.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats
from entroscale.affinity import Graph
from entroscale.inference.communities._blob import is_blob
from entroscale.inference.communities._borders import Borders
from entroscale.inference.communities._islands import islands
from entroscale.inference.communities._ladder import WINDOW, Ladder, adjusted_rand, climb
from entroscale.inference.communities._leiden import Optimizer
from entroscale.inference.communities._network import NODE, Network, compact

# Below this, a few far islands would always win. Long shapes are joined afterwards.
_LOWEST_RESOLUTION = 0.04
# Two clusters are nearly always stable, so modularity counts too. It counts up to that of three
# clusters in the first number of rows, and up to that of five in the second.
_MODULARITY_WEIGHT, _ROWS, _ENOUGH_MODULARITY = 0.8, (300, 5000), (0.6, 0.8)
_STABLE, _FIRM = 0.7, 0.93
_GAP = 2.4
# No blob has a gap wider than this, plus so much for each dimension.
_PLAIN_GAP, _PLAIN_GAP_PER_DIMENSION = 3.0, 0.5
_MANY_SLICES, _TOO_STABLE, _LINE = 6, 0.85, 1.5
# Where every edge is mutual, gaps measure less.
_ALL_MUTUAL = 0.7
# Among fewer rows than this, a gap must be so many times any row's distance to its nearest.
_FEWEST_ROWS, _LEAST_RATIO = 6, 5
# In more dimensions than this, real clusters overlap with no gap to be seen.
_LOW_DIMENSION = 3.4


class Level(NamedTuple):
    """Each point's cluster, numbered with no gaps, and the resolution that goes with them."""

    labels: Array
    resolution: float

    @property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return int(self.labels.max()) + 1


class Choice:
    """Finds a network's stable levels, and the best of them.

    Args:
        network: What is clustered.
        graph: The neighbours of the same points, by which gaps are judged. If None, none are.
        rows: The points, by which a blob is known. If None, it is known by being unstable.
        random: The source of all random orders and samples.
        workers: The threads.
        nodes: Each point's node in the network.
    """

    def __init__(
        self,
        network: Network,
        graph: Graph | None,
        rows: Any,
        random: np.random.Generator,
        workers: Workers,
        nodes: Array | slice = slice(None),
    ) -> None:
        self._network, self._graph, self._rows = network, graph, rows
        self._random, self._workers, self._nodes = random, workers, nodes
        self._ladder = climb(network, random, workers)
        self._parts = self._ladder.parts[nodes]

    def best(self) -> Level:
        """Give the best level, with the pieces of each cluster joined and its islands parted."""
        ladder = self._ladder
        rung = _best_rung(ladder)
        level = self._level(rung)
        if self._graph is None:
            return level
        labels = level.labels
        if level.n_clusters > 1:
            labels = compact(self._joined(self._graph, labels, rung))
        is_changed = labels.max() + 1 < level.n_clusters
        if (found := islands(self._graph.neighbors, self._workers)).max() >= 0:
            parted, points = labels.copy(), np.flatnonzero(found >= 0)
            pieces = np.unique(found[points] * len(found) + labels[points], return_inverse=True)[1]
            parted[points] = labels.max() + 1 + pieces
            parted = compact(parted)
            is_changed, labels = is_changed or parted.max() > labels.max(), parted
        if not is_changed:
            return level
        # The resolution is then that of the rung most like the result.
        of_parts, sizes = np.empty(ladder.partitions.shape[1], np.intp), np.bincount(ladder.parts)
        of_parts[self._parts] = labels
        likeness = adjusted_rand(of_parts, ladder.partitions, sizes)
        return Level(labels, float(ladder.resolutions[_middle_of_best(likeness)]))

    def levels(self, best: Level) -> list[Level]:
        """Give `best` among the other stable levels, each finer than the one before."""
        ladder, levels = self._ladder, [best]
        stability, counts = ladder.stability, ladder.partitions.max(axis=1) + 1

        def fits(resolution: float, n_clusters: int) -> bool:
            return all(
                (resolution - other.resolution) * (n_clusters - other.n_clusters) > 0
                and abs(np.log2(resolution / other.resolution)) > WINDOW / 2 + 0.25
                for other in levels
            )

        for rung in WINDOW + np.argsort(-stability[WINDOW:], kind="stable"):
            resolution = ladder.resolutions[rung]
            if stability[rung] >= _STABLE and counts[rung] > 1 and fits(resolution, counts[rung]):
                levels.append(Level(ladder.partitions[rung][self._parts], float(resolution)))
        return sorted(levels, key=lambda level: level.resolution)

    def _level(self, rung: int) -> Level:
        """Carry a rung's partition to the whole network, and improve it there."""
        ladder, network = self._ladder, self._network
        resolution = float(ladder.resolutions[rung])
        labels = ladder.partitions[rung].astype(NODE)[ladder.parts]
        optimizer = Optimizer(network, resolution, self._random, self._workers)
        return Level(optimizer.improved(network, labels)[self._nodes], resolution)

    def _joined(self, graph: Graph, labels: Array, rung: int) -> Array:
        if len(labels) < _FEWEST_ROWS:
            lengths = graph.neighbors.distances
            across = lengths[labels[graph.neighbors.indices] != labels[:, None]]
            is_apart = (across > _LEAST_RATIO * lengths[:, 0].max()).all()
            return labels if is_apart else np.zeros_like(labels)
        borders = cache(lambda: Borders(graph, labels, self._workers))

        def is_one_blob(points: Array) -> bool:
            if self._rows is None:
                return bool(self._ladder.stability[rung] < _STABLE)
            return is_blob(self._rows, points, labels, self._random)

        if is_one_blob(np.arange(len(labels))):
            groups = borders().joined(self._widest_in_a_blob(graph, borders().dimension(), rung))
            if np.ptp(groups) == 0:
                return groups
        if self._ladder.persistence[rung] >= _FIRM:
            return labels
        groups = borders().joined(_GAP)
        for group in np.unique(groups[groups != labels]):
            points = np.flatnonzero(groups == group)
            if borders().dimension(points) > _LOW_DIMENSION and not is_one_blob(points):
                groups[points] = labels[points]
        return groups

    def _widest_in_a_blob(self, graph: Graph, dimension: float, rung: int) -> float:
        """Give the gap that it takes to split rows that pass for a blob."""
        # Many small clusters can pass too. But a blob's many slices are stable only on a line.
        is_stable = self._ladder.stability[rung] >= _TOO_STABLE and dimension > _LINE
        if is_stable and self._ladder.partitions[rung].max() + 1 >= _MANY_SLICES:
            return _GAP
        widest = _PLAIN_GAP + _PLAIN_GAP_PER_DIMENSION * dimension
        return widest * _ALL_MUTUAL if graph.n_neighbors == graph.n_points - 1 else widest


def _best_rung(ladder: Ladder) -> int:
    enough = np.interp(np.log(len(ladder.parts)), np.log(_ROWS), _ENOUGH_MODULARITY)
    bonus = _MODULARITY_WEIGHT * np.minimum(ladder.modularity, enough)
    is_allowed = (ladder.resolutions >= _LOWEST_RESOLUTION) & ladder.partitions.any(axis=1)
    is_allowed[:WINDOW] = False
    if not is_allowed.any():
        return len(is_allowed) - 1
    return _middle_of_best(np.where(is_allowed, ladder.stability + bonus, -np.inf))


def _middle_of_best(scores: Floats) -> int:
    best = np.flatnonzero(scores == scores.max())
    return int(best[len(best) // 2])
