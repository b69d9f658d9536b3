"""The choices that a user can make for the reader."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from entroscale._core.messages import Message, Parameter, bad_parameter


@dataclass(frozen=True)
class Choices:
    """How to read a file, where the file alone does not say.

    Attributes:
        label: A column that is kept out of the features and carried to the output.
        names: The column that names the rows.
        columns: The only columns to use as features. `first:last` is a range.
        drop: Columns to leave out, of the features and of every output. `first:last` is a range.
        header: Whether the first row names the columns. None lets the file decide.
        decimal: The decimal mark, "." or ",". None lets the file decide.
        encoding: The encoding of a text file. None is UTF-8, or what a byte-order mark says.
        part: The sheet of a workbook, the array of an `.npz` or the representation in an `.h5ad`.
        transpose: Whether the file has a column for each point, as tables of genes do.
        keep_others: Whether to fill `Table.others`.
        gaps: Whether an empty or `NA` cell among numbers becomes NaN. Otherwise it is an error.
        more_labels: Further columns that are treated as `label` is.
        categories: Columns whose values are categories. If it is empty but not None, they are the
            columns of text in a table that has no numbers.
        features: Columns that are features whatever they look like, such as a saved model's.
        metadata: A CSV, TSV or Parquet file of the rows' names and labels.
        skips_unfitted: Whether no other columns than `features` will be used, so that a bad cell
            elsewhere is no error.
    """

    label: str | None = None
    names: str | None = None
    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    header: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    part: str | None = None
    transpose: bool = False
    keep_others: bool = False
    gaps: bool = False
    more_labels: Sequence[str] = ()
    categories: Sequence[str] | None = None
    features: Sequence[str] = ()
    metadata: Path | str | None = None
    skips_unfitted: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise bad_parameter("decimal", f"must be . or , but is {self.decimal!r}")
        picks = {"label": self.label and not self.metadata, "categories": self.categories}
        if self.transpose and (given := [name for name in picks if picks[name]]):
            conflict = Message("with ", Parameter("transpose", True), " those are the points")
            raise bad_parameter(given[0], "picks a column, but ", conflict)
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise ValueError(Message(Parameter("encoding"), f": {error}")) from error

    @property
    def labels(self) -> list[str]:
        """All the columns that are labels."""
        return [] if self.label is None else [self.label, *self.more_labels]

    def labelling(self, labels: Sequence[str]) -> Self:
        """Give the same choices with other labels."""
        return replace(self, label=next(iter(labels), None), more_labels=tuple(labels[1:]))
