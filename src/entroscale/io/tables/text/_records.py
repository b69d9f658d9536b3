"""The careful way from records to columns, which accounts for every line. Tidy text skips it."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from entroscale._core.memory import require_memory
from entroscale.io.tables._arrow import Cells, from_numpy, from_texts
from entroscale.io.tables._features import Grid
from entroscale.io.tables.text._layout import Layout, Record, is_blank, is_comment

COMMENTS, EMPTY_ROWS = "line(s) that start with #", "row(s) of empty cells"
_CELLS_AT_ONCE = 1 << 19


def data_records(
    records: Iterable[Record], layout: Layout, skipped: Counter[str]
) -> Iterator[Record]:
    """Pass over the head, comments and empty rows. `skipped` counts those that may be missed."""
    width = len(layout.header)
    for record in records:
        if record.line < layout.first_line:
            continue
        if is_blank(record.fields):
            skipped[EMPTY_ROWS] += len(record.fields) == width
        elif record.fields[0].startswith("#") and is_comment(record.fields, width):
            skipped[COMMENTS] += 1
        else:
            yield record


def skip_notes(skipped: Counter[str]) -> list[str]:
    """Say what was skipped among the rows."""
    return [f"skipped {count:,} {what}" for what, count in sorted(skipped.items()) if count]


def grid_of(records: Iterable[Record], layout: Layout) -> Grid:
    """Gather the rows of data, and refuse one of another length."""
    width, lines = len(layout.header), array("q")
    skipped: Counter[str] = Counter()
    blocks: list[list[Cells]] = []
    rows: list[list[str]] = []
    for line, fields in data_records(records, layout, skipped):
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
    notes = layout.notes + skip_notes(skipped)
    return Grid(layout.header, columns, lambda row: f"line {lines[row]}", notes)


def _transposed(rows: list[list[str]]) -> list[Cells]:
    n_rows, width = len(rows), len(rows[0])
    by_column = np.arange(n_rows * width).reshape(n_rows, width).T.ravel()
    cells = from_texts(list(chain.from_iterable(rows))).take(from_numpy(by_column))
    return [cells.slice(start, n_rows) for start in range(0, len(cells), n_rows)]
