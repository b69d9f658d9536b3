"""New points on a fixed map. Each settles by itself, so none depends on the others."""

from collections.abc import Sequence

import numpy as np

from entroscale._core.simd import LANES
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse
from entroscale.affinity import Graph, conditional_matrix, copy_groups, first_points
from entroscale.embedding._attraction import pull
from entroscale.embedding._edges import Edges
from entroscale.embedding._layout import MapMethod
from entroscale.embedding._optimizers import Step, move
from entroscale.embedding._points import Forces, MapPoints
from entroscale.neighbors import Neighbors

_ROWS_AT_ONCE = 2048


class FixedMap:
    """The finished map of a graph. All its rows can pull, and the distinct ones push."""

    def __init__(self, method: MapMethod, graph: Graph, embedding: Floats) -> None:
        self._method, self._graph, self._embedding = method, graph, embedding

    def place(
        self, neighbors: Neighbors, weights: Array, steps: Sequence[Step], n_jobs: int | None
    ) -> Floats:
        """Place new rows by their weighted neighbours. A copy of a fitted row takes its spot."""
        if (lonely := np.flatnonzero(neighbors.indices[:, 0] < 0)).size:
            raise ValueError(f"row {lonely[0]} of X has no neighbour among the fitted rows")
        nearest, weights = neighbors.indices[:, :LANES], weights[:, :LANES]
        places = self._embedding[nearest[:, 0]]
        if (new := np.flatnonzero(neighbors.distances[:, 0] > 0)).size:
            weights = weights[new] / weights[new].sum(axis=1, keepdims=True)
            matrix = conditional_matrix(nearest[new], weights, self._graph.n_points, n_jobs)
            points = MapPoints.at(_start(self._embedding[nearest[new]], weights))
            self._settle(points, matrix, steps, n_jobs)
            places[new] = points.positions()
        return places

    def _settle(
        self, points: MapPoints, weights: Sparse, steps: Sequence[Step], n_jobs: int | None
    ) -> None:
        """Move points to where their neighbours' pull balances the map's push."""
        method, distinct = self._method, first_points(copy_groups(self._graph.neighbors))
        pulling, pushing = MapPoints.at(self._embedding), MapPoints.at(self._embedding[distinct])
        repulsion = method.repulsion(method.kernel, pushing)
        repulsion.fix(pushing)
        forces, optimizer = Forces.on(points), method.optimizer(points)
        no_shift = np.zeros(len(points.planes))

        def settle(start: int, stop: int) -> None:
            for step in steps:
                pull(method.kernel, edges, points, pulling, forces.pull, start, stop)
                repulsion.push(points, forces, start, stop)
                if method.is_normalized:
                    forces.push[:, start:stop] /= forces.density[start:stop]
                move(optimizer, points, forces, step, no_shift, start, stop)

        block = min(2 * repulsion.rows_at_once, _ROWS_AT_ONCE)
        with Workers(n_jobs) as workers:
            edges = Edges.of(weights, workers, is_precise=True).tiers[0]
            workers.map_blocks(settle, points.n, block, "Placing")


def _start(places: Floats, weights: Array) -> Floats:
    """Give the neighbours' weighted median, which unlike their mean is seldom between clusters."""
    weights = np.broadcast_to(weights[:, :, None], places.shape)
    order = np.argsort(places, axis=1)
    middle = (np.take_along_axis(weights, order, 1).cumsum(axis=1) < 0.5).sum(axis=1, keepdims=True)
    return np.take_along_axis(places, np.take_along_axis(order, middle, 1), 1)[:, 0]
