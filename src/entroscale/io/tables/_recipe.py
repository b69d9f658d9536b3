"""How the points of a file are to become a graph."""

from dataclasses import dataclass, field
from typing import Any

from entroscale import affinity
from entroscale._core.messages import bad_parameter

OF_ROWS = "scale", "counts", "normalize", "n_components"
"""The parts of a recipe that prepare rows."""


@dataclass(frozen=True)
class Recipe:
    """What was asked of a graph. A table refuses whatever does not apply to it.

    Attributes:
        named: The fields of `Settings` that were given.
        squared: Whether the file's distances are squared.
        scale: "auto", "standard" or "none", as in `Preparation`.
        counts: Whether the rows are raw counts. None lets the file decide.
        normalize: Whether the prepared rows get divisive normalization.
        n_components: The number of principal components that they are then reduced to.
    """

    named: dict[str, Any] = field(default_factory=dict)
    squared: bool = False
    normalize: bool = False
    n_components: int | None = None
    scale: str | None = None
    counts: bool | None = None

    def __post_init__(self) -> None:
        self.settings()

    def settings(self, **changes: Any) -> "affinity.Settings":
        """Give the settings, checked."""
        return affinity.Settings(**self.named | changes)

    def refuse(self, what: str, *names: str) -> None:
        """Refuse the first of some parameters that was given, rather than ignore it."""
        for name in names:
            if name in self.named or getattr(self, name, None):
                raise bad_parameter(name, "does not apply to ", what)
