"""From a table of prices to one of returns."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import product

import numpy as np

from entroscale._core.messages import bad_parameter
from entroscale._core.typing import Array
from entroscale._core.warnings import warn_caller
from entroscale.io.tables._roles import DATES
from entroscale.io.tables._table import Column, Table

_SEPARATORS = re.compile(r"[-/., ]+")
_DAYS = (
    *(f"{day} {year}" for year in ("%Y", "%y") for day in ("%m %d", "%d %m", "%b %d", "%d %b")),
    *("%B %d %Y", "%d %B %Y", "%Y %m %d", "%Y %m", "%m %Y", "%b %Y", "%b %y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def as_returns(prices: Table) -> Table:
    """Give each row's prices over those of the row before, less 1, under the later row's name.

    Rows with no price at all are skipped. If the dates fall, the rows are reversed. They are
    sought in the names, the labels and `others`, so read the table with `keep_others`.
    """
    rows = np.asarray(prices.rows, np.float64)
    if (bad := np.argwhere(rows <= 0)).size:
        row, column = bad[0]
        title = repr(prices.columns[column]) if prices.columns else column
        name = repr(str(prices.names.values[row])) if prices.names else row
        raise bad_parameter(
            "returns",
            f"needs prices above 0, but column {title} has {rows[row, column]:g} in row {name}. "
            "Leave a cell empty where there was no price",
        )
    days, notes = np.flatnonzero(~np.isnan(rows).all(axis=1)), list(prices.notes)
    if len(days) < 3:
        raise bad_parameter("returns", "needs at least 3 rows of prices")
    dates, is_falling = _dates(prices, days)
    names = dates or prices.names
    if dates is None:
        notes.append("took the rows as oldest first, since no column was read as dates")
    elif is_falling:
        days = days[::-1]
        notes.append("reversed the rows, since their dates run from the newest to the oldest")
    returns = Table(
        rows[days[1:]] / rows[days[:-1]] - 1,
        prices.columns,
        names=names and names.take(days[1:]),
        set_aside=prices.set_aside,
        notes=notes,
    )
    return returns.labelled([label.take(days[1:]) for label in prices.labels if label is not names])


def _dates(prices: Table, days: Array) -> tuple[Column | None, bool]:
    """Give the first column of dates that are in order on those rows, and whether they fall."""
    fault = None
    for column in filter(None, [prices.names, *prices.labels, *prices.others.values()]):
        texts = list(map(str, column.values[days]))
        for times in _readings(texts, prices.set_aside.get(column.name) == DATES):
            rises, falls = times[1:] > times[:-1], times[1:] < times[:-1]
            if rises.any() and falls.any():
                fault = fault or (column.name, texts[1 + max(rises.argmax(), falls.argmax())])
            elif rises.any() or falls.any():
                if not (is_new := rises | falls).all():
                    warn_caller(
                        f"column {column.name!r} repeats {texts[is_new.argmin()]!r}. If those rows "
                        "are different assets, the returns are wrong: give each its own column",
                        UserWarning,
                    )
                return column, bool(falls.any())
    if fault:
        raise bad_parameter(
            "returns",
            f"needs the dates in order, but column {fault[0]!r} turns back at {fault[1]!r}. "
            "Sort the rows, and give each asset its own column",
        )
    return None, False


def _readings(texts: list[str], may_be_numbers: bool) -> Iterator[Array]:
    """Give the times under each format that fits every text."""
    if may_be_numbers:
        with suppress(ValueError):
            yield np.array(texts, float)
    with suppress(ValueError):
        times = [datetime.fromisoformat(text) for text in texts]
        if len({time.tzinfo is None for time in times}) == 1:  # The two kinds have no order.
            yield np.array(times)
    words = [_SEPARATORS.sub(" ", text).strip() for text in texts]
    for time, day in product(_TIMES, _DAYS):
        with suppress(ValueError):
            yield np.array([datetime.strptime(text, day + time) for text in words])
