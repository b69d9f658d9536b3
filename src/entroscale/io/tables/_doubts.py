"""Numbers that were read correctly, but that the user may not mean as data."""

import re
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from entroscale._core.messages import Message, Parameter
from entroscale._core.typing import Array

_LABEL_NAME = re.compile(
    r"(.*[ _.])?(labels?|class(es)?|target|digit|cluster|category|group|batch|species)([ _.]?id)?",
    re.IGNORECASE,
)
_IDENTIFIER_NAME = re.compile(r"(.*[ _.])?id|index|idx|row|no\.?|nr\.?|#", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
_STATISTIC = re.compile(r"(mean|average|median|mittelwert):?", re.IGNORECASE)
_DRESSED_NUMBER = re.compile(r"-?[<>≤≥($€£¥]+ ?-?[\d.,]+\)?|-?[\d.,]+\s?[%‰€°]|\[-?\d.*\]")
_SAMPLED_ROWS = 500
_FEWEST_ROWS = 5
_MOST_CLASSES = 30


class OddColumnWarning(UserWarning):
    """A feature looks like row numbers or class labels. `column` is its title."""

    column: str


def warn_of_odd_columns(rows: Array, titles: Sequence[str]) -> None:
    """Point out the features that look like row numbers or class labels."""
    if len(rows) < _FEWEST_ROWS or len(titles) < 2:
        return
    # At even steps, a label that repeats in a cycle could look constant.
    picked = np.random.default_rng(0).choice(len(rows), min(len(rows), _SAMPLED_ROWS), False)
    sample = rows[picked].astype(np.float64)
    is_whole = (sample == np.rint(sample)).all(axis=0)
    # Among counts or pixels, a column with few values is nothing special.
    stands_out = is_whole.sum() <= max(1, len(titles) // 4)
    for position in np.flatnonzero(is_whole).tolist():
        title, values = titles[position], sample[:, position]
        counts_up = float(rows[1, position]) - float(rows[0, position]) == 1
        if (counts_up and (np.diff(rows[:, position]) == 1).all()) or (
            _IDENTIFIER_NAME.fullmatch(title) and len(np.unique(values)) == len(values)
        ):
            _warn(title, "row numbers", Parameter("names"))
        elif _LABEL_NAME.fullmatch(title) or (stands_out and _has_few_values(values)):
            _warn(title, "class labels", Parameter("label"))


def warn_of_dressed_numbers(title: str, cells: Sequence[str]) -> None:
    """Point out a column that was set aside as text, though it holds 12%, $3 or <0.01."""
    dressed = [cell for cell in cells if _DRESSED_NUMBER.fullmatch(cell)]
    if 2 * len(dressed) > len(cells):
        warnings.warn(
            f"column {title!r} is set aside as text, because of cells such as {dressed[0]!r}. "
            "To use it, write plain numbers",
            stacklevel=1,
        )


def check_last_row(rows: Array, texts: Sequence[str], locate: Callable[[int], str]) -> None:
    """Refuse a row of totals, which would pass for one more point. `texts` are its other cells."""
    is_named = any(_TOTAL.fullmatch(text.strip()) for text in texts)
    leading = rows.T[:3]
    adds_up = len(rows) > 2 and bool(leading[:, -1].any())
    adds_up = adds_up and all(np.isclose(each[:-1].sum(), each[-1], 1e-3, 0) for each in leading)
    if is_named and adds_up:
        raise ValueError(f"{locate(len(rows) - 1)} holds the totals of the columns: delete it")
    is_statistic = any(_STATISTIC.fullmatch(text.strip()) for text in texts)
    if is_named or is_statistic or (adds_up and len(rows) >= _FEWEST_ROWS):
        look = "averages" if is_statistic else "totals"
        message = f"{locate(len(rows) - 1)} looks like a row of {look}, but is used as a point"
        warnings.warn(message, stacklevel=1)


def _has_few_values(values: Array) -> bool:
    return 1 < len(np.unique(values)) <= min(_MOST_CLASSES, len(values) // 4)


def _warn(title: str, look: str, role: Parameter) -> None:
    doubt = f"column {title!r} looks like {look}, but is used as a feature. "
    warning = OddColumnWarning(
        Message(doubt, "To leave it out, name it in ", role, " or ", Parameter("drop"))
    )
    warning.column = title
    warnings.warn(warning, stacklevel=1)
