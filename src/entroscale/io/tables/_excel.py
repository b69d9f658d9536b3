"""Tables from Excel workbooks, whose sheets have the titles and gaps that text files have."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np

from entroscale._core.extras import needs_extra
from entroscale._core.messages import Message, Parameter
from entroscale._core.warnings import warn_caller
from entroscale.io.tables._arrow import from_texts
from entroscale.io.tables._cells import is_number_with
from entroscale.io.tables._choices import Choices
from entroscale.io.tables._features import Grid, table_of
from entroscale.io.tables._selection import find_column, select
from entroscale.io.tables._table import Table
from entroscale.io.tables.text._bytes import check_unpacked_size
from entroscale.io.tables.text._layout import (
    Record,
    data_records,
    find_layout,
    head_of,
    skip_notes,
    usual_width,
)
from entroscale.io.tables.text._vectors import with_vectors

with needs_extra("interop"):
    import openpyxl

_LAST_ROW = 1 << 20


class _Stored(str):
    """A number that the sheet stores as one, so that no decimal mark applies to it."""

    __slots__ = ()


def read_excel(path: Path, choices: Choices) -> Table:
    """Read the values of one sheet. Rows are called lines, as they are for text."""
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        check_unpacked_size(unpacked, path.stat().st_size)
        with (
            path.open("rb") as stream,  # Given a name, openpyxl would judge by its suffix.
            closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as workbook,
        ):
            records = _sheet_records(workbook, choices.part)
    except (IndexError, KeyError, ParseError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"it is damaged, or is not an Excel workbook: {error}") from error
    # A sheet has no row lengths of its own, and its table may start in any column.
    start = min((next(i for i, cell in enumerate(row) if cell) for _, row in records), default=0)
    stop = max((len(row) for _, row in records), default=0)
    check_unpacked_size(8 * len(records) * stop, path.stat().st_size)
    records = [Record(line, row[start:] + [""] * (stop - len(row))) for line, row in records]
    layout = find_layout(head_of(records), choices.header, choices.categories is not None)
    skipped: Counter[str] = Counter()
    lines, rows = zip(*data_records(records, layout, skipped), strict=True)
    texts: list[Sequence[str]] = list(zip(*rows, strict=True))
    candidates = select(layout.header, choices).candidates
    if choices.decimal == "," or any(_has_decimal_comma(texts[i]) for i in candidates):
        for i in candidates:
            texts[i] = [_markless(cell) if isinstance(cell, _Stored) else cell for cell in texts[i]]

    def locate(row: int) -> str:
        return f"line {lines[row]}"

    columns = with_vectors(list(map(from_texts, texts)), layout.header, candidates, locate)
    grid = Grid(layout.header, columns, locate, layout.notes + skip_notes(skipped))
    return table_of(replace(grid, row_numbers=np.subtract(lines, layout.first_line)), choices)


def _has_decimal_comma(cells: Sequence[str]) -> bool:
    return any(
        "," in cell and is_number_with[","](cell) and not is_number_with["."](cell)
        for cell in cells
    )


def _markless(number: str) -> str:
    """Write 1.234 as 1234e-3, which either decimal mark reads alike."""
    is_negative, digits, exponent = Decimal(number).as_tuple()
    return f"{'-' * is_negative}{''.join(map(str, digits))}e{exponent}"


def _text(value: Any) -> str:
    if isinstance(value, float):
        return _Stored(value)
    return "" if value is None else str(value).strip()


def _sheet_records(workbook: Any, name: str | None) -> list[Record]:
    """Read the named sheet, or else the first visible one that holds numbers."""
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    titles = list(sheets)
    shown = [title for title in titles if sheets[title].sheet_state == "visible"] or titles
    if name is not None:
        chosen = titles[find_column(titles, name, Parameter("part"), "sheet")]
    elif len(shown) == 1:
        chosen = shown[0]
    else:
        with_numbers = (title for title in shown if usual_width(head_of(_records(sheets[title]))))
        chosen = next(with_numbers, shown[0])
        others = ", ".join(title for title in titles if title != chosen)
        advice = Message(Parameter("part"), f" picks another: {others}")
        warn_caller(Message(f"read the sheet {chosen!r}. ", advice), UserWarning)
    return list(_records(sheets[chosen]))


def _records(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # What a sheet says of its own size is often wrong.
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if line > _LAST_ROW:
            raise ValueError(f"it claims more than the {_LAST_ROW:,} rows that a sheet can have")
        fields = list(map(_text, values))
        while fields and not fields[-1]:
            fields.pop()
        if fields:
            yield Record(line, fields)
