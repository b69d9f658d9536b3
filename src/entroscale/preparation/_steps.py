"""What is done to rows before their distances are taken. A graph keeps it, for new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from entroscale._core.memory import require_memory
from entroscale._core.messages import Message, Parameter
from entroscale._core.state import State, stored_array, stored_names
from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import (
    as_count,
    check_finite,
    in_column_order,
    is_sparse,
)
from entroscale._core.warnings import warn_caller
from entroscale.preparation._axes import PrincipalAxes
from entroscale.preparation._categories import Indicators
from entroscale.preparation._columns import Columns
from entroscale.preparation._counts import Counts, as_counts, depths_of
from entroscale.preparation._gaps import Filling
from entroscale.preparation._moments import Moments, Scaling, sample_of, shares_of

if TYPE_CHECKING:
    from entroscale.radial import Divisive


class Gaps(NamedTuple):
    """For each row of an input, whether it has enough to go on, and the number of its gaps."""

    is_usable: Array
    counts: Array


@dataclass(frozen=True, eq=False)
class Steps:
    """Fitted steps, in the order in which they are taken.

    Attributes:
        columns: The names of the input's columns, if they had any.
        n_columns: Their number.
        most_gaps: The most gaps that leave a row enough to go on.
    """

    columns: list[str] | None
    n_columns: int
    most_gaps: int = 0
    counts: Counts | None = None
    scaling: Scaling | None = None
    indicators: Sequence[Indicators] = ()
    filling: Filling | None = None
    normalization: "Divisive | None" = None
    projection: PrincipalAxes | None = None

    @property
    def keeps_features(self) -> bool:
        """Whether the prepared rows' columns are those that `feature_names` names."""
        return not (self.normalization or self.projection)

    @property
    def keeps_values(self) -> bool:
        """Whether a row with no gaps comes out as it went in."""
        return self.keeps_features and not (self.counts or self.scaling or self.indicators)

    @property
    def sources(self) -> list[int]:
        """The place in the input of the column that each feature comes from."""
        if self.counts:
            return list(self.counts.genes.tolist())
        places = {each.place for each in self.indicators}
        numbers = [place for place in range(self.n_columns) if place not in places]
        return numbers + [each.place for each in self.indicators for _ in each.levels]

    def feature_names(self, columns: Sequence[str]) -> list[str]:
        """Name the features after the input's columns. An indicator is `column=level`."""
        levels = [f"={level}" for each in self.indicators for level in each.levels]
        sources = self.sources
        endings = [""] * (len(sources) - len(levels)) + levels
        return [columns[place] + ending for place, ending in zip(sources, endings, strict=True)]

    def shares(self, prepared: Array | Sparse) -> Array:
        """Give each input column's share of the squared distances between prepared rows."""
        shares = shares_of(Moments.of(sample_of(prepared)).deviation)
        if self.projection:
            shares = np.einsum("i,ij->j", shares, self.projection.axes**2)
        return np.bincount(self.sources, shares, self.n_columns)

    def gaps(self, X: Any) -> Gaps:
        """Tell which rows have enough to go on."""
        return self._gaps(self._checked(X))

    def features(self, X: Any, n_jobs: int | None = -1) -> Array | Sparse:
        """Take the steps that come before any normalization or projection."""
        table = self._checked(X)
        return self._features(table, self._gaps(table), n_jobs)

    def transform(self, X: Any, n_jobs: int | None = -1) -> Array | Sparse:
        """Prepare new rows as the fitted ones were, and warn of those with too little to go on."""
        table = self._checked(X)
        gaps = self._gaps(table)
        rows = self._features(table, gaps, n_jobs)
        if (poor := np.flatnonzero(~gaps.is_usable)).size:
            warn_caller(
                f"{len(poor):,} row(s) have too little to go on, such as row {poor[0]} (counted "
                "from 0), so their results are guesses: leave them out",
                UserWarning,
            )
        if self.normalization:
            rows = self.normalization.transform(rows)
        return self.projection(rows, n_jobs) if self.projection else owned(rows, table)

    def _checked(self, X: Any) -> Columns:
        places = [each.place for each in self.indicators]
        table = Columns.of(in_column_order(X, self.columns), places)
        if table.shape[1] != self.n_columns:
            raise ValueError(f"X has {table.shape[1]} columns, but {self.n_columns} were fitted")
        return replace(table, numbers=as_counts(table.numbers)) if self.counts else table

    def _gaps(self, table: Columns) -> Gaps:
        counts = table.count_gaps()
        if counts.any() and not self.filling:
            check_finite(table.numbers, "X")
        is_usable = depths_of(table.numbers) > 0 if self.counts else counts <= self.most_gaps
        return Gaps(is_usable, counts)

    def _features(self, table: Columns, gaps: Gaps, n_jobs: int | None) -> Array | Sparse:
        if self.counts:
            return self.counts(table.numbers)
        rows = self.scaling(table.numbers, n_jobs) if self.scaling else table.numbers
        rows = with_indicators(rows, table, self.indicators)
        if self.filling and gaps.counts.any():
            self.filling.fill(rows := owned(rows, table), n_jobs)
        return rows

    def to_state(self) -> State:
        """Give what `from_state` needs."""
        return {
            "columns": self.columns,
            "n_columns": self.n_columns,
            "most_gaps": self.most_gaps,
            "counts": self.counts and self.counts._asdict(),
            "scaling": self.scaling and self.scaling._asdict(),
            "categories": {str(each.place): each.to_state() for each in self.indicators},
            "filling": self.filling and self.filling._asdict(),
            "normalization": self.normalization and self.normalization.to_state(),
            "n_components": self.projection and len(self.projection.axes),
            "pca": self.projection and self.projection._asdict(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild the steps, and check that each fits the one before it."""
        n_columns = as_count(state["n_columns"], "n_columns")
        columns = stored_names({"feature_names": state["columns"]}, n_columns)
        parts = {int(place): part for place, part in state.get("categories", {}).items()}
        if not all(0 <= place < n_columns for place in parts):
            raise ValueError("its categories are not among its columns")
        indicators = [Indicators.from_state(place, parts[place]) for place in sorted(parts)]
        counts = scaling = filling = normalization = projection = None
        width = n_columns - len(indicators)

        def vectors(part: State, *names: str) -> list[Array]:
            return [stored_array(part, name, "f", (width,)).astype(np.float64) for name in names]

        if part := state.get("counts"):
            width = len(genes := stored_array(part, "genes", "i", (None,), (0, width - 1)))
            divisor, ceiling = vectors(part, "divisor", "ceiling")
            counts = Counts(
                stored_array(part, "depth", "f", (), (0, np.inf)), genes, divisor, ceiling
            )
        if part := state.get("scaling"):
            scaling = Scaling(*vectors(part, "mean", "divisor"))
        if any(
            step and not (step.divisor >= np.finfo(float).tiny).all() for step in (counts, scaling)
        ):
            raise ValueError("it has a divisor that is not positive")
        width += sum(len(each.levels) for each in indicators)
        if part := state.get("filling"):
            factors = stored_array(part, "factors", "f", (width, None), (-1, 1)).astype(np.float64)
            mean, deviation = vectors(part, "mean", "deviation")
            filling = Filling(mean, deviation, factors)
        if part := state.get("normalization"):
            from entroscale.radial import Divisive

            normalization = Divisive.from_state(part)
        if part := state.get("pca"):
            mean = stored_array(part, "mean", "f", (None if normalization else width,))
            axes = stored_array(part, "axes", "f", (state.get("n_components"), len(mean)))
            projection = PrincipalAxes(mean, axes)
        most_gaps = as_count(state.get("most_gaps", 0), "most_gaps", 0)
        first = columns, n_columns, most_gaps
        return cls(*first, counts, scaling, indicators, filling, normalization, projection)


def with_indicators(rows: Array, table: Columns, indicators: Sequence[Indicators]) -> Array:
    """Append the indicators of a table's categories to its rows of numbers."""
    if not indicators:
        return rows
    width = rows.shape[1] + sum(len(each.levels) for each in indicators)
    advice = Message("name fewer ", Parameter("categories"))
    require_memory(2 * rows.itemsize * len(rows) * width, "a column for each category", advice)
    joined, start = np.zeros((len(rows), width), rows.dtype), rows.shape[1]
    joined[:, :start] = rows
    for each in indicators:
        each.write(table.categories[each.place], joined[:, start : start + len(each.levels)])
        start += len(each.levels)
    return joined


def owned(rows: Array | Sparse, table: Columns) -> Array | Sparse:
    """Copy dense rows that may still be the caller's. Sparse ones were copied when checked."""
    return rows.copy() if rows is table.numbers and not is_sparse(rows) else rows
