"""Where the points of a map start."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from entroscale._core.blas import serial_blas
from entroscale._core.messages import Message, Parameter, bad_parameter
from entroscale._core.threads import Workers, map_blocks
from entroscale._core.typing import Array, Floats, Sparse
from entroscale._core.validation import as_rows, check_choice
from entroscale.affinity import Graph
from entroscale.embedding._copies import MappedRows
from entroscale.neighbors import Reduction, reduction_of

_FARTHEST = 1e6  # Past this, float32 cannot tell neighbouring points apart.
_WIDEST_START = 1000.0  # Past this the mesh grows coarse, and its forces and KL go wrong.
_SPREAD = 1e-4
_JITTER = 0.01  # Of the spread. It parts rows that the start puts on one spot.
_SAMPLE_ROWS = 5000
_SAMPLE_ENTRIES = 1 << 22
_SPARE_AXES = 8
_POWER_STEPS = 5
_ROUGHLY = 1e-3


class SearchedRows(NamedTuple):
    """The rows that a graph's neighbours were found in, and each one's distance from those."""

    rows: Array | Sparse
    metric: Any
    reach: Floats


def as_positions(values: Any, name: str) -> Floats:
    """Require finite points, near enough to the origin for the layout's float32."""
    positions = as_rows(values, name).astype(np.float64)
    if np.abs(positions).max() > _FARTHEST:
        raise ValueError(f"{name} has a coordinate beyond ±{_FARTHEST:g}: scale it down")
    return positions


def as_init(init: Any) -> str | Floats:
    """Require the name of a start, or positions."""
    if isinstance(init, str):
        check_choice(init, "init", ("auto", "pca", "spectral", "random"))
        return init
    positions = as_positions(init, "init")
    if (width := np.ptp(positions, axis=0).max()) > _WIDEST_START:
        raise bad_parameter(
            "init",
            f"is {width:.3g} wide, and the limit is {_WIDEST_START:g}: scale it down. "
            "A finished map is about 100 wide, and a fresh start about 0.001",
        )
    return positions


def check_start(init: Any, graph: Graph) -> None:
    """Refuse a start that this graph cannot give."""
    if graph.rows is None and isinstance(init, str) and init == "pca":
        complaint = " needs rows, and there are only distances: take 'spectral'"
        raise ValueError(Message(Parameter("init", "pca"), complaint))


def named_start(
    name: str,
    distinct: MappedRows,
    affinity: Callable[[], Sparse],
    n_dims: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Floats:
    """Give a start for the distinct rows, at any scale. Only a spectral one calls `affinity`."""
    graph, searched = distinct.graph, None
    if graph.rows is not None:
        reach = graph.neighbors.distances[:, (graph.n_neighbors - 1) // 2]
        searched = SearchedRows(graph.rows, graph.settings.metric, reach)
    chosen = distinct.rows, distinct.firsts
    return start_of_weights(name, affinity, searched, chosen, n_dims, rng, n_jobs)


def start_of_weights(
    name: str,
    affinity: Callable[[], Sparse],
    searched: SearchedRows | None,
    chosen: tuple[Array, Array],
    n_dims: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Floats:
    """Give a start for the points that are `chosen` in the matrix and among the rows."""
    in_matrix, in_rows = chosen
    if name == "random":
        return rng.standard_normal((len(in_matrix), n_dims))
    if name == "spectral" or searched is None:
        return _spectral_layout(affinity(), n_dims, rng, n_jobs)[in_matrix]
    return _principal_components(searched, in_rows, n_dims, rng, n_jobs)


def shrunk(start: Array, rng: np.random.Generator, spread: float = _SPREAD) -> Floats:
    """Centre a start and scale its first axis to `spread`: by default, far below the kernel."""
    start = start - start.mean(axis=0)
    start = start / (np.abs(start).max() or 1.0)  # So that the squares cannot overflow.
    jitter = rng.normal(0, _JITTER, start.shape)
    return np.asarray(spread * (start / (start[:, 0].std() or 1.0) + jitter))


def _principal_components(
    searched: SearchedRows, chosen: Array, n_dims: int, rng: np.random.Generator, n_jobs: int | None
) -> Floats:
    """Project the `chosen` dense or sparse rows on the leading axes of a sample of them.

    A row far from all others would take an axis for itself and flatten the rest, so it stays out
    of the sample and is clipped.
    """
    rows, metric, reach = searched
    n, n_columns = rows.shape
    usual = chosen[reach[chosen] <= 10 * np.quantile(reach[chosen], 0.9, method="lower")]
    size = min(len(usual), _SAMPLE_ROWS, max(500, _SAMPLE_ENTRIES // n_columns))
    picked = np.sort(rng.choice(usual, size, replace=False))
    with serial_blas():
        compared = partial(_as_compared, reduction_of(metric).fitted(rows))
        sample = compared(rows[picked]).astype(np.float64)
        unit = float(abs(sample).max()) or 1.0
        axes = _leading_axes(sample / unit, n_dims, rng) / unit
        block = max(256, _SAMPLE_ENTRIES // 8 // n_columns)
        parts = map_blocks(lambda a, b: compared(rows[a:b]) @ axes, n, block, n_jobs)
    scores = np.concatenate(parts)
    scores = np.clip(scores[chosen], scores[usual].min(axis=0), scores[usual].max(axis=0))
    return np.pad(scores, ((0, 0), (0, n_dims - scores.shape[1])))


def _as_compared(reduction: Reduction, rows: Array | Sparse) -> Array | Sparse:
    """Take out what the metric ignores, such as the rows' lengths, or that would take an axis."""
    if not reduction.copies_rows:
        return rows
    # Another library's search may have let in a row of zeros, which has no direction.
    with Workers(1) as workers, np.errstate(invalid="ignore"):
        if isinstance(rows, np.ndarray):
            return np.nan_to_num(reduction.map_rows(rows, workers), copy=False)
        # Only the angular metrics take sparse rows. Centring would fill them, so they are scaled.
        lengths = np.hypot.reduceat(np.append(np.abs(rows.data), 0.0), rows.indptr[:-1])
        values = np.nan_to_num(rows.data / lengths.repeat(np.diff(rows.indptr)), copy=False)
    return type(rows)((values, rows.indices.copy(), rows.indptr.copy()), rows.shape)


def _leading_axes(sample: Array | Sparse, n_dims: int, rng: np.random.Generator) -> Floats:
    """Subspace iteration, which centres the scores and so leaves sparse rows sparse."""
    axes = rng.standard_normal((sample.shape[1], min(sample.shape[1], n_dims + _SPARE_AXES)))
    if isinstance(sample, np.ndarray):
        sample = sample - sample.mean(axis=0)  # A large offset would cancel otherwise.
    for _ in range(_POWER_STEPS):
        scores = sample @ axes
        axes = np.linalg.svd(sample.T @ (scores - scores.mean(axis=0)), full_matrices=False)[0]
    axes = axes[:, :n_dims]
    return np.asarray(axes * np.sign(axes[np.abs(axes).argmax(axis=0), range(axes.shape[1])]))


def _spectral_layout(
    affinity: Sparse, n_dims: int, rng: np.random.Generator, n_jobs: int | None
) -> Floats:
    """Lay out each sizeable component of a graph by its own leading eigenvectors.

    Those of the whole graph would only tell the components apart. No edge says where a component
    belongs, so their centres are random.
    """
    from entroscale.spectral import components_by_size, leading_spectra

    n, components = affinity.shape[0], components_by_size(affinity)
    sizes = np.bincount(components)
    layout = rng.standard_normal((n, n_dims))
    for component in np.flatnonzero(sizes > max(2 * n_dims + 2, n // 100)):
        rows = np.flatnonzero(components == component)
        part = affinity if len(rows) == n else affinity[rows][:, rows]
        vectors = leading_spectra(part, n_dims + 1, _ROUGHLY, rng, n_jobs)[0].vectors[:, 1:]
        layout[rows] = vectors / vectors.std(axis=0)
    centres = 3 * rng.standard_normal((len(sizes), n_dims))
    return np.asarray(centres[components] + layout * np.sqrt(sizes / n)[components, None])
