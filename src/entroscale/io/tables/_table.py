"""What the reader gives, and the choices that a user can make for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from entroscale._core.state import State, stored_array
from entroscale._core.typing import Array, Sparse

if TYPE_CHECKING:
    from entroscale.affinity import Graph
    from entroscale.io.tables._anndata import Storage
    from entroscale.neighbors import Neighbors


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

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be . or , but is {self.decimal!r}")
        if self.transpose and self.label is not None:
            raise ValueError("--label picks a column, but with --transpose those are the points")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise ValueError(f"--encoding: {error}") from error


@dataclass(frozen=True)
class Column:
    """A column that is carried from the input to the output: text, or whole numbers."""

    name: str
    values: Array

    def to_state(self) -> State:
        """Give the column for a saved file. As JSON, one long text does not widen the rest."""
        is_text = self.values.dtype.kind not in "iu"
        return {"name": self.name, "values": self.values.tolist() if is_text else self.values}

    @classmethod
    def from_state(cls, state: State, n_rows: int) -> Self:
        """Take back what `to_state` gave."""
        if isinstance(state["values"], list) and len(state["values"]) == n_rows:
            return cls(str(state["name"]), np.array(list(map(str, state["values"])), dtype=object))
        return cls(str(state["name"]), stored_array(state, "values", "iu", (n_rows,)))


@dataclass(frozen=True)
class Table:
    """The points of a file, and what came with them.

    Attributes:
        rows: The features, one row per point: an array or a CSR matrix.
        columns: The features' names, where the file has any.
        names: The rows' names.
        label: The column chosen as the label. An empty cell is an empty string.
        set_aside: Why each of the other columns is not a feature.
        others: Those columns, less the dropped ones, by their places among all that are not
            dropped. It is empty unless they were asked for.
        notes: What was skipped or assumed in reading. A doubt is a warning instead.
        image_shape: The height and width, if the rows are the pixels of an image.
        graph: The graph, if the file is a saved one.
        neighbors: The neighbours, if the file holds those in place of points.
        anndata: The AnnData, if the file is one.
        representation: The name of the AnnData's array that the rows are.
        storage: How the AnnData's file was stored, for its output to be stored alike.
    """

    rows: Array | Sparse
    columns: list[str] | None = None
    names: Column | None = None
    label: Column | None = None
    set_aside: dict[str, str] = field(default_factory=dict)
    others: dict[int, Column] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    image_shape: tuple[int, int] | None = None
    graph: "Graph | None" = None
    neighbors: "Neighbors | None" = None
    anndata: Any = None
    representation: str | None = None
    storage: "Storage | None" = None
