"""Points from a bare matrix, whichever file held it."""

from dataclasses import replace
from typing import Any

import numpy as np

from entroscale._core.memory import require_memory
from entroscale._core.messages import Message, Parameter, bad_parameter
from entroscale._core.typing import Array
from entroscale._core.validation import check_shape, is_sparse
from entroscale.io.tables._choices import Choices
from entroscale.io.tables._roles import ROW_NAMES, find_roles
from entroscale.io.tables._selection import find_column, numbered, select
from entroscale.io.tables._table import Column, Table

# What the least of jobs needs for each row or column of a sparse matrix, however empty.
_BYTES_PER_LINE = 256


def matrix_table(matrix: Any, choices: Choices, header: list[str] | None = None) -> Table:
    """Apply the choices to a matrix. Its columns are numbered from 1, unless it has a header."""
    if matrix.dtype.names and matrix.ndim == 1:
        return _record_table(matrix, choices)
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"it holds values of type {matrix.dtype}, not real numbers")
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
    check_shape(matrix.shape, "its array")
    matrix = matrix.tocsr() if is_sparse(matrix) else matrix
    if choices.categories:
        raise bad_parameter("categories", "applies only to a table with named columns")
    table = Table(matrix, header)
    if choices.label or choices.names or choices.columns or choices.drop:
        table = selected(matrix, header or numbered(matrix.shape[1]), choices)
    return table if choices.columns else without_roles(table, choices)


def without_roles(table: Table, choices: Choices) -> Table:
    """Set aside those columns of a dense matrix that name its rows, or hold classes or dates."""
    if is_sparse(table.rows) or table.holds_counts:
        return table

    def values_of(position: int) -> Array:
        values = table.rows[:, position].astype(np.float64)
        return values[np.isfinite(values)]

    titles, needed = table.columns or numbered(table.rows.shape[1]), set(choices.features)
    roles = {} if needed.issuperset(titles) else find_roles(dict(enumerate(titles)), values_of)
    roles = {position: role for position, role in roles.items() if titles[position] not in needed}
    if not 0 < len(roles) < len(titles):
        return table
    carried = {at: carried_column(titles[at], table.rows[:, at]) for at in roles}
    # The other columns' places were counted among all, and these take the places that are left.
    free = [place for place in range(len(titles) + len(table.others)) if place not in table.others]
    return replace(
        table,
        rows=np.delete(table.rows, list(roles), axis=1),
        columns=[title for position, title in enumerate(titles) if position not in roles],
        names=table.names or next((carried[at] for at in roles if roles[at] == ROW_NAMES), None),
        set_aside=table.set_aside | {titles[at]: role for at, role in roles.items()},
        others=table.others | {free[at]: carried[at] for at in roles if choices.keep_others},
    )


def selected(matrix: Any, header: list[str], choices: Choices) -> Table:
    """Split a matrix into the features, the names and the label that the choices ask for."""

    def carried(position: int) -> Column:
        return carried_column(header[position], column_of(matrix, position))

    selection = select(header, choices)
    if not selection.candidates:
        raise ValueError("no column is left to use")
    others = selection.places(selection.set_aside if choices.keep_others else ())
    return Table(
        matrix[:, selection.candidates],
        [header[position] for position in selection.candidates],
        names=None if selection.names is None else carried(selection.names),
        set_aside={header[position]: why for position, why in selection.set_aside.items()},
        others={place: carried(position) for place, position in others.items()},
    ).labelled([carried(position) for position in selection.labels])


def take_perplexities(table: Table, name: str) -> tuple[Table, Array]:
    """Give a table without one of its features, and that feature as each row's perplexity."""
    option = Parameter("perplexity_column")
    if table.graph is not None:
        raise ValueError(Message(option, " does not apply to a saved graph"))
    titles = table.columns or numbered(table.rows.shape[1])
    chosen = find_column(titles, name, option, "column of numbers")
    others = [position for position in range(len(titles)) if position != chosen]
    rest = replace(
        table,
        rows=table.rows[:, others],
        columns=[titles[position] for position in others],
        set_aside=table.set_aside | {titles[chosen]: "perplexity"},
    )
    return rest, column_of(table.rows, chosen)


def column_of(matrix: Any, position: int) -> Array:
    """Give one column of a dense or sparse matrix."""
    values = matrix[:, [position]]
    return np.ravel(values.toarray() if is_sparse(values) else values)


def carried_column(name: str, values: Array) -> Column:
    """Give values as whole numbers if they all are, and otherwise as text."""
    if values.dtype.kind == "f" and (np.abs(values) < 2**53).all() and (values % 1 == 0).all():
        values = values.astype(np.int64)
    return Column(name, values if values.dtype.kind in "iu" else values.astype(str).astype(object))


def _record_table(records: Array, choices: Choices) -> Table:
    from entroscale.io.tables._arrow import from_numpy
    from entroscale.io.tables._features import Grid, table_of

    header = list(records.dtype.names or ())
    return table_of(Grid(header, [from_numpy(records[name]) for name in header]), choices)


def check_sparse_shape(n_rows: int, n_columns: int) -> None:
    """Refuse a shape that no job could hold, however few its entries."""
    job = f"a matrix of {n_rows:,} by {n_columns:,}"
    require_memory(_BYTES_PER_LINE * n_rows + 16 * n_columns, job, "check the file's header")
