"""Tables from Parquet, whose columns already have types."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from entroscale._core.memory import require_memory
from entroscale.io.tables._arrow_types import with_plain_types
from entroscale.io.tables._choices import Choices
from entroscale.io.tables._features import Grid, table_of
from entroscale.io.tables._pandas_index import PandasIndex
from entroscale.io.tables._parquet_files import (
    column_chunks,
    parquet_files,
    partitions,
    with_partition,
)
from entroscale.io.tables._parquet_ranges import ParquetTable
from entroscale.io.tables._table import Table

_BATCH_ROWS = 1 << 18


def read_parquet(path: Path, choices: Choices) -> Table:
    """Read a file or a folder of them."""
    paths = parquet_files(path)
    try:
        footers = [parquet.read_metadata(each) for each in paths]
        require_memory(sum(map(_size, footers)), "reading it", "build its graph on a cluster")
        schemas = [footer.schema.to_arrow_schema() for footer in footers]
        index = PandasIndex.of(schemas, [footer.num_rows for footer in footers])
        wanted = list(_parts(paths, footers, partitions(path, paths), index))
        if not wanted:
            raise ValueError("it has no rows of data")
        cells = pa.concat_tables(wanted, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"it is damaged, or is not Parquet: {error}") from error
    return table_of(
        Grid(cells.column_names, cells.columns, index=index.positions(cells.schema)), choices
    )


def sample_parquet(table: ParquetTable, choices: Choices) -> Table:
    """Decide from the first rows which stored columns are features, for a graph on a cluster."""
    sample = table.sample(choices)
    # Numbers that start further down are features with gaps, which their reader will refuse.
    set_aside = {
        title: why
        for title, why in sample.set_aside.items()
        if why != "empty" or title not in table.with_numbers
    }
    columns = [title for title in table.schema.names if title not in set_aside]
    return replace(sample, columns=columns, set_aside=set_aside)


def _parts(
    paths: list[Path], footers: list[Any], values: pa.Table, index: PandasIndex
) -> Iterator[pa.Table]:
    # Text that is stored once for many rows stays so, until `decoded` has measured its repeats.
    coded = {
        chunk.path_in_schema
        for footer in footers
        for chunk in column_chunks(footer)
        if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
    }
    if coded.intersection(index.titles[:1]):
        index = replace(index, is_coded=True)
    for number, (path, footer) in enumerate(zip(paths, footers, strict=True)):
        present = sorted(coded & {chunk.path_in_schema for chunk in column_chunks(footer)})
        first_row = 0
        with parquet.ParquetFile(path, metadata=footer, read_dictionary=present) as file:
            for group in range(footer.num_row_groups):
                for batch in file.iter_batches(_BATCH_ROWS, [group]):
                    cells = with_plain_types(pa.Table.from_batches([batch]))
                    yield index.added(with_partition(cells, values, number), number, first_row)
                    first_row += len(cells)


def _size(footer: Any) -> int:
    """Give the bytes of memory that a footer promises."""
    return sum(
        max(16 * each.num_values, each.total_uncompressed_size) for each in column_chunks(footer)
    )
