"""What counts as a number in a cell of text, with either decimal mark."""

import re
from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa

from entroscale._core.messages import Message, Parameter
from entroscale._core.typing import Array
from entroscale.io.tables._arrow import Cells, from_numpy, may_hold, to_numpy

# These patterns serve both Python's engine and Arrow's.
_SPACES = " \t\u00a0\u2009\u202f"
_SEPARATORS = {".": ",'’" + _SPACES, ",": ".'’" + _SPACES}
BOOLEAN = "true|false"
_SPREADSHEET_ERROR = r"#[^\s#]+[!?]|#n/a"
_MISSING = (
    rf"|[-+]?(?:nan|inf|infinity)|n/?a|n\.a\.|<na>|null|none|missing|[-–—.?]+|{_SPREADSHEET_ERROR}"
)
GAPS = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "?"]
"""The usual spellings of a gap. A dash may mean 0, and other errors of a spreadsheet a fault."""
_GAP = r"|[-+]?nan|n/?a|n\.a\.|<na>|null|none|missing|[.?]|#n/a"
_CENSORED = (
    r"n\.?/?d\.?|b\.?d\.?l?\.?|(?:<|below )? ?l?lo[dq]|not detected|undetermined|trace|[<>≤≥].*"
)
_CURRENCY = "[A-Z]{0,2}[$]|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|CAD|AUD|JPY|CNY|INR"
_UNIT = (
    "[%‰°]|°[CF]|[kmµμnc]?[gmsL]|m[lM]|lbs?|oz|ft|min|h|k?Hz|k?[WV]|[kKMG]B|mmHg|bpm|pp[mb]|mph|"
    f"k?cal|[hkM]?Pa|dB|kWh|{_CURRENCY}| [a-zµμ°][^ ]{{0,7}}"
)
_DIGITS = rf"\d[\d.,]*|\d{{1,3}}(?:['’{_SPACES}]\d{{3}})+(?:[.,]\d+)?"
_DRESSED = re.compile(
    rf"(?P<before>[<>≤≥~(]?=? ?(?:{_CURRENCY})?) ?[-+−]?(?P<digits>{_DIGITS})"
    rf"(?P<after> ?(?:{_UNIT}|(?P<multiple>[kKMB]))?\)?)"
)
# A spreadsheet writes a debt as -$5, ($5) or $(5).
_DEBTS = (
    rf"^[-−] ?({_CURRENCY}) ?(.*)$",
    rf"^\( ?({_CURRENCY}) ?(.*)\)$",
    rf"^({_CURRENCY}) *\((.*)\)$",
)
_is_currency = re.compile(_CURRENCY).fullmatch
_is_band = re.compile(r"\D?\d[\d.,]*\w{0,2} ?(?:[-–]|to) ?\D?\d[\d.,]* ?\D*").fullmatch
_CELLS_SAMPLED = 200


def _number_pattern(mark: str, grouped: bool) -> str:
    whole = "[0-9]+"
    if grouped:
        whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_SEPARATORS[mark]}][0-9]{{3}})+)"
    return f"[-+−]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


_PLAIN = {mark: _number_pattern(mark, grouped=False) for mark in ".,"}
_NUMBER = {mark: _number_pattern(mark, grouped=True) for mark in ".,"}
NUMBER = "|".join(_NUMBER.values())

is_plain = {mark: re.compile(pattern).fullmatch for mark, pattern in _PLAIN.items()}
"""For each decimal mark, the test for a number with no thousands separators."""
is_number_with = {mark: re.compile(pattern).fullmatch for mark, pattern in _NUMBER.items()}
is_number = re.compile(NUMBER).fullmatch
is_boolean = re.compile(BOOLEAN, re.IGNORECASE).fullmatch
is_missing = re.compile(_MISSING, re.IGNORECASE).fullmatch
is_spreadsheet_error = re.compile(_SPREADSHEET_ERROR, re.IGNORECASE).fullmatch

EITHER_MARK = Message("Pass ", Parameter("decimal", ","), " or ", Parameter("decimal", "."))


class TextColumn:
    """A column of strings that may be numbers.

    Attributes:
        cells: The cells without outer spaces, and without a `unit` that they share. A column of
            True and False is one of 1 and 0.
        kind: One of "numbers", "text" and "empty". Numbers are not made text by a few words, by a
            few words repeated, or by their units.
    """

    def __init__(self, raw: Cells) -> None:
        from pyarrow import compute

        self.unit = ""
        self._take(_booleans_as_digits(compute.utf8_trim_whitespace(raw)))
        is_number = self.fits(".") if self.fits(".").all() else self.fits(".") | self.fits(",")
        is_word = ~is_number
        if is_word.any():
            is_word &= to_numpy(self.cells.is_valid()) & ~_matches(self.cells, _MISSING)
        n_numbers, n_words = np.count_nonzero(is_number), np.count_nonzero(is_word)
        self.kind = "numbers" if n_numbers or n_words else "empty"
        if n_words > n_numbers and not self._is_measurement(is_number, is_word):
            self.kind = "text"

    def _take(self, cells: Cells) -> None:
        self.cells, self._fits, self._numbers = cells, dict[str, Array](), dict[str, Cells]()

    def fits(self, mark: str) -> Array:
        """Tell the cells that are numbers with a decimal mark."""
        if mark not in self._fits:
            is_moot = mark == "," and not may_hold(self.cells, ".,")
            self._fits[mark] = self.fits(".") if is_moot else _matches(self.cells, _NUMBER[mark])
        return self._fits[mark]

    def own_mark(self) -> str:
        """Give the decimal mark that fits the most cells."""
        if self.fits(".").all():
            return "."
        return max(".,", key=lambda mark: np.count_nonzero(self.fits(mark)))

    def _is_measurement(self, is_number: Array, is_word: Array) -> bool:
        """Tell numbers that are mostly censored or dressed. A unit that all share is taken off."""
        from pyarrow import compute

        words = self.cells.filter(from_numpy(is_word))
        sample = _signed(words[:_CELLS_SAMPLED]).to_pylist()
        dresses = Counter(filter(None, map(_dress, sample)))
        are_bands = not is_number.any() and any(map(_is_band, sample))  # Such as <30 and 30-40.
        if 2 * dresses.total() > len(sample) and not are_bands:
            before, after = dresses.most_common(1)[0][0]
            if (not before or _is_currency(before)) and ")" not in after and not is_number.any():
                dress = (
                    rf"^{re.escape(before)} *([-+−]?(?:{_DIGITS}))[{_SPACES}]?{re.escape(after)}$"
                )
                cells = _signed(self.cells) if before else self.cells
                self._take(compute.replace_substring_regex(cells, dress, r"\1"))
                self.unit = before + after
            return True
        if not is_number.any():
            return False
        n_values = len(self.cells.filter(from_numpy(is_number)).unique())
        return n_values > 2 * len(words := words.unique()) or bool(_matches(words, _CENSORED).all())

    def is_gap(self) -> Array:
        """Tell the cells that are empty, or say that their value is missing."""
        return np.asarray(_matches(self.cells, _GAP) | to_numpy(self.cells.is_null()))

    def grouped_cell(self, mark: str) -> str | None:
        """Give a cell with a thousands separator."""
        if not may_hold(self.cells, _SEPARATORS[mark]):
            return None
        rows = np.flatnonzero(self.fits(mark) & ~_matches(self.cells, _PLAIN[mark]))
        return str(self.cells[rows[0]].as_py()) if rows.size else None

    def numbers(self, mark: str) -> Cells:
        """Give the numbers, and a null for each cell that does not fit `mark`."""
        from pyarrow import compute

        if mark in self._numbers:
            return self._numbers[mark]
        cells = self.cells
        if not self.fits(mark).all():
            cells = compute.if_else(from_numpy(self.fits(mark)), cells, pa.nulls(1, cells.type)[0])
        for old, new in (dict.fromkeys(_SEPARATORS[mark], "") | {mark: ".", "−": "-"}).items():
            if old != new and may_hold(cells, old):
                cells = compute.replace_substring(cells, old, new)
        return self._numbers.setdefault(mark, cells.cast(pa.float64()))


def decimal_mark(columns: Mapping[str, TextColumn], locate: Callable[[int], str]) -> str:
    """Give the mark that fits the most cells, and refuse to choose where it changes a value."""
    heads = (column.cells[:_CELLS_SAMPLED] for column in columns.values())
    all_fit = all(column.fits(".").all() for column in columns.values())
    if all_fit and not all(_matches(cells, _NUMBER[","]).all() for cells in heads):
        return "."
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


def undressed(cell: str) -> str:
    """Give the digits of a number that has a unit, and any other cell as it is."""
    found = None if is_number(cell) else _DRESSED.fullmatch(" ".join(cell.split()))
    return found["digits"] if found and _dress(cell) else cell


def _signed(cells: Cells) -> Cells:
    """Put the sign of a debt next to its digits."""
    from pyarrow import compute

    for debt in _DEBTS:
        cells = compute.replace_substring_regex(cells, debt, r"\1-\2")
    return cells


def _dress(cell: str) -> tuple[str, str] | None:
    """Give what stands before and after a cell's number, if it holds one."""
    if not (found := _DRESSED.fullmatch(" ".join(cell.split()))):
        return None
    before, after = found["before"].strip(), found["after"].strip()
    is_name = found["multiple"] and not _is_currency(before)  # The seat 12B, or the class >50K.
    is_dotted = not before + after and cell.count(".") > 1  # A date, a version or an address.
    return None if is_name or is_dotted else (before, after)


def _booleans_as_digits(cells: Cells) -> Cells:
    from pyarrow import compute

    first, n_filled = cells[0].as_py() or "", len(cells) - cells.null_count
    may_be = is_boolean(first) or is_missing(first)
    if may_be and _matches(cells, f"{BOOLEAN}|{_MISSING}").sum() == n_filled:
        for word, digit in ("(?i)true", "1"), ("(?i)false", "0"):
            cells = compute.replace_substring_regex(cells, word, digit)
    return cells


def _matches(cells: Cells, pattern: str) -> Array:
    """Tell which cells match as a whole."""
    from pyarrow import compute

    found = compute.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True)
    return to_numpy(compute.and_kleene(found, compute.is_valid(found)))
