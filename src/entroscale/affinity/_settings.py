"""The choices that define a graph, and the defaults that follow from the data."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from entroscale._state import State
from entroscale._threads import thread_count
from entroscale._typing import Array, Floats
from entroscale._validation import as_count, as_generator, check_choice
from entroscale.affinity._checks import as_perplexities, as_targets, check_reachable
from entroscale.neighbors._index import METHODS

_USUAL_PERPLEXITY = 30.0
_NEIGHBORS_PER_PERPLEXITY = 3


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings:
    """The parameters of `EntropicAffinity`, which describes them. They are checked on creation."""

    perplexity: Any = None
    perplexities: Sequence[float] | None = None
    n_neighbors: int | str | None = None
    metric: str | Callable[..., float] = "euclidean"
    search: str = "auto"
    random_state: Any = 0
    n_jobs: int | None = -1
    device: Any = "cpu"

    def __post_init__(self) -> None:
        if self.perplexity is not None and self.perplexities is not None:
            raise ValueError("give perplexity or perplexities, not both")
        # Copies, in plain types: the caller may go on to change an array.
        if self.perplexity is not None:
            values = as_perplexities(self.perplexity)
            object.__setattr__(self, "perplexity", values if values.ndim else float(values))
        if self.perplexities is not None:
            values = as_perplexities(self.perplexities, "perplexities")
            object.__setattr__(self, "perplexities", values.ravel().tolist())
        if isinstance(self.n_neighbors, str):
            check_choice(self.n_neighbors, "n_neighbors", ("all",))
        elif self.n_neighbors is not None:
            object.__setattr__(self, "n_neighbors", as_count(self.n_neighbors, "n_neighbors"))
        if not isinstance(self.metric, str) and not callable(self.metric):
            raise ValueError(f"metric must be a name or a function; got {self.metric!r}")
        check_choice(self.search, "search", METHODS)
        as_generator(self.random_state)
        thread_count(self.n_jobs)

    @property
    def wanted_neighbors(self) -> int | None:
        """The number of neighbours to take if there are enough; None for all."""
        if self.n_neighbors is not None:
            return None if self.n_neighbors == "all" else int(self.n_neighbors)
        asked = self.perplexities or self.perplexity
        largest = _USUAL_PERPLEXITY if asked is None else float(np.max(asked))
        return math.ceil(min(_NEIGHBORS_PER_PERPLEXITY * largest, sys.maxsize))

    def plan(self, n_available: int) -> int:
        """Give the number of neighbours to take, where a point can have `n_available`."""
        if isinstance(self.n_neighbors, int) and self.n_neighbors > n_available:
            raise ValueError(
                f"n_neighbors is {self.n_neighbors}, but a point is not its own neighbour, "
                f"and the largest value allowed here is {n_available}"
            )
        return min(n_available, self.wanted_neighbors or n_available)

    def target(self, n_neighbors: int, n_rows: int) -> float | Floats | list[float]:
        """Give the perplexity: a number, an array with one for each row, or a list to average."""
        if self.perplexities is not None:
            check_reachable(np.array(self.perplexities), n_neighbors)
            return list(self.perplexities)
        if self.perplexity is None:
            return max(1.0, min(_USUAL_PERPLEXITY, n_neighbors / _NEIGHBORS_PER_PERPLEXITY))
        targets = as_targets(self.perplexity, n_rows, n_neighbors)
        return targets if np.ndim(self.perplexity) else float(self.perplexity)

    def for_rows_of(self, lengths: Array) -> Self:
        """Where given rows are uneven, take the default perplexity from the median one."""
        usual = int(np.median(lengths))
        if self.perplexity is None and self.perplexities is None and usual < lengths.max():
            width = self.n_neighbors or int(lengths.max())
            return replace(self, perplexity=self.target(usual, len(lengths)), n_neighbors=width)
        return self

    def to_state(self) -> State:
        """Give what `from_state` needs. A file names no device, so it opens on any machine."""
        if not isinstance(self.metric, str):
            raise ValueError("a metric that is a function cannot be saved to a file: use pickle")
        seed = self.random_state
        return {
            "perplexity": self.perplexity,
            "perplexities": self.perplexities,
            "n_neighbors": self.n_neighbors,
            "metric": self.metric,
            "search": self.search,
            "random_state": int(seed) if isinstance(seed, Integral) else None,
            "n_jobs": None if self.n_jobs is None else int(self.n_jobs),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild settings, and check them."""
        names = [field.name for field in fields(cls) if field.name != "device"]
        if not isinstance(state, dict) or not all(name in state for name in names):
            raise ValueError("its settings are missing or incomplete")
        if state["random_state"] is not None:
            as_count(state["random_state"], "random_state", minimum=0)
        return cls(**{name: state[name] for name in names})
