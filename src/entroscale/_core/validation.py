"""Checks on what callers pass. Each failure is a `ValueError` that names the argument."""

import sys
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from entroscale._core.messages import bad_parameter
from entroscale._core.typing import Array, Sparse

_CHECKED_AT_ONCE = 1 << 18


def is_sparse(values: object) -> bool:
    """Tell a SciPy sparse matrix, without importing SciPy for those who hold none."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(values))


def refuse_anndata(values: object, name: str = "X") -> None:
    """Send an AnnData to the functions that take one. It holds several tables, so none is taken."""
    if "anndata" in sys.modules and isinstance(values, sys.modules["anndata"].AnnData):
        raise ValueError(
            f"{name} is an AnnData: pass its rows, such as adata.obsm['X_pca'], or call "
            "scanpy_neighbors, scanpy_leiden, scanpy_umap or scanpy_tsne of entroscale.interop"
        )


def as_floats(values: Any, name: str) -> Array:
    """Give a C-ordered float array, copied only if need be. Float32 stays; the rest is float64."""
    if is_sparse(values):
        raise ValueError(f"{name} is sparse, but this needs dense data: pass {name}.toarray()")
    refuse_anndata(values, name)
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
    if is_sparse(matrix):
        check_sparse(matrix, name)
    # SciPy remembers that a matrix was tidy, though its arrays may have been edited since.
    given = csr_array(matrix)
    rows = csr_array((given.data, given.indices, given.indptr), given.shape, copy=True)
    rows.data = as_floats(rows.data, name)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    if (bad := np.flatnonzero(~np.isfinite(rows.data))).size:
        row = int(np.searchsorted(rows.indptr, bad[0], side="right")) - 1
        raise _not_finite(name, rows.data[bad[0]], row, rows.indices[bad[0]])
    return rows


def check_sparse(matrix: Sparse, name: str) -> None:
    """Require a sound structure. Call this first, since SciPy's conversions trust it and crash."""
    if fault := _structural_fault(matrix):
        raise ValueError(f"{name} is a damaged sparse matrix: {fault}")


def column_names(X: Any) -> list[str] | None:
    """Give a data frame's column names, or None if it only numbers them or is no frame."""
    labels = _column_labels(X)
    if labels == list(range(len(labels))):
        return None
    return [str(label) for label in labels]


def name_inputs(estimator: Any, names: Sequence[str] | None) -> None:
    """Set `feature_names_in_`, which scikit-learn wants absent if the columns have no names."""
    vars(estimator).pop("feature_names_in_", None)
    if names:
        estimator.feature_names_in_ = np.array(names, dtype=object)


def in_column_order(X: Any, names: Sequence[str] | None, name: str = "X") -> Any:
    """Give a data frame with its columns in the order of `names`, and refuse other names.

    Where either side has no names, columns go by position and `X` comes back as it is.
    """
    given = column_names(X)
    numbers = list(map(str, range(len(given or ()))))
    if names is None and given and given != numbers and set(given) == set(numbers):
        raise ValueError(
            f"the columns of {name} are numbered out of order, and the fitted ones have no "
            "names: sort them, or pass an array to go by position"
        )
    if names is None or given is None or given == list(names):
        return X
    labels = dict(zip(given, _column_labels(X), strict=True))
    known = set(names)
    faults = {
        "lacks": [column for column in names if column not in labels],
        "has the unknown": [column for column in given if column not in known],
    }
    if said := [f"{verb} {_listed(columns)}" for verb, columns in faults.items() if columns]:
        raise ValueError(f"{name} must have the fitted columns, but it {' and '.join(said)}")
    if not len(given) == len(names) == len(known):
        raise ValueError(
            f"{name} cannot be matched to the fitted columns, since a name is repeated: "
            "give the columns in the fitted order"
        )
    wanted = [labels[column] for column in names]
    return X.select(wanted) if hasattr(type(X), "select") else X[wanted]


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
        raise bad_parameter(name, f"must be one of {', '.join(map(repr, choices))}; got {value!r}")


def as_count(value: object, name: str, minimum: int = 1) -> int:
    """Require a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise bad_parameter(name, f"must be a whole number of at least {minimum}; got {value!r}")
    return int(value)


def as_number(value: object, name: str, least: float, most: float) -> float:
    """Require a number from `least` to `most`."""
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise bad_parameter(name, f"must be a number from {least:g} to {most:g}; got {value!r}")
    return float(value)


def as_generator(random_state: Any) -> "np.random.Generator":
    """Give the generator for a seed, None, a `RandomState` or a `Generator`. Nothing is drawn."""
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "random_state must be a whole number of at least 0, None or a NumPy generator; "
            f"got {random_state!r}"
        ) from error


def _structural_fault(matrix: Sparse) -> str | None:
    shape = matrix.shape
    if matrix.format == "coo":
        if len(matrix.coords) != len(shape):
            return "it lacks an index for each dimension"
        if any(places.shape != matrix.data.shape for places in matrix.coords):
            return "its indices and its values differ in number"
        return next(filter(None, map(_index_fault, matrix.coords, shape)), None)
    if matrix.format == "dia":
        is_sound = matrix.data.ndim == 2 and matrix.offsets.shape == matrix.data.shape[:1]
        return None if is_sound else "its offsets and its diagonals differ in number"
    if matrix.format == "lil":
        lengths = [len(columns) for columns in matrix.rows]
        if len(lengths) != shape[0] or lengths != [len(values) for values in matrix.data]:
            return "its indices and its values differ in number"
        return _index_fault(np.array([at for columns in matrix.rows for at in columns]), shape[1])
    if matrix.format == "dok":
        return None

    pointers, indices, block = matrix.indptr, matrix.indices, matrix.data.shape[1:]
    if matrix.data.shape[:1] != indices.shape or len(block) != 2 * (matrix.format == "bsr"):
        return "its indices and its values differ in number"
    if block:
        if 0 in block or np.remainder(shape, block).any():
            return "its blocks do not fill its shape"
        shape = np.floor_divide(shape, block)
    n_lines, n_places = shape[::-1] if matrix.format == "csc" else (1, *shape)[-2:]
    if pointers.dtype.kind != "i" or pointers.shape != (n_lines + 1,):
        return f"its indptr must be {n_lines + 1} whole numbers"
    if pointers[0] != 0 or pointers[-1] > len(indices) or (pointers[1:] < pointers[:-1]).any():
        return f"its indptr must rise from 0 to its number of entries, {len(indices)}"
    return _index_fault(indices[: pointers[-1]], n_places)


def _index_fault(indices: Array, size: int) -> str | None:
    if indices.size and indices.dtype.kind not in "iu":
        return "its indices are not whole numbers"
    if indices.size and not 0 <= indices.min() <= indices.max() < size:
        return f"it holds an index out of range, which is 0 to {size - 1}"
    return None


def _column_labels(X: Any) -> list[Any]:
    # The `columns` of an Arrow table are its values.
    attribute = "column_names" if hasattr(type(X), "column_names") else "columns"
    return list(getattr(X, attribute, ()))


def _listed(columns: list[str]) -> str:
    more = f" and {len(columns) - 5} more" if len(columns) > 5 else ""
    return ", ".join(map(repr, columns[:5])) + more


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


def as_probabilities(values: Array, name: str) -> Array:
    """Check what was read from a public attribute, which a user may have changed."""
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"{name} holds NaN, inf or a negative number: fit again")
    return values
