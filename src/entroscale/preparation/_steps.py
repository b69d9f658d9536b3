"""What is done to rows before their distances are taken. A graph keeps it, for new rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from entroscale._core import progress
from entroscale._core.messages import bad_parameter
from entroscale._core.state import State, stored_array, stored_names
from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import (
    as_count,
    as_rows,
    as_sparse_rows,
    column_names,
    in_column_order,
    is_sparse,
)

if TYPE_CHECKING:
    from entroscale.radial import Divisive


class PrincipalAxes(NamedTuple):
    """The projection on principal axes. Sparse rows are not made dense for it."""

    mean: Array
    axes: Array

    def __call__(self, rows: Array | Sparse) -> Array:
        if is_sparse(rows):
            return np.asarray(rows @ self.axes.T - self.mean @ self.axes.T)
        return np.asarray((rows - self.mean) @ self.axes.T)


@dataclass(frozen=True, eq=False)
class Steps:
    """Fitted steps, in the order in which they are taken.

    Attributes:
        columns: The names of the input's columns, if they had any.
        n_columns: Their number.
    """

    columns: list[str] | None
    n_columns: int
    normalization: "Divisive | None" = None
    projection: PrincipalAxes | None = None

    def transform(self, X: Any) -> Array | Sparse:
        """Prepare new rows as the fitted ones were."""
        rows = _checked(in_column_order(X, self.columns))
        if rows.shape[1] != self.n_columns:
            raise ValueError(f"X has {rows.shape[1]} columns, but {self.n_columns} were fitted")
        if self.normalization:
            rows = self.normalization.transform(rows)
        return self.projection(rows) if self.projection else rows

    def to_state(self) -> State:
        """Give what `from_state` needs."""
        return {
            "columns": self.columns,
            "n_columns": self.n_columns,
            "normalization": self.normalization and self.normalization.to_state(),
            "pca": self.projection and self.projection._asdict(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild the steps, and check them."""
        n_columns = as_count(state["n_columns"], "n_columns")
        columns = stored_names({"feature_names": state["columns"]}, n_columns)
        normalization = projection = None
        if part := state.get("normalization"):
            from entroscale.radial import Divisive

            normalization = Divisive.from_state(part)
        if part := state.get("pca"):
            mean = stored_array(part, "mean", "f", (None,))
            projection = PrincipalAxes(mean, stored_array(part, "axes", "f", (None, len(mean))))
        return cls(columns, n_columns, normalization, projection)


@dataclass(frozen=True, eq=False)
class Prepared:
    """Prepared rows with their steps. A graph built on these takes new rows as they come."""

    rows: Array | Sparse
    steps: Steps


def prepare(
    X: Any,
    columns: Sequence[str] | None = None,
    *,
    normalize: bool = False,
    n_components: int | None = None,
    random_state: Any = 0,
) -> Prepared:
    """Fit the steps on some rows, and take them.

    Args:
        X: Dense or sparse rows, or a data frame.
        columns: The names of the columns, if `X` does not carry them.
        normalize: Whether to apply divisive normalization.
        n_components: The number of principal components to reduce the rows to, after that.
        random_state: The seed of the search for the components.
    """
    rows = _checked(X)
    n_columns, normalization, projection = rows.shape[1], None, None
    if normalize:
        if is_sparse(rows):
            raise bad_parameter("normalize", "needs dense rows, and these are sparse")
        from entroscale.radial import Divisive

        normalization = Divisive().fit(rows)
        rows = normalization.transform(rows)
    if n_components is not None:
        projection = _principal_axes(rows, as_count(n_components, "n_components"), random_state)
        rows = projection(rows)
    elif not normalize:
        rows = rows.copy()
    names = column_names(X) if columns is None else list(columns)
    return Prepared(rows, Steps(names, n_columns, normalization, projection))


def _checked(rows: Any) -> Array | Sparse:
    return as_sparse_rows(rows) if is_sparse(rows) else as_rows(rows)


def _principal_axes(rows: Array | Sparse, n_components: int, random_state: Any) -> PrincipalAxes:
    from sklearn.decomposition import PCA

    if n_components > (most := min(rows.shape) - is_sparse(rows)):
        raise bad_parameter(
            "n_components", f"is {n_components}, but these rows have at most {most} components"
        )
    mean = np.asarray(rows.mean(axis=0, dtype=np.float64)).ravel().astype(rows.dtype)
    # scikit-learn's quickest solver centres after multiplying, which loses rows far from 0.
    with progress.task("Finding principal components"):
        centred = rows if is_sparse(rows) else rows - mean
        model = PCA(n_components, random_state=random_state, copy=False).fit(centred)
    return PrincipalAxes(mean, model.components_)
