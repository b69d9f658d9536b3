"""t-SNE's own weights and schedules. Nothing here needs scikit-learn, which is slow to import."""

from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from entroscale._core import progress
from entroscale._core.arrays import LANES
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse
from entroscale._core.validation import as_generator
from entroscale.affinity import Graph, calibrated
from entroscale.embedding._copies import MappedRows
from entroscale.embedding._edges import Edges
from entroscale.embedding._kernels import Cauchy, Student
from entroscale.embedding._layout import Lags, MapLayout, MapMethod
from entroscale.embedding._optimizers import MOMENTUM, Momentum, Step
from entroscale.embedding._placement import FixedMap
from entroscale.embedding._repulsion import ExactRepulsion, exact_or_mesh
from entroscale.embedding._start import as_init, check_start, named_start, shrunk
from entroscale.embedding._tsne_monitor import Monitor
from entroscale.embedding._tsne_options import Options

_SORT_AT = (0, 30, 120, 350)  # Steps. Neighbours that are close in memory pull twice as fast.
_SORT_FROM = 2200  # Rows.
_LIMIT_EVERY = 25  # Steps.
_MOST_CONTRACTION = 0.4  # The pull on a narrow map, as a share of the push.
_SIMPLEX_SIDE = 10.0
_PLACING_PERPLEXITY = 5.0
_PLACING_STEPS = 250

# A large map renews its slow forces only now and then. That stirs it, which would hold back the
# gains, so it coasts on more momentum until it has to settle.
_LAGS_FROM = 30_000  # Rows.
_EARLY_LAGS, _LATE_LAGS = Lags(light=8, push=2), Lags(light=12, push=2)
_LATE_MOMENTUM = 0.93
_SETTLING = 0.08  # Of the steps.


def embed(
    graph: Graph,
    options: Options,
    random_state: Any = 0,
    n_jobs: int | None = -1,
    monitor: Monitor | None = None,
) -> tuple[Floats, float]:
    """Give the map of a graph, and its KL divergence. This is `TSNE.fit` on a `Graph`."""
    options.check_size(graph.n_points, graph.n_neighbors)
    check_start(options.init, graph)
    rng, distinct = as_generator(random_state), MappedRows(graph)
    mapped, rows, n_dims = _to_lay_out(distinct), distinct.rows, options.n_components
    if graph.n_neighbors >= len(rows) - 1 and _is_uniform(mapped.new_affinity()[rows][:, rows]):
        if len(rows) <= n_dims + 1:
            return _simplex(len(rows), n_dims)[distinct.groups], 0.0
        # The best map of equal weights is a point, so the pull is weakened.
        options = replace(options, early_exaggeration=0.25, exaggeration=0.25)
    if isinstance(init := as_init(options.init), str):
        start = shrunk(named_start(init, distinct, mapped.new_affinity, n_dims, rng, n_jobs), rng)
    else:
        start = init[distinct.firsts]
    with Workers(n_jobs) as workers:
        with progress.task("Symmetrizing"):
            n, n_tiers = mapped.n_points, 1 + _is_lagged(len(rows), options)
            size = n * (2 * mapped.n_neighbors + LANES)
            batches = mapped.affinity_rows(workers)
            edges = Edges(batches, n, size, workers, points=rows, n_tiers=n_tiers)
        layout = MapLayout(map_method(options), edges, start, workers)
        _descend(layout, distinct.groups, options, monitor or Monitor(options), rng)
        positions, divergence = layout.positions(), layout.kl_divergence()
    if not np.isfinite(positions).all() or not np.isfinite(divergence):
        raise FloatingPointError("the map left the range of float32: lower learning_rate")
    return positions[distinct.groups], max(0.0, divergence)


def place(graph: Graph, embedding: Floats, X: Any, options: Options, n_jobs: int | None) -> Floats:
    """Give the places of new rows on the map of `graph`."""
    perplexity = min(_PLACING_PERPLEXITY, float(graph.target.perplexities.min()))
    neighbors, calibration = graph.query(X, perplexity)
    steps = [Step(1.5 * options.exaggeration, push=1.0, rate=0.1, strongest=0.25)] * _PLACING_STEPS
    fixed = FixedMap(map_method(options), graph, embedding)
    return fixed.place(neighbors, calibration.probabilities, steps, n_jobs)


def map_method(options: Options) -> MapMethod:
    """Give t-SNE's parts."""
    kernel = Cauchy() if options.dof == 1 else Student(float(options.dof))
    repulsion = ExactRepulsion if options.method == "exact" else exact_or_mesh
    return MapMethod(kernel, repulsion, Momentum.at_rest, is_normalized=True)


def _descend(
    layout: MapLayout, groups: Array, options: Options, monitor: Monitor, rng: np.random.Generator
) -> None:
    n, n_early, limit, given = layout.points.n, options.n_early, np.inf, options.learning_rate
    is_lagged = _is_lagged(n, options)
    with progress.task("Laying out", options.max_iter) as advance:
        for step in count():
            asked = options.early_exaggeration if step < n_early else options.exaggeration
            # The limit reads the last step's pull, so it comes before a sort.
            if asked > 1 and step and step % _LIMIT_EVERY == 0:
                # It only falls after the early steps, so that the map can settle.
                limit = min(_exaggeration_limit(layout), limit if step > n_early else np.inf)
            if step in _SORT_AT and n >= _SORT_FROM:
                layout.sort()
            if step == n_early:
                layout.shake(rng)
            if monitor.stops(layout, groups):
                return
            exaggeration = float(min(asked, limit))
            rate = n / max(1.0, exaggeration) if isinstance(given, str) else 4.0 * given
            lags, momentum = _pace(step, options) if is_lagged else (Lags(), MOMENTUM)
            pull, coasting = exaggeration / layout.total_weight, momentum / MOMENTUM
            layout.take(Step(pull, 1.0, rate, coasting=coasting), lags)
            monitor.n_steps, monitor.learning_rate = step + 1, rate / 4
            advance(1)


def _is_lagged(n_points: int, options: Options) -> bool:
    return n_points >= _LAGS_FROM and options.method != "exact"


def _pace(step: int, options: Options) -> tuple[Lags, float]:
    """Give the lags and the momentum of a large map."""
    if step < options.n_early:
        return _EARLY_LAGS, MOMENTUM
    is_settling = step >= (1 - _SETTLING) * options.max_iter
    return _LATE_LAGS, MOMENTUM if is_settling else _LATE_MOMENTUM


def _exaggeration_limit(layout: MapLayout) -> float:
    """Give the most exaggeration under which no axis of the map shrinks to nothing.

    A map narrower than the kernel is pushed apart at rate 1, and pulled together along an axis
    at the exaggeration times the graph Laplacian's Rayleigh quotient there. That quotient is
    large where the graph has little structure or few rows, and tiny on a wide map.
    """
    points = layout.points
    places = points.positions()
    places -= places.mean(axis=0)
    pull = layout.last_pull() * (points.n / layout.total_weight)
    # Einsum calls no BLAS, whose sums depend on its threads.
    spread, inward = np.einsum("ni,nj", places, places), -np.einsum("in,nj", pull, places)
    quotient = np.linalg.eigvals(np.linalg.pinv(spread, 1e-10) @ inward).real.max()
    return max(1.0, _MOST_CONTRACTION / quotient) if quotient > 0 else np.inf


def _to_lay_out(distinct: MappedRows) -> Graph:
    """Give the graph whose affinity is P."""
    graph, mapped = distinct.graph, distinct.mapped
    # At perplexity 1 each pair of mutual neighbours lands on one spot, so a handful of rows get
    # more than their usual third of the neighbours.
    least = min(2.0, (mapped.n_neighbors + 1) / 2)
    named = graph.settings.named_target()
    if mapped.target.perplexities.max() < least and (
        not named or named.perplexities.max() >= least
    ):
        mapped = mapped.with_perplexity(least)
    return calibrated(mapped)


def _is_uniform(affinity: Sparse) -> bool:
    n = affinity.shape[0]
    return affinity.nnz == n * (n - 1) and bool(np.allclose(affinity.data, affinity.data[:1]))


def _simplex(n: int, n_dims: int) -> Floats:
    """Give points that are all equally far apart.

    That is the best map of equal weights at any size, so a descent would leave it as small as the
    early steps made it.
    """
    from scipy.linalg import helmert

    return np.pad(helmert(n).T * (_SIMPLEX_SIDE / np.sqrt(2)), ((0, 0), (0, n_dims + 1 - n)))
