"""The rows below the header, parsed by Arrow on every core."""

import re
from codecs import BOM_UTF8
from collections import Counter
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from entroscale._core.typing import Array
from entroscale.io.tables._arrow import Cells, from_numpy, is_text, may_hold, to_numpy
from entroscale.io.tables._cells import GAPS
from entroscale.io.tables._selection import numbered
from entroscale.io.tables.text._layout import Layout, data_records, is_skipped
from entroscale.io.tables.text._lines import LONGEST_LINE, Text

_QUOTED = rb'"[^"]*(?:""[^"]*)*"'
_SPACED_FIELD = re.compile(_QUOTED + rb"(?!\S)|\S+")
_AS_SPACES = bytes.maketrans(b"\t\v\f\r", b"   \n")
_BYTES_SAMPLED = 1 << 16


class Parsed(NamedTuple):
    """The columns, a count of the rows skipped, and which rows are filled if any are empty."""

    columns: list[Cells]
    skipped: Counter[str]
    is_filled: Array | None


@dataclass(frozen=True)
class Body:
    """The rows of a text whose delimiter and layout are settled."""

    text: Text
    delimiter: str
    layout: Layout

    def parse(self, mark: str, plain: set[int], gaps: bool = False) -> Parsed:
        """Give the columns.

        Those of `plain` come as numbers, with a null for `NA` and the like if `gaps` is set. If a
        cell of theirs is anything else, all come as text, which shows what the cell is.
        """
        width = len(self.layout.header)
        skipped: Counter[str] = Counter()
        misfits: list[list[str]] = []

        def skip_misfit(row: Any) -> str:
            misfits.append(fields := row.text.strip(" ").split(self.delimiter))
            is_one_line = "\n" not in row.text and "\r" not in row.text
            return "skip" if is_one_line and is_skipped(fields, width, Counter()) else "error"

        types = {
            name: pa.float64() if i in plain else pa.string()
            for i, name in enumerate(numbered(width))
        }
        block_size = max(1 << 20, min(width << 12, LONGEST_LINE))
        try:
            with self._open(trusts_head=bool(plain)) as stream:
                table = csv.read_csv(
                    stream,
                    csv.ReadOptions(column_names=list(types), block_size=block_size),
                    csv.ParseOptions(
                        delimiter=self.delimiter,
                        newlines_in_values=not plain,
                        invalid_row_handler=skip_misfit,
                    ),
                    csv.ConvertOptions(
                        column_types=types, null_values=GAPS if gaps else [""], decimal_point=mark
                    ),
                )
        except pa.ArrowInvalid as error:
            if plain:
                return self.parse(mark, set())
            self._check_lines()
            raise ValueError(f"it is not a table of delimited text: {error}") from error
        if any(is_text(cells) and may_hold(cells, "\r\n") for cells in table.columns):
            self._check_lines()  # Arrow lets a stray quote swallow rows.
        for fields in misfits:  # They are counted here, because Arrow's threads would race.
            is_skipped(fields, width, skipped)
        kept, is_filled = _without_skipped_rows(table, skipped)
        if gaps and plain and is_filled is not None:  # A row of NA would have passed for empty.
            return self.parse(mark, plain)
        return Parsed(kept.columns, skipped, is_filled)

    def locate(self, row: int) -> str:
        """Say on which line a row of data starts."""
        records = data_records(self.text.records(self.delimiter), self.layout, Counter())
        return f"line {next(islice(records, row, None)).line}"

    def _open(self, trusts_head: bool) -> Any:
        """Open the text at its first row, without the padding that Arrow would take for cells."""
        above = islice(self.text.lines(), max(self.layout.first_line - 1, self.text.n_skipped))
        start, stream = sum(len(line.encode()) for line in above), self.text.open()
        start += len(BOM_UTF8) if stream.read(len(BOM_UTF8)) == BOM_UTF8 else 0
        stream.seek(start)
        first_lines = b"\n".join(stream.read(_BYTES_SAMPLED).splitlines()).rstrip()
        stream.seek(start)
        if trusts_head and _unpadded(first_lines, self.delimiter) == first_lines:
            return stream
        with stream:
            return pa.BufferReader(_unpadded(stream.read(), self.delimiter))

    def _check_lines(self) -> None:
        """Refuse the first line that has a stray quote or the wrong number of fields."""
        width, records = len(self.layout.header), self.text.records(self.delimiter, strict=True)
        for line, fields in data_records(records, self.layout, Counter()):
            if len(fields) != width:
                raise ValueError(
                    f"line {line} has {len(fields)} field(s), but the table has {width} columns: "
                    f"{', '.join(fields)[:60]!r}. Mend the line or delete it"
                )


def _unpadded(content: bytes, delimiter: str) -> bytes:
    """Take out the spaces that align columns, or that stand before an opening quote."""
    if delimiter == " " and b'"' not in content:
        codes = np.frombuffer(content.translate(_AS_SPACES) + b"\n", np.uint8)
        is_space = codes == ord(" ")
        is_padding = is_space[:-1] & (is_space[1:] | (codes[1:] == ord("\n")))
        kept = codes[:-1][~is_padding]
        # An indent becomes an empty line, which Arrow passes over.
        kept[1:][(kept[1:] == ord(" ")) & (kept[:-1] == ord("\n"))] = ord("\n")
        return bytes(kept.data).removeprefix(b" ")
    if delimiter == " ":
        return b"\n".join(
            b" ".join(_SPACED_FIELD.findall(line) if b'"' in line else line.split())
            for line in content.splitlines()
        )
    if b' "' not in content:
        return content
    return re.sub(rb"(?<![^%b\r\n]) *(%b)" % (delimiter.encode(), _QUOTED), rb"\1", content)


def _without_skipped_rows(table: pa.Table, skipped: Counter[str]) -> tuple[pa.Table, Array | None]:
    """Take out the comments and the empty rows that are as wide as the table."""
    if not is_text(table[0]) and not table[0].null_count:
        return table, None
    from pyarrow import compute

    if is_text(table[0]):
        doubted = compute.match_substring_regex(table[0], r"^\s*(#|$)")
    else:  # A comment is no number, so only a row with no numbers at all can be skipped.
        numbers = (cells.is_null() for cells in table.columns if not is_text(cells))
        doubted = reduce(compute.and_, numbers)
    if not (rows := np.flatnonzero(to_numpy(doubted))).size:
        return table, None
    is_kept, is_empty = np.ones(len(table), bool), np.zeros(len(table), bool)
    columns = (cells.to_pylist() for cells in table.filter(doubted).columns)
    for row, values in zip(rows, zip(*columns, strict=True), strict=True):
        fields = ["" if value is None else str(value).lstrip(" ") for value in values]
        is_kept[row] = not is_skipped(fields, len(fields), skipped)
        is_empty[row] = not any(map(str.strip, fields))
    is_filled = is_kept[is_kept | is_empty] if is_empty.any() else None
    return table.filter(from_numpy(is_kept)), is_filled
