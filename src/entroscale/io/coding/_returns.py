"""From a table of prices to one of returns."""

from datetime import datetime
from itertools import pairwise

import numpy as np

from entroscale._core.messages import bad_parameter
from entroscale.io.tables._table import Column, Table

# None is ISO 8601. Price histories are often exported with the newest day first.
_DATE_FORMATS = (None, "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%Y/%m/%d", "%b %d, %Y", "%d-%b-%y")


def as_returns(prices: Table) -> Table:
    """Give each row's prices over those of the row before, less 1, under the later row's name.

    Rows with no price at all are skipped. If the names are dates that fall, the rows are reversed.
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
    if prices.names and _are_falling_dates(prices.names.take(days)):
        days = days[::-1]
        notes.append("reversed the rows, since their dates run from the newest to the oldest")
    returns = Table(
        rows[days[1:]] / rows[days[:-1]] - 1,
        prices.columns,
        names=prices.names and prices.names.take(days[1:]),
        set_aside=prices.set_aside,
        notes=notes,
    )
    return returns.labelled([label.take(days[1:]) for label in prices.labels])


def _are_falling_dates(names: Column) -> bool:
    for form in _DATE_FORMATS:
        dates = (
            datetime.strptime(text, form) if form else datetime.fromisoformat(text)
            for text in map(str, names.values)
        )
        try:
            if all(later > earlier for later, earlier in pairwise(dates)):
                return True
        except (TypeError, ValueError):
            continue
    return False
