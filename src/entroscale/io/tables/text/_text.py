"""Delimited text: CSV, TSV and their kin, compressed or not, from a file or standard input."""

import codecs
import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from entroscale._core.messages import Message, Parameter
from entroscale.io.tables._features import Grid, table_of
from entroscale.io.tables._table import Choices, Table
from entroscale.io.tables.text._body import Body
from entroscale.io.tables.text._bytes import reopenable
from entroscale.io.tables.text._dialect import check_points, find_delimiter, plain_numbers
from entroscale.io.tables.text._layout import find_layout, skip_notes
from entroscale.io.tables.text._lines import Text


def read_text(path: Path, choices: Choices) -> Table:
    """Read a table from delimited text."""
    opener = reopenable(path)
    with opener() as stream:
        encoding = choices.encoding or json.detect_encoding(stream.read(4))  # By byte-order mark.
    try:
        if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            with opener() as stream:
                opener = partial(pa.BufferReader, stream.read().decode(encoding).encode())
        return _table_of(Text(opener), choices)
    except UnicodeError as error:
        complaint = f"it is not {encoding} text. If it is in another encoding, name that, as in "
        example = Message(Parameter("encoding", "cp1252"), " for a file from Excel on Windows")
        raise ValueError(Message(complaint, example)) from error


def _table_of(text: Text, choices: Choices) -> Table:
    delimiter, head = find_delimiter(text, choices.decimal)
    layout = find_layout(head, choices.header)
    if delimiter == ";" and choices.decimal is None:
        check_points(layout)
    mark, plain = plain_numbers(layout, choices)
    body = Body(text, delimiter, layout)
    columns, skipped = body.parse(mark, plain)
    if any(pa.types.is_floating(cells.type) for cells in columns):
        choices = replace(choices, decimal=mark)
    grid = Grid(layout.header, columns, body.locate, layout.notes + skip_notes(skipped))
    return table_of(grid, choices)
