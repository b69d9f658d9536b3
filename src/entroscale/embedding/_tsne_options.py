"""The parameters of a t-SNE layout, and its limits."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from entroscale._core.memory import require_memory
from entroscale._core.messages import Message, Parameter, bad_parameter
from entroscale._core.simd import LANES
from entroscale._core.state import State
from entroscale._core.validation import as_count
from entroscale.embedding._start import as_init

MOST_DIMS = 3
_MOST_EXACT_ROWS = 50_000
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
        if (n_dims := self.to_state()["n_components"]) > MOST_DIMS:
            raise bad_parameter("n_components", f"is {n_dims}: take 1, 2 or 3, {_OTHER_LAYOUT}")

    def to_state(self) -> State:
        """Give the options as plain numbers, text and arrays."""
        rate = self.learning_rate
        return {
            "n_components": as_count(self.n_components, "n_components"),
            "early_exaggeration": _as_factor(self.early_exaggeration, "early_exaggeration"),
            "exaggeration": _as_factor(self.exaggeration, "exaggeration"),
            "learning_rate": "auto" if str(rate) == "auto" else _as_factor(rate, "learning_rate"),
            "max_iter": as_count(self.max_iter, "max_iter"),
            "init": as_init(self.init),
        }

    def check_size(self, n_points: int, n_neighbors: int) -> None:
        """Refuse a map that cannot be made. This needs no graph, so it can precede the search."""
        shape = (n_points, self.n_components)
        if not isinstance(self.init, str) and (found := np.shape(self.init)) != shape:
            raise bad_parameter("init", f"has shape {found}, but the map's is {shape}")
        if self.n_components != 2 and n_points > _MOST_EXACT_ROWS:
            limit = f" takes up to {_MOST_EXACT_ROWS:,} rows, and there are {n_points:,}"
            advice = f": take 2 components, {_OTHER_LAYOUT}"
            asked = Parameter("n_components", self.n_components)
            raise ValueError(Message("a map with ", asked, limit, advice))
        # For each neighbour: the graph's own arrays, and up to two entries in two matrices.
        require_memory(
            n_points * (n_neighbors + LANES) * 44,
            f"a map of {n_points:,} points with {n_neighbors:,} neighbours each",
            "lower the perplexity, or map a sample and place the rest with transform",
        )


def _as_factor(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 1 / _LARGEST_FACTOR <= float(value) <= _LARGEST_FACTOR:
        raise bad_parameter(name, f"must be a positive number, from 1e-9 to 1e9; got {value!r}")
    return float(value)
