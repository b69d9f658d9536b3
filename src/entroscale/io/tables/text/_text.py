"""Delimited text: CSV, TSV and their kin, compressed or not, from a file or standard input."""

import json
from itertools import islice
from pathlib import Path

from entroscale.io.tables._features import table_of
from entroscale.io.tables._table import Choices, Table
from entroscale.io.tables.text._bytes import reopenable
from entroscale.io.tables.text._cells import is_number, is_number_with
from entroscale.io.tables.text._layout import Layout, Record, find_layout, head_of, usual_width
from entroscale.io.tables.text._lines import Text
from entroscale.io.tables.text._records import grid_of
from entroscale.io.tables.text._tidy import read_tidy

_DELIMITERS = ",\t;| "
_LINES_SCANNED = 200
_ROWS_SCORED = 10


def read_text(path: Path, choices: Choices) -> Table:
    """Read a table from delimited text."""
    opener = reopenable(path)
    with opener() as stream:
        encoding = choices.encoding or json.detect_encoding(stream.read(4))  # By byte-order mark.
    try:
        text = Text(opener, encoding)
        delimiter, head = _find_delimiter(text, choices.decimal)
        layout = find_layout(head, choices.header)
        if delimiter == ";" and choices.decimal is None:
            _check_points(layout)
        if table := read_tidy(text, delimiter, layout, choices):
            return table
        return table_of(grid_of(text.records(delimiter), layout), choices)
    except UnicodeError as error:
        raise ValueError(
            f"it is not {encoding} text. If it is text in another encoding, name that, as in "
            "--encoding cp1252 for a file from Excel on Windows"
        ) from error


def _find_delimiter(text: Text, decimal: str | None) -> tuple[str, list[Record]]:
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


def _check_points(layout: Layout) -> None:
    """Semicolons mostly come from lands where 1.234 is a thousand and more, so do not guess."""
    numbers = [(line, cell) for line, fields in layout.sample for cell in fields if is_number(cell)]
    if all("," not in cell and is_number_with[","](cell) for _, cell in numbers):
        for line, cell in numbers:
            if "." in cell:
                raise ValueError(
                    f"line {line}: the point in {cell!r} may be a decimal mark or a thousands "
                    "separator. Pass --decimal . or --decimal ,"
                )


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
