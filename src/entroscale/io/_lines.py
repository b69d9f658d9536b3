"""Text as lines and as records, decoded and split by Python's own library."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from entroscale.io._bytes import Opener
from entroscale.io._layout import Record

LONGEST_LINE = 1 << 25


@dataclass(frozen=True)
class Text:
    """Text that can be read more than once."""

    open: Opener
    encoding: str

    def lines(self) -> Iterator[str]:
        """Give each line, with its end."""
        with io.TextIOWrapper(self.open(), self.encoding, newline="") as stream:
            for line in iter(partial(stream.readline, LONGEST_LINE), ""):
                if len(line) == LONGEST_LINE:
                    raise ValueError(f"it has a line of over {LONGEST_LINE:,} characters")
                yield line

    def records(self, delimiter: str, strict: bool = True) -> Iterator[Record]:
        """Give each row's fields. A space as the delimiter stands for any run of white space."""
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
