"""What the reader gives, and the choices that a user can make for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from entroscale._state import State
from entroscale._typing import Array, Sparse


@dataclass(frozen=True)
class Choices:
    """How to read a file, where the file alone does not say.

    Attributes:
        label: A column that is kept out of the features and carried to the output.
        names: The column that names the rows.
        columns: The only columns to use as features. `first:last` is a range.
        drop: Columns to leave out. `first:last` is a range.
        header: Whether the first row names the columns. None lets the file decide.
        decimal: The decimal mark, "." or ",". None lets the file decide.
        part: The sheet of a workbook, the array of an `.npz` or the representation in an `.h5ad`.
    """

    label: str | None = None
    names: str | None = None
    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    header: bool | None = None
    decimal: str | None = None
    part: str | None = None


@dataclass(frozen=True)
class Column:
    """A column that is carried from the input to the output, as the text that the file had."""

    name: str
    values: Array


@dataclass(frozen=True)
class Table:
    """The points of a file, and what came with them.

    Attributes:
        rows: The features, one row per point: an array or a CSR matrix.
        columns: The features' names, where the file has any.
        names: The rows' names.
        label: The column chosen as the label. An empty cell is an empty string.
        set_aside: Why each of the other columns is not a feature.
        notes: What the user should know about how the file was read.
        image_shape: The height and width, if the rows are the pixels of an image.
        graph: The state of a saved graph, if the file is one.
        anndata: The AnnData, if the file is one.
    """

    rows: Array | Sparse
    columns: list[str] | None = None
    names: Column | None = None
    label: Column | None = None
    set_aside: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    image_shape: tuple[int, int] | None = None
    graph: State | None = None
    anndata: Any = None
