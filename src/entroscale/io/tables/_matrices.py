"""Points from files that hold a bare matrix: `.npy`, `.npz`, Matrix Market and saved graphs."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from entroscale._core.memory import require_memory
from entroscale._core.state import stored_array
from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import check_shape, check_sparse, is_sparse
from entroscale.io._arrays import map_npy, read_npz
from entroscale.io.saved._archive import GRAPH_KIND, restoring, unpack_state
from entroscale.io.saved._graphs import saved_graph_table
from entroscale.io.tables._doubts import warn_of_odd_columns
from entroscale.io.tables._selection import find_column, numbered, select
from entroscale.io.tables._table import Choices, Column, Table

# What the least of jobs needs for each row or column of a sparse matrix, however empty.
_BYTES_PER_LINE = 256


def read_npy(path: Path, choices: Choices) -> Table:
    """Map an array into memory."""
    return matrix_table(map_npy(path), choices)


def read_archive(path: Path, choices: Choices) -> Table:
    """Read a saved graph, a matrix that SciPy saved, lists of neighbours or one of some arrays."""
    arrays = read_npz(path)
    if "format_version" in arrays:
        kind, state = unpack_state(arrays, path)
        if kind != GRAPH_KIND:
            raise ValueError(f"it holds a saved {kind}, which is neither points nor a graph")
        return saved_graph_table(state, path, choices)
    if {"format", "shape", "data"} <= arrays.keys():
        return matrix_table(_scipy_matrix(arrays, path), choices)
    if choices.part is None and {"indices", "distances"} <= arrays.keys():
        if choices.drop:
            raise ValueError("it holds lists of neighbours, which have no columns to --drop")
        table = _given_neighbors(arrays.pop("indices"), arrays.pop("distances"))
    else:
        of_columns = replace(
            choices,
            label=None if choices.label in arrays else choices.label,
            names=None if choices.names in arrays else choices.names,
        )
        table = matrix_table(arrays.pop(_array_of_points(arrays, choices.part)), of_columns)
    set_aside = dict.fromkeys(arrays, "another array")
    carried: dict[str, Any] = {}
    for role, name in ("label", choices.label), ("names", choices.names):
        if name in arrays:
            if arrays[name].shape != table.rows.shape[:1]:
                raise ValueError(f"--{role}: the array {name!r} must have one value for each row")
            carried[role], set_aside[name] = _carried(name, arrays[name]), role
        elif name is not None and table.neighbors is not None:
            raise ValueError(f"--{role}: there is no array {name!r}")
    return replace(table, set_aside=table.set_aside | set_aside, **carried)


def read_matrix_market(path: Path, choices: Choices) -> Table:
    """Read a sparse or a dense matrix."""
    from scipy.io import mminfo, mmread

    from entroscale.io.tables.text._bytes import reopenable

    content = reopenable(path)().read()
    try:
        n_rows, n_columns, n_entries, _, field, _ = mminfo(io.BytesIO(content))
        if n_entries > len(content):
            raise ValueError(f"it claims {n_entries:,} entries, but holds {len(content):,} bytes")
        _check_sparse_shape(n_rows, n_columns)
        _check_entries(content, field)
        # SciPy's parser runs off the end of a last line that was cut short.
        matrix = mmread(
            io.BytesIO(content if content.endswith(b"\n") else content + b"\n"), spmatrix=False
        )
    except (OverflowError, ValueError) as error:
        raise ValueError(f"it cannot be read as Matrix Market: {error}") from error
    return matrix_table(matrix, choices)


def matrix_table(matrix: Any, choices: Choices, header: list[str] | None = None) -> Table:
    """Apply the choices to a matrix. Its columns are numbered from 1, unless it has a header."""
    if matrix.dtype.names and matrix.ndim == 1:
        return _record_table(matrix, choices)
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"it holds values of type {matrix.dtype}, not real numbers")
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
    check_shape(matrix.shape, "its array")
    matrix = matrix.tocsr() if is_sparse(matrix) else matrix
    table = Table(matrix, header)
    if choices.label or choices.names or choices.columns or choices.drop:
        table = selected(matrix, header or numbered(matrix.shape[1]), choices)
    if not is_sparse(matrix) and not choices.transpose:
        warn_of_odd_columns(table.rows, table.columns or numbered(matrix.shape[1]))
    return table


def selected(matrix: Any, header: list[str], choices: Choices) -> Table:
    """Split a matrix into the features, the names and the label that the choices ask for."""

    def carried(position: int) -> Column:
        return _carried(header[position], column_of(matrix, position))

    selection = select(header, choices)
    if not selection.candidates:
        raise ValueError("no column is left to use")
    others = selection.places(selection.set_aside if choices.keep_others else ())
    return Table(
        matrix[:, selection.candidates],
        [header[position] for position in selection.candidates],
        names=None if selection.names is None else carried(selection.names),
        label=None if selection.label is None else carried(selection.label),
        set_aside={header[position]: why for position, why in selection.set_aside.items()},
        others={place: carried(position) for place, position in others.items()},
    )


def column_of(matrix: Any, position: int) -> Array:
    """Give one column of a dense or sparse matrix."""
    values = matrix[:, [position]]
    return np.ravel(values.toarray() if is_sparse(values) else values)


def _check_entries(content: bytes, field: str) -> None:
    """SciPy's parser would take 1,5 for 1, and 1.5 too where the header says "integer"."""
    start = re.match(rb"(?:\s*%.*)*", content).end()  # type: ignore[union-attr]
    for mark in (b",", b".") if field == "integer" else (b",",):
        if (found := content.find(mark, start)) >= 0:
            line = content.count(b"\n", 0, found) + 1
            raise ValueError(
                f"line {line} has a {mark.decode()!r}, which no {field} entry can have"
            )


def _array_of_points(arrays: dict[str, Array], wanted: str | None) -> str:
    names = list(arrays)
    matrices = [name for name in names if arrays[name].ndim == 2] or names
    if wanted is None and len(matrices) != 1:
        raise ValueError(f"it holds the arrays {names}: pick one with --use-rep")
    return names[find_column(names, wanted or matrices[0], "--use-rep", "array")]


def _given_neighbors(indices: Array, distances: Array) -> Table:
    from entroscale.neighbors import Neighbors

    check_shape(distances.shape, "its array 'distances'")
    return Table(np.empty((len(distances), 0)), neighbors=Neighbors(indices, distances))


def _carried(name: str, values: Array) -> Column:
    if values.dtype.kind == "f" and (np.abs(values) < 2**53).all() and (values % 1 == 0).all():
        values = values.astype(np.int64)
    return Column(name, values if values.dtype.kind in "iu" else values.astype(str).astype(object))


def _record_table(records: Array, choices: Choices) -> Table:
    from entroscale.io.tables._arrow import from_numpy
    from entroscale.io.tables._features import Grid, table_of

    header = list(records.dtype.names or ())
    return table_of(Grid(header, [from_numpy(records[name]) for name in header]), choices)


def _check_sparse_shape(n_rows: int, n_columns: int) -> None:
    job = f"a matrix of {n_rows:,} by {n_columns:,}"
    require_memory(_BYTES_PER_LINE * n_rows + 16 * n_columns, job, "check the file's header")


def _scipy_matrix(arrays: dict[str, Array], path: Path) -> Sparse:
    from scipy.sparse import load_npz

    with restoring(path):
        shape = stored_array(arrays, "shape", "iu", (2,)).tolist()
    _check_sparse_shape(*shape)
    arrays.clear()
    with restoring(path):
        matrix = load_npz(path)
        check_sparse(matrix, "its matrix")
    return matrix
