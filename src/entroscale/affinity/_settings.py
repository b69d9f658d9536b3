"""The choices that define a graph, and the defaults that follow from the data."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from entroscale._core.messages import Message, Parameter, bad_parameter
from entroscale._core.state import State
from entroscale._core.threads import thread_count
from entroscale._core.typing import Floats
from entroscale._core.validation import as_count, as_generator, check_choice
from entroscale.calibration import SOLVERS, Calibration, Target, as_perplexities, solve_rows
from entroscale.neighbors import METHODS

# A default perplexity leaves at least this many neighbours for each effective one.
_FEWEST_NEIGHBORS_PER_PERPLEXITY = 3
_SAVED = "perplexity", "perplexities", "n_neighbors", "metric", "search", "random_state", "n_jobs"


@dataclass(frozen=True)
class GraphDefaults:
    """The graph that a method works best on, where its settings leave that open.

    Attributes:
        perplexity: The usual one.
        neighbors_per_perplexity: How far the kernel's tail reaches.
        kind: The kind of weights that the method needs, if not the entropic ones.
        inherits_perplexity: Whether one that was named for a fitted graph goes before the usual.
    """

    perplexity: float = 30.0
    neighbors_per_perplexity: float = 3
    kind: Callable[[Any], Any] | None = None
    inherits_perplexity: bool = True


USUAL = GraphDefaults()


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings:
    """The parameters of `EntropicAffinity`, which describes them, and the `solver` of `calibrate`.

    They are checked on creation.
    """

    perplexity: Any = None
    perplexities: Sequence[float] | None = None
    n_neighbors: int | str | None = None
    metric: str | Callable[..., float] = "euclidean"
    search: str = "auto"
    symmetric: bool = False
    solver: str = "halley"
    random_state: Any = 0
    n_jobs: int | None = -1
    device: Any = "cpu"

    def __post_init__(self) -> None:
        if self.perplexity is not None and self.perplexities is not None:
            one, several = Parameter("perplexity"), Parameter("perplexities")
            raise ValueError(Message("give ", one, " or ", several, ", not both"))
        if self.symmetric and self.perplexities is not None:
            raise bad_parameter(
                "symmetric", "takes one perplexity, not ", Parameter("perplexities")
            )
        self.named_target()
        if isinstance(self.n_neighbors, str):
            check_choice(self.n_neighbors, "n_neighbors", ("all",))
        elif self.n_neighbors is not None:
            as_count(self.n_neighbors, "n_neighbors")
        if not isinstance(self.metric, str) and not callable(self.metric):
            raise bad_parameter("metric", f"must be a name or a function; got {self.metric!r}")
        check_choice(self.search, "search", METHODS)
        check_choice(self.solver, "solver", SOLVERS)
        as_generator(self.random_state)
        thread_count(self.n_jobs)

    def named_target(self) -> Target | None:
        """Give the perplexity that was asked for, if any was."""
        if self.perplexities is not None:
            return Target(as_perplexities(self.perplexities, "perplexities").ravel(), True)
        return None if self.perplexity is None else Target(as_perplexities(self.perplexity))

    def aiming_at(self, target: Target | None, **changes: Any) -> Self:
        """Give these settings with another target, which they hold as a copy."""
        named: dict[str, Any] = {"perplexity": None, "perplexities": None}
        if target is not None:
            named["perplexities" if target.is_averaged else "perplexity"] = target.value
        return replace(self, **named, **changes)

    def wanted_neighbors(self, defaults: GraphDefaults = USUAL) -> int | None:
        """Give the number of neighbours to take if there are enough; None for all."""
        if self.n_neighbors is not None:
            return None if self.n_neighbors == "all" else int(self.n_neighbors)
        named = self.named_target()
        largest = float(named.perplexities.max()) if named else defaults.perplexity
        return math.ceil(min(defaults.neighbors_per_perplexity * largest, sys.maxsize))

    def plan(self, n_available: int, defaults: GraphDefaults = USUAL) -> int:
        """Give the number of neighbours to take, where a point can have `n_available`."""
        if isinstance(self.n_neighbors, Integral) and int(self.n_neighbors) > n_available:
            raise bad_parameter(
                "n_neighbors",
                f"is {self.n_neighbors}, but the largest value allowed here is {n_available}: "
                "a point is not its own neighbour, and a fitted graph is not searched again",
            )
        return min(n_available, self.wanted_neighbors(defaults) or n_available)

    def target(self, n_neighbors: int, n_rows: int, defaults: GraphDefaults = USUAL) -> Target:
        """Give the perplexity of rows with so many neighbours, with the default worked out."""
        usual = min(defaults.perplexity, n_neighbors / _FEWEST_NEIGHBORS_PER_PERPLEXITY)
        target = self.named_target() or Target(np.array(max(1.0, usual)))
        target.check(n_rows, n_neighbors)
        return target

    def settled(
        self, n_rows: int, n_available: int, defaults: GraphDefaults, typical: int | None = None
    ) -> Self:
        """Give a graph's own settings, which name whatever differs from the usual defaults.

        Where given lists are uneven, the default perplexity follows their `typical` length.
        """
        k, named = self.plan(n_available, defaults), self.named_target()
        length = k if named or typical is None else min(k, typical)
        target = self.target(length, n_rows, defaults)
        if replace(defaults, kind=None) == USUAL and length == k:
            return self.aiming_at(named)
        return self.aiming_at(target, n_neighbors=k)

    def calibrate(
        self, distances: Floats, target: Target, dtype: Any, *, squared: bool = False
    ) -> Calibration:
        """Calibrate sorted distances with this solver, on this device. It gives no warning."""

        def solve(targets: Floats) -> Calibration:
            if self.is_on_device and self.solver == "halley" and not squared:
                from entroscale.device import solve_distances

                return solve_distances(distances, targets, dtype, self.device)
            options: dict[str, Any] = {"n_jobs": self.n_jobs, "solver": self.solver}
            return solve_rows(distances, targets, squared=squared, dtype=dtype, **options)

        return target.calibrate(solve, len(distances))

    @property
    def is_on_device(self) -> bool:
        """Whether PyTorch does the work."""
        return str(self.device) != "cpu"

    def to_state(self) -> State:
        """Give what `from_state` needs. A file names no device, so it opens on any machine."""
        if not isinstance(self.metric, str):
            raise ValueError("a metric that is a function cannot be saved to a file: use pickle")
        seed = self.random_state if isinstance(self.random_state, Integral) else None
        plain = self.aiming_at(self.named_target(), random_state=seed)
        return {name: getattr(plain, name) for name in _SAVED} | {"symmetric": bool(self.symmetric)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild settings, and check them."""
        if not isinstance(state, dict) or not all(name in state for name in _SAVED):
            raise ValueError("its settings are missing or incomplete")
        if state["random_state"] is not None:
            as_count(state["random_state"], "random_state", minimum=0)
        return cls(
            **{name: state[name] for name in _SAVED}, symmetric=state.get("symmetric") is True
        )
