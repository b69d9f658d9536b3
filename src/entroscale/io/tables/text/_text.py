"""Delimited text: CSV, TSV and their kin, compressed or not, from a file or standard input."""

import codecs
import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from entroscale._core.messages import Message, Parameter
from entroscale.io.tables._choices import Choices
from entroscale.io.tables._features import Grid, table_of
from entroscale.io.tables._selection import select
from entroscale.io.tables._table import Table
from entroscale.io.tables.text._body import Body
from entroscale.io.tables.text._bytes import reopenable
from entroscale.io.tables.text._dialect import check_points, find_delimiter, plain_numbers
from entroscale.io.tables.text._layout import find_layout, skip_notes
from entroscale.io.tables.text._lines import Text, requoted
from entroscale.io.tables.text._preamble import below_preamble
from entroscale.io.tables.text._vectors import with_vectors
from entroscale.io.tables.text._word_vectors import word_vectors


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
    if not choices.header and choices.decimal != "," and (words := word_vectors(text)):
        return table_of(words, choices)
    text = below_preamble(text, choices.decimal)
    delimiter, head = find_delimiter(text, choices.decimal)
    if delimiter == " ":
        text = _without_stray_quotes(text)
    layout = find_layout(head, choices.header, choices.categories is not None)
    if delimiter == ";" and choices.decimal is None:
        check_points(layout)
    mark, plain = plain_numbers(layout, choices)
    body = Body(text, delimiter, layout)
    columns, skipped, is_filled = body.parse(mark, plain, choices.gaps)
    if any(pa.types.is_floating(cells.type) for cells in columns):
        choices = replace(choices, decimal=mark)
    candidates = select(layout.header, choices).candidates
    columns = with_vectors(columns, layout.header, candidates, body.locate)
    notes = layout.notes + skip_notes(skipped)
    if text.n_skipped:
        notes.insert(0, f"skipped the {text.n_skipped:,} marked line(s) at the top")
    grid = Grid(layout.header, columns, body.locate, notes)
    if is_filled is not None:
        n_empty_last = int(is_filled[::-1].argmax())
        grid = replace(grid, row_numbers=np.flatnonzero(is_filled), n_empty_last=n_empty_last)
    return table_of(grid, choices)


def _without_stray_quotes(text: Text) -> Text:
    with text.open() as stream:
        if not any(b'"' in part for part in iter(partial(stream.read, 1 << 20), b"")):
            return text
        stream.seek(0)
        content = stream.read().removeprefix(codecs.BOM_UTF8)
    return replace(text, open=partial(pa.BufferReader, requoted(content)))
