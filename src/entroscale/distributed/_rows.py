"""The columns that say which row of the input a row of an output is about."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from entroscale.io import ROW_NAMES, ParquetTable, Table, unused_name

_INDEX = "__index_level_0__"


@dataclass(frozen=True)
class Carried:
    """The title of the rows' numbers, and the stored columns to copy, with their new titles."""

    table: ParquetTable
    number: str
    columns: dict[str, str]

    @classmethod
    def of(
        cls,
        table: ParquetTable,
        sample: Table,
        keeps_others: bool = False,
        more: Sequence[str] = (),
    ) -> Self:
        """Carry the names and the labels that a sample found, or all that it did not drop."""
        columns = [
            title
            for title, why in sample.set_aside.items()
            if title in table.schema.names
            and (why in (ROW_NAMES, "label") or (keeps_others and why != "dropped"))
        ]
        columns += more
        return cls(table, unused_name("row", columns), {title: title for title in columns})

    def with_named_index(self) -> Self:
        """Call pandas' untitled index `name`, as the outputs of one machine do."""
        if _INDEX not in self.columns:
            return self
        return replace(self, columns=self.columns | {_INDEX: unused_name("name", self.titles)})

    @property
    def titles(self) -> list[str]:
        """All the titles, which no result may take."""
        return [self.number, *self.columns.values()]

    def read(self, start: int, stop: int) -> dict[str, Any]:
        """Give the columns of some rows."""
        cells = self.table.cells(list(self.columns), start, stop) if self.columns else {}
        kind = np.int32 if self.table.n_rows <= np.iinfo(np.int32).max else np.int64
        numbers = np.arange(start, stop, dtype=kind)
        return {self.number: numbers} | {new: cells[old] for old, new in self.columns.items()}
