"""From a graph to its map. Nothing here needs scikit-learn."""

from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from entroscale._core.memory import require_memory
from entroscale._core.simd import LANES
from entroscale._core.typing import Array, Floats, Sparse
from entroscale._core.validation import as_count, as_generator, as_rows, check_choice
from entroscale.affinity import Graph, copy_groups, first_points, graph_of_groups
from entroscale.embedding._layout import Schedule, lay_out
from entroscale.embedding._start import principal_components, shrunk, spectral_layout

_MOST_EXACT_ROWS = 50_000
_FARTHEST = 1e6  # Past this, float32 cannot tell neighbouring points apart.
_WIDEST_START = 1000.0  # Past this the mesh grows coarse, and its forces and KL go wrong.
_LARGEST_FACTOR = 1e9  # Larger ones overflow float32.
_FEW_COPIES = 0.1  # Of the rows.
_SIMPLEX_SIDE = 10.0
_OTHER_LAYOUT = "or hand the graph to openTSNE with entroscale.interop.to_opentsne"


@dataclass(frozen=True, eq=False, kw_only=True)
class Options:
    """The parameters of `TSNE` that concern the layout. They are checked on creation."""

    n_components: int = 2
    early_exaggeration: float = 12.0
    exaggeration: float = 1.0
    learning_rate: float | str = "auto"
    max_iter: int = 750
    init: Any = "auto"

    def __post_init__(self) -> None:
        plain: dict[str, Any] = {}
        for name in "n_components", "max_iter":
            plain[name] = as_count(getattr(self, name), name)
        if self.n_components > 3:
            raise ValueError(
                f"n_components is {self.n_components}: take 1, 2 or 3, {_OTHER_LAYOUT}"
            )
        for name in "early_exaggeration", "exaggeration", "learning_rate":
            if (name, str(getattr(self, name))) != ("learning_rate", "auto"):
                plain[name] = _as_factor(getattr(self, name), name)
        if isinstance(self.init, str):
            check_choice(self.init, "init", ("auto", "pca", "spectral", "random"))
        else:
            plain["init"] = as_positions(self.init, "init")
            if (width := np.ptp(plain["init"], axis=0).max()) > _WIDEST_START:
                raise ValueError(
                    f"init is {width:.3g} wide, and the limit is {_WIDEST_START:g}: scale it down. "
                    "A finished map is about 100 wide, and a fresh start about 0.001"
                )
        vars(self).update(plain)

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """Gather the options from an estimator's parameters."""
        return cls(**{field.name: getattr(estimator, field.name) for field in fields(cls)})

    def check_size(self, n_points: int, n_neighbors: int) -> None:
        """Refuse a map that cannot be made. This needs no graph, so it can precede the search."""
        shape = (n_points, self.n_components)
        if not isinstance(self.init, str) and self.init.shape != shape:
            raise ValueError(f"init has shape {self.init.shape}, but the map's is {shape}")
        if self.n_components != 2 and n_points > _MOST_EXACT_ROWS:
            raise ValueError(
                f"a map with n_components={self.n_components} takes up to {_MOST_EXACT_ROWS:,} "
                f"rows, and there are {n_points:,}: take 2 components, {_OTHER_LAYOUT}"
            )
        # For each neighbour: the graph's own arrays, and up to two entries in two matrices.
        require_memory(
            n_points * (n_neighbors + LANES) * 44,
            f"a map of {n_points:,} points with {n_neighbors:,} neighbours each",
            "lower the perplexity, or map a sample and place the rest with transform",
        )


def embed(
    graph: Graph,
    options: Options,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> tuple[Floats, float]:
    """Give the map of a graph, and its KL divergence.

    This is `TSNE.fit` on a `Graph`, without scikit-learn, which is slow to import.
    """
    options.check_size(graph.n_points, graph.n_neighbors)
    if graph.rows is None and isinstance(options.init, str) and options.init == "pca":
        raise ValueError("init='pca' needs rows, and there are only distances: take 'spectral'")
    groups, n_dims = copy_groups(graph.neighbors), options.n_components
    distinct, rng = first_points(groups), as_generator(random_state)
    n = len(distinct)
    affinity, rows = _distinct_affinity(graph, groups, distinct)
    is_uniform = graph.n_neighbors >= n - 1 and _is_uniform(affinity[rows][:, rows])
    if is_uniform and n <= n_dims + 1:
        return _simplex(n, n_dims)[groups], 0.0
    if not isinstance(options.init, str):
        start = options.init[distinct]
    elif options.init == "random":
        start = shrunk(rng.standard_normal((n, n_dims)), rng)
    elif options.init == "spectral" or graph.rows is None:
        start = shrunk(spectral_layout(affinity, n_dims, rng, n_jobs)[rows], rng)
    else:
        reach = graph.neighbors.distances[:, (graph.n_neighbors - 1) // 2]
        scores = principal_components(graph.rows, distinct, reach, n_dims, rng, n_jobs)
        start = shrunk(scores, rng)
    rate = None if isinstance(options.learning_rate, str) else options.learning_rate
    schedule = Schedule(options.max_iter, options.early_exaggeration, options.exaggeration, rate)
    if is_uniform:  # The best map of equal weights is a point, so the pull is weakened.
        schedule = replace(schedule, early_exaggeration=0.25, exaggeration=0.25)
    embedding, divergence = lay_out(affinity, rows, start, schedule, rng, n_jobs)
    return embedding[groups], divergence


def as_positions(values: Any, name: str) -> Floats:
    """Require finite points, near enough to the origin for the layout's float32."""
    positions = as_rows(values, name).astype(np.float64)
    if np.abs(positions).max() > _FARTHEST:
        raise ValueError(f"{name} has a coordinate beyond ±{_FARTHEST:g}: scale it down")
    return positions


def _distinct_affinity(graph: Graph, groups: Array, distinct: Array) -> tuple[Sparse, Array]:
    """Give a symmetric matrix, and those of its rows that stand for the distinct points.

    Copies would push one another apart, and their nearness would swamp t-SNE's normalization.
    A few are just left out, which spares a large map the memory of a second graph.
    """
    are_few = len(distinct) >= (1 - _FEW_COPIES) * len(groups)
    if are_few and np.bincount(groups).max() <= graph.target.perplexities.min():
        rows, mapped = distinct, graph
    else:
        rows, mapped = np.arange(len(distinct)), graph_of_groups(graph, groups)
    # At perplexity 1 each pair of mutual neighbours lands on one spot, so a handful of rows get
    # more than their usual third of the neighbours.
    least = min(2.0, (mapped.n_neighbors + 1) / 2)
    named = graph.settings.named_target()
    if mapped.target.perplexities.max() < least and (
        not named or named.perplexities.max() >= least
    ):
        mapped = mapped.with_perplexity(least)
    return mapped.new_affinity(), rows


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


def _as_factor(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 1 / _LARGEST_FACTOR <= float(value) <= _LARGEST_FACTOR:
        raise ValueError(f"{name} must be a positive number, from 1e-9 to 1e9; got {value!r}")
    return float(value)
