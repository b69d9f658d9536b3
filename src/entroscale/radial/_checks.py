"""Checks on the arguments that the models share."""

import math
import sys
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.messages import bad_parameter
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_floats, check_finite, column_names, in_column_order
from entroscale.radial._products import Lengths, all_lengths

LARGEST = sys.float_info.max


def as_positive(value: object, name: str, *, allow_inf: bool = False) -> float:
    """Require a number above 0."""
    if type(value) is float and 0 < value < math.inf:  # A small transform would feel the rest.
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    number = float(value) if is_number else math.nan  # type: ignore[arg-type]
    if not number > 0 or (number == math.inf and not allow_inf):
        kind = "number" if allow_inf else "finite number"
        raise ValueError(f"{name} must be a {kind} above 0; got {value!r}")
    return number


def as_tail_weight(value: object, name: str, *, allow_inf: bool = False) -> float:
    """Require a df or a β that is not so near 0 that the formulas' terms overflow."""
    if (number := as_positive(value, name, allow_inf=allow_inf)) < 1e-100:
        raise ValueError(f"{name} must be at least 1e-100; got {value!r}")
    return number


def as_df(value: object) -> float | None:
    """Require a df at which to hold a fit, or None."""
    if value is not None and not (isinstance(value, Real) and float(value) >= 0.01):
        raise bad_parameter("df", f"must be a number from 0.01 to inf; got {value!r}")
    return None if value is None else float(value)


def as_shrinkage(value: object) -> float | None:
    """Require a share from 0 to 1, or "auto", which gives None."""
    if isinstance(value, str) and value == "auto":
        return None
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise bad_parameter("shrinkage", f'must be "auto" or a number from 0 to 1; got {value!r}')
    return float(value)


def as_points(values: ArrayLike, dim: int, name: str = "X") -> tuple[Array, tuple[int, ...]]:
    """Give points as rows, and the shape of one result for each, by SciPy's convention.

    The last axis holds the coordinates. In one dimension it may be left out.
    """
    points = as_floats(values, name)
    if dim == 1 and (points.ndim < 2 or points.shape[-1] != 1):
        points = points[..., None]
    if points.shape[-1:] != (dim,):
        raise ValueError(f"{name} must have {dim} columns, but its shape is {points.shape}")
    return points.reshape(-1, dim), points.shape[:-1]


def as_dims(dims: ArrayLike, dim: int, names: list[str] | None = None) -> Array:
    """Require different dimensions, by name or by number. Negative ones count from the end."""
    chosen = np.atleast_1d(dims)
    if chosen.ndim == 1 and chosen.dtype.kind in "OU":
        chosen = np.array([_place(name, names) for name in chosen.tolist()])
    if (
        chosen.ndim != 1
        or chosen.size == 0
        or chosen.dtype.kind not in "iu"
        or not -dim <= chosen.min() <= chosen.max() < dim
        or len(np.unique(chosen.astype(np.intp) % dim)) < len(chosen)
    ):
        raise ValueError(f"dims must be different whole numbers from 0 to {dim - 1}; got {dims!r}")
    return chosen.astype(np.intp) % dim


def as_coefficients(weights: Any, dim: int, names: list[str] | None) -> Floats:
    """Require a finite number for each column. With names, those that are not named get 0."""
    is_series = hasattr(weights, "iloc") and weights.ndim == 1
    if isinstance(weights, Mapping) or (is_series and names and column_names(weights.to_frame().T)):
        labels, values = list(weights.keys()), [value for _, value in weights.items()]
        weights = np.zeros(dim)
        weights[as_dims(list(map(str, labels)) if names else labels, dim, names)] = values
    vector = np.atleast_1d(as_floats(weights, "weights")).astype(np.float64)
    if vector.shape != (dim,) or not np.isfinite(vector).all():
        raise ValueError(f"weights must be {dim} finite numbers, one for each column")
    return vector


def _place(name: object, names: list[str] | None) -> int:
    if names is None and isinstance(name, int):
        return name
    if names is None:
        raise ValueError(f"the model's columns have no names, so give {name!r} by its number")
    if (count := names.count(str(name))) != 1:
        raise ValueError(f"the model has {count or 'no'} columns named {name!r}")
    return names.index(str(name))


def are_finite(lengths: Floats, most: float = LARGEST) -> bool:
    """Tell whether numbers that are not negative are all finite, and no more than `most`."""
    # argmax stops at a NaN, and costs a small array a fifth of what max does.
    return len(lengths) == 0 or bool(lengths[lengths.argmax()] <= most)


def check_lengths(lengths: Floats, rows: Array, most: float = LARGEST) -> None:
    """Explain a length that is NaN or above `most`. This spares clean rows a pass of their own."""
    if not are_finite(lengths, most):
        check_finite(rows, "X")
        row = np.flatnonzero(~(lengths <= most))[0]
        raise ValueError(f"row {row} of X is too large to square: use smaller units")


def checked_lengths(
    measure: Callable[[Array], Floats], rows: Array, n_jobs: int | None, most: float = LARGEST
) -> Floats:
    """Give the squared lengths of the rows of X, and refuse any that `check_lengths` would."""
    lengths = all_lengths(measure, rows, n_jobs)
    check_lengths(lengths, rows, most)
    return lengths


def output_lengths(rows: Array, n_jobs: int | None) -> Floats:
    """Give the squared lengths of the rows of Y. They may overflow, but Y must be finite."""
    lengths = all_lengths(Lengths(np.zeros(rows.shape[1])), rows, n_jobs)
    if not are_finite(lengths):
        check_finite(rows, "Y")
    return lengths


def by_name(X: Any, names: list[str] | None, name: str = "X") -> Any:
    """Put the columns of a data frame, or of one of its rows, in the order of a model's `names`."""
    if names is None:
        return X
    # For a model of one column, a series is that column and not a row.
    return (point_by_name if len(names) > 1 else in_column_order)(X, names, name)


def point_by_name(X: Any, names: list[str] | None, name: str = "X") -> Any:
    """Do as `by_name` does, where a pandas series is always one row."""
    if names is None:
        return X
    if hasattr(X, "to_frame") and hasattr(X, "iloc"):
        return in_column_order(X.to_frame().T, names, name).iloc[0]
    return in_column_order(X, names, name)


def labelled_like(X: Any, ordered: Any, rows: Array) -> Floats:
    """Give a copy of `rows`, which stand for `by_name(X)`, in the form and the order of X."""
    values = np.array(rows, np.float64).reshape(np.shape(ordered))
    if not hasattr(ordered, "iloc"):
        return values
    frame = type(ordered)(values, *ordered.axes)
    frame = frame.rename(ordered.name) if frame.ndim == 1 else frame
    return frame if ordered is X else frame[X.axes[-1]]  # type: ignore[no-any-return]
