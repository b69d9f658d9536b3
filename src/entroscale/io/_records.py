"""The careful way from records to columns, which accounts for every line. Tidy text skips it."""

from array import array
from collections.abc import Iterable
from itertools import chain

import numpy as np
import pyarrow as pa

from entroscale._memory import require_memory
from entroscale.io._arrow import Cells, from_numpy, from_texts
from entroscale.io._features import Grid
from entroscale.io._layout import Layout, Record, is_blank, is_comment

_CELLS_AT_ONCE = 1 << 19


def grid_of(records: Iterable[Record], layout: Layout) -> Grid:
    """Gather the rows of data. Skip comments and empty rows, and refuse a row of another length."""
    width, first_line = len(layout.header), layout.sample[0].line
    lines, comments = array("q"), array("q")
    blocks: list[list[Cells]] = []
    rows: list[list[str]] = []
    for line, fields in records:
        if line < first_line or is_blank(fields):
            continue
        if fields[0].startswith("#") and is_comment(fields, width):
            comments.append(line)
            continue
        if len(fields) != width:
            if len(fields) < width or not is_blank(fields[width:]):
                raise ValueError(
                    f"line {line} has {len(fields)} field(s), but the table has {width} columns: "
                    f"{', '.join(fields)[:60]!r}. Mend the line or delete it"
                )
            del fields[width:]
        if len(rows) * width >= _CELLS_AT_ONCE:
            require_memory(40 * len(lines) * width, "this table", "use a smaller file")
            blocks.append(_transposed(rows))
            rows = []
        rows.append(fields)
        lines.append(line)
    blocks.append(_transposed(rows))
    notes = list(layout.notes)
    if comments:
        notes.append(f"skipped {len(comments):,} comment(s), the first on line {comments[0]}")
    columns = [pa.chunked_array(chunks) for chunks in zip(*blocks, strict=True)]
    return Grid(layout.header, columns, lambda row: f"line {lines[row]}", notes)


def _transposed(rows: list[list[str]]) -> list[Cells]:
    n_rows, width = len(rows), len(rows[0])
    by_column = np.arange(n_rows * width).reshape(n_rows, width).T.ravel()
    cells = from_texts(list(chain.from_iterable(rows))).take(from_numpy(by_column))
    return [cells.slice(start, n_rows) for start in range(0, len(cells), n_rows)]
