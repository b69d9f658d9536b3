"""Delimited text: CSV, TSV and their kin, compressed or not, from a file or standard input."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
from pyarrow import csv as arrow_csv

from entroscale.io._arrow import Cells, is_text
from entroscale.io._bytes import Opener, reopenable
from entroscale.io._cells import is_number, is_number_with, is_plain
from entroscale.io._features import Grid, table_of
from entroscale.io._layout import Layout, Record, find_layout, head_of, usual_width
from entroscale.io._records import grid_of
from entroscale.io._selection import numbered, select
from entroscale.io._table import Choices, Table

LONGEST_LINE = 1 << 25
_DELIMITERS = ",\t;| "
_LINES_SCANNED = 200
_ROWS_SCORED = 10
# A line end in a cell may be a stray quote that swallowed rows.
_UNTIDY = re.compile(rb'[\r\n"]')


@dataclass(frozen=True)
class _Text:
    """Text that can be read more than once."""

    open: Opener
    encoding: str

    def lines(self) -> Iterator[str]:
        with io.TextIOWrapper(self.open(), self.encoding, newline="") as stream:
            for line in iter(partial(stream.readline, LONGEST_LINE), ""):
                if len(line) == LONGEST_LINE:
                    raise ValueError(f"it has a line of over {LONGEST_LINE:,} characters")
                yield line

    def records(self, delimiter: str, strict: bool = True) -> Iterator[Record]:
        lines = self.lines()
        if delimiter == " ":
            lines = (line.strip().replace("\t", " ") for line in lines)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        line = 1
        try:
            for fields in reader:
                yield Record(line, fields)
                line = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(
                f"line {line} has a quote that is not closed, or is not text: {error}"
            ) from error


def read_text(path: Path, choices: Choices) -> Table:
    """Read a table from delimited text."""
    opener = reopenable(path)
    with opener() as stream:
        encoding = choices.encoding or json.detect_encoding(stream.read(4))  # By byte-order mark.
    try:
        text = _Text(opener, encoding)
        delimiter, head = _find_delimiter(text, choices.decimal)
        layout = find_layout(head, choices.header)
        if table := _read_tidy(text, delimiter, layout, choices):
            return table
        return table_of(grid_of(text.records(delimiter), layout), choices)
    except UnicodeError as error:
        raise ValueError(
            f"it is not {encoding} text. If it is text in another encoding, name that, as in "
            "--encoding cp1252 for a file from Excel on Windows"
        ) from error


def _find_delimiter(text: _Text, decimal: str | None) -> tuple[str, list[Record]]:
    """Choose the delimiter that makes the most of the text into a table of numbers."""
    first_lines = islice(
        (line for line in text.lines() if not line.startswith("#")), _LINES_SCANNED
    )
    seen = "".join(line[:200] for line in first_lines)
    absent = "\t" if decimal == "," else ","  # One column needs a delimiter too.
    heads = {
        delimiter: head_of(text.records(delimiter, strict=False))
        for delimiter in _DELIMITERS
        if delimiter in seen or delimiter == absent
    }
    rows = {delimiter: _usual_rows(head) for delimiter, head in heads.items()}
    scores = {delimiter: _digits_in(rows[delimiter], decimal) for delimiter in heads}
    has_rival = any(score for delimiter, score in scores.items() if delimiter != " ")
    spaced = rows.get(" ", [])
    if has_rival and 2 * sum(map(_is_spaced_numbers, spaced)) < len(spaced):
        del scores[" "]  # The spaces are inside cells, as in "Sample 12".
    best = max(scores, key=scores.__getitem__)
    return best, heads[best]


def _usual_rows(head: list[Record]) -> list[list[str]]:
    width = usual_width(head)
    return [fields for _, fields in head if len(fields) == width][-_ROWS_SCORED:]


def _digits_in(rows: list[list[str]], decimal: str | None) -> int:
    numbers = [cell for fields in rows for cell in fields if is_number(cell)]
    if rows and len(rows[0]) == 1 and decimal != ",":  # Then 1,5 is two columns.
        numbers = [cell for cell in numbers if "," not in cell and " " not in cell]
    return sum(map(len, numbers))


def _is_spaced_numbers(fields: list[str]) -> bool:
    may_be_named = len(fields) > 2 and "," in "".join(fields[1:])
    return all(map(is_number, fields[may_be_named:]))


def _read_tidy(text: _Text, delimiter: str, layout: Layout, choices: Choices) -> Table | None:
    """Let Arrow parse on every core. At anything amiss, give way to the careful reading."""
    mark, typed = _plain_columns(layout, choices)
    if not typed:
        return None
    names = numbered(len(layout.header))
    types = {name: pa.float64() if i in typed else pa.string() for i, name in enumerate(names)}
    first_line = layout.sample[0].line
    try:
        with text.open() as stream:
            parsed = arrow_csv.read_csv(
                stream,
                arrow_csv.ReadOptions(
                    skip_rows=first_line - 1,
                    column_names=names,
                    block_size=max(1 << 21, min(len(names) << 12, LONGEST_LINE)),
                    encoding=text.encoding.removesuffix("-sig"),
                ),
                arrow_csv.ParseOptions(delimiter=delimiter),
                arrow_csv.ConvertOptions(column_types=types, null_values=[], decimal_point=mark),
            )
    except pa.ArrowInvalid:
        return None
    if any(map(_is_untidy, parsed.columns)):
        return None

    def locate(row: int) -> str:
        lines = (line for line, fields in text.records(delimiter) if line >= first_line and fields)
        return f"line {next(islice(lines, row, None))}"

    grid = Grid(layout.header, parsed.columns, locate, layout.notes)
    return table_of(grid, replace(choices, decimal=mark))


def _plain_columns(layout: Layout, choices: Choices) -> tuple[str, set[int]]:
    """Give the decimal mark and the features, if the first rows write all their numbers plainly."""
    rows = [fields for _, fields in layout.sample[:_ROWS_SCORED]]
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


def _is_untidy(cells: Cells) -> bool:
    return is_text(cells) and any(_UNTIDY.search(part.buffers()[2] or b"") for part in cells.chunks)
