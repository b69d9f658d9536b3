"""A first row of numbers that may name the columns: positions, wavelengths or years."""

from collections.abc import Sequence

import numpy as np

from entroscale._core.messages import Message, Parameter
from entroscale._core.typing import Floats
from entroscale._core.warnings import warn_caller
from entroscale.io.tables._cells import is_boolean, is_number, is_plain

_HEADER, _NO_HEADER = Parameter("header", True), Parameter("header", False)


def is_header_of_numbers(
    line: int, names: Sequence[str], rows: Sequence[Sequence[str]], has_index: bool
) -> bool:
    """Accept 0, 1, 2 as pandas writes them, and refuse any other row that is unlike the next."""
    if not any(map(is_boolean, names)) and all(map(is_boolean, rows[-1])):
        return True  # These are the categories of indicator columns.
    if all(map(is_boolean, names)):
        return all(is_number(cell) for row in rows for cell in row)
    values = np.array([_rough(row) for row in (names, *rows)])
    are_whole = all(map(str.isdecimal, names)) and len(set(names)) == len(names)
    is_other_kind = are_whole and (values[1:] % 1 == 0).all(axis=0).mean() < 0.5
    counts_up = list(names) == [str(i) for i in range(len(names))]
    if counts_up and (is_other_kind or has_index or len(names) > 4):
        doubt = f"line {line} counts 0, 1, 2 and so on, so it is taken as the header. "
        warn_caller(Message(doubt, "If it is data, pass ", _NO_HEADER), UserWarning)
        return True

    is_odd = len(names) > 1 and (counts_up or is_other_kind)
    if len(rows) > 2 and (has_index or is_odd or _stands_out(values, are_whole)):
        doubt = (
            f"line {line} ({', '.join(names[:4])}...) may be a header of numbers, such as years "
            "or wavelengths, or the first row of data. Pass "
        )
        raise ValueError(Message(doubt, _HEADER, " or ", _NO_HEADER))
    return False


def _stands_out(values: Floats, are_whole: bool) -> bool:
    """Tell whether the first row could be an axis, in a way that the next rows could not."""
    n_columns, steps = values.shape[1], np.diff(values)
    is_sorted = ((steps > 0).all(axis=1) | (steps < 0).all(axis=1)) & (n_columns > 1)
    low, high = values[1:].min(axis=0), values[1:].max(axis=0)
    # A few numbers are often in order, or evenly spaced, by chance.
    traits = np.array(
        [
            is_sorted & (n_columns > 7),
            is_sorted & (n_columns > 3) & np.isclose(steps, steps[:, :1], 1e-6, 0).all(axis=1),
            are_whole & ((values >= 1900) & (values <= 2100)).all(axis=1),
            (is_sorted | are_whole)
            & ((np.maximum(values - high, low - values) > 2 * (high - low)).mean(axis=1) > 0.5),
        ]
    )
    return any(trait[0] and trait[1:].mean() < 0.1 for trait in traits)


def _rough(cells: Sequence[str]) -> Floats:
    """Give values good enough to judge a row by. The decimal mark is not yet known."""
    plain = (cell.replace(",", ".").replace("−", "-") for cell in cells)
    values = np.array([float(cell) if is_plain["."](cell) else 0.5 for cell in plain])
    return values.clip(-1e150, 1e150)
