"""The index that pandas wrote to Parquet: as columns, or as a range that only a footer holds."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

import numpy as np
import pyarrow as pa

from entroscale.io.tables._arrow import from_numpy, is_text
from entroscale.io.tables._stacking import as_type

_UNTITLED = "__index_level_0__"


@dataclass(frozen=True)
class PandasIndex:
    """The titles of the index's columns, and the range that stands for the first in some files.

    A range must match the files that store that column: in `kind`, and in being read as codes.
    """

    titles: list[str]
    ranges: dict[int, range]
    kind: pa.DataType
    is_coded: bool = False

    @classmethod
    def of(cls, schemas: Sequence[pa.Schema], sizes: Sequence[int]) -> Self:
        """Find it from each file's schema and number of rows."""
        levels = {at: _levels(schemas[at]) for at, size in enumerate(sizes) if size}
        stored = {
            at: [each for each in found if each in schemas[at].names]
            for at, found in levels.items()
        }
        titles = list(dict.fromkeys(title for found in stored.values() for title in found))
        noted = {at: found[0] for at, found in levels.items() if found and not stored[at]}
        noted = {at: each for at, each in noted.items() if isinstance(each, dict)}
        ranges = {at: range(it["start"], it["stop"], it["step"]) for at, it in noted.items()}
        without_ranges = cls(titles, {}, pa.int64())
        # A writer that cuts or joins frames copies one frame's range, which no longer fits.
        if not ranges or any(len(each) != sizes[at] for at, each in ranges.items()):
            return without_ranges
        if titles:
            cells = next(each for each in schemas if titles[0] in each.names).field(titles[0])
            fits = pa.types.is_integer(cells.type) or is_text(cells)
            kind = cells.type if is_text(cells) else pa.int64()
            return cls(titles, ranges, kind) if fits else without_ranges
        name = next((str(it["name"]) for it in noted.values() if it["name"] is not None), None)
        if name is None and _only_count(ranges, sizes):
            return without_ranges
        is_free = name and not any(name in each.names for each in schemas)
        return cls([name if name and is_free else _UNTITLED], ranges, pa.int64())

    def positions(self, schema: pa.Schema) -> list[int]:
        """Say where its columns are."""
        return [schema.names.index(title) for title in self.titles]

    def added(self, cells: pa.Table, file_number: int, first_row: int) -> pa.Table:
        """Give some rows of a file, with their part of its range as a column."""
        if file_number not in self.ranges or self.titles[0] in cells.column_names:
            return cells
        part = self.ranges[file_number][first_row:]
        values = from_numpy(part.start + part.step * np.arange(len(cells), dtype=np.int64))
        values = as_type(values, self.kind)
        return cells.append_column(
            self.titles[0], values.dictionary_encode() if self.is_coded else values
        )


def _levels(schema: pa.Schema) -> list[Any]:
    return list(json.loads((schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", []))


def _only_count(ranges: dict[int, range], sizes: Sequence[int]) -> bool:
    """Tell ranges that run 0, 1, 2 and so on, through the whole table or anew in each file."""
    starts = [0, *accumulate(sizes)]
    return all(each == range(len(each)) for each in ranges.values()) or all(
        each == range(starts[at], starts[at + 1]) for at, each in ranges.items()
    )
