"""A Parquet file, or a folder of them, that each worker reads its own rows of."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from entroscale._core.messages import Message, Parameter
from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array
from entroscale.io.tables._arrow import to_texts
from entroscale.io.tables._arrow_types import with_plain_types
from entroscale.io.tables._choices import Choices
from entroscale.io.tables._features import Grid, row_from_zero, table_of
from entroscale.io.tables._pandas_index import PandasIndex
from entroscale.io.tables._parquet_files import (
    Place,
    column_chunks,
    parquet_files,
    partitions,
    with_partition,
)
from entroscale.io.tables._stacking import decoded, holds_numbers, kind_of, matrix_of
from entroscale.io.tables._table import Column, Table

# A row group can be as large as the file, so it is read a little at a time.
_BATCH_ROWS = 8192
# Each read from a URL is a request, which takes a while however small it is.
_BUFFER_BYTES, _REMOTE_BUFFER_BYTES = 1 << 16, 1 << 20
_FOOTERS_AT_ONCE = 8
_ROWS_SAMPLED = 1000


@dataclass(frozen=True)
class ParquetTable:
    """Files in order. `starts` holds the number of each one's first row, and the end.

    `with_numbers` names the columns that have a number in any row.
    """

    name: str
    paths: Sequence[Place]
    starts: Array
    schema: pa.Schema
    partitions: pa.Table
    with_numbers: set[str]
    index: PandasIndex

    @classmethod
    def open(cls, path: Place) -> Self:
        """Read the footers."""
        path.stat()
        with _naming(str(path)):
            paths = parquet_files(path)
            footers = map_blocks(lambda at, _: _footer(paths[at]), len(paths), 1, _FOOTERS_AT_ONCE)
            sizes, empties, filled = zip(*footers, strict=True)
            if not sum(sizes):
                raise ValueError("it has no rows of data")
            values = partitions(path, paths)
            index = PandasIndex.of([cells.schema for cells in empties], sizes)
            schemas = [
                index.added(with_partition(cells, values, 0), at, 0).schema
                for at, cells in enumerate(empties)
            ]
            schema = pa.unify_schemas(schemas, promote_options="permissive")
        numbers = {each.name for each in schema if holds_numbers(each.type)} & set().union(*filled)
        starts = np.cumsum([0, *sizes])
        paths = [each.resolve() for each in paths]
        return cls(str(path), paths, starts, schema, values, numbers, index)

    @property
    def n_rows(self) -> int:
        """The number of rows in all the files."""
        return int(self.starts[-1])

    def sample(self, choices: Choices) -> Table:
        """Read the first rows as the one-machine reader would, if they were all."""
        cells = self.cells(self.schema.names, 0, min(self.n_rows, _ROWS_SAMPLED))
        with _naming(self.name):
            grid = Grid(cells.column_names, cells.columns, index=self.index.positions(self.schema))
            # A note would speak of rows skipped at the sample's end, which no block skips.
            return replace(table_of(grid, choices), notes=[])

    def rows(self, columns: Sequence[str], start: int, stop: int) -> Array:
        """Read features as the one-machine reader does, with its refusal of any cell in doubt."""
        return self._numbers(self.cells(columns, start, stop), columns, start, gaps=False)[0]

    def points(self, sample: Table, names: Sequence[str], start: int, stop: int, gaps: bool) -> Any:
        """Give the `features` of some rows, whose columns are what they are in a sample."""
        stored = set(self.schema.names)
        # A column of vectors holds the features v[0], v[1] and so on.
        homes = {n: n if n in stored else n.rpartition("[")[0] for n in sample.columns or ()}
        numbers = list(dict.fromkeys(homes.values()))
        cells = self.cells([*numbers, *(c.name for c in sample.categories.values())], start, stop)
        blank = {title for title in numbers if gaps and kind_of(cells[title]) == "empty"}
        rows, titles = self._numbers(cells, [t for t in numbers if t not in blank], start, gaps)
        if missing := [name for name, home in homes.items() if home in blank]:
            rows = np.hstack([rows, np.full((len(rows), len(missing)), np.nan, rows.dtype)])
        self.check_width(start, rows.shape[1], len(homes))
        categories = {
            place: Column(column.name, to_texts(decoded(cells[column.name])))
            for place, column in sample.categories.items()
        }
        rows = rows.astype(sample.rows.dtype, copy=False)
        return Table(rows, titles + missing, categories=categories).features(names)

    def check_width(self, start: int, width: int, wanted: int) -> None:
        """Refuse vectors whose length changes just where a block starts."""
        if width != wanted:
            raise ValueError(
                f"{self.name}: {row_from_zero(start)} has {width} numbers, "
                f"but the first has {wanted}"
            )

    def cells(self, columns: Sequence[str], start: int, stop: int) -> pa.Table:
        """Read some columns of the rows from `start` to `stop`."""
        with _naming(self.name):
            values = self.partitions.select(
                [t for t in self.partitions.column_names if t in columns]
            )
            parts, wants_index = [], any(title in columns for title in self.index.titles[:1])
            for at in _overlapping(self.starts, start, stop):
                first, last = max(0, start - int(self.starts[at])), stop - int(self.starts[at])
                for batch in _batches(self.paths[at], columns, first, last):
                    part = with_plain_types(pa.Table.from_batches([batch]))
                    part = with_partition(part, values, at)
                    parts.append(self.index.added(part, at, first) if wants_index else part)
                    first += len(batch)
            schema = pa.schema([self.schema.field(title) for title in columns])
            return pa.concat_tables([schema.empty_table(), *parts], promote_options="permissive")

    def _numbers(
        self, table: pa.Table, columns: Sequence[str], start: int, gaps: bool
    ) -> tuple[Array, list[str]]:
        if not columns:
            return np.empty((len(table), 0)), []
        features = {title: decoded(table[title]) for title in columns}
        with _naming(self.name):
            for title, cells in features.items():
                if kind_of(cells) not in ("numbers", "empty"):
                    fault = f"column {title!r} is stored as {cells.type}, but a cluster reads only "
                    remedy = "numbers: convert the column, or set it aside with "
                    raise ValueError(Message(fault, remedy, Parameter("drop")))
            return matrix_of(features, lambda row: row_from_zero(start + row), gaps)


@contextmanager
def _opened(path: Place) -> Iterator[Any]:
    is_local = isinstance(path, Path)
    size = _BUFFER_BYTES if is_local else _REMOTE_BUFFER_BYTES
    with (
        nullcontext(path) if is_local else path.open("rb") as source,
        parquet.ParquetFile(source, buffer_size=size, pre_buffer=False) as file,
    ):
        yield file


def _footer(path: Place) -> tuple[int, pa.Table, set[str]]:
    """Give a file's number of rows, its columns with no rows, and those that are not all null."""
    with _opened(path) as file:
        footer, schema = file.metadata, file.schema_arrow
    filled = {
        chunk.path_in_schema.partition(".list.")[0]
        for chunk in column_chunks(footer)
        if not chunk.is_stats_set or chunk.statistics.null_count != chunk.num_values
    }
    return footer.num_rows, with_plain_types(schema.empty_table()), filled


def _overlapping(starts: Array, start: int, stop: int) -> list[int]:
    """List the stretches between `starts` that share a row with this one."""
    shared = np.minimum(starts[1:], stop) - np.maximum(starts[:-1], start)
    return [int(at) for at in np.flatnonzero(shared > 0)]


def _batches(path: Place, columns: Sequence[str], start: int, stop: int) -> Iterator[Any]:
    with _opened(path) as file:
        sizes = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]
        starts = np.cumsum([0, *sizes])
        groups = _overlapping(starts, start, stop)
        position = starts[groups[0]]
        for batch in file.iter_batches(_BATCH_ROWS, groups, columns, use_threads=False):
            if position + len(batch) > start:
                yield batch[max(0, start - position) : stop - position]
            position += len(batch)
            if position >= stop:
                return


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise ValueError(
            f"{name} is missing on a worker: every machine must reach it under the same name"
        ) from error
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "filename", None):
            raise
        raise ValueError(f"{name}: it is damaged, or is not Parquet: {error}") from error
    except ValueError as error:
        raise ValueError(Message(f"{name}: ", error)) from error
