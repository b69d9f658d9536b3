"""A Parquet file, or a folder of them, that each worker reads its own rows of."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from entroscale._core.messages import Message, Parameter
from entroscale._core.typing import Array
from entroscale.io.tables._arrow_types import with_plain_types
from entroscale.io.tables._parquet_files import parquet_files, partitions, with_partition
from entroscale.io.tables._stacking import decoded, kind_of, matrix_of

# A row group can be as large as the file, so it is read a little at a time.
_BATCH_ROWS = 8192
_BUFFER_BYTES = 1 << 16


@dataclass(frozen=True)
class ParquetTable:
    """Files in order. `starts` holds the number of each one's first row, and the end."""

    name: str
    paths: Sequence[Path]
    starts: Array
    schema: pa.Schema
    partitions: pa.Table

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read the footers."""
        path.stat()
        with _naming(str(path)):
            paths = parquet_files(path)
            sizes = [parquet.read_metadata(each).num_rows for each in paths]
            if sum(sizes) < 2:
                raise ValueError(f"it has {sum(sizes)} row(s), but a graph needs at least 2")
            values = partitions(path, paths)
            empty = (with_plain_types(parquet.read_schema(each).empty_table()) for each in paths)
            schemas = [with_partition(cells, values, 0).schema for cells in empty]
            schema = pa.unify_schemas(schemas, promote_options="permissive")
        starts = np.cumsum([0, *sizes])
        return cls(str(path), [each.resolve() for each in paths], starts, schema, values)

    def rows(self, columns: Sequence[str], start: int, stop: int) -> Array:
        """Read features as the one-machine reader does, with its refusal of any cell in doubt."""
        table = self.cells(columns, start, stop)
        features = {title: decoded(table[title]) for title in columns}
        with _naming(self.name):
            for title, cells in features.items():
                if kind_of(cells) not in ("numbers", "empty"):
                    fault = f"column {title!r} is stored as {cells.type}, but a cluster reads only "
                    remedy = "numbers: convert the column, or set it aside with "
                    raise ValueError(Message(fault, remedy, Parameter("drop")))
            return matrix_of(features, lambda row: f"row {start + row + 1}")[0]

    def cells(self, columns: Sequence[str], start: int, stop: int) -> pa.Table:
        """Read some columns of the rows from `start` to `stop`."""
        with _naming(self.name):
            values = self.partitions.select(
                [t for t in self.partitions.column_names if t in columns]
            )
            parts = [
                with_partition(with_plain_types(pa.Table.from_batches([batch])), values, at)
                for at in _overlapping(self.starts, start, stop)
                for batch in _batches(self.paths[at], columns, *([start, stop] - self.starts[at]))
            ]
            schema = pa.schema([self.schema.field(title) for title in columns])
            return pa.concat_tables([schema.empty_table(), *parts], promote_options="permissive")


def _overlapping(starts: Array, start: int, stop: int) -> list[int]:
    """List the stretches between `starts` that share a row with this one."""
    shared = np.minimum(starts[1:], stop) - np.maximum(starts[:-1], start)
    return [int(at) for at in np.flatnonzero(shared > 0)]


def _batches(path: Path, columns: Sequence[str], start: int, stop: int) -> Iterator[Any]:
    with parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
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
            f"{name} is missing on a worker: every machine must have it under the same path"
        ) from error
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{name}: it is damaged, or is not Parquet: {error}") from error
    except ValueError as error:
        raise ValueError(Message(f"{name}: ", error)) from error
