"""Text by its lines: to look at its head, and to name the line of a fault."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from entroscale.io.tables._cells import is_number
from entroscale.io.tables.text._bytes import Opener
from entroscale.io.tables.text._layout import Record

LONGEST_LINE = 1 << 25
# A quote at the start of a word either closes on the same line, or is part of that word.
_OPENING_QUOTE = re.compile(rb'"(?<!\S")(?:[^"\r\n]*+(?:""[^"\r\n]*+)*+"(?!\S)|(\S*))')


@dataclass(frozen=True)
class Text:
    """UTF-8 text that can be read more than once. Its first `n_skipped` lines hold no records."""

    open: Opener
    n_skipped: int = 0

    def lines(self) -> Iterator[str]:
        """Give each line, with its end."""
        with io.TextIOWrapper(self.open(), "utf-8-sig", newline="") as stream:
            for line in iter(partial(stream.readline, LONGEST_LINE), ""):
                if len(line) == LONGEST_LINE:
                    raise ValueError(f"it has a line of over {LONGEST_LINE:,} characters")
                yield line

    def records(self, delimiter: str, strict: bool = False) -> Iterator[Record]:
        """Give each row's fields. A space as the delimiter stands for any run of white space."""
        lines: Iterator[str] = islice(self.lines(), self.n_skipped, None)
        if delimiter == " ":
            lines = (line.strip().replace("\t", " ") for line in lines)
            lines = (requoted(line.encode()).decode() for line in lines)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        line = self.n_skipped + 1
        try:
            for fields in reader:
                last = self.n_skipped + reader.line_num
                if strict and last > line and _swallowed_rows(fields, delimiter):
                    raise ValueError(
                        f"line {line} has a stray quote, which makes one cell of the rows down to "
                        f"line {last}: delete the quote, or double it within quotes"
                    )
                yield Record(line, fields)
                line = last + 1
        except csv.Error as error:
            raise ValueError(
                f"line {line} has a quote that is not closed, or is not text: {error}"
            ) from error


def requoted(content: bytes) -> bytes:
    """Put quotes around the space-separated words that start with a stray one."""
    return _OPENING_QUOTE.sub(
        lambda word: word[0] if word[1] is None else b'"%b"' % word[0].replace(b'"', b'""'), content
    )


def _swallowed_rows(fields: list[str], delimiter: str) -> bool:
    """Tell whether a cell of several lines holds the fields of whole rows, mostly numbers."""
    for cell in fields:
        if n_ends := len(f"{cell}.".splitlines()) - 1:
            parts = [part for line in cell.splitlines() for part in line.split(delimiter)]
            n_numbers = sum(1 for part in parts if is_number(part.strip()))
            n_usual = sum(1 for field in fields if is_number(field))
            is_whole = cell.count(delimiter) >= n_ends * (len(fields) - 1)
            if is_whole and n_numbers >= n_ends * max(n_usual, 1):
                return True
    return False
