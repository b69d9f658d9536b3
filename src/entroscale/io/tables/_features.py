"""From a file's columns to a table: which are features, and a refusal of any cell in doubt."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa

from entroscale._core.messages import Message, Parameter
from entroscale.io.tables._arrow import Cells, is_text, map_columns, to_numpy, to_texts
from entroscale.io.tables._cells import TextColumn, decimal_mark
from entroscale.io.tables._doubts import (
    check_last_row,
    warn_of_dressed_numbers,
    warn_of_odd_columns,
)
from entroscale.io.tables._selection import ROW_NAMES, distinct_titles, select
from entroscale.io.tables._stacking import bad_cell, decoded, kind_of, matrix_of
from entroscale.io.tables._table import Choices, Column, Table

_CELLS_SAMPLED = 100


@dataclass(frozen=True)
class Grid:
    """A file's cells, parsed but not yet judged. `locate` says where in the file a row is.

    `index` holds the positions of the columns that the file itself marks as row names.
    """

    header: list[str]
    columns: list[Cells]
    locate: Callable[[int], str] = lambda row: f"row {row + 1}"
    notes: list[str] = field(default_factory=list)
    index: list[int] = field(default_factory=list)


def table_of(grid: Grid, choices: Choices) -> Table:
    """Take the columns of numbers that the choices leave as features, and account for the rest."""
    if not grid.columns or len(grid.columns[0]) == 0:
        raise ValueError("it has no rows of data")
    titles, selection = distinct_titles(grid.header), select(grid.header, choices, grid.index)
    columns = [decoded(cells) for cells in grid.columns]
    written = [i for i in selection.candidates if is_text(columns[i])]
    texts = dict(zip(written, map_columns(TextColumn, [columns[i] for i in written]), strict=True))
    kinds = {i: texts[i].kind if i in texts else kind_of(columns[i]) for i in selection.candidates}
    used = [i for i, kind in kinds.items() if kind == "numbers"]
    set_aside = selection.set_aside | {i: kind for i, kind in kinds.items() if kind != "numbers"}
    if choices.columns and (unfit := [i for i in kinds if i in set_aside]):
        complaint = f": column {titles[unfit[0]]!r} is {kinds[unfit[0]]}, not numbers"
        raise ValueError(Message(Parameter("columns"), complaint))
    if not used:
        found = ", ".join(f"{titles[i]!r} ({why})" for i, why in sorted(set_aside.items())[:8])
        raise ValueError(f"it has no column of numbers to use, only {found}")

    for i in texts.keys() & set_aside.keys():
        warn_of_dressed_numbers(titles[i], to_texts(columns[i][:_CELLS_SAMPLED]).tolist())

    notes = list(grid.notes)
    parsed = _parse({titles[i]: texts[i] for i in used if i in texts}, choices, grid.locate, notes)
    features = {titles[i]: parsed.get(titles[i], columns[i]) for i in used}
    rows, feature_titles = matrix_of(features, grid.locate)
    if not choices.transpose:
        warn_of_odd_columns(rows, feature_titles)
    last_texts = [cells[-1].as_py() or "" for cells in columns if is_text(cells)]
    check_last_row(rows, last_texts, grid.locate)

    names, label = selection.names, selection.label
    if names is None and kinds.get(0) == "text" and len(columns[0].unique()) == len(rows):
        names, set_aside[0] = 0, ROW_NAMES
    others = selection.places(set_aside if choices.keep_others else ())
    return Table(
        rows,
        feature_titles,
        names=None if names is None else _carried(grid.header[names] or "name", columns[names]),
        label=None if label is None else _carried(titles[label], columns[label]),
        set_aside={titles[i]: why for i, why in sorted(set_aside.items())},
        others={place: _carried(titles[i], columns[i]) for place, i in others.items()},
        notes=notes,
    )


def _carried(title: str, cells: Cells) -> Column:
    title = "name" if title.startswith(("__index_level_", "Unnamed: ")) else title
    if pa.types.is_integer(cells.type) and not cells.null_count:
        return Column(title, to_numpy(cells))
    if pa.types.is_nested(cells.type):
        raise ValueError(f"column {title!r} is {cells.type}, which cannot be carried to the output")
    return Column(title, to_texts(cells))


def _parse(
    columns: dict[str, TextColumn], choices: Choices, locate: Callable[[int], str], notes: list[str]
) -> dict[str, Cells]:
    """Turn text into numbers, with one decimal mark for the whole file."""
    mark = choices.decimal or decimal_mark(columns, locate)
    fits = {title: column.fits[mark] for title, column in columns.items()}
    if misfits := [(int(fit.argmin()), title) for title, fit in fits.items() if not fit.all()]:
        row, title = min(misfits, key=lambda misfit: misfit[0])
        raise bad_cell(locate(row), title, columns[title].cells[row].as_py())
    for title, column in columns.items():
        if cell := column.grouped_cell(mark):
            notes.append(f"read thousands separators, as in {cell!r} in column {title!r}")
            break
    values = map_columns(lambda column: column.numbers(mark), list(columns.values()))
    return dict(zip(columns, values, strict=True))
