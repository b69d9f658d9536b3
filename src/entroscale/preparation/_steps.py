"""What is done to rows before their distances are taken. A graph keeps it, for new rows."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from entroscale._core.memory import require_memory
from entroscale._core.messages import Message, Parameter, bad_parameter
from entroscale._core.state import State, stored_array, stored_names
from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import (
    as_count,
    check_choice,
    check_finite,
    in_column_order,
    is_sparse,
)
from entroscale.preparation._axes import PrincipalAxes, most_components
from entroscale.preparation._categories import Indicators
from entroscale.preparation._columns import Columns, category_places
from entroscale.preparation._counts import N_COMPONENTS, Counts, as_counts, depths_of
from entroscale.preparation._gaps import Filling
from entroscale.preparation._units import Moments, Scaling, has_mixed_units, sample_of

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
        shares = Moments.of(sample_of(prepared)).shares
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
            warnings.warn(
                f"{len(poor):,} row(s) have too little to go on, such as row {poor[0]} (counted "
                "from 0), so their results are guesses: leave them out",
                stacklevel=2,
            )
        if self.normalization:
            rows = self.normalization.transform(rows)
        return self.projection(rows, n_jobs) if self.projection else _own(rows, table)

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
        rows = _with_indicators(rows, table, self.indicators)
        if self.filling and gaps.counts.any():
            self.filling.fill(rows := _own(rows, table), n_jobs)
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
            return [stored_array(part, name, "f", (width,)) for name in names]

        if part := state.get("counts"):
            width = len(genes := stored_array(part, "genes", "i", (None,), (0, width - 1)))
            divisor, ceiling = vectors(part, "divisor", "ceiling")
            counts = Counts(
                stored_array(part, "depth", "f", (), (0, np.inf)), genes, divisor, ceiling
            )
        if part := state.get("scaling"):
            scaling = Scaling(*vectors(part, "mean", "divisor"))
        if any(step and not (step.divisor > 0).all() for step in (counts, scaling)):
            raise ValueError("it has a divisor that is not positive")
        width += sum(len(each.levels) for each in indicators)
        if part := state.get("filling"):
            mean, deviation = vectors(part, "mean", "deviation")
            filling = Filling(
                mean, deviation, stored_array(part, "factors", "f", (width, None), (-1, 1))
            )
        if part := state.get("normalization"):
            from entroscale.radial import Divisive

            normalization = Divisive.from_state(part)
        if part := state.get("pca"):
            axes = stored_array(part, "axes", "f", (None, None))
            projection = PrincipalAxes(stored_array(part, "mean", "f", axes.shape[1:]), axes)
        most_gaps = as_count(state.get("most_gaps", 0), "most_gaps", 0)
        first = columns, n_columns, most_gaps
        return cls(*first, counts, scaling, indicators, filling, normalization, projection)


@dataclass(frozen=True, eq=False)
class Prepared:
    """Prepared rows with their steps. A graph built on these takes new rows as they come.

    `rows` holds those of the input that `gaps` calls usable.
    """

    rows: Array | Sparse
    steps: Steps
    gaps: Gaps


def prepare(
    X: Any,
    columns: Sequence[str] | None = None,
    *,
    scale: str = "auto",
    counts: bool = False,
    categories: Sequence[str | int] | None = None,
    normalize: bool = False,
    n_components: int | None = None,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> Prepared:
    """Fit the steps on the rows that have enough to go on, and take them.

    This is `Preparation`, which describes the other arguments, without scikit-learn.

    Args:
        X: Dense or sparse rows, or a data frame.
        columns: The names of the columns, if `X` does not carry them.
        normalize: Whether to apply divisive normalization, before any projection.
    """
    check_choice(scale, "scale", ("auto", "standard", "none"))
    if n_components is not None:
        n_components = as_count(n_components, "n_components")
    given = Columns.of(X, category_places(X, categories))
    steps = Steps(given.columns if columns is None else list(columns), given.shape[1])
    if counts:
        steps, gaps, rows = _fit_counts(steps, given, scale)
        n_components = n_components or min(N_COMPONENTS, most_components(rows)) or None
    else:
        # Divisive normalization whitens the rows, which takes their units away.
        scale = "none" if normalize and scale == "auto" else scale
        steps, gaps, rows = _fit_columns(steps, given, scale, n_jobs)
    if normalize:
        if is_sparse(rows):
            raise bad_parameter("normalize", "needs dense rows, and these are sparse")
        from entroscale.radial import Divisive

        normalization = Divisive().fit(rows)
        steps, rows = replace(steps, normalization=normalization), normalization.transform(rows)
    if n_components:
        projection = PrincipalAxes.fit(rows, n_components, random_state, n_jobs)
        steps, rows = replace(steps, projection=projection), projection(rows, n_jobs)
    return Prepared(rows if _is_converted(X) else _own(rows, given), steps, gaps)


def _fit_counts(steps: Steps, given: Columns, scale: str) -> tuple[Steps, Gaps, Sparse]:
    if given.categories:
        raise bad_parameter("categories", "does not go with ", Parameter("counts", True))
    given = replace(given, numbers=as_counts(given.numbers))
    gaps = Gaps(depths_of(given.numbers) > 0, given.count_gaps())
    table = _usable(given, gaps)
    counts = Counts.fit(table.numbers, standardizes=scale != "none")
    return replace(steps, counts=counts), gaps, counts(table.numbers)


def _fit_columns(
    steps: Steps, given: Columns, scale: str, n_jobs: int | None
) -> tuple[Steps, Gaps, Array | Sparse]:
    # A row needs half as many cells as the median row has, so a column of gaps costs no rows.
    n_gaps = given.count_gaps()
    n_cells = steps.n_columns - n_gaps
    most_gaps = steps.n_columns - max(1, int(np.ceil(np.median(n_cells) / 2)))
    gaps = Gaps(n_gaps <= most_gaps, n_gaps)
    table = _usable(given, gaps)
    rows, scaling, filling, deviation = table.numbers, None, None, 1.0
    if rows.shape[1] and (scale == "standard" or (scale == "auto" and has_mixed_units(rows))):
        scaling = Scaling.fit(rows, n_jobs)
        rows = scaling(rows, n_jobs)
    elif rows.shape[1] and table.categories:
        deviations = Moments.of(rows, n_jobs).deviation
        deviation = np.hypot.reduce(deviations) / max(1, np.count_nonzero(deviations)) ** 0.5 or 1
    indicators = [Indicators.fit(*each, float(deviation)) for each in table.categories.items()]
    rows = _with_indicators(rows, table, indicators)
    if not is_sparse(rows):
        filling = Filling.fit(rows, has_gaps := n_gaps[gaps.is_usable].any(), n_jobs)
        if has_gaps:
            filling.fill(rows := _own(rows, given), n_jobs)
    steps = replace(steps, scaling=scaling, indicators=indicators, filling=filling)
    return replace(steps, most_gaps=most_gaps), gaps, rows


def _usable(given: Columns, gaps: Gaps) -> Columns:
    if not gaps.is_usable.any():
        raise ValueError("every row is empty")
    return given.take(gaps.is_usable)


def _with_indicators(rows: Array, table: Columns, indicators: Sequence[Indicators]) -> Array:
    if not indicators:
        return rows
    width = rows.shape[1] + sum(len(each.levels) for each in indicators)
    advice = Message("name fewer ", Parameter("categories"))
    require_memory(2 * rows.itemsize * len(rows) * width, "a column for each category", advice)
    return np.hstack(
        [rows, *(each(table.categories[each.place], rows.dtype) for each in indicators)]
    )


def _own(rows: Array | Sparse, table: Columns) -> Array | Sparse:
    """Copy dense rows that may still be the caller's. Sparse ones were copied when checked."""
    return rows.copy() if rows is table.numbers and not is_sparse(rows) else rows


def _is_converted(X: Any) -> bool:
    """Tell an array of whole numbers, such as pixels, whose floats are already a copy."""
    numbers = X.numbers if isinstance(X, Columns) else X
    return isinstance(numbers, np.ndarray) and numbers.dtype.kind in "biu"
