"""The parameters of UMAP, its limits, and the kernel that they give."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from entroscale._core.memory import require_memory
from entroscale._core.messages import Message, Parameter, bad_parameter
from entroscale._core.simd import LANES
from entroscale._core.state import State
from entroscale._core.typing import Floats
from entroscale._core.validation import as_count, as_number, as_rows
from entroscale.affinity import GraphDefaults, fuzzy
from entroscale.embedding._start import as_init

MOST_DIMS = 100
_MANY_ROWS = 10_000
_FARTHEST_CLASSES = 40.0  # Its exponential is still a float32 weight that pulls.


def kernel_width(a: float, b: float) -> float:
    """Give the distance at which the kernel is a half."""
    return float(a ** (-0.5 / b))


@dataclass(frozen=True, eq=False, kw_only=True)
class UMAPOptions:
    """The parameters of `UMAP` but for those of the search. They are checked on creation."""

    n_neighbors: int = 15
    n_components: int = 2
    min_dist: float = 0.1
    spread: float = 1.0
    n_epochs: int | None = None
    learning_rate: float = 1.0
    init: Any = "auto"
    repulsion_strength: float = 1.0
    negative_sample_rate: float = 5
    a: float | None = None
    b: float | None = None
    target_weight: float = 0.5

    def __post_init__(self) -> None:
        # NumPy's narrow numbers would spread their types, so the fields become plain ones.
        vars(self).update(self.to_state())
        if self.n_components > MOST_DIMS:
            raise bad_parameter("n_components", f"is {self.n_components}: take 1 to {MOST_DIMS}")
        if self.min_dist > self.spread:
            raise bad_parameter("min_dist", "must not be above ", Parameter("spread", self.spread))
        if (self.a is None) != (self.b is None):
            raise ValueError("give both a and b, or neither")
        if self.a and self.b and not 1e-3 <= (width := kernel_width(self.a, self.b)) <= 1e4:
            raise ValueError(f"a and b give a kernel {width:.3g} wide: keep it from 0.001 to 10000")

    def to_state(self) -> State:
        """Give the options as plain numbers, text and arrays."""

        def within(name: str, least: float, most: float) -> float:
            return as_number(getattr(self, name), name, least, most)

        epochs, init = self.n_epochs, self.init
        return {
            "n_neighbors": as_count(self.n_neighbors, "n_neighbors", minimum=2),
            "n_components": as_count(self.n_components, "n_components"),
            "min_dist": within("min_dist", 0, 1000),
            "spread": within("spread", 0.001, 1000),
            "n_epochs": None if epochs is None else as_count(epochs, "n_epochs", minimum=0),
            "learning_rate": within("learning_rate", 1e-6, 1000),
            "init": as_init(init) if isinstance(init, str) else as_rows(init, "init"),
            "repulsion_strength": within("repulsion_strength", 0, 1000),
            "negative_sample_rate": within("negative_sample_rate", 0, 1000),
            "a": None if self.a is None else within("a", 1e-12, 1e12),
            "b": None if self.b is None else within("b", 0.25, 5),
            "target_weight": within("target_weight", 0, 1),
        }

    @property
    def graph_defaults(self) -> GraphDefaults:
        """What makes `build_graph` take `n_neighbors` − 1 others, or all if there are fewer."""
        return GraphDefaults(self.n_neighbors - 1, neighbors_per_perplexity=1, kind=fuzzy)

    @property
    def class_distance(self) -> float:
        """The −log of the factor on an edge between classes: 5 by default."""
        return 2.5 / max(1 - self.target_weight, 2.5 / _FARTHEST_CLASSES)

    def epochs(self, n_points: int) -> int:
        """Give the number of steps, with the default worked out."""
        usual = 500 if n_points <= _MANY_ROWS else 200
        return usual if self.n_epochs is None else self.n_epochs

    def curve(self) -> tuple[float, float]:
        """Give a and b: the least squares fit to 1 up to `min_dist`, and an exponential beyond."""
        if self.a is not None and self.b is not None:
            return self.a, self.b
        from scipy.optimize import curve_fit

        def kernel(d: Floats, a: float, b: float) -> Floats:
            return 1 / (1 + a * d ** (2 * b))

        d = np.linspace(0, 3, 300)[1:]  # In units of the spread. Every curve is right at 0.
        a, b = curve_fit(kernel, d, np.minimum(1, np.exp(self.min_dist / self.spread - d)))[0]
        return float(a / self.spread ** (2 * b)), float(b)

    def check_size(self, n_points: int, n_neighbors: int) -> None:
        """Refuse a map that cannot be made. This needs no graph, so it can precede the search."""
        shape = (n_points, self.n_components)
        if not isinstance(self.init, str) and self.init.shape != shape:
            raise bad_parameter("init", f"has shape {self.init.shape}, but the map's is {shape}")
        # A neighbour is in the graph and twice in a matrix and in the edges.
        require_memory(
            n_points * ((n_neighbors + LANES) * 26 + self.n_components * 48),
            f"a map of {n_points:,} points with {n_neighbors:,} neighbours each",
            Message("lower ", Parameter("n_neighbors"), ", or map a sample and place the rest"),
        )
