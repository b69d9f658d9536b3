"""Checks on what callers pass. Each failure is a `ValueError` that names the argument."""

import sys
from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np

from entroscale._typing import Array, Sparse

_CHECKED_AT_ONCE = 1 << 18


def is_sparse(values: object) -> bool:
    """Tell a SciPy sparse matrix, without importing SciPy for those who hold none."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(values))


def as_floats(values: Any, name: str) -> Array:
    """Give a C-ordered float array, copied only if need be. Float32 stays; the rest is float64."""
    if is_sparse(values):
        raise ValueError(f"{name} is sparse, but this needs dense data: pass {name}.toarray()")
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries: fill them or drop their rows")
    try:
        array = _frame_values(values) if _is_frame(values) else np.asarray(values)
        if array.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        if array.dtype.kind in "mMV":
            raise ValueError(f"its type is {array.dtype}")
        return np.asarray(array, dtype=_float_type(array.dtype), order="C")
    except ValueError as error:
        raise ValueError(f"{name} must be a table of real numbers: {error}") from error


def as_rows(values: Any, name: str = "X", *, min_rows: int = 1, finite: bool = True) -> Array:
    """Give `values` as a table of floats, as `as_floats` does, with one row per point.

    With `finite=False` the caller finds NaN and inf itself, in a pass that it makes anyway.
    """
    rows = as_floats(values, name)
    check_shape(rows.shape, name, min_rows)
    if finite:
        check_finite(rows, name)
    return rows


def as_sparse_rows(matrix: Sparse, name: str = "X", *, min_rows: int = 1) -> Sparse:
    """Give a CSR copy of finite floats, with sorted indices and no repeated or zero entries."""
    from scipy.sparse import csr_array

    check_shape(matrix.shape, name, min_rows)
    rows = csr_array(matrix, copy=True)
    rows.check_format(full_check=True)
    rows.data = as_floats(rows.data, name)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    if (bad := np.flatnonzero(~np.isfinite(rows.data))).size:
        row = int(np.searchsorted(rows.indptr, bad[0], side="right")) - 1
        raise _not_finite(name, rows.data[bad[0]], row, rows.indices[bad[0]])
    return rows


def check_shape(shape: tuple[int, ...], name: str, min_rows: int = 1) -> None:
    """Require two dimensions, a column and `min_rows` rows, in words that scikit-learn expects."""
    if len(shape) != 2:
        raise ValueError(
            f"{name} must have two dimensions (rows, columns), but its shape is {shape}. "
            "Reshape your data so that each row is one point"
        )
    if shape[0] < min_rows:
        raise ValueError(
            f"{name} has {shape[0]} sample(s) (shape={shape}), "
            f"but at least {min_rows} row(s) are needed"
        )
    if shape[1] == 0:
        raise ValueError(
            f"{name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def check_finite(rows: Array, name: str, first_row: int = 0) -> None:
    """Name the first row and column that holds NaN or inf. Rows count from `first_row`."""
    step = max(1, _CHECKED_AT_ONCE // rows.shape[1])
    for start in range(0, len(rows), step):
        finite = np.isfinite(rows[start : start + step])
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            raise _not_finite(name, rows[start + row, column], first_row + start + row, column)


def check_choice(value: object, name: str, choices: Collection[str]) -> None:
    """Require one of a few strings."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def as_count(value: object, name: str, minimum: int = 1) -> int:
    """Require a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}; got {value!r}")
    return int(value)


def as_generator(random_state: Any) -> "np.random.Generator":
    """Give the generator for a seed, None, a `RandomState` or a `Generator`. Nothing is drawn."""
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "random_state must be a whole number of at least 0, None or a NumPy generator; "
            f"got {random_state!r}"
        ) from error


def _is_frame(values: object) -> bool:
    return "pandas" in sys.modules and isinstance(values, sys.modules["pandas"].DataFrame)


def _frame_values(frame: Any) -> Array:
    """Convert by column. NumPy would make an object of each cell where the types are mixed."""
    for column, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            try:
                frame[column].astype(object).astype(np.float64)
            except (TypeError, ValueError):
                raise ValueError(f"column {column!r} holds {dtype}: drop it") from None
    dtype = np.float32 if all(dtype == np.float32 for dtype in frame.dtypes) else np.float64
    return np.asarray(frame.to_numpy(dtype, na_value=np.nan))


def _float_type(dtype: np.dtype[Any]) -> type:
    return np.float32 if dtype.kind == "f" and dtype.itemsize == 4 else np.float64


def _not_finite(name: str, value: float, row: int, column: int) -> ValueError:
    return ValueError(
        f"{name} holds {'NaN' if np.isnan(value) else value} at row {row}, column {column} "
        "(counted from 0): fill in that value or drop the row"
    )
