"""What is prepared: columns of numbers, with NaN for a gap, beside columns of categories."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from entroscale._core.memory import require_memory
from entroscale._core.messages import Message, Parameter, bad_parameter
from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import (
    as_floats,
    as_rows,
    as_sparse_rows,
    check_finite,
    check_shape,
    check_sparse,
    column_names,
    is_sparse,
    refuse_anndata,
)
from entroscale.preparation._categories import Coded, coded


@dataclass(frozen=True, eq=False)
class Columns:
    """A table that stands in for a data frame, which commands have no time to import.

    Attributes:
        numbers: The columns of numbers, as dense or sparse rows.
        columns: The names of all the columns, if they have any.
        categories: The other columns, by their places among all.
    """

    numbers: Array | Sparse
    columns: list[str] | None = None
    categories: dict[int, Coded] = field(default_factory=dict)

    @classmethod
    def of(cls, X: Any, places: Collection[int] = ()) -> Self:
        """Check rows or a data frame, of which the columns at `places` are categories."""
        if isinstance(X, cls):
            return replace(X, numbers=_checked(X.numbers)) if X.numbers.shape[1] else X
        if not places:
            return cls(_checked(X), column_names(X))
        if is_sparse(X):
            raise bad_parameter("categories", "needs dense rows, and these are sparse")
        X = X if hasattr(X, "shape") else np.asarray(X, dtype=object)
        check_shape(X.shape, "X")
        if max(places) >= X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} columns, and no categories at {max(places)}")
        rest = [_numbers_at(X, place) for place in range(X.shape[1]) if place not in places]
        numbers = _checked(np.column_stack(rest)) if rest else np.empty((X.shape[0], 0))
        categories = {place: coded(_column(X, place)) for place in sorted(places)}
        return cls(numbers, column_names(X), categories)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.numbers.shape[0], self.numbers.shape[1] + len(self.categories)

    def __len__(self) -> int:
        return self.shape[0]

    def count_gaps(self) -> Array:
        """Count each row's gaps."""
        counts = np.zeros(len(self), np.int64)
        if not is_sparse(self.numbers) and np.isnan(self.numbers.min(initial=0)):
            counts += np.count_nonzero(np.isnan(self.numbers), axis=1)
        for column in self.categories.values():
            counts += column.codes < 0
        return counts

    def take(self, is_kept: Array) -> Self:
        """Give some of the rows."""
        if is_kept.all():
            return self
        kept = {
            at: each._replace(codes=each.codes[is_kept]) for at, each in self.categories.items()
        }
        return replace(self, numbers=self.numbers[is_kept], categories=kept)


def category_places(X: Any, wanted: Sequence[str | int] | str | None) -> list[int]:
    """Find columns by name or by position. None is all of them, in a table with no numbers."""
    refuse_anndata(X)
    if isinstance(X, Columns):
        return list(X.categories)
    if wanted is None:
        is_table = not is_sparse(X) and len(getattr(X, "shape", ())) == 2 and X.shape[0] > 0
        places = range(X.shape[1] if is_table else 0)
        return list(places) if all(_is_text(_column(X, place)) for place in places) else []
    names, found = column_names(X) or [], set()
    for each in [wanted] if isinstance(wanted, str) else wanted:
        if each not in names and not (isinstance(each, Integral) and int(each) >= 0):
            raise bad_parameter("categories", f"names {each!r}, which is not a column of X")
        found.add(names.index(each) if isinstance(each, str) else int(each))
    return sorted(found)


def _checked(X: Any) -> Array | Sparse:
    if is_sparse(X):
        check_sparse(X, "X")
        if not np.isnan((X := X.tocsr()).data).any():
            return as_sparse_rows(X)
        require_memory(16 * math.prod(X.shape), "filling sparse rows' gaps", "fill them first")
        X = X.toarray()
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(X.mask, np.nan, X.data)
    try:
        rows = as_rows(X, finite=False)
    except ValueError:
        for place in range(len(column_names(X) or ())):
            _numbers_at(X, place)
        raise
    if np.isinf([np.fmin.reduce(rows, axis=None), np.fmax.reduce(rows, axis=None)]).any():
        check_finite(np.where(np.isnan(rows), 0, rows), "X")
    return rows


def _column(X: Any, place: int) -> Any:
    return X.column(place) if hasattr(type(X), "column") else getattr(X, "iloc", X)[:, place]


def _numbers_at(X: Any, place: int) -> Array:
    column = _column(X, place)
    try:
        return as_floats(column.to_frame() if hasattr(column, "iloc") else column, "X").ravel()
    except ValueError as error:
        name = (column_names(X) or range(place + 1))[place]
        fault = f"column {name!r} does not hold numbers: drop it, or name it in "
        raise ValueError(Message(fault, Parameter("categories"))) from error


def _is_text(column: Any) -> bool:
    values = np.asarray(column)
    return values.dtype.kind in "OUT" and any(isinstance(value, str) for value in values.tolist())
