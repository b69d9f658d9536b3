"""What counts as a number in a cell of text, with either decimal mark."""

import re
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa

from entroscale._core.messages import Message, Parameter
from entroscale._core.typing import Array
from entroscale.io.tables._arrow import Cells, may_hold, to_numpy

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


class TextColumn:
    """A column of strings that may be numbers.

    Attributes:
        cells: The cells without outer spaces. A column of True and False is one of 1 and 0.
        fits: For each decimal mark, which cells are numbers with it.
        kind: One of "numbers", "text" and "empty". A few words do not make numbers text.
    """

    def __init__(self, raw: Cells) -> None:
        from pyarrow import compute

        self.cells = cells = _booleans_as_digits(compute.utf8_trim_whitespace(raw))
        self.fits = {".": _matches(cells, _NUMBER["."])}
        has_marks = may_hold(cells, ".,")
        self.fits[","] = _matches(cells, _NUMBER[","]) if has_marks else self.fits["."]
        n_numbers = np.count_nonzero(self.fits["."] | self.fits[","])
        n_words = len(cells) - n_numbers - cells.null_count
        if n_words:
            n_words -= np.count_nonzero(_matches(cells, _MISSING))
        self.kind = "text" if n_words > n_numbers else "numbers" if n_numbers else "empty"

    def grouped_cell(self, mark: str) -> str | None:
        """Give a cell with a thousands separator. Every cell must fit `mark`."""
        if not may_hold(self.cells, _SEPARATORS[mark]):
            return None
        rows = np.flatnonzero(~_matches(self.cells, _PLAIN[mark]))
        return str(self.cells[rows[0]].as_py()) if rows.size else None

    def numbers(self, mark: str) -> Cells:
        """Give the numbers. Every cell must fit `mark`."""
        from pyarrow import compute

        cells = self.cells
        for old, new in (dict.fromkeys(_SEPARATORS[mark], "") | {mark: ".", "−": "-"}).items():
            if old != new and may_hold(cells, old):
                cells = compute.replace_substring(cells, old, new)
        return cells.cast(pa.float64())


def decimal_mark(columns: Mapping[str, TextColumn], locate: Callable[[int], str]) -> str:
    """Give the mark that fits the most cells, and refuse to choose where it changes a value."""
    counts = {mark: sum(column.fits[mark].sum() for column in columns.values()) for mark in ".,"}
    if counts["."] != counts[","]:
        return "." if counts["."] > counts[","] else ","
    for name, column in columns.items():
        either = column.fits["."] & column.fits[","] & _matches(column.cells, ".*,.*")
        if either.any():
            row = int(either.argmax())
            doubt = (
                f"{locate(row)}, column {name!r}: the comma in {column.cells[row].as_py()!r} may "
                "be a decimal mark or a thousands separator. "
            )
            raise ValueError(Message(doubt, EITHER_MARK))
    return "."


def _booleans_as_digits(cells: Cells) -> Cells:
    from pyarrow import compute

    first, n_filled = cells[0].as_py() or "", len(cells) - cells.null_count
    may_be = is_boolean(first) or is_missing(first)
    if may_be and _matches(cells, f"{_BOOLEAN}|{_MISSING}").sum() == n_filled:
        for word, digit in ("(?i)true", "1"), ("(?i)false", "0"):
            cells = compute.replace_substring_regex(cells, word, digit)
    return cells


def _matches(cells: Cells, pattern: str) -> Array:
    """Tell which cells match as a whole."""
    from pyarrow import compute

    found = compute.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True)
    return to_numpy(compute.and_kleene(found, compute.is_valid(found)))
