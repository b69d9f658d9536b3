"""Columns of categories, as one indicator for each level."""

import re
from typing import Any, NamedTuple, Self

import numpy as np

from entroscale._core.state import State, stored_array
from entroscale._core.typing import Array

MOST_LEVELS = 200
_WHOLE = re.compile(r"(-?)0*(\d+)(\.0*)?")

means_gap = re.compile(r"|n/?a|nan|nat|<na>|#n/a|null|\?", re.IGNORECASE).fullmatch
"""Tell the text of a missing value. "None" is no such text, since it is often a category."""


class Coded(NamedTuple):
    """A column's distinct levels, and each row's place among them, or −1 for a gap."""

    levels: list[str]
    codes: Array


def coded(column: Any) -> Coded:
    """Number a column's values. They come out alike from a file and from its data frame."""
    values = ["" if value is None else str(value) for value in np.asarray(column, object).tolist()]
    spellings = {value: _level(value.strip()) for value in set(values)}
    levels = sorted(set(spellings.values()) - {""})
    places = {level: place for place, level in enumerate(levels)}
    codes = {value: places.get(level, -1) for value, level in spellings.items()}
    return Coded(levels, np.fromiter(map(codes.__getitem__, values), np.intp, len(values)))


def _level(text: str) -> str:
    if whole := _WHOLE.fullmatch(text):  # One gap makes pandas turn 7 into 7.0.
        return whole[1] + whole[2]
    if text.lower() in ("true", "false"):
        return text.capitalize()
    return "" if means_gap(text) else text


class Indicators(NamedTuple):
    """The levels of the column at `place`. A row has `height` under its own, and 0 elsewhere."""

    place: int
    levels: list[str]
    height: float

    @classmethod
    def fit(cls, place: int, column: Coded, deviation: float) -> Self:
        """Take the commonest levels, at the height that gives them one column's variance in all."""
        counts = np.bincount(column.codes[column.codes >= 0], minlength=len(column.levels))
        commonest = np.sort(np.argsort(-counts, kind="stable")[:MOST_LEVELS])
        commonest = commonest[counts[commonest] > 0]
        shares = counts[commonest] / max(1, counts.sum())
        variance = float(np.sum(shares * (1 - shares))) or 1.0
        return cls(place, [column.levels[at] for at in commonest], deviation / variance**0.5)

    def write(self, column: Coded, zeros: Array) -> None:
        """Set the indicators. A gap makes them NaN, and an unknown level leaves them all 0."""
        places = {level: place for place, level in enumerate(self.levels)}
        lookup = np.array([*(places.get(level, -1) for level in column.levels), -1])
        known = np.flatnonzero((own := lookup[column.codes]) >= 0)
        zeros[known, own[known]] = self.height
        zeros[column.codes < 0] = np.nan

    def to_state(self) -> State:
        """Give what `from_state` needs."""
        return {"levels": self.levels, "height": np.array(self.height)}

    @classmethod
    def from_state(cls, place: int, state: State) -> Self:
        """Rebuild the indicators."""
        height = float(stored_array(state, "height", "f", ()))
        return cls(place, list(map(str, state["levels"])), height)
