"""Rows of totals and averages at the foot of a table, which would pass for more points."""

import re
from collections.abc import Sequence

import numpy as np

from entroscale._core.typing import Array
from entroscale.io.tables._arrow import Cells, is_text

_STATISTIC = re.compile(
    r"((grand|overall|column) )?(totals?|sum|summe|gesamt|mean|average|avg\.?|median|mittelwert|"
    r"moyenne|promedio)( of .*| \(.*\))?:?",
    re.IGNORECASE,
)
# These may be names, such as Max, so they count only below one of the above.
_LESSER = re.compile(
    r"(s\.?d\.?|s\.?e\.?m?|std\.?( ?dev\.?)?|stdev|standard (deviation|error)|var(iance)?|"
    r"min(imum)?|max(imum)?|range|count|n|cv%?):?",
    re.IGNORECASE,
)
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


def ends_in_totals(rows: Array) -> bool:
    """Tell a last row that is the sum of the others, whatever its name."""
    if len(rows) < _FEWEST_ROWS or np.count_nonzero(rows[-1]) < 2:
        return False
    # Rounding each cell for print moves the sum a little.
    return all(np.isclose(np.nansum(each[:-1], dtype=float), each[-1], 1e-3, 0) for each in rows.T)
