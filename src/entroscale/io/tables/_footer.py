"""Rows of totals and averages at the foot of a table, which would pass for more points."""

import re
from collections.abc import Sequence

import numpy as np

from entroscale._core.typing import Array
from entroscale.io.tables._arrow import Cells, is_text

_STATISTIC = re.compile(
    r"((grand|overall|column) )?(totals?|sum|summe|gesamt|mean|average|avg\.?|median|mittelwert|"
    r"moyenne|promedio)((?-i: of [a-z\d].*)| \(.*\))?:?",
    re.IGNORECASE,
)
# These may be names, such as Max, so they count only below one of the above.
_LESSER = re.compile(
    r"(s\.?d\.?|s\.?e\.?m?|std\.?( ?dev\.?)?|stdev|standard (deviation|error)|var(iance)?|"
    r"min(imum)?|max(imum)?|range|count|n|cv%?):?",
    re.IGNORECASE,
)
# "Total sales" may be a total, and "Total Wine" a shop. Their numbers tell.
_HINT = re.compile(r"\b((sub)?totals?|sum|all|overall|mean|average|avg)\b", re.IGNORECASE)
_MOST_ROWS = 8
_FEWEST_ROWS = 5


is_statistic = _STATISTIC.fullmatch


def footer_names(columns: Sequence[Cells]) -> list[str]:
    """Give the names of the last rows, from the first that is named as a statistic."""
    texts = [cells for cells in columns if is_text(cells)]
    names: list[str] = []
    footer: list[str] = []
    n_rows = len(columns[0])
    for row in range(n_rows - 1, max(0, n_rows - 1 - _MOST_ROWS), -1):
        filled = ((cells, cells[row].as_py()) for cells in texts)
        cells, name = next((each for each in filled if (each[1] or "").strip()), (columns[0], ""))
        names.insert(0, name.strip())
        # A word that other rows have too is a category, such as a rating of "average".
        if is_statistic(names[0]) and name not in cells[:row].unique().to_pylist():
            footer = list(names)
        elif not _LESSER.fullmatch(names[0]):
            break
    return footer


def ends_in_totals(rows: Array, columns: Sequence[Cells]) -> bool:
    """Tell a last row that sums the others or, if its name hints at that, averages them."""
    if len(rows) < _FEWEST_ROWS:
        return False
    is_hinted, is_filled = ends_in_hint(columns), np.nan_to_num(rows[-1]) != 0
    n_cells = int(np.count_nonzero(is_filled))
    if n_cells < 2 - is_hinted or not _sums_up(rows, or_means=is_hinted and n_cells > 1):
        return False
    # In columns that are nearly all gaps, a row can be the sum by chance.
    return bool(np.count_nonzero(~np.isnan(rows[:, is_filled]), axis=0).max() >= _FEWEST_ROWS)


def first_subtotal(rows: Array, columns: Sequence[Cells]) -> int | None:
    """Find a row amid the data that is named as a total, and sums the rows above it."""
    from pyarrow import compute

    for cells in filter(is_text, columns):
        is_named = compute.match_substring_regex(cells, r"(?i)\b(sub)?total:?\s*$")
        row = compute.index(is_named, True).as_py()
        is_filled = 2 <= row < len(rows) - 1 and np.nan_to_num(rows[row]).any()
        if is_filled and _sums_up(rows[: row + 1], or_means=False):
            return int(row)
    return None


def ends_in_hint(columns: Sequence[Cells]) -> bool:
    """Tell a last row with a word such as "total" in its name."""
    return any(_HINT.search(cells[-1].as_py() or "") for cells in filter(is_text, columns))


def _sums_up(rows: Array, or_means: bool) -> bool:
    """Tell whether each filled cell of the last row is its column's sum, or its mean."""

    def fits(column: Array) -> bool:
        above, last = column[:-1][~np.isnan(column[:-1])].astype(float), column[-1]
        # Rounding each cell for print moves the sum a little.
        if np.isnan(last) or np.isclose(above.sum(), last, 1e-3, 0):
            return True
        return bool(or_means and above.size and abs(above.mean() - last) <= 0.02 * above.std())

    return all(map(fits, rows.T))
