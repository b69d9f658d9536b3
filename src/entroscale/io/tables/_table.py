"""What the reader gives, and the way from there to the points of a graph."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from entroscale._core.extras import needs_extra
from entroscale._core.messages import Message, Parameter, bad_parameter
from entroscale._core.state import State, stored_array
from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import is_sparse
from entroscale.io.tables._recipe import OF_ROWS, Recipe

if TYPE_CHECKING:
    from entroscale.affinity import Graph
    from entroscale.neighbors import Neighbors
    from entroscale.preparation import Gaps, Steps

_PRECOMPUTED = Parameter("metric", "precomputed")
_FEWEST_DOUBTED = 5
NOT_FITTED = "not fitted"
_FEWEST_GENES = 10
# Under any other metric, standardizing could change what the rows mean.
_SUMS_OVER_COLUMNS = "euclidean sqeuclidean l2 manhattan cityblock l1 minkowski chebyshev"
_IN_VECTOR = re.compile(r".*\[\d+\]")


@dataclass(frozen=True)
class Column:
    """A column that is carried from the input to the output: text, or whole numbers."""

    name: str
    values: Array

    def take(self, is_kept: Array) -> Self:
        """Give the column of some rows."""
        return replace(self, values=self.values[is_kept])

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
class Storage:
    """How an `.h5ad` is stored. An output that is stored alike opens wherever its input did.

    Attributes:
        filters: The compression of its largest array, as arguments for h5py.
        has_nullable_strings: Whether it holds a `string` column, which needs anndata 0.11.
    """

    filters: dict[str, Any] = field(default_factory=dict)
    has_nullable_strings: bool = False


class Origin(NamedTuple):
    """A table as it was read, with the rows that had too little to go on, and its gaps."""

    table: "Table"
    gaps: "Gaps"


@dataclass(frozen=True)
class Table:
    """The points of a file, and what came with them.

    This class is a table or a matrix. An image, lists of neighbours, a saved graph and an AnnData
    each have a subclass. The attributes from `image_shape` on are None where they do not apply.

    Attributes:
        rows: The features, one row per point: an array or a CSR matrix.
        columns: The features' names, where the file has any.
        names: The rows' names.
        label: The column chosen as the label. An empty cell is an empty string.
        set_aside: Why each of the other columns is not a feature.
        others: Those columns, less the dropped ones, by their places among all that are not
            dropped. It is empty unless they were asked for.
        notes: What was skipped or assumed in reading. A doubt is a warning instead.
        holds_counts: Whether the format says that the rows are raw counts, as 10x's does.
        more_labels: The labels after the first. `labels` gives them all.
        categories: The features that are categories, by their places among all the features.
        row_numbers: Each row's number in the file, from 0, if empty rows were skipped among them.
        n_empty_last: How many empty rows end a file whose rows have no names.
        origin: The table of which `usable` made this one.
        image_shape: The height and width, if the rows are the pixels of an image.
        graph: The graph, if the file is a saved one.
        preparation: What was done to the rows before that graph was built.
        neighbors: The neighbours, if the file holds those in place of points.
        anndata: The AnnData, if the file is one.
        representation: The name of the AnnData's array that the rows are.
    """

    rows: Array | Sparse
    columns: list[str] | None = None
    names: Column | None = None
    label: Column | None = None
    set_aside: dict[str, str] = field(default_factory=dict)
    others: dict[int, Column] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    holds_counts: bool = False
    more_labels: list[Column] = field(default_factory=list)
    categories: dict[int, Column] = field(default_factory=dict)
    row_numbers: Array | None = None
    n_empty_last: int = 0
    origin: Origin | None = None
    image_shape: tuple[int, int] | None = field(default=None, init=False)
    graph: "Graph | None" = field(default=None, init=False)
    preparation: "Steps | None" = field(default=None, init=False)
    neighbors: "Neighbors | None" = field(default=None, init=False)
    anndata: Any = field(default=None, init=False)
    representation: str | None = field(default=None, init=False)

    @property
    def labels(self) -> list[Column]:
        """All the labels."""
        return [] if self.label is None else [self.label, *self.more_labels]

    def labelled(self, labels: Sequence[Column]) -> Self:
        """Give the same table with other labels."""
        return replace(self, label=next(iter(labels), None), more_labels=list(labels[1:]))

    @property
    def whole(self) -> "Table":
        """The table with the rows that `usable` left out."""
        return self.origin.table if self.origin else self

    @property
    def has_gaps(self) -> bool:
        """Whether `usable` was told of any gaps."""
        return bool(self.origin and self.origin.gaps.counts.any())

    @property
    def feature_names(self) -> list[str] | None:
        """The names of the columns of numbers and of categories, in the file's order."""
        if not self.categories:
            return self.columns
        names = list(self.columns or ())
        for place, column in sorted(self.categories.items()):
            names.insert(place, column.name)
        return names

    @property
    def has_one_unit(self) -> bool:
        """Whether the format says that the columns are coordinates in one space."""
        names = self.columns or ()
        is_vector = len({name.rpartition("[")[0] for name in names}) == 1
        return self.image_shape is not None or (is_vector and all(map(_IN_VECTOR.fullmatch, names)))

    def check_has(self, fitted: Sequence[str], user: str) -> None:
        """Refuse new rows that lack a fitted feature, and say if it was only set aside."""
        known = set(self.feature_names or ())
        if (name := next((name for name in fitted if name not in known), None)) is None:
            return
        if why := self.set_aside.get(name):
            raise ValueError(f"the {user} used the column {name!r}, but it is set aside ({why})")
        raise ValueError(f"the new rows have no column {name!r}, which the {user} used")

    def features(self, names: Sequence[str] | None = None) -> Any:
        """Give what a preparation takes: the rows, with any categories. `names` picks columns."""
        from entroscale.preparation import Columns, coded

        names = list(self.feature_names or () if names is None else names)
        by_name = {column.name: column.values for column in self.categories.values()}
        numbers = self._in_order(self.columns or [], [n for n in names if n not in by_name])
        categories = {at: coded(by_name[name]) for at, name in enumerate(names) if name in by_name}
        return Columns(numbers, names, categories) if categories else numbers

    def points(self, recipe: Recipe) -> Any:
        """Give what `build_graph` takes: here prepared rows or a matrix of distances."""
        from entroscale.preparation import prepare

        settings = recipe.settings()
        if settings.metric == "precomputed":
            recipe.refuse("distances", "search", *OF_ROWS)
            return self._distances_to(self, recipe)
        recipe.refuse(Message("rows, without ", _PRECOMPUTED), "squared")
        if "metric" not in recipe.named:
            _refuse_distances(self.rows)
        by_default = (
            self.holds_counts and self.rows.shape[1] >= _FEWEST_GENES and not recipe.normalize
        )
        counts = by_default if recipe.counts is None else recipe.counts
        return prepare(
            self.features(),
            self.feature_names,
            scale=(recipe.scale or "auto") if counts else self.scale(recipe),
            counts=counts,
            normalize=recipe.normalize,
            n_components=recipe.n_components,
            random_state=settings.random_state,
            n_jobs=settings.n_jobs,
        )

    def scale(self, recipe: Recipe) -> str:
        """Give the `scale` for these rows. "auto" is left for those that may have mixed units."""
        if recipe.scale not in (None, "auto"):
            return recipe.scale
        may_mix = recipe.settings().metric in _SUMS_OVER_COLUMNS.split() and not self.has_one_unit
        return "auto" if may_mix else "none"

    def usable(self, gaps: "Gaps") -> Self:
        """Give the table of the rows that have enough to go on. Writers put the others back."""
        table, is_kept = replace(self, origin=Origin(self, gaps)), gaps.is_usable
        if is_kept.all():
            return table
        if not is_kept.any():
            raise ValueError("no row has enough cells to go on")
        return replace(
            table.labelled([column.take(is_kept) for column in self.labels]),
            rows=self.rows[is_kept],
            names=self.names and self.names.take(is_kept),
            categories={place: column.take(is_kept) for place, column in self.categories.items()},
        )

    def places(self) -> tuple[Array, int]:
        """Give each row's number in the file, from 0, and the number of the file's rows."""
        numbers = self.whole.row_numbers
        numbers = np.arange(self.whole.rows.shape[0]) if numbers is None else numbers
        n_rows = int(numbers[-1]) + 1 + self.whole.n_empty_last
        return numbers[self.origin.gaps.is_usable] if self.origin else numbers, n_rows

    def new_points(self, graph: "Graph", fitted: "Table", recipe: Recipe) -> Any:
        """Give what `graph.query` takes. Columns are matched to the fitted ones by name."""
        if graph.rows is None:
            return self._distances_to(fitted, recipe)
        recipe.refuse("rows", "squared")
        wanted, names = graph.feature_names, self.feature_names
        if wanted is None or names is None:
            return self.rows
        known = set(names)
        self.check_has(wanted, "graph")
        # Columns that only have numbers for names may have shifted.
        if unknown := [name for name in known - set(wanted) if name.isdecimal()]:
            unused = f"the graph did not use the column {min(unknown)!r}: "
            raise ValueError(Message(unused, Parameter("drop"), " it"))
        return self.features(wanted)

    def usable_new_points(
        self, graph: "Graph", fitted: "Table", recipe: Recipe
    ) -> tuple[Self, Any]:
        """Give the table of the new rows that have enough to go on, and its `new_points`."""
        table, points = self, self.new_points(graph, fitted, recipe)
        wanted = set(graph.feature_names or ())
        if wanted and (unused := [name for name in self.columns or () if name not in wanted]):
            used = [name for name in self.columns or () if name in wanted]
            set_aside = self.set_aside | dict.fromkeys(unused, NOT_FITTED)
            table = replace(self, rows=self.features(used), columns=used, set_aside=set_aside)
        if steps := graph.source.steps:
            table = table.usable(gaps := steps.gaps(points))
            points = points if gaps.is_usable.all() else table.new_points(graph, fitted, recipe)
        return table, points

    def stored_settings(self) -> dict[str, Any]:
        """Give the settings under which a graph keeps all the neighbours that the file stores."""
        return {}

    def transposed(self) -> "Table":
        """Give the table that has a point for each column of this one."""
        return replace(
            self,
            rows=self.rows.T,
            others={},
            row_numbers=None,
            n_empty_last=0,
            columns=None if self.names is None else list(map(str, self.names.values)),
            names=None if self.columns is None else Column("name", np.array(self.columns, object)),
        )

    def lightness(self) -> Array | None:
        """Give the image in grey, if the rows are its pixels."""
        if self.image_shape is None or self.columns is None or "L" not in self.columns:
            return None
        return self.rows[:, self.columns.index("L")].reshape(self.image_shape)

    def to_anndata(self) -> tuple[Any, Storage]:
        """Give the AnnData that results are added to, and how to store it."""
        with needs_extra("interop"):
            from anndata import AnnData

        data = AnnData(self.rows)
        if self.columns is not None:
            data.var_names = self.columns
        if self.names is not None:
            data.obs_names = list(map(str, self.names.values))
        for column in *self.labels, *self.categories.values():
            data.obs[column.name] = column.values
        return data, Storage()

    @property
    def stored_as(self) -> str | None:
        """The name under which scanpy finds the rows in that AnnData, if it does."""
        return "X"

    def _distances_to(self, fitted: "Table", recipe: Recipe) -> Any:
        """Columns that bear the fitted points' names are put in those points' order."""
        names = [] if fitted.names is None else list(map(str, fitted.names.values))
        matrix = self.rows
        if self.columns and sorted(names) == sorted(self.columns):
            matrix = self._in_order(self.columns, names)
        return _roots(matrix) if recipe.squared else matrix

    def _in_order(self, columns: list[str], wanted: list[str]) -> Any:
        positions = {name: position for position, name in enumerate(columns)}
        return self.rows if columns == wanted else self.rows[:, [positions[n] for n in wanted]]


class FixedTable(Table):
    """A table whose format says that its rows are the points."""

    def transposed(self) -> Table:
        raise bad_parameter("transpose", "applies only to a table or a matrix")


@dataclass(frozen=True, kw_only=True)
class ImageTable(FixedTable):
    """The pixels of an image, row by row."""

    image_shape: tuple[int, int] = field()

    def usable(self, gaps: "Gaps") -> Self:
        if gaps.counts.any():
            raise ValueError("some of the image's pixels are NaN: give them a value")
        return self


@dataclass(frozen=True, kw_only=True)
class NeighborTable(FixedTable):
    """Lists of neighbours from another program. Its rows have no columns."""

    neighbors: "Neighbors" = field()

    def points(self, recipe: Recipe) -> "Neighbors":
        recipe.refuse("distances", "search", *OF_ROWS)
        return self._listed(recipe)

    def new_points(self, graph: "Graph", fitted: Table, recipe: Recipe) -> "Neighbors":
        return self._listed(recipe)

    def _listed(self, recipe: Recipe) -> "Neighbors":
        given = self.neighbors
        return replace(given, distances=_roots(given.distances)) if recipe.squared else given


def _refuse_distances(rows: Any) -> None:
    if rows.shape[0] == rows.shape[1] >= _FEWEST_DOUBTED and not rows.diagonal().any():
        doubt = "the input is square with zeros on its diagonal. If it holds distances, pass "
        otherwise = Message(
            ". If its columns are features, pass ", Parameter("metric", "euclidean")
        )
        raise ValueError(Message(doubt, _PRECOMPUTED, otherwise))


def _roots(squares: Any) -> Any:
    """A negative number stays as it is, for `build_graph` to refuse or to take as padding."""
    roots = squares.astype(np.result_type(squares.dtype, np.float32))
    values = roots.data if is_sparse(roots) else roots
    np.sqrt(values, out=values, where=values > 0)
    return roots
