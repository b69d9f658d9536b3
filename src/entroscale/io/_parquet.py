"""Tables from Parquet, whose columns already have types."""

import json
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from entroscale._memory import require_memory
from entroscale.io._features import Grid, table_of
from entroscale.io._stacking import holds_numbers
from entroscale.io._table import Choices, Table

_BATCH_ROWS = 1 << 18
_ROWS_SAMPLED = 1000


def read_parquet(path: Path, choices: Choices, n_rows: int | None = None) -> Table:
    """Read a file, or a folder of them in the order of their names, or just its first rows."""
    paths = sorted(path.rglob("*.parquet")) if path.is_dir() else [path]
    if not paths:
        raise ValueError("it is a folder with no .parquet files")
    try:
        files = [parquet.ParquetFile(each) for each in paths]
        if n_rows is None:
            require_memory(sum(map(_size, files)), "reading it", "for a graph, pass --scheduler")
        # In batches, so that Ctrl-C is heard.
        batches = (batch for file in files for batch in file.iter_batches(n_rows or _BATCH_ROWS))
        parts = [pa.Table.from_batches([batch]) for batch in islice(batches, 1 if n_rows else None)]
        parts = parts or [files[0].read()]
        cells = pa.concat_tables(parts, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"it is damaged, or is not Parquet: {error}") from error
    if choices.names is None:
        choices = replace(choices, names=_pandas_index(cells.schema))
    return table_of(Grid(cells.column_names, cells.columns), choices)


def sample_parquet(path: Path, schema: pa.Schema, choices: Choices) -> Table:
    """Decide from the first rows which columns are features, for a table too large to read."""
    sample = read_parquet(path, choices, _ROWS_SAMPLED)
    # Numbers that start further down are features with gaps, which their reader will refuse.
    numeric = {each.name for each in schema if holds_numbers(each.type)}
    set_aside = {
        title: why
        for title, why in sample.set_aside.items()
        if why != "empty" or title not in numeric
    }
    return replace(
        sample, columns=[t for t in schema.names if t not in set_aside], set_aside=set_aside
    )


def _size(file: parquet.ParquetFile) -> int:
    """Give the bytes of memory that the footer promises."""
    groups = [file.metadata.row_group(i) for i in range(file.metadata.num_row_groups)]
    n_values = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
    return int(max(16 * n_values, sum(group.total_byte_size for group in groups)))


def _pandas_index(schema: pa.Schema) -> str | None:
    indices = json.loads((schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", [])
    return next((name for name in indices if name in schema.names), None)
