"""What counts as a number in a cell of text, with either decimal mark."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from entroscale._core.messages import Message, Parameter
from entroscale._core.typing import Array
from entroscale.io.tables._arrow import Cells, may_hold, to_numpy, to_texts

_HEAD_CELLS = 100
# These patterns serve both Python's engine and Arrow's.
_SPACES = " \t\u00a0\u2009\u202f"
_SEPARATORS = {".": ",'’" + _SPACES, ",": ".'’" + _SPACES}
_BOOLEAN = "true|false"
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
is_boolean = re.compile(_BOOLEAN, re.IGNORECASE).fullmatch
is_missing = re.compile(_MISSING, re.IGNORECASE).fullmatch
is_spreadsheet_error = re.compile(_SPREADSHEET_ERROR, re.IGNORECASE).fullmatch

EITHER_MARK = Message("Pass ", Parameter("decimal", ","), " or ", Parameter("decimal", "."))


@dataclass(frozen=True)
class TextColumn:
    """A column of strings that may be numbers. Each pass over it is made once, and if needed."""

    raw: Cells
    _fits: dict[str, Array] = field(default_factory=dict)

    @cached_property
    def cells(self) -> Cells:
        """The cells without outer spaces. A column of True and False becomes one of 1 and 0."""
        from pyarrow import compute

        cells = compute.utf8_trim_whitespace(self.raw)
        first = cells[0].as_py() or ""
        if (is_boolean(first) or is_missing(first)) and _matches(
            cells.drop_null(), f"{_BOOLEAN}|{_MISSING}"
        ).all():
            for word, digit in ("(?i)true", "1"), ("(?i)false", "0"):
                cells = compute.replace_substring_regex(cells, word, digit)
        return cells

    @cached_property
    def head(self) -> list[str]:
        """The first cells, which often settle a question for the whole column."""
        return list(to_texts(self.cells[:_HEAD_CELLS]))

    @cached_property
    def plain_values(self) -> Array | None:
        """The values, if every cell is a finite number as a program writes it."""
        if self.raw.null_count or not all(map(is_plain["."], self.head)):
            return None
        try:
            values = to_numpy(self.cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            return None
        return values if np.isfinite(values).all() else None

    @cached_property
    def kind(self) -> str:
        """One of "numbers", "text" and "empty". A few words do not make numbers text."""
        if any(self.is_all(mark) for mark in ".,"):
            return "numbers"
        is_numeric = _matches(self.cells, "|".join(_NUMBER.values()))
        n_numbers = np.count_nonzero(is_numeric)
        if n_numbers == 0 and not all(map(is_missing, self.head)):
            return "text"
        n_words = (
            len(self.raw) - n_numbers - self.raw.null_count - _matches(self.cells, _MISSING).sum()
        )
        return "text" if n_words > n_numbers else "numbers" if n_numbers else "empty"

    def fits(self, mark: str) -> Array:
        """Tell which cells are numbers with a decimal mark."""
        if mark not in self._fits:
            is_plain_column = mark == "." and self.plain_values is not None
            self._fits[mark] = (
                np.ones(len(self.raw), bool)
                if is_plain_column
                else _matches(self.cells, _NUMBER[mark])
            )
        return self._fits[mark]

    def is_all(self, mark: str) -> bool:
        """Tell whether every cell is a number with a decimal mark."""
        return all(map(is_number_with[mark], self.head)) and bool(self.fits(mark).all())

    def first_misfit(self, mark: str) -> int | None:
        """Give the first row that is not a number."""
        return None if self.fits(mark).all() else int(self.fits(mark).argmin())

    def grouped_cell(self, mark: str) -> str | None:
        """Give a cell with a thousands separator. Every cell must fit `mark`."""
        if mark == "." and self.plain_values is not None:
            return None
        if found := [cell for cell in self.head if not is_plain[mark](cell)]:
            return found[0]
        rows = np.flatnonzero(~_matches(self.cells, _PLAIN[mark]))
        return str(self.cells[rows[0]].as_py()) if rows.size else None

    def values(self, mark: str) -> Array:
        """Give the numbers. Every cell must fit `mark`."""
        from pyarrow import compute

        if mark == "." and self.plain_values is not None:
            return self.plain_values
        cells = self.cells
        changes = dict.fromkeys(_SEPARATORS[mark], "") | {mark: ".", "−": "-"}
        for old, new in changes.items():
            if old != new and may_hold(cells, old):
                cells = compute.replace_substring(cells, old, new)
        return to_numpy(cells.cast(pa.float64()))


def _matches(cells: Cells, pattern: str) -> Array:
    """Tell which cells match as a whole."""
    from pyarrow import compute

    found = compute.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True)
    return to_numpy(compute.and_kleene(found, compute.is_valid(found)))


def decimal_mark(columns: Mapping[str, TextColumn], locate: Callable[[int], str]) -> str:
    """Give the mark that fits the most cells, and refuse to choose where it changes a value."""
    if all(column.plain_values is not None for column in columns.values()):
        return "."
    heads = [cell for column in columns.values() for cell in column.head]
    likely = [mark for mark in ".," if all(map(is_number_with[mark], heads))]
    if len(likely) == 1 and all(column.is_all(likely[0]) for column in columns.values()):
        return likely[0]
    counts = {mark: sum(column.fits(mark).sum() for column in columns.values()) for mark in ".,"}
    if counts["."] != counts[","]:
        return "." if counts["."] > counts[","] else ","
    for name, column in columns.items():
        either = column.fits(".") & column.fits(",") & _matches(column.cells, ".*,.*")
        if either.any():
            row = int(either.argmax())
            doubt = (
                f"{locate(row)}, column {name!r}: the comma in {column.cells[row].as_py()!r} may "
                "be a decimal mark or a thousands separator. "
            )
            raise ValueError(Message(doubt, EITHER_MARK))
    return "."
