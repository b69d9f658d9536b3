"""Results with one row for each row of the input."""

from collections.abc import Mapping

import numpy as np

from entroscale._typing import Array
from entroscale.io._atomic import PathLike, replacing
from entroscale.io._table import Table


def write_rows(path: PathLike, table: Table, results: Mapping[str, Array], key: str) -> None:
    """Write `results`, one array per column, after the names and labels of `table`."""
    with replacing(path) as draft:
        values = np.column_stack(list(results.values()))
        np.savetxt(draft, values, delimiter=",", header=",".join(results), comments="")
