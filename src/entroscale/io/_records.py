"""The careful way from records to columns, which accounts for every line. Tidy text skips it."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from entroscale._memory import require_memory
from entroscale.io._arrow import Cells, from_numpy, from_texts
from entroscale.io._features import Grid
from entroscale.io._layout import Layout, Record, is_blank, is_comment

_CELLS_AT_ONCE = 1 << 19


def data_records(
    records: Iterable[Record], layout: Layout, comments: list[int]
) -> Iterator[Record]:
    """Pass over the head, empty rows and comments, whose lines are added to `comments`."""
    width, first_line = len(layout.header), layout.sample[0].line
    for record in records:
        if record.line >= first_line and not is_blank(record.fields):
            if is_comment(record.fields, width):
                comments.append(record.line)
            else:
                yield record


def comment_notes(n_comments: int) -> list[str]:
    """Say that comments among the rows were skipped, if any were."""
    return [f"skipped {n_comments:,} line(s) that start with #"] if n_comments else []


def grid_of(records: Iterable[Record], layout: Layout) -> Grid:
    """Gather the rows of data, and refuse one of another length."""
    width, lines = len(layout.header), array("q")
    comments: list[int] = []
    blocks: list[list[Cells]] = []
    rows: list[list[str]] = []
    for line, fields in data_records(records, layout, comments):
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
    columns = [pa.chunked_array(chunks) for chunks in zip(*blocks, strict=True)]
    notes = layout.notes + comment_notes(len(comments))
    return Grid(layout.header, columns, lambda row: f"line {lines[row]}", notes)


def _transposed(rows: list[list[str]]) -> list[Cells]:
    n_rows, width = len(rows), len(rows[0])
    by_column = np.arange(n_rows * width).reshape(n_rows, width).T.ravel()
    cells = from_texts(list(chain.from_iterable(rows))).take(from_numpy(by_column))
    return [cells.slice(start, n_rows) for start in range(0, len(cells), n_rows)]
