"""Writing columns as CSV, TSV or Parquet, a block at a time. Users' text stays text."""

import csv
import gzip
import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from entroscale._core import progress
from entroscale._core.atomic import replacing
from entroscale._core.threads import Workers
from entroscale._core.typing import Array
from entroscale.io.tables._arrow import Cells, from_numpy, from_texts, io_threads, is_text
from entroscale.io.tables._cells import is_plain

Block: TypeAlias = Callable[[int, int], Mapping[str, Cells]]
"""Gives the columns of the rows from a start to a stop."""

_CELLS_AT_ONCE = 1 << 18
_BLOCKS_AT_ONCE = 16
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def cells_for(path: Path, values: Array) -> Cells:
    """Give an array as the file will hold it. A masked cell is empty."""
    if isinstance(values, np.ma.MaskedArray):
        from pyarrow import compute

        cells = cells_for(path, values.data)
        is_empty = from_numpy(np.ma.getmaskarray(values))
        return compute.if_else(is_empty, pa.nulls(1, cells.type)[0], cells)
    if values.dtype.kind in "biuf" or _is_parquet(path):
        return from_numpy(values)
    return from_texts([_as_text(str(value)) for value in values.tolist()])


def write_columns(path: Path, n_rows: int, block: Block) -> None:
    """Write the table whose rows `block` gives, in the format that the suffix names."""
    write = _write_parquet if _is_parquet(path) else _write_text
    with replacing(path) as draft, progress.task(f"Writing {path}", n_rows) as advance:

        def batch(start: int, stop: int) -> pa.Table:
            advance(stop - start)
            return pa.table(dict(block(start, stop)))

        write(draft, n_rows, batch)


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) and not is_plain["."](cell) else cell


def _write_parquet(path: Path, n_rows: int, batch: Callable[[int, int], pa.Table]) -> None:
    from pyarrow import parquet

    empty = batch(0, 0)
    texts = [name for name in empty.column_names if is_text(empty[name])]
    step = max(1, _BLOCKS_AT_ONCE * _CELLS_AT_ONCE // empty.num_columns)
    with parquet.ParquetWriter(path, empty.schema, use_dictionary=texts) as writer:
        for start in range(0, n_rows, step):
            writer.write_table(batch(start, min(start + step, n_rows)))


def _write_text(path: Path, n_rows: int, batch: Callable[[int, int], pa.Table]) -> None:
    delimiter = "\t" if ".tsv" in (suffix.lower() for suffix in path.suffixes[-2:]) else ","
    titles, header = batch(0, 0).column_names, io.StringIO()
    csv.writer(header, delimiter=delimiter).writerow(map(_as_text, titles))
    step = max(1, _CELLS_AT_ONCE // len(titles))

    def encoded(content: bytes | pa.Buffer) -> bytes | pa.Buffer:
        # Gzip members can be joined, so each block is packed on the thread that made it.
        return gzip.compress(content, 1, mtime=0) if path.suffix.lower() == ".gz" else content

    with path.open("wb") as stream, Workers(io_threads()) as workers:
        stream.write(encoded(header.getvalue().removesuffix("\r\n").encode() + b"\n"))
        for first in range(0, n_rows, step * _BLOCKS_AT_ONCE):

            def lines(start: int, stop: int, first: int = first) -> bytes | pa.Buffer:
                return encoded(_lines(batch(first + start, first + stop), delimiter))

            n_now = min(step * _BLOCKS_AT_ONCE, n_rows - first)
            stream.writelines(workers.map_blocks(lines, n_now, step))


def _lines(table: pa.Table, delimiter: str) -> pa.Buffer:
    from pyarrow.csv import WriteOptions, write_csv

    def formatted(quoting: str) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        options = WriteOptions(include_header=False, delimiter=delimiter, quoting_style=quoting)
        write_csv(table, sink, options)
        return sink.getvalue()

    try:
        return formatted("none")
    except pa.ArrowInvalid:  # Arrow quotes all text or none, and some of this text needs it.
        return formatted("needed")
