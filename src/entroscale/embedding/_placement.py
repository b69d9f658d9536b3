"""New points on a fixed map. Each settles by itself, so none depends on the others."""

from typing import Any

import numpy as np

from entroscale._core.simd import LANES
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse
from entroscale.affinity import Graph, conditional_matrix, copy_groups, first_points
from entroscale.embedding._attraction import Edges
from entroscale.embedding._layout import uses_mesh
from entroscale.embedding._motion import Motion, Step
from entroscale.embedding._points import Points
from entroscale.embedding._repulsion import Field, exact_push

_PERPLEXITY = 5.0
_STEPS = 250
_EXAGGERATION = 1.5
_RATE = 0.1
_STRONGEST = 0.25
_MARGIN = 10.0
_ROWS_AT_ONCE = 2048
_PAIRS_AT_ONCE = 1 << 22


def place(
    graph: Graph, embedding: Floats, X: Any, exaggeration: float, n_jobs: int | None
) -> Floats:
    """Give the places of new rows on the map of `graph`. A copy of a fitted row takes its spot."""
    neighbors, calibration = graph.query(
        X, min(_PERPLEXITY, float(graph.target.perplexities.min()))
    )
    if (lonely := np.flatnonzero(neighbors.indices[:, 0] < 0)).size:
        raise ValueError(f"row {lonely[0]} of X has no neighbour among the fitted rows")
    nearest, weights = neighbors.indices[:, :LANES], calibration.probabilities[:, :LANES]
    places = embedding[nearest[:, 0]]
    if (new := np.flatnonzero(neighbors.distances[:, 0] > 0)).size:
        weights = weights[new] / weights[new].sum(axis=1, keepdims=True)
        matrix = conditional_matrix(nearest[new], weights, graph.n_points, n_jobs)
        start = _start(embedding[nearest[new]], weights)
        distinct = first_points(copy_groups(graph.neighbors))
        places[new] = _settled(matrix, start, embedding, distinct, exaggeration, n_jobs)
    return places


def _start(places: Floats, weights: Array) -> Floats:
    """Give the neighbours' weighted median, which unlike their mean is seldom between clusters."""
    weights = np.broadcast_to(weights[:, :, None], places.shape)
    order = np.argsort(places, axis=1)
    middle = (np.take_along_axis(weights, order, 1).cumsum(axis=1) < 0.5).sum(axis=1, keepdims=True)
    return np.take_along_axis(places, np.take_along_axis(order, middle, 1), 1)[:, 0]


def _settled(
    weights: Sparse,
    start: Floats,
    embedding: Floats,
    distinct: Array,
    exaggeration: float,
    n_jobs: int | None,
) -> Floats:
    """Move points to where their neighbours' pull balances the push of the `distinct` rows."""
    pulling, pushing = Points(embedding), Points(embedding[distinct])
    field = Field() if uses_mesh(pushing) else None
    if field:
        field.charge(pushing, _MARGIN)
    motion, rows, no_shift = Motion(start), np.arange(len(start)), np.zeros(len(pulling.planes))
    edges = Edges(weights, rows)
    step = Step(_EXAGGERATION * exaggeration, 1.0, _RATE, _STRONGEST)

    def settle(first: int, last: int) -> None:
        for _ in range(_STEPS):
            edges.pull(motion.points, pulling, motion.pull, first, last)
            if field:
                field.push(motion.points, motion.push, motion.density, first, last)
            else:
                exact_push(motion.points, pushing, motion.push, motion.density, first, last)
            motion.push[:, first:last] /= motion.density[first:last]
            motion.move(step, no_shift, first, last)

    block = _ROWS_AT_ONCE if field else LANES * (1 + _PAIRS_AT_ONCE // (LANES * pushing.n))
    with Workers(n_jobs) as workers:
        edges.arrange(rows, np.arange(pulling.n), workers)
        workers.map_blocks(settle, len(rows), min(block, _ROWS_AT_ONCE), "Placing")
    return motion.points.positions()
