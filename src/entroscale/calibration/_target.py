"""The perplexities that rows aim at."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from entroscale._core.typing import Array, Floats
from entroscale.calibration._checks import as_targets, check_reachable
from entroscale.calibration._result import Calibration, Status, average


@dataclass(frozen=True, eq=False)
class Target:
    """One perplexity, one for each row, or several whose probabilities are averaged."""

    perplexities: Floats
    is_averaged: bool = False

    @property
    def is_per_row(self) -> bool:
        """Whether each row has its own perplexity."""
        return self.perplexities.ndim == 1 and not self.is_averaged

    @property
    def value(self) -> Any:
        """The form that users give: a number, an array for the rows, or a list to average."""
        return self.perplexities.copy() if self.is_per_row else self.perplexities.tolist()

    def matches(self, other: "Target") -> bool:
        """Tell whether two targets give the same calibration."""
        are_equal = np.array_equal(self.perplexities, other.perplexities)
        return are_equal and self.is_averaged == other.is_averaged

    def check(self, n_rows: int, n_neighbors: int) -> None:
        """Refuse a target that does not fit lists of this shape."""
        if self.is_per_row:
            as_targets(self.perplexities, n_rows, n_neighbors)
        check_reachable(self.perplexities, n_neighbors)

    def of_rows(self, rows: Array | slice) -> Self:
        """Give the target of some of the rows."""
        return replace(self, perplexities=self.perplexities[rows]) if self.is_per_row else self

    def scaled(self, factor: float, most: int) -> Self:
        """Give the perplexities times a factor, from 1 to `most`."""
        return replace(self, perplexities=np.asarray(np.clip(self.perplexities * factor, 1, most)))

    def calibrate(self, solve: Callable[[Floats], Calibration], n_rows: int) -> Calibration:
        """Call `solve` with a perplexity for each row, as often as there are some to average."""
        if self.is_averaged:
            return average(solve(np.full(n_rows, each)) for each in self.perplexities)
        return solve(np.full(n_rows, self.perplexities))

    def worst_error(self, calibration: Calibration) -> float:
        """Give the largest relative error in the perplexity of a converged row."""
        errors = np.abs(calibration.perplexity / self.perplexities - 1)
        return float(errors.max(where=calibration.status == Status.CONVERGED, initial=0))
