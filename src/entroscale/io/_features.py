"""From a file's columns to a table: which are features, and a refusal of any cell in doubt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import pyarrow as pa

from entroscale._memory import require_memory
from entroscale._threads import map_blocks
from entroscale._typing import Array
from entroscale.io._arrow import Cells, from_numpy, is_text, to_numpy, to_texts
from entroscale.io._cells import TextColumn, decimal_mark
from entroscale.io._doubts import check_last_row, warn_of_odd_columns
from entroscale.io._selection import ROW_NAMES, distinct_titles, select
from entroscale.io._table import Choices, Column, Table

_CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Grid:
    """A file's cells, parsed but not yet judged. `locate` says where in the file a row is."""

    header: list[str]
    columns: list[Cells]
    locate: Callable[[int], str] = lambda row: f"row {row + 1}"
    notes: list[str] = field(default_factory=list)


def table_of(grid: Grid, choices: Choices) -> Table:
    """Take the columns of numbers that the choices leave as features, and account for the rest."""
    if not grid.columns or len(grid.columns[0]) == 0:
        raise ValueError("it has no rows of data")
    titles, selection = distinct_titles(grid.header), select(grid.header, choices)
    columns = [_decoded(cells) for cells in grid.columns]
    texts = {i: TextColumn(columns[i]) for i in selection.candidates if is_text(columns[i])}
    kinds = {i: texts[i].kind if i in texts else _kind(columns[i]) for i in selection.candidates}
    used = [i for i, kind in kinds.items() if kind == "numbers"]
    set_aside = selection.set_aside | {i: kind for i, kind in kinds.items() if kind != "numbers"}
    if choices.columns and (unfit := [i for i in kinds if i in set_aside]):
        raise ValueError(
            f"--columns: column {titles[unfit[0]]!r} is {kinds[unfit[0]]}, not numbers"
        )
    if not used:
        found = ", ".join(f"{titles[i]!r} ({why})" for i, why in sorted(set_aside.items())[:8])
        raise ValueError(f"it has no column of numbers to use, only {found}")

    notes = list(grid.notes)
    parsed = _parse({titles[i]: texts[i] for i in used if i in texts}, choices, grid.locate, notes)
    features = {titles[i]: parsed.get(titles[i], columns[i]) for i in used}
    rows, feature_titles = _matrix(features, grid.locate)
    warn_of_odd_columns(rows, feature_titles)
    last_texts = [cells[-1].as_py() or "" for cells in columns if is_text(cells)]
    check_last_row(rows, last_texts, grid.locate)

    names, label = selection.names, selection.label
    if names is None and kinds.get(0) == "text" and len(columns[0].unique()) == len(rows):
        names, set_aside[0] = 0, ROW_NAMES
    return Table(
        rows,
        feature_titles,
        names=None if names is None else _carried(grid.header[names] or "name", columns[names]),
        label=None if label is None else _carried(titles[label], columns[label]),
        set_aside={titles[i]: why for i, why in sorted(set_aside.items())},
        notes=notes,
    )


def _decoded(cells: Cells) -> Cells:
    if pa.types.is_dictionary(cells.type):
        return cells.cast(cells.type.value_type)
    return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _kind(cells: Cells) -> str:
    kind = cells.type.value_type if _is_list(cells.type) else cells.type
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal
    if cells.null_count == len(cells):
        return "empty"
    return "numbers" if any(test(kind) for test in tests) else str(cells.type)


def _carried(title: str, cells: Cells) -> Column:
    title = "name" if title.startswith(("__index_level_", "Unnamed: ")) else title
    if pa.types.is_integer(cells.type) and not cells.null_count:
        return Column(title, to_numpy(cells))
    if pa.types.is_nested(cells.type):
        raise ValueError(f"column {title!r} is {cells.type}, which cannot name or label a row")
    return Column(title, to_texts(cells))


def _parse(
    columns: dict[str, TextColumn], choices: Choices, locate: Callable[[int], str], notes: list[str]
) -> dict[str, Cells]:
    """Turn text into numbers, with one decimal mark for the whole file."""
    mark = choices.decimal or decimal_mark(columns, locate)
    misfits = {title: column.first_misfit(mark) for title, column in columns.items()}
    if found := [(row, title) for title, row in misfits.items() if row is not None]:
        row, title = min(found, key=lambda misfit: misfit[0])
        raise _bad_cell(locate(row), title, columns[title].cells[row].as_py())
    for title, column in columns.items():
        if (grouped := column.first_grouped(mark)) is not None:
            cell = column.cells[grouped].as_py()
            notes.append(f"read thousands separators, as in {cell!r} in column {title!r}")
            break
    return {title: from_numpy(column.values(mark)) for title, column in columns.items()}


def _vectors(title: str, cells: Cells, locate: Callable[[int], str]) -> Array:
    """Give a column of lists, such as embeddings, as a matrix."""
    from pyarrow import compute

    lengths = to_numpy(compute.list_value_length(cells))
    if (row := int((lengths != lengths[0]).argmax())) or not lengths[0]:
        raise ValueError(
            f"{locate(row)}, column {title!r} has {lengths[row]} numbers, "
            "but every row must have as many as the first, and at least one"
        )
    flat = compute.list_flatten(cells)
    _check_no_nulls(title, flat, lambda position: locate(position // lengths[0]))
    return to_numpy(flat.cast(_float_type([flat]), safe=False)).reshape(len(cells), -1)


def _check_no_nulls(title: str, cells: Cells, locate: Callable[[int], str]) -> None:
    if cells.null_count:
        raise _bad_cell(locate(int(to_numpy(cells.is_null()).argmax())), title, None)


def _float_type(columns: Sequence[Cells]) -> pa.DataType:
    return pa.float32() if all(cells.type == pa.float32() for cells in columns) else pa.float64()


def _matrix(features: dict[str, Cells], locate: Callable[[int], str]) -> tuple[Array, list[str]]:
    """Give the features as rows, and the name of each column of those."""
    for title, cells in features.items():
        _check_no_nulls(title, cells, locate)
    blocks, titles = [], []
    for are_lists, run in groupby(features, key=lambda title: _is_list(features[title].type)):
        if are_lists:
            for title in run:
                blocks.append(_vectors(title, features[title], locate))
                titles += [f"{title}[{i}]" for i in range(blocks[-1].shape[1])]
        else:
            scalars = {title: features[title] for title in run}
            blocks.append(_stack(scalars))
            titles += scalars
    rows = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
    if not (finite := np.isfinite(rows)).all():
        row, column = divmod(int(finite.argmin()), len(titles))
        raise _bad_cell(locate(row), titles[column], str(rows[row, column]))
    return rows, titles


def _stack(features: dict[str, Cells]) -> Array:
    columns = list(features.values())
    n_rows, kind = len(columns[0]), _float_type(columns)
    require_memory(16 * n_rows * len(columns), "this table", "pick fewer columns with --columns")
    columns = [cells if cells.type == kind else cells.cast(kind, safe=False) for cells in columns]
    table = pa.Table.from_arrays(columns, names=list(features))
    rows = np.empty((n_rows, len(columns)), f"f{kind.byte_width}")

    def fill(start: int, stop: int) -> None:
        for batch in table.slice(start, stop - start).to_batches():
            if batch.num_rows:
                rows[start : start + batch.num_rows] = batch.to_tensor(row_major=True).to_numpy()
                start += batch.num_rows

    map_blocks(fill, n_rows, max(256, _CELLS_AT_ONCE // len(columns)), -1)
    return rows


def _bad_cell(place: str, title: str, cell: str | None) -> ValueError:
    found = f"holds {cell[:60]!r}, which is not a finite number" if cell else "is empty"
    return ValueError(
        f"{place}, column {title!r} {found}, though the column holds numbers. "
        "Mend the cell or delete the row, or set the column aside with --drop or --label"
    )
