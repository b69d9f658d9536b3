"""The files of a Parquet table, and the columns that their folders' names hold."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from entroscale.io._conversions import not_read
from entroscale.io.tables._arrow import from_numpy

Place: TypeAlias = Any
"""A `Path`, or a cluster's URL, which has the same methods and lists its `files`."""

_SUFFIXES = ".parquet", ".parq", ".pq"
# Hive writes no suffix, and some writers end with the codec's name.
_VAGUE_SUFFIXES = "", ".gz", ".gzip", ".snappy", ".zst", ".zstd"
_NULL = "__HIVE_DEFAULT_PARTITION__"
# These tables keep the files of replaced and deleted rows, and only a log says which count.
_LOGS = {
    "_delta_log": "a Delta Lake table",
    "metadata/*.metadata.json": "an Iceberg table",
    ".hoodie": "a Hudi table",
}


def parquet_files(path: Place) -> list[Place]:
    """Give a file, or a folder's files with part.2 before part.10, without writers' scraps."""
    if not path.is_dir():
        return [path]
    paths = [
        each
        for each in (path.rglob("*") if isinstance(path, Path) else path.files())
        if not any(map(_is_scrap, each.relative_to(path).parts)) and _is_parquet(each)
    ]
    if not paths:
        raise ValueError("it is a folder with no Parquet files, and no matrix from 10x")
    for folder in sorted(
        {each for file in paths for each in (file.parent.resolve() / file.name).parents}
    ):
        for pattern, name in _LOGS.items():
            if any(folder.glob(pattern)):
                raise not_read(name, folder)
    return sorted(paths, key=lambda each: re.sub(r"\d+", lambda n: n[0].zfill(40), str(each)))


def column_chunks(footer: Any) -> Iterator[Any]:
    """Go through what a footer says of each column of each row group."""
    groups = map(footer.row_group, range(footer.num_row_groups))
    return (group.column(i) for group in groups for i in range(group.num_columns))


def _is_scrap(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _is_parquet(path: Place) -> bool:
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES + _VAGUE_SUFFIXES or (isinstance(path, Path) and not path.is_file()):
        return False
    if suffix in _SUFFIXES:
        return True
    with path.open("rb") as stream:
        return bool(stream.read(4) == b"PAR1")


def partitions(folder: Place, paths: list[Place]) -> pa.Table:
    """Give a row for each file, of the values in folders' names such as `year=2020`."""
    found = [
        dict(
            unquote(name).split("=", 1)
            for name in path.relative_to(folder).parts[:-1]
            if "=" in name
        )
        for path in paths
    ]
    columns = {}
    for title in dict.fromkeys(title for values in found for title in values):
        texts = [values.get(title, _NULL) for values in found]
        columns[title] = cells = pa.array([None if text == _NULL else text for text in texts])
        for kind in pa.bool_(), pa.float64(), pa.int64():  # The last that fits is the column's.
            with suppress(pa.ArrowInvalid):
                columns[title] = cells.cast(kind)
    return pa.table(columns)


def with_partition(cells: pa.Table, values: pa.Table, file_number: int) -> pa.Table:
    """Add a file's row of `partitions` to each of its rows, unless it has those columns itself."""
    for title in values.column_names:
        if title not in cells.column_names:
            repeated = values[title].take(from_numpy(np.full(len(cells), file_number)))
            cells = cells.append_column(title, repeated)
    return cells
