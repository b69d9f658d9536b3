"""What counts as a number in a cell of text, with either decimal mark."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from entroscale._typing import Array
from entroscale.io._arrow import Cells, to_numpy

# These patterns serve both Python's engine and Arrow's.
_SPACES = " \t\u00a0\u2009\u202f"
_SEPARATORS = {".": ",'’" + _SPACES, ",": ".'’" + _SPACES}
_SPREADSHEET_ERROR = r"#[^\s#]+[!?]|#n/a"
_MISSING = (
    rf"|[-+]?(?:nan|inf|infinity)|n/?a|n\.a\.|<na>|null|none|missing|[-–—.?]+|{_SPREADSHEET_ERROR}"
)


def _number_pattern(mark: str, grouped: bool) -> str:
    whole = "[0-9]+"
    if grouped:
        whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_SEPARATORS[mark]}][0-9]{{3}})+)"
    return f"[-+−]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


_PLAIN = {mark: _number_pattern(mark, grouped=False) for mark in ".,"}
_NUMBER = {mark: _number_pattern(mark, grouped=True) for mark in ".,"}

is_plain = {mark: re.compile(pattern).fullmatch for mark, pattern in _PLAIN.items()}
"""For each decimal mark, the test for a number with no thousands separators."""
is_number_with = {mark: re.compile(pattern).fullmatch for mark, pattern in _NUMBER.items()}
is_number = re.compile("|".join(_NUMBER.values())).fullmatch
is_missing = re.compile(_MISSING, re.IGNORECASE).fullmatch
is_spreadsheet_error = re.compile(_SPREADSHEET_ERROR, re.IGNORECASE).fullmatch


@dataclass(frozen=True)
class TextColumn:
    """A column of strings that may be numbers."""

    raw: Cells

    @cached_property
    def cells(self) -> Cells:
        from pyarrow import compute

        return compute.utf8_trim_whitespace(self.raw)

    @cached_property
    def plain_values(self) -> Array | None:
        """The values, if every cell is a finite number as a program writes it."""
        try:
            values = None if self.raw.null_count else to_numpy(self.cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            return None
        return values if values is not None and np.isfinite(values).all() else None

    @cached_property
    def fits(self) -> dict[str, Array]:
        """For each decimal mark, which cells are numbers with it."""
        return {mark: self.matches(pattern) for mark, pattern in _NUMBER.items()}

    @cached_property
    def kind(self) -> str:
        """One of "numbers", "text" and "empty". A few words do not make numbers text."""
        if self.plain_values is not None:
            return "numbers"
        n_numbers = np.count_nonzero(self.fits["."] | self.fits[","])
        n_words = len(self.raw) - n_numbers - self.raw.null_count - self.matches(_MISSING).sum()
        return "text" if n_words > n_numbers else "numbers" if n_numbers else "empty"

    def matches(self, pattern: str) -> Array:
        """Tell which cells match as a whole."""
        from pyarrow import compute

        found = compute.match_substring_regex(self.cells, f"^(?:{pattern})$", ignore_case=True)
        return to_numpy(compute.and_kleene(found, compute.is_valid(found)))

    def first_misfit(self, mark: str) -> int | None:
        """Give the first row that is not a number."""
        if mark == "." and self.plain_values is not None:
            return None
        return None if self.fits[mark].all() else int(self.fits[mark].argmin())

    def first_grouped(self, mark: str) -> int | None:
        """Give the first row whose number has a thousands separator."""
        if mark == "." and self.plain_values is not None:
            return None
        rows = np.flatnonzero(self.fits[mark] & ~self.matches(_PLAIN[mark]))
        return int(rows[0]) if rows.size else None

    def values(self, mark: str) -> Array:
        """Give the numbers. Every cell must fit `mark`."""
        from pyarrow import compute

        if mark == "." and self.plain_values is not None:
            return self.plain_values
        cells = compute.replace_substring_regex(self.cells, f"[{_SEPARATORS[mark]}]", "")
        cells = compute.replace_substring(compute.replace_substring(cells, ",", "."), "−", "-")
        return to_numpy(cells.cast(pa.float64()))


def decimal_mark(columns: Mapping[str, TextColumn], locate: Callable[[int], str]) -> str:
    """Give the mark that fits the most cells, and refuse to choose where it changes a value."""
    if all(column.plain_values is not None for column in columns.values()):
        return "."
    counts = {mark: sum(column.fits[mark].sum() for column in columns.values()) for mark in ".,"}
    if counts["."] != counts[","]:
        return "." if counts["."] > counts[","] else ","
    for name, column in columns.items():
        either = column.fits["."] & column.fits[","] & column.matches(".*,.*")
        if either.any():
            row = int(either.argmax())
            raise ValueError(
                f"{locate(row)}, column {name!r}: the comma in {column.cells[row].as_py()!r} may "
                "be a decimal mark or a thousands separator. Pass --decimal , or --decimal ."
            )
    return "."
