"""Choosing and fitting the steps. Nothing here needs scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from entroscale._core.messages import Parameter, bad_parameter
from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import (
    as_count,
    check_choice,
    is_sparse,
)
from entroscale.preparation._axes import PrincipalAxes, most_components
from entroscale.preparation._categories import Indicators
from entroscale.preparation._columns import Columns, category_places
from entroscale.preparation._counts import N_COMPONENTS, Counts, as_counts, depths_of
from entroscale.preparation._gaps import Filling
from entroscale.preparation._moments import Moments, Scaling
from entroscale.preparation._steps import Gaps, Steps, owned, with_indicators
from entroscale.preparation._units import has_mixed_units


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
    return Prepared(rows if _is_converted(X) else owned(rows, given), steps, gaps)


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
        deviation = float(np.hypot.reduce(deviations) / np.sqrt((deviations > 0).sum() or 1)) or 1
    indicators = [Indicators.fit(*each, deviation) for each in table.categories.items()]
    rows = with_indicators(rows, table, indicators)
    if not is_sparse(rows):
        filling = Filling.fit(rows, has_gaps := bool(n_gaps[gaps.is_usable].any()), n_jobs)
        if has_gaps:
            filling.fill(rows := owned(rows, given), n_jobs)
    steps = replace(steps, scaling=scaling, indicators=indicators, filling=filling)
    return replace(steps, most_gaps=most_gaps), gaps, rows


def _usable(given: Columns, gaps: Gaps) -> Columns:
    if not gaps.is_usable.any():
        raise ValueError("every row is empty")
    return given.take(gaps.is_usable)


def _is_converted(X: Any) -> bool:
    """Tell an array of whole numbers, such as pixels, whose floats are already a copy."""
    numbers = X.numbers if isinstance(X, Columns) else X
    return isinstance(numbers, np.ndarray) and numbers.dtype.kind in "biu"
