"""Names and labels from a second file, for a matrix that has none."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from entroscale._core.messages import Message, Parameter, bad_parameter
from entroscale._core.typing import Array
from entroscale.io._signatures import format_of
from entroscale.io.tables._arrow import to_texts
from entroscale.io.tables._cells import is_number
from entroscale.io.tables._choices import Choices
from entroscale.io.tables._roles import ROW_NAMES, find_roles
from entroscale.io.tables._selection import DROPPED, distinct_titles, find_column
from entroscale.io.tables._table import Column, Table


def with_metadata(read: Callable[[Choices], Table], choices: Choices) -> Table:
    """Read the input, and add the columns of `choices.metadata`: those named, or else all.

    Rows are matched by name if the input's rows have names, and otherwise by position.
    """
    assert choices.metadata is not None
    cells = _cells(Path(choices.metadata), choices.encoding)
    heads = {title.casefold() for title in cells[0]}
    labels = [name for name in choices.labels if name.casefold() in heads]
    names = choices.names if (choices.names or "").casefold() in heads - {""} else None
    rest = choices.labelling([name for name in choices.labels if name not in labels])
    table = read(replace(rest, metadata=None, names=None if names else choices.names))
    whole = _joined(table.whole, cells, choices, labels, names)
    if table.origin is None:
        return whole
    kept = whole.usable(table.origin.gaps)
    return replace(table.labelled(kept.labels), names=kept.names, origin=kept.origin)


def _joined(
    table: Table, cells: Array, choices: Choices, labels: list[str], names: str | None
) -> Table:
    """Add the columns. `labels` and `names` are those of the choices that the metadata has."""
    is_named = table.names is not None and table.row_numbers is None
    given = list(map(str, table.names.values)) if table.names and is_named else None
    places, n_rows = table.places()
    # Empty last rows may be a frame's rows of NaN or a sheet's padding, so any may have metadata.
    lengths = range(n_rows - table.whole.n_empty_last, n_rows + 1)
    has_header = bool(labels or names) or len(cells) not in lengths or _starts_with_titles(cells)
    if not has_header and len(cells) - 1 in lengths and not _starts_with_values(cells):
        doubt = "may or may not start with a header, since the input ends in empty rows. "
        advice = Message("Give it one, and name a column in ", Parameter("label"), " or ")
        raise bad_parameter("metadata", Message(doubt, advice, Parameter("names")))
    is_unnamed_header = has_header and not (labels or names or is_named)
    if is_unnamed_header and _starts_with_values(cells) and not _starts_with_titles(cells):
        doubt = f"has {len(cells):,} rows and seems to have no header, but the input has {n_rows:,}"
        raise bad_parameter("metadata", doubt)
    if has_header and cells[0, 0] not in (given or ()):
        titles, cells = distinct_titles(list(cells[0])), cells[1:]
    else:
        titles = ["label", *(f"label_{number}" for number in range(2, cells.shape[1] + 1))]
    key = find_column(titles, names, Parameter("names")) if names else _key(titles, cells, given)
    if given is not None and key is not None and given != list(map(str, range(n_rows))):
        cells = cells[_rows_named(given, list(cells[:, key]))]
    elif len(cells) in lengths:
        cells = cells[places]
    else:
        raise bad_parameter("metadata", f"has {len(cells):,} rows, but the input has {n_rows:,}")

    dropped = {title.casefold() for title, why in table.set_aside.items() if why == DROPPED}
    carried = {at: Column(title, cells[:, at]) for at, title in enumerate(titles)}
    carried = {
        at: column for at, column in carried.items() if column.name.casefold() not in dropped
    }
    if key in carried and (names or given is None):
        column = carried[key]
        is_titled = not column.name.startswith(("#", "label"))
        table = replace(table, names=column if is_titled else replace(column, name="name"))
    if not choices.labels:
        return table.labelled([*(carried[at] for at in carried if at != key), *table.labels])
    added = [carried[find_column(titles, name, Parameter("label"))] for name in labels]
    return table.labelled(added + table.labels if choices.label in labels else table.labels + added)


def _cells(path: Path, encoding: str | None) -> Array:
    """Give every cell as text, the header's among them."""
    try:
        if format_of(path, encoding) == "parquet":
            from pyarrow import parquet

            table = parquet.read_table(path)
            titles = ["" if name.startswith("__index") else name for name in table.column_names]
            return np.vstack([titles, np.column_stack(list(map(to_texts, table.columns)))])
        with pa.input_stream(path) as stream:
            content = stream.read().decode(encoding or "utf-8-sig").rstrip("\r\n") + "\n"
        first = content.partition("\n")[0]
        delimiter = "\t" if "\t" in first or ".tsv" in path.suffixes else max(",;", key=first.count)
        as_text = {f"f{place}": pa.string() for place in range(first.count(delimiter) + 1)}
        table = csv.read_csv(
            pa.py_buffer(content.encode()),
            csv.ReadOptions(autogenerate_column_names=True),
            # In a single column, an empty line is an empty cell.
            csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=len(as_text) > 1
            ),
            csv.ConvertOptions(column_types=as_text),
        )
    except (pa.ArrowException, UnicodeError) as error:
        raise bad_parameter("metadata", f"{path} is not CSV, TSV or Parquet: {error}") from error
    return np.column_stack(list(map(to_texts, table.columns)))


def _starts_with_titles(cells: Array) -> bool:
    """Tell a first row with a word above numbers, or with none of its columns' few values."""
    columns = [(column[0], set(column[1:]) - {""}) for column in cells.T]
    if any(rest and not is_number(first) and all(map(is_number, rest)) for first, rest in columns):
        return True
    are_new = [first not in rest for first, rest in columns if 10 * len(rest) < len(cells)]
    return bool(are_new) and all(are_new)


def _starts_with_values(cells: Array) -> bool:
    """Tell a first row with a value that comes again, unless it is pandas' header 0, 1, 2, ..."""
    titles = [cell for cell in cells[0] if cell]
    is_numbering = titles == list(map(str, range(len(titles))))
    return not is_numbering and bool((cells[1:] == cells[0])[:, cells[0] != ""].any())


def _key(titles: list[str], cells: Array, given: list[str] | None) -> int | None:
    """Find the column that names the rows: one with the input's names, or with distinct ones."""
    if given is not None:
        shared = [len(set(given).intersection(column)) for column in cells.T]
        if 2 * max(shared) > len(set(given)):
            return int(np.argmax(shared))
    roles = find_roles(dict(enumerate(titles)), lambda _: np.empty(0))
    named = [place for place, role in roles.items() if role == ROW_NAMES]
    first = [] if all(is_number(cell) and not cell.isdecimal() for cell in cells[:9, 0]) else [0]
    return next((at for at in named + first if len(set(cells[:, at])) == len(cells)), None)


def _rows_named(wanted: list[str], names: list[str]) -> list[int]:
    if names == wanted:
        return list(range(len(names)))
    rows = {name: row for row, name in enumerate(names)}
    if len(rows) < len(names):
        raise bad_parameter("metadata", "gives some rows the same name")
    if missing := [name for name in wanted if name not in rows]:
        raise bad_parameter("metadata", f"has no row named {missing[0]!r}")
    return [rows[name] for name in wanted]
