"""A table's rows as samples, matched by name to the columns of a model."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from entroscale._core.memory import require_memory
from entroscale._core.messages import Message, Parameter
from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import is_sparse
from entroscale.io._read import read_table
from entroscale.io._signatures import format_of
from entroscale.io.coding._coded import Transformer, write_coded_table
from entroscale.io.tables._choices import Choices
from entroscale.io.tables._selection import numbered, unused_name
from entroscale.io.tables._table import Table
from entroscale.io.tables._write import TABLE_SUFFIXES, check_row_format, write_rows
from entroscale.radial import DivisorsNeededError


@dataclass(frozen=True)
class TableSamples:
    """A table, of which each row is a sample."""

    table: Table

    @classmethod
    def read(cls, path: Path, choices: Choices, model: Transformer | None) -> Self:
        """Read dense rows, in the order of the model's columns if both have names."""
        table = read_table(path, replace(choices, features=_columns_of(model) or ()))
        if table.rows is None:
            raise ValueError("the input holds no rows of features")
        if table.columns and table.columns == numbered(len(table.columns)) and not choices.header:
            table = replace(table, columns=None)  # As a header, those would pass for a row.
        if is_sparse(table.rows):
            require_memory(24 * math.prod(table.rows.shape), "a dense copy", "use fewer columns")
            matrix: Sparse = table.rows
            table = replace(table, rows=matrix.toarray())
        return cls(_in_columns(table, _columns_of(model)))

    @classmethod
    def denormalized(cls, path: Path, choices: Choices, model: Transformer) -> Self:
        """Invert the model's columns in a plain table that `write_normalized` wrote."""
        kind, columns = format_of(path, choices.encoding), _columns_of(model)
        is_chosen = choices.columns or choices.transpose or choices.header is False
        if kind == "h5ad":
            choices = replace(choices, part=choices.part or "X_normalized")
        elif columns and not is_chosen and kind not in ("npy", "npz"):
            choices = replace(choices, columns=columns, header=True)
        table = cls.read(path, replace(choices, keep_others=True), model).table
        try:
            rows = model.inverse_transform(table.rows)
        except DivisorsNeededError as error:
            cure = "normalize to an .npz, which keeps the divisors"
            raise ValueError(f"{error.args[0]}: {cure}") from error
        return cls(replace(table, rows=rows, columns=table.columns or columns))

    def training_rows(self) -> Array:
        """Give the rows to fit a model to, which are all of them."""
        return self.table.rows

    def fit(self, transformer: Transformer) -> Array:
        """Fit the transformer, which keeps the columns' names, and give the rows of the fit."""
        transformer.fit_columns(self.table.rows, self.table.columns)
        return self.table.rows

    def fit_for_coding(self, transformer: Transformer) -> int:
        """Fit the transformer, and give the number of rows of the fit."""
        return len(self.fit(transformer))

    def write_normalized(self, path: Path, transformer: Transformer) -> None:
        """Write a coded `.npz`, or the table with normalized rows in place of its features."""
        if path.suffix.lower() == ".npz":
            write_coded_table(path, self.table, transformer)
        else:
            write_features(path, self.table, transformer.transform(self.table.rows), "normalized")


def write_features(path: Path, table: Table, rows: Array, key: str) -> None:
    """Write rows in place of a table's features. Its other columns stay where they were."""
    names = table.columns or [f"x{j + 1}" for j in range(rows.shape[1])]
    columns = list(zip(names, rows.T, strict=True))
    if table.others and check_row_format(path) in TABLE_SUFFIXES:
        for place, other in sorted(table.others.items()):
            # Row names with no title stay so, or they would next be read as a feature.
            columns.insert(place, ("" if other.name == "#1" else other.name, other.values))
        table = replace(table, names=None, label=None)
    results: dict[str, Array] = {}
    for name, values in columns:
        results[unused_name(name, results)] = values
    write_rows(path, table, results, key)


def _columns_of(model: Transformer | None) -> list[str] | None:
    return list(map(str, getattr(model, "feature_names_in_", ()))) or None


def _in_columns(table: Table, wanted: list[str] | None) -> Table:
    if not wanted or not table.columns or wanted == table.columns:
        return table
    positions, known = {name: at for at, name in enumerate(table.columns)}, set(wanted)
    if missing := [name for name in wanted if name not in positions]:
        raise ValueError(f"the model needs columns that the input lacks: {', '.join(missing[:10])}")
    if extra := [name for name in table.columns if name not in known]:
        fault = f"the model knows nothing of {', '.join(extra[:10])}: "
        raise ValueError(Message(fault, Parameter("drop"), " them"))
    if len(positions) < len(table.columns):
        raise ValueError("the input's columns are in another order, and some share a name")
    return replace(table, rows=table.rows[:, [positions[name] for name in wanted]], columns=wanted)
