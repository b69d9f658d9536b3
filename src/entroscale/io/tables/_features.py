"""From a file's columns to a table: which are features, and a refusal of any cell in doubt."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from entroscale._core.messages import Message, Parameter, bad_parameter
from entroscale._core.typing import Array, Floats
from entroscale.io.tables._arrow import Cells, is_text, map_columns, to_numpy, to_texts
from entroscale.io.tables._cells import TextColumn, decimal_mark
from entroscale.io.tables._choices import Choices
from entroscale.io.tables._footer import (
    ends_in_hint,
    ends_in_totals,
    first_subtotal,
    footer_names,
    is_statistic,
)
from entroscale.io.tables._roles import ROW_NAMES, find_roles
from entroscale.io.tables._selection import Selection, distinct_titles, select
from entroscale.io.tables._stacking import as_type, bad_cell, decoded, kind_of, matrix_of, with_nan
from entroscale.io.tables._table import NOT_FITTED, Column, Table


def row_from_zero(row: int) -> str:
    """Name a row of a file that has no lines, as pandas and an output's `row` column count it."""
    return f"row {row} (counted from 0)"


@dataclass(frozen=True)
class Grid:
    """A file's cells, parsed but not yet judged. `locate` says where in the file a row is.

    `index` holds the positions of the columns that the file itself marks as row names.
    `row_numbers` counts the rows as pandas does, if empty ones were skipped, and `n_empty_last`
    of those came after the last row.
    """

    header: list[str]
    columns: list[Cells]
    locate: Callable[[int], str] = row_from_zero
    notes: list[str] = field(default_factory=list)
    index: list[int] = field(default_factory=list)
    row_numbers: Array | None = None
    n_empty_last: int = 0

    def without_last(self, n_rows: int, what: str) -> "Grid":
        """Give the grid without some rows at its end, and a note of that."""
        n_left = len(self.columns[0]) - n_rows
        return replace(
            self,
            columns=[cells[:n_left] for cells in self.columns],
            notes=[*self.notes, f"skipped {what}, from {self.locate(n_left)} on"],
            n_empty_last=0,
        )


def table_of(grid: Grid, choices: Choices) -> Table:
    """Take the columns of numbers that the choices leave as features, and account for the rest."""
    if not grid.columns or len(grid.columns[0]) == 0:
        raise ValueError("it has no rows of data")
    titles, selection = distinct_titles(grid.header), select(grid.header, choices, grid.index)
    grid = replace(grid, columns=[decoded(cells) for cells in grid.columns])
    if footer := footer_names(grid.columns):
        grid = grid.without_last(len(footer), f"the row(s) {', '.join(map(repr, footer))}")
    columns = grid.columns
    written = [i for i in selection.candidates if is_text(columns[i])]
    texts = dict(zip(written, map_columns(TextColumn, [columns[i] for i in written]), strict=True))
    kinds = _kinds(titles, columns, texts, selection, choices)
    used = [i for i, kind in kinds.items() if kind == "numbers"]
    categories = selection.categories
    if choices.categories is not None and not (used or categories or choices.transpose):
        categories = [i for i, kind in kinds.items() if kind == "text" and _repeats(columns[i])]
    unused = {i: kind for i, kind in kinds.items() if kind != "numbers" and i not in categories}
    if used:  # Beside numbers, text that names no rows is simply text.
        words = [i for i, column in texts.items() if column.kind == "text" and i in unused]
        unused |= {i: "text" for i in words if unused[i] != ROW_NAMES}
    set_aside = selection.set_aside | unused
    if choices.columns and unused:
        raise _not_numbers(titles[min(unused)], unused[min(unused)])
    if not used and not categories:
        raise _no_features({titles[i]: why for i, why in sorted(set_aside.items())})

    notes = list(grid.notes)
    parsed = _parse({titles[i]: texts[i] for i in used if i in texts}, choices, grid.locate, notes)
    features = {titles[i]: parsed.get(titles[i], columns[i]) for i in used}
    rows, feature_titles = np.empty((len(columns[0]), 0)), list[str]()
    if used:
        rows, feature_titles = matrix_of(features, grid.locate, choices.gaps)
    is_square = len(rows) == len(used)  # Then it may hold distances, and every row is a point.
    if (footer or ends_in_hint(columns)) and (row := first_subtotal(rows, columns)):
        raise ValueError(f"{grid.locate(row)} is a subtotal, not a point: delete the subtotals")
    if not footer and not is_square and ends_in_totals(rows, columns):
        grid = replace(grid, notes=notes).without_last(1, "the totals of the columns")
        rows, columns, notes = rows[:-1], grid.columns, grid.notes

    names = selection.names
    if names is None and set_aside.get(0) == "text" and len(columns[0].unique()) == len(rows):
        names, set_aside[0] = 0, ROW_NAMES
    if names is None:
        names = next((i for i, why in set_aside.items() if why == ROW_NAMES), None)
    others = selection.places(set_aside if choices.keep_others else ())
    table = Table(
        rows,
        feature_titles,
        names=None if names is None else _carried(grid.header[names] or "name", columns[names]),
        set_aside={titles[i]: why for i, why in sorted(set_aside.items())},
        others={place: _carried(titles[i], columns[i]) for place, i in others.items()},
        notes=notes,
        categories={
            place: Column(titles[i], to_texts(_flat(titles[i], columns[i])))
            for place, i in enumerate(sorted(used + categories) if categories else ())
            if i in categories
        },
    )
    if grid.row_numbers is not None and names is None and not choices.keep_others:
        table = replace(table, n_empty_last=grid.n_empty_last)
        numbers = grid.row_numbers[: len(rows)]
        if numbers[-1] >= len(rows):
            table = replace(table, names=Column("row", numbers), row_numbers=numbers)
    return table.labelled([_carried(titles[i], columns[i]) for i in selection.labels])


def _kinds(
    titles: list[str],
    columns: list[Cells],
    texts: dict[int, TextColumn],
    selection: Selection,
    choices: Choices,
) -> dict[int, str]:
    """Give each candidate's role if it has one, and otherwise what it holds."""
    kinds = {i: texts[i].kind if i in texts else kind_of(columns[i]) for i in selection.candidates}

    def values_of(position: int) -> Floats:
        if kinds[position] != "numbers":
            return np.empty(0)
        cells, text = columns[position], texts.get(position)
        if text:
            cells = text.numbers(text.own_mark())
        values = with_nan(as_type(cells, pa.float64()))
        return values[np.isfinite(values)]

    undecided = set(selection.undecided)
    scalars = [i for i in kinds if kinds[i] != "empty" and not pa.types.is_nested(columns[i].type)]
    roles = find_roles({i: titles[i] for i in scalars}, values_of) if undecided else {}
    roles = {i: role for i, role in roles.items() if i in undecided}
    if choices.transpose:
        roles |= {i: "statistic" for i in undecided if is_statistic(titles[i])}
    # A few new rows may have nothing in a column that a model needs.
    needed = set(choices.features if choices.gaps else ())
    blank = [i for i, kind in kinds.items() if kind == "empty" and titles[i] in needed]
    if choices.skips_unfitted and not choices.transpose and not needed.isdisjoint(titles):
        # Columns that only have numbers for names may have shifted, and are refused later.
        spare = [i for i in texts if i in undecided and not titles[i].isdecimal()]
        kinds |= {i: NOT_FITTED for i in spare if kinds[i] == "numbers"}
    return kinds | roles | dict.fromkeys(blank, "numbers")


def _not_numbers(title: str, kind: str) -> ValueError:
    complaint = f": column {title!r} is {kind}, not numbers"
    advice = Message(". Name it in ", Parameter("categories")) if kind == "text" else ""
    return ValueError(Message(Parameter("columns"), complaint, advice))


def _no_features(set_aside: dict[str, str]) -> ValueError:
    found = ", ".join(f"{title!r} ({why})" for title, why in list(set_aside.items())[:8])
    advice = Message(Parameter("columns"), " makes a feature of any that holds numbers")
    return ValueError(Message(f"it has no column of numbers to use, only {found}. ", advice))


def _repeats(cells: Cells) -> bool:
    """Tell categories from names and free text."""
    return 2 * len(cells.unique()) <= max(len(cells), 20)


def _flat(title: str, cells: Cells) -> Cells:
    if pa.types.is_nested(cells.type):
        raise bad_parameter("categories", f"names {title!r}, which is {cells.type}")
    return cells


def _carried(title: str, cells: Cells) -> Column:
    title = "name" if title.startswith(("__index_level_", "Unnamed: ")) else title
    if pa.types.is_integer(cells.type) and not cells.null_count:
        return Column(title, to_numpy(cells))
    if pa.types.is_nested(cells.type):
        raise ValueError(f"column {title!r} is {cells.type}, which cannot be carried to the output")
    if pa.types.is_floating(cells.type):
        with suppress(pa.ArrowInvalid):  # As a float, a long number would be written 2.9999e+10.
            cells = cells.cast(pa.int64())
    return Column(title, to_texts(cells))


def _parse(
    columns: dict[str, TextColumn], choices: Choices, locate: Callable[[int], str], notes: list[str]
) -> dict[str, Cells]:
    """Turn text into numbers, with one decimal mark for the whole file."""
    mark = choices.decimal or decimal_mark(columns, locate)
    fits = {title: column.fits(mark) for title, column in columns.items()}
    if choices.gaps:
        fits |= {
            title: fit | columns[title].is_gap() for title, fit in fits.items() if not fit.all()
        }
    if misfits := [(int(fit.argmin()), title) for title, fit in fits.items() if not fit.all()]:
        row, title = min(misfits, key=lambda misfit: misfit[0])
        raise bad_cell(locate(row), title, columns[title].cells[row].as_py())
    if units := [f"{title} ({column.unit})" for title, column in columns.items() if column.unit]:
        notes.append(f"read numbers without their units: {', '.join(units)}")
    for title, column in columns.items():
        if cell := column.grouped_cell(mark):
            notes.append(f"read thousands separators, as in {cell!r} in column {title!r}")
            break
    values = map_columns(lambda column: column.numbers(mark), list(columns.values()))
    return dict(zip(columns, values, strict=True))
