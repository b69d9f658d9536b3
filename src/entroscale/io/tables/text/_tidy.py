"""The quick way from text to columns. At anything amiss it gives way to the careful one."""

from collections import Counter
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from entroscale.io.tables._arrow import Cells, from_numpy, is_text, text_bytes, to_numpy
from entroscale.io.tables._features import Grid, table_of
from entroscale.io.tables._selection import numbered, select
from entroscale.io.tables._table import Choices, Table
from entroscale.io.tables.text._cells import TextColumn, is_number, is_number_with, is_plain
from entroscale.io.tables.text._layout import Layout, is_blank, is_comment
from entroscale.io.tables.text._lines import LONGEST_LINE, Text
from entroscale.io.tables.text._records import COMMENTS, EMPTY_ROWS, data_records, skip_notes

_ROWS_SAMPLED = 10


def read_tidy(text: Text, delimiter: str, layout: Layout, choices: Choices) -> Table | None:
    """Split the lines in compiled code, and parse there the numbers that are written plainly."""
    mark, typed = _plain_columns(layout, choices)
    skipped: Counter[str] = Counter()
    next(data_records(text.records(delimiter), layout, skipped))  # Counts those above the first.
    columns = _parse(text, delimiter, layout, mark, typed, skipped) if typed else None
    if columns is not None:
        choices = replace(choices, decimal=mark)
    elif delimiter != " ":
        columns = _parse(text, delimiter, layout, mark, set(), skipped)
        if columns is not None and b"#" in text_bytes(columns[0]):  # It may start a comment.
            return None
    elif typed and mark == ".":
        columns, choices = _parse_aligned(text, layout, typed), replace(choices, decimal=mark)
    if columns is None or any(map(_is_untidy, columns)):
        return None
    n_rows, columns = len(columns[0]), _without_empty_rows(columns)
    skipped[EMPTY_ROWS] += n_rows - len(columns[0])
    if any(cells.null_count for cells in columns):
        return None

    def locate(row: int) -> str:
        records = data_records(text.records(delimiter), layout, Counter())
        return f"line {next(islice(records, row, None)).line}"

    grid = Grid(layout.header, columns, locate, layout.notes + skip_notes(skipped))
    return table_of(grid, choices)


def _plain_columns(layout: Layout, choices: Choices) -> tuple[str, set[int]]:
    """Give the decimal mark and the features, if the first rows write all their numbers plainly."""
    rows = [fields for _, fields in layout.sample[:_ROWS_SAMPLED]]
    candidates = select(layout.header, choices).candidates
    if any(len(fields) != len(layout.header) for fields in rows):
        return ".", set()
    numbers = {i: [row[i] for row in rows if is_number(row[i])] for i in candidates}
    cells = list(chain.from_iterable(numbers.values()))
    has_commas = any("," in cell and not is_number_with["."](cell) for cell in cells)
    mark = choices.decimal or ("," if has_commas else ".")
    if not all(map(is_plain[mark], cells)):
        return mark, set()
    return mark, {i for i in candidates if len(numbers[i]) == len(rows)}


def _parse(
    text: Text, delimiter: str, layout: Layout, mark: str, typed: set[int], skipped: Counter[str]
) -> list[Cells] | None:
    """Let Arrow parse on every core."""
    names, comments = numbered(len(layout.header)), []
    types = {name: pa.float64() if i in typed else pa.string() for i, name in enumerate(names)}

    def judge_misfit(row: Any) -> str:
        fields = row.text.strip(" ").split(delimiter)
        if fields[0].startswith("#") and is_comment(fields, len(names)) and "\n" not in row.text:
            comments.append(row.text)
            return "skip"
        return "skip" if is_blank(fields) else "error"

    try:
        with text.open() as stream:
            parsed = csv.read_csv(
                stream,
                csv.ReadOptions(
                    skip_rows=layout.sample[0].line - 1,
                    column_names=names,
                    block_size=max(1 << 20, min(len(names) << 12, LONGEST_LINE)),
                    encoding=text.encoding.removesuffix("-sig"),
                ),
                csv.ParseOptions(delimiter=delimiter, invalid_row_handler=judge_misfit),
                csv.ConvertOptions(column_types=types, null_values=[""], decimal_point=mark),
            )
    except pa.ArrowInvalid:
        return None
    skipped[COMMENTS] += len(comments)
    return list(parsed.columns)


def _parse_aligned(text: Text, layout: Layout, typed: set[int]) -> list[Cells] | None:
    """Let NumPy parse columns padded with spaces, which Arrow cannot."""
    names = numbered(len(layout.header))
    dtype = np.dtype([(name, float if i in typed else object) for i, name in enumerate(names)])
    try:
        with text.stream() as stream:
            lines = islice(stream, layout.sample[0].line - 1, None)
            records = np.loadtxt(lines, dtype, comments=None, quotechar='"', ndmin=1)
    except ValueError:
        return None
    return [pa.chunked_array([from_numpy(records[name])]) for name in names]


def _is_untidy(cells: Cells) -> bool:
    """A line end in a cell may come of a stray quote that swallowed rows."""
    content = text_bytes(cells) if is_text(cells) else b""
    return b"\n" in content or b"\r" in content or b'"' in content


def _without_empty_rows(columns: list[Cells]) -> list[Cells]:
    if not all(cells.null_count for cells in columns if not is_text(cells)):
        return columns
    is_empty = np.ones(len(columns[0]), bool)
    for cells in columns:
        is_empty &= TextColumn(cells).matches("") if is_text(cells) else to_numpy(cells.is_null())
        if not is_empty.any():
            return columns
    kept = from_numpy(~is_empty)
    return [cells.filter(kept) for cells in columns]
