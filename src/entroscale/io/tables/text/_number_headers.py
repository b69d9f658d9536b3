"""A first row of numbers that may name the columns: positions, wavelengths or years."""

import warnings
from collections.abc import Sequence

import numpy as np

from entroscale._core.typing import Array, Floats
from entroscale.io.tables.text._cells import is_plain


def is_header_of_numbers(
    line: int, names: Sequence[str], rows: Sequence[Sequence[str]], has_index: bool
) -> bool:
    """Accept 0, 1, 2 as pandas writes them, and refuse a row that only might be a header."""
    first, others = _rough(names), np.array([_rough(row) for row in rows])
    are_distinct_counts = all(map(str.isdecimal, names)) and len(set(names)) == len(names)
    is_only_whole = are_distinct_counts and (others == np.rint(others)).all(axis=0).mean() < 0.5
    is_pandas = list(names) == [str(i) for i in range(len(names))]
    if is_pandas and (is_only_whole or has_index or len(names) > 4):
        warnings.warn(
            f"line {line} counts 0, 1, 2 and so on, so it is taken as the header. "
            "If it is data, pass --no-header",
            stacklevel=1,
        )
        return True

    is_sorted = len(names) > 1 and _is_monotonic(first)
    low, high = others.min(axis=0), others.max(axis=0)
    is_far = (np.maximum(first - high, low - first) > 2 * (high - low)).mean() > 0.5
    signs = (
        has_index,
        is_pandas and len(names) > 1,
        len(names) > 3 and is_sorted and _is_even(first) and not _is_even(others).any(),
        is_only_whole and len(names) > 1,
        is_far and (is_sorted or are_distinct_counts),
        is_sorted and len(names) > 7 and _is_monotonic(others).mean() < 0.1,
        are_distinct_counts and _is_year(first).all() and _is_year(others).mean() < 0.2,
    )
    if len(rows) > 2 and any(signs):
        raise ValueError(
            f"line {line} ({', '.join(names[:4])}...) may be a header of numbers, such as years "
            "or wavelengths, or the first row of data. Pass --header or --no-header"
        )
    return False


def _rough(cells: Sequence[str]) -> Floats:
    """Give values good enough to judge a row by. The decimal mark is not yet known."""
    plain = (cell.replace(",", ".").replace("−", "-") for cell in cells)
    values = np.array([float(cell) if is_plain["."](cell) else 0.5 for cell in plain])
    return values.clip(-1e150, 1e150)


def _is_monotonic(values: Floats) -> Array:
    steps = np.diff(values)
    return np.asarray((steps > 0).all(axis=-1) | (steps < 0).all(axis=-1))


def _is_even(values: Floats) -> Array:
    steps = np.diff(values)
    return np.asarray(np.isclose(steps, steps[..., :1], 1e-6, 0).all(axis=-1))


def _is_year(values: Floats) -> Array:
    return (values >= 1900) & (values <= 2100)
