"""Names and labels from a second file, for a matrix that has none."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from entroscale._core.messages import Message, Parameter, bad_parameter
from entroscale._core.typing import Array
from entroscale.io.tables._arrow import to_texts
from entroscale.io.tables._cells import is_number
from entroscale.io.tables._roles import ROW_NAMES, find_roles
from entroscale.io.tables._selection import distinct_titles, find_column, numbered
from entroscale.io.tables._table import Choices, Column, Table


def with_metadata(read: Callable[[Choices], Table], choices: Choices) -> Table:
    """Read the input, and add the columns of `choices.metadata`: those named, or else all.

    Rows are matched by name if the input's rows have names, and otherwise by position.
    """
    assert choices.metadata is not None
    path = Path(choices.metadata)
    cells = _cells(path, choices.encoding)
    heads = {str(title).casefold() for title in cells[0]}
    own = [name for name in choices.labels if name.casefold() not in heads]
    own_names = choices.names if choices.names and choices.names.casefold() not in heads else None
    table = read(replace(choices, metadata=None, names=own_names).labelling(own))

    given = None if table.names is None else list(map(str, table.names.values))
    is_named = own != choices.labels or own_names != choices.names
    has_header = is_named or len(cells) != table.rows.shape[0] or _starts_with_titles(cells)
    has_header = has_header and cells[0, 0] not in (given or ())
    titles = distinct_titles(list(cells[0])) if has_header else numbered(cells.shape[1])
    cells = cells[1:] if has_header else cells
    if choices.names and not own_names:
        key: int | None = find_column(titles, choices.names, Parameter("names"))
    else:
        key = _key(titles, cells, given)
    cells = cells[_order(path, cells, key, given, table.rows.shape[0])]

    wanted = [name for name in choices.labels if name not in own]
    places = [find_column(titles, name, Parameter("label")) for name in wanted]
    if not choices.labels:
        places = [place for place in range(len(titles)) if place != key]
    if not has_header:
        titles = [f"label_{title}" for title in titles] if len(titles) > 1 else ["label"]
    labels = [Column(titles[place], cells[:, place]) for place in places] + table.labels
    if own:  # The first that was named stays the first.
        first = choices.labels[0].casefold()
        labels.sort(key=lambda column: column.name.casefold() != first)
    if key is not None and (given is None or choices.names != own_names):
        title = titles[key] if has_header and not titles[key].startswith("#") else "name"
        table = replace(table, names=Column(title, cells[:, key]))
    return table.labelled(labels)


def _cells(path: Path, encoding: str | None) -> Array:
    """Give every cell as text, the header's among them."""
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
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


def _key(titles: list[str], cells: Array, given: list[str] | None) -> int | None:
    """Find the column that names the rows: one with the input's names, or with distinct ones."""
    if given is not None:
        shared = [len(set(given).intersection(column)) for column in cells.T]
        if 2 * max(shared) > len(set(given)):
            return int(np.argmax(shared))
    roles = find_roles(dict(enumerate(titles)), lambda _: np.empty(0))
    named = [place for place, role in roles.items() if role == ROW_NAMES]
    return next((at for at in [*named, 0] if len(set(cells[:, at])) == len(cells)), None)


def _order(path: Path, cells: Array, key: int | None, given: list[str] | None, n: int) -> Array:
    """Give the metadata's row for each of the input's."""
    if given is not None and key is not None and given != list(map(str, range(n))):
        rows = {name: row for row, name in enumerate(cells[:, key])}
        if list(cells[:, key]) == given:
            return np.arange(n)
        if len(rows) < len(cells):
            raise bad_parameter("metadata", f"{path} gives some rows the same name")
        if missing := [name for name in given if name not in rows]:
            raise bad_parameter("metadata", f"{path} has no row named {missing[0]!r}")
        return np.array([rows[name] for name in given])
    if len(cells) != n:
        fault = f" {path} has {len(cells):,} rows below its header, but the input has {n:,}"
        raise ValueError(Message(Parameter("metadata"), fault))
    return np.arange(n)
