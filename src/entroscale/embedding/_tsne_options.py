"""The parameters of a t-SNE layout, and its limits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from entroscale._core.memory import require_memory
from entroscale._core.messages import Message, Parameter, bad_parameter
from entroscale._core.simd import LANES
from entroscale._core.state import State
from entroscale._core.validation import as_count, as_number, check_choice
from entroscale.affinity import GraphDefaults, copies_of
from entroscale.embedding._start import as_init

_MOST_MESH_DIMS = 3
_MOST_EXACT_DIMS = 100
_EARLY_STEPS = 250
_FACTORS = 1e-9, 1e9  # Larger ones overflow float32.
_DOFS = 0.1, 100  # Past these the kernel is all but flat, or all but Gaussian.


@dataclass(frozen=True, eq=False, kw_only=True)
class Options:
    """The parameters of `TSNE` that concern the layout. They are checked on creation."""

    n_components: int = 2
    dof: float = 1.0
    early_exaggeration: float = 12.0
    exaggeration: float = 1.0
    learning_rate: float | str = "auto"
    max_iter: int = 750
    n_iter_without_progress: int | None = None
    min_grad_norm: float = 0.0
    init: Any = "auto"
    method: str = "auto"
    angle: float = 0.5
    callback_every: int = 25

    def __post_init__(self) -> None:
        if (n_dims := self.to_state()["n_components"]) > self.most_dims:
            exact = Parameter("method", "exact")
            advice = Message(
                f"is {n_dims}: take 1, 2 or 3, or up to {_MOST_EXACT_DIMS} with ", exact
            )
            raise bad_parameter("n_components", advice)

    @property
    def most_dims(self) -> int:
        """The most dimensions that the method takes."""
        return _MOST_EXACT_DIMS if self.method == "exact" else _MOST_MESH_DIMS

    @property
    def n_early(self) -> int:
        """The number of early steps."""
        return min(_EARLY_STEPS, self.max_iter // 3)

    def to_state(self) -> State:
        """Give the options as plain numbers, text and arrays."""
        check_choice(self.method, "method", ("auto", "barnes_hut", "exact"))
        patience = self.n_iter_without_progress
        if patience is not None:
            patience = as_count(patience, "n_iter_without_progress", minimum=-1)
        is_auto = str(self.learning_rate) == "auto"
        return {
            "n_components": as_count(self.n_components, "n_components"),
            "dof": self._number("dof", *_DOFS),
            "early_exaggeration": self._number("early_exaggeration", *_FACTORS),
            "exaggeration": self._number("exaggeration", *_FACTORS),
            "learning_rate": "auto" if is_auto else self._number("learning_rate", *_FACTORS),
            "max_iter": as_count(self.max_iter, "max_iter"),
            "n_iter_without_progress": patience,
            "min_grad_norm": self._number("min_grad_norm", 0, _FACTORS[1]),
            "init": as_init(self.init),
            "method": self.method,
            "angle": self._number("angle", 0, 1),
            "callback_every": as_count(self.callback_every, "callback_every"),
        }

    @property
    def graph_defaults(self) -> GraphDefaults:
        """What makes `build_graph` only find the copies, since the distinct rows are weighed."""
        return GraphDefaults(kind=copies_of)

    def check_size(self, n_points: int, n_neighbors: int) -> None:
        """Refuse a map that cannot be made. This needs no graph, so it can precede the search."""
        shape = (n_points, self.n_components)
        if not isinstance(self.init, str) and (found := np.shape(self.init)) != shape:
            raise bad_parameter("init", f"has shape {found}, but the map's is {shape}")
        advice = "leave out method='exact'" if self.method == "exact" else "lower the perplexity"
        # For each neighbour: the graph's own arrays, and up to two of the layout's edges.
        require_memory(
            n_points * (n_neighbors + LANES) * 24,
            f"a map of {n_points:,} points with {n_neighbors:,} neighbours each",
            f"{advice}, or map a sample and place the rest with transform",
        )

    def _number(self, name: str, least: float, most: float) -> float:
        return as_number(getattr(self, name), name, least, most)
