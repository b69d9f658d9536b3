"""What a fit tells of the steps that it took to avoid a collapse."""

import math
from dataclasses import dataclass

import numpy as np

from entroscale._core.state import State, stored_array
from entroscale._core.warnings import warn_caller

_OPTIONAL = {"n_missing": "i", "shrinkage": "f", "df_standard_error": "f", "has_prior": "b"}


class FitWarning(UserWarning):
    """A fit left out a spike of repeated rows, dithered quantized columns, or held df fixed."""


@dataclass(frozen=True)
class FitReport:
    """How a model was fitted.

    Attributes:
        n_rows: The rows that were given.
        n_left_out: Those of them that were copies in a spike, such as flat patches or silence.
        dithered_columns: The quantized columns that were dithered, to avoid a collapse.
        n_iterations: The steps of expectation–maximization.
        is_df_held: Whether the rows were so few that df had to be held at 2d/(n − 1).
        n_missing: The cells that were missing.
        shrinkage: The share by which the shape's correlations were shrunk.
        df_standard_error: The standard error of df, or None if df is fixed or infinite.
        has_prior: Whether a mixture's components would collapse, so that they got a prior.
    """

    n_rows: int
    n_left_out: int = 0
    dithered_columns: tuple[int, ...] = ()
    n_iterations: int = 0
    is_df_held: bool = False
    n_missing: int = 0
    shrinkage: float = 0.0
    df_standard_error: float | None = None
    has_prior: bool = False

    def to_state(self) -> State:
        counts = np.array([self.n_rows, self.n_left_out, self.n_iterations, self.is_df_held])
        state = {"counts": counts, "dithered_columns": np.array(self.dithered_columns, np.int64)}
        return state | {
            name: np.array(value) for name in _OPTIONAL if (value := getattr(self, name))
        }

    @classmethod
    def from_state(cls, state: State, dim: int) -> "FitReport":
        counts = stored_array(state, "counts", "i", (4,), (0, math.inf))
        n_rows, n_left_out, n_iterations, is_held = counts.tolist()
        columns = stored_array(state, "dithered_columns", "i", (None,), (0, dim - 1))
        optional = {
            name: stored_array(state, name, kind, (), (0, math.inf)).item()
            for name, kind in _OPTIONAL.items()
            if name in state
        }
        dithered = tuple(columns.tolist())
        return cls(n_rows, n_left_out, dithered, n_iterations, bool(is_held), **optional)


def announced(report: FitReport) -> FitReport:
    """Warn of whatever a fit did beyond climbing, and give its report back."""
    notes = []
    if report.n_left_out:
        notes.append(
            f"left out {report.n_left_out:,} of {report.n_rows:,} rows, which are copies in a "
            "spike of repeated rows"
        )
    if report.dithered_columns:
        notes.append(
            f"dithered {len(report.dithered_columns):,} quantized column(s) by one step, "
            "without which it collapses"
        )
    if report.is_df_held:
        notes.append("held df fixed, because so few rows give the likelihood no maximum")
    if report.has_prior:
        notes.append(
            "drew the components' shapes together and held df fixed, because a component "
            "collapses otherwise: fewer components may suit these rows"
        )
    if notes:
        warn_caller(f"The t fit {', and '.join(notes)}.", FitWarning)
    return report
