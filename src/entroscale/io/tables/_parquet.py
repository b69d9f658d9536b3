"""Tables from Parquet, whose columns already have types."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from entroscale._core.memory import require_memory
from entroscale.io.tables._arrow_types import with_plain_types
from entroscale.io.tables._choices import Choices
from entroscale.io.tables._features import Grid, table_of
from entroscale.io.tables._parquet_files import parquet_files, partitions, with_partition
from entroscale.io.tables._stacking import holds_numbers
from entroscale.io.tables._table import Table

_BATCH_ROWS = 1 << 18
_ROWS_SAMPLED = 1000


def read_parquet(path: Path, choices: Choices, n_rows: int | None = None) -> Table:
    """Read a file or a folder of them, or just the first rows."""
    paths = parquet_files(path)
    try:
        footers = [parquet.read_metadata(each) for each in paths]
        if n_rows is None:
            require_memory(sum(map(_size, footers)), "reading it", "build its graph on a cluster")
        parts = _parts(paths, footers, partitions(path, paths), n_rows or _BATCH_ROWS)
        wanted = list(islice(parts, 1 if n_rows else None))
        if not wanted:
            raise ValueError("it has no rows of data")
        cells = pa.concat_tables(wanted, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"it is damaged, or is not Parquet: {error}") from error
    return table_of(
        Grid(cells.column_names, cells.columns, index=_pandas_index(cells.schema)), choices
    )


def sample_parquet(path: Path, schema: pa.Schema, choices: Choices) -> Table:
    """Decide from the first rows which columns are features, for a table too large to read."""
    sample = read_parquet(path, choices, _ROWS_SAMPLED)
    # Numbers that start further down are features with gaps, which their reader will refuse.
    late = {each.name for each in schema if holds_numbers(each.type)} & {
        chunk.path_in_schema.partition(".list.")[0]
        for each in parquet_files(path)
        for chunk in _chunks(parquet.read_metadata(each))
        if not chunk.is_stats_set or chunk.statistics.null_count != chunk.num_values
    }
    set_aside = {
        title: why for title, why in sample.set_aside.items() if why != "empty" or title not in late
    }
    return replace(
        sample, columns=[t for t in schema.names if t not in set_aside], set_aside=set_aside
    )


def _parts(
    paths: list[Path], footers: list[Any], values: pa.Table, n_rows: int
) -> Iterator[pa.Table]:
    # Text that is stored once for many rows stays so, until `decoded` has measured its repeats.
    coded = {
        chunk.path_in_schema
        for footer in footers
        for chunk in _chunks(footer)
        if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
    }
    for number, (path, footer) in enumerate(zip(paths, footers, strict=True)):
        present = sorted(coded & {chunk.path_in_schema for chunk in _chunks(footer)})
        with parquet.ParquetFile(path, metadata=footer, read_dictionary=present) as file:
            for group in range(footer.num_row_groups):
                for batch in file.iter_batches(n_rows, [group]):
                    cells = with_plain_types(pa.Table.from_batches([batch]))
                    yield with_partition(cells, values, number)


def _chunks(footer: Any) -> Iterator[Any]:
    groups = map(footer.row_group, range(footer.num_row_groups))
    return (group.column(i) for group in groups for i in range(group.num_columns))


def _size(footer: Any) -> int:
    """Give the bytes of memory that a footer promises."""
    return sum(max(16 * each.num_values, each.total_uncompressed_size) for each in _chunks(footer))


def _pandas_index(schema: pa.Schema) -> list[int]:
    indices = json.loads((schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", [])
    return [schema.names.index(name) for name in indices if name in schema.names]
