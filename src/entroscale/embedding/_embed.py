"""From a graph to its map. Nothing here needs scikit-learn."""

from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Self

import numpy as np

from entroscale._memory import require_memory
from entroscale._simd import LANES
from entroscale._typing import Floats
from entroscale._validation import as_count, as_rows, check_choice
from entroscale.affinity import Graph
from entroscale.embedding._copies import distinct_affinity, find_copies
from entroscale.embedding._layout import Schedule, lay_out
from entroscale.embedding._start import principal_components, shrunk, spectral_layout

_MOST_EXACT_ROWS = 50_000
_FARTHEST = 1e6  # Past this, float32 cannot tell neighbouring points apart.
_LARGEST_FACTOR = 1e9  # Larger ones overflow float32.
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
    graph: Graph, options: Options, random_state: Any = 0, n_jobs: int | None = -1
) -> tuple[Floats, float]:
    """Give the map of a graph, and its KL divergence.

    This is `TSNE.fit` on a `Graph`, without scikit-learn, which is slow to import.
    """
    options.check_size(graph.n_points, graph.n_neighbors)
    if graph.rows is None and isinstance(options.init, str) and options.init == "pca":
        raise ValueError("init='pca' needs rows, and there are only distances: take 'spectral'")
    copies, n_dims = find_copies(graph.neighbors), options.n_components
    n = len(copies.distinct)
    if n == 1:
        return np.zeros((graph.n_points, n_dims)), 0.0
    rng = _generator(random_state)
    affinity, rows = distinct_affinity(graph, copies)
    if not isinstance(options.init, str):
        start = options.init[copies.distinct]
    elif options.init == "random":
        start = shrunk(rng.standard_normal((n, n_dims)), rng)
    elif options.init == "spectral" or graph.rows is None:
        start = shrunk(spectral_layout(affinity, n_dims, rng, n_jobs)[rows], rng)
    else:
        reach = graph.neighbors.distances[:, (graph.n_neighbors - 1) // 2]
        scores = principal_components(graph.rows, copies.distinct, reach, n_dims, rng, n_jobs)
        start = shrunk(scores, rng)
    rate = None if isinstance(options.learning_rate, str) else options.learning_rate
    schedule = Schedule(options.max_iter, options.early_exaggeration, options.exaggeration, rate)
    embedding, divergence = lay_out(affinity, rows, start, schedule, rng, n_jobs)
    return embedding[copies.groups], divergence


def as_positions(values: Any, name: str) -> Floats:
    """Require finite points, near enough to the origin for the layout's float32."""
    positions = as_rows(values, name).astype(np.float64)
    if np.abs(positions).max() > _FARTHEST:
        raise ValueError(f"{name} has a coordinate beyond ±{_FARTHEST:g}: scale it down")
    return positions


def _as_factor(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 1 / _LARGEST_FACTOR <= float(value) <= _LARGEST_FACTOR:
        raise ValueError(f"{name} must be a positive number, from 1e-9 to 1e9; got {value!r}")
    return float(value)


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(f"random_state must be a seed or a generator: {error}") from error
