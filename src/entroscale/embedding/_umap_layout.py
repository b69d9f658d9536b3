"""UMAP's own weights and schedules. Nothing here needs scikit-learn, which is slow to import."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from entroscale._core import progress
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse
from entroscale._core.validation import as_generator
from entroscale.affinity import Graph, fuzzy, fuzzy_by_class, memberships
from entroscale.embedding._copies import MappedRows
from entroscale.embedding._edges import Edges
from entroscale.embedding._kernels import Membership
from entroscale.embedding._layout import MapLayout, MapMethod
from entroscale.embedding._optimizers import Adam, Step
from entroscale.embedding._placement import FixedMap
from entroscale.embedding._sampled import SampledRepulsion
from entroscale.embedding._start import (
    SearchedRows,
    check_start,
    named_start,
    shrunk,
    start_of_weights,
)
from entroscale.embedding._umap_options import UMAPOptions, kernel_width

# Lengths are in units of the kernel's width.
_SOFTENING, _CORE = 1e-3, 0.03  # These two are squared lengths.
_START_SPREAD = 7.0
_FIRST_STEP = 4.0  # Long enough to carry a point across a cluster that the start put in its way.
_FULL_SIZE_FROM = 2000  # Rows.

_PULL = 2.0  # An edge draws both of its ends, and stands in the rows of both.
# Times umap-learn's push. That keeps more neighbours, and leaves the gaps between clusters.
_PUSH = 1.5
_SORT_AT = (0, 20, 80)  # Steps. Neighbours that are close in memory pull twice as fast.
_PLACING_STEPS, _FIRST_PLACING_STEP, _PLACING_PUSH = 50, 0.25, 0.15


class Descent:
    """The method and the steps that some options stand for, in a fit and for new rows alike."""

    def __init__(self, options: UMAPOptions, rng: np.random.Generator) -> None:
        a, b = options.curve()
        self.width, self._options = kernel_width(a, b), options
        kernel = Membership(a, b, _SOFTENING * self.width**2, _CORE * self.width**2)
        repulsion = partial(SampledRepulsion, rng=rng)
        self.method = MapMethod(kernel, repulsion, Adam.at_rest, is_normalized=False)

    def steps(self, n_steps: int, first: float, push: float) -> Iterator[Step]:
        """Give steps whose length falls from `first` to 0. The many short ones order the detail.

        The push rises to `push` over the first half. At full strength from the start, it would
        tear a sheet or a lineage wherever the start had folded it.
        """
        options, width = self._options, self.width
        push *= options.repulsion_strength * options.negative_sample_rate
        for step in range(n_steps):
            length = first * options.learning_rate * width * (1 - step / n_steps) ** 2
            share = min(1.0, 2 * (step + 1) / n_steps)
            yield Step(_PULL * width, share * push * width, length, longest=np.inf)


def weights_of(graph: Graph, is_entropic: bool) -> Sparse:
    """Give a graph's entropic weights, or UMAP's, as a symmetric matrix that it does not keep."""
    return graph.new_affinity() if is_entropic else graph.release(fuzzy)


def umap_of_graph(
    graph: Graph,
    options: UMAPOptions,
    random_state: Any = 0,
    n_jobs: int | None = -1,
    *,
    is_entropic: bool = False,
    classes: Array | None = None,
) -> Floats:
    """Give the map of a graph's fuzzy weights, or of its entropic ones. This is `UMAP.fit`."""
    options.check_size(graph.n_points, graph.n_neighbors)
    check_start(options.init, graph)
    rng, distinct = as_generator(random_state), MappedRows(graph)
    weights, rows = weights_of(distinct.mapped, is_entropic), distinct.rows
    if isinstance(start := options.init, str):
        start = named_start(start, distinct, lambda: weights, options.n_components, rng, n_jobs)
    else:
        start = start[distinct.firsts]
    if classes is not None:
        # Copies share one spot, and so one class: a known one, if any of them has one.
        shared = np.full(len(rows), -1)
        np.maximum.at(shared, distinct.groups, classes)
        weights = fuzzy_by_class(weights[rows][:, rows], shared, options.class_distance)
        rows = np.arange(len(rows))
    with Workers(n_jobs) as workers:
        edges, weights = Edges.of(weights, workers, points=rows), None  # To free their memory.
        return _descend(edges, start, options, rng, workers)[distinct.groups]


def umap_of_weights(
    weights: Sparse,
    searched: SearchedRows | None,
    options: UMAPOptions,
    random_state: Any,
    n_jobs: int | None,
) -> Floats:
    """Give the map of checked, symmetric CSR weights from elsewhere. Their rows serve to start."""
    n, rng, start = weights.shape[0], as_generator(random_state), options.init
    options.check_size(n, weights.nnz // (2 * n))
    if isinstance(start, str):
        n_dims, every = options.n_components, (np.arange(n),) * 2
        start = start_of_weights(start, lambda: weights, searched, every, n_dims, rng, n_jobs)
    with Workers(n_jobs) as workers:
        return _descend(Edges.of(weights, workers), start, options, rng, workers)


def place(
    graph: Graph, embedding: Floats, X: Any, options: UMAPOptions, n_jobs: int | None
) -> Floats:
    """Give the places of new rows on the map of `graph`."""
    neighbors, _ = graph.neighbors_of(X)
    descent = Descent(options, np.random.default_rng(0))  # Every batch meets the same push.
    steps = list(descent.steps(_PLACING_STEPS, _FIRST_PLACING_STEP, _PLACING_PUSH))
    # The map cannot make way for a new row, so the row keeps to its nearest neighbours.
    distances = neighbors.distances
    with np.errstate(invalid="ignore"):  # Only a copy's are NaN, and it needs no weights.
        weights = (memberships(distances, n_jobs) * (distances[:, :1] / distances)) ** 2
    return FixedMap(descent.method, graph, embedding).place(neighbors, weights, steps, n_jobs)


def _descend(
    edges: Edges, start: Array, options: UMAPOptions, rng: np.random.Generator, workers: Workers
) -> Floats:
    n, descent = len(start), Descent(options, rng)
    # The map of a few rows is small, and long steps would shuffle it.
    size = min(1.0, (n / _FULL_SIZE_FROM) ** 0.5)
    start, n_steps = shrunk(start, rng, _START_SPREAD * size * descent.width), options.epochs(n)
    # UMAP's push on a point is in proportion to its degree. A factor on a point's whole force does
    # not move the place where it rests, so the pull may be divided instead.
    edges.divide_by_degrees()
    layout = MapLayout(descent.method, edges, start, workers)
    with progress.task("Laying out", n_steps) as advance:
        for number, step in enumerate(descent.steps(n_steps, _FIRST_STEP * size, _PUSH)):
            if number in _SORT_AT:
                layout.sort()
            layout.take(step)
            advance(1)
    return layout.positions()
