"""Graphs as files: saved whole for later commands, or as a matrix or an edge list for others."""

import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from entroscale._core import progress
from entroscale._core.atomic import replacing
from entroscale._core.messages import Parameter
from entroscale._core.state import State, stored_array
from entroscale._core.typing import Array, Sparse
from entroscale.io.saved._archive import GRAPH_KIND, restoring, unpack_state, write_state
from entroscale.io.tables._choices import Choices
from entroscale.io.tables._places import placed_links
from entroscale.io.tables._recipe import OF_ROWS, Recipe
from entroscale.io.tables._selection import find_column
from entroscale.io.tables._table import Column, FixedTable, Table
from entroscale.io.tables._write import TABLE_SUFFIXES, check_result, output_format

if TYPE_CHECKING:
    from entroscale.affinity import Graph
    from entroscale.calibration import Calibration
    from entroscale.neighbors import Neighbors
    from entroscale.preparation import Steps

MATRIX_SUFFIXES = (".npz", ".mtx", *TABLE_SUFFIXES)
GRAPH_SUFFIXES = (*MATRIX_SUFFIXES, ".h5ad")


class Links(NamedTuple):
    """New points' neighbours in a graph, their probabilities, and those as a CSR matrix.

    `table` holds the new rows that had enough to go on.
    """

    table: Table
    neighbors: "Neighbors"
    calibration: "Calibration"
    matrix: Sparse


@dataclass(frozen=True, kw_only=True)
class GraphTable(FixedTable):
    """A saved graph. Its rows are those that were searched, so they come after any preparation."""

    graph: "Graph" = field()
    preparation: "Steps | None" = None
    image_shape: tuple[int, int] | None = None

    def points(self, recipe: Recipe) -> "Graph":
        recipe.refuse("a saved graph", "n_neighbors", "metric", "search", "device")
        recipe.refuse("a saved graph", "squared", *OF_ROWS)
        return self.graph

    def new_points(self, graph: "Graph", fitted: Table, recipe: Recipe) -> Any:
        raise ValueError("the new points must be rows, distances or neighbours, not a saved graph")

    def stored_settings(self) -> dict[str, Any]:
        return {"n_neighbors": self.graph.n_neighbors}

    def link(self, new: Table, recipe: Recipe) -> Links:
        """Give the probabilities of another table's points over the graph's."""
        from entroscale.affinity import build_graph

        fitted = self.points(replace(recipe, squared=False))
        graph = build_graph(fitted, recipe.settings(perplexity=None))
        (new, points), settings = new.usable_new_points(graph, self, recipe), recipe.settings()
        neighbors, calibration = graph.query(points, settings.perplexity)
        return Links(new, neighbors, calibration, graph.matrix_of(neighbors, calibration))


def count_components(graph: "Graph") -> int:
    """Count the parts of a graph that no edge joins."""
    from scipy.sparse.csgraph import connected_components

    # The matrix is symmetric, so its strong components serve, and need no transpose.
    with progress.task("Counting components"):
        return int(connected_components(graph.affinity, connection="strong", return_labels=False))


def write_graph(path: Path, graph: "Graph", table: Table, conditional: bool = False) -> None:
    """Write the graph of a table, as its affinities or as its conditional probabilities."""
    suffix = output_format(path, GRAPH_SUFFIXES)
    check_result(graph.calibration.probabilities, "weight")
    if suffix == ".h5ad":
        from entroscale.io.tables._h5ad import write_neighbors

        write_neighbors(path, table, graph)
        return
    matrix = graph.conditional if conditional else graph.affinity
    if suffix != ".npz":
        write_matrix(path, matrix, table, table)
        return
    state = graph.to_state() | {"table": _table_state(table)}
    write_state(path, GRAPH_KIND, state, placed_links(matrix, table.places(), table.places()))


def _table_state(table: Table) -> State:
    """Keep what later outputs carry, for the rows that were left out too."""
    whole = table.whole
    state: State = {"image_shape": table.image_shape, "row_numbers": whole.row_numbers}
    if whole.n_empty_last:
        state["n_empty_last"] = np.array([whole.n_empty_last])
    for role, column in ("names", whole.names), ("label", whole.label):
        if column is not None:
            state[role] = column.to_state()
    state["more_labels"] = {str(at): each.to_state() for at, each in enumerate(whole.more_labels)}
    if table.origin and (table.has_gaps or whole.rows.shape[0] > table.rows.shape[0]):
        state["gaps"] = table.origin.gaps._asdict()
    return state


def _stored_table(state: State, n_points: int) -> Table:
    """Give the table that `_table_state` described, with no columns."""
    from entroscale.preparation import Gaps

    gaps, n_rows = None, n_points
    if part := state.get("gaps"):
        n_rows = len(is_usable := stored_array(part, "is_usable", "b", (None,)))
        gaps = Gaps(is_usable, stored_array(part, "counts", "i", (n_rows,)))
        if np.count_nonzero(is_usable) != n_points:
            raise ValueError("its usable rows do not fit its points")
    table = Table(np.empty((n_rows, 0)))
    if state.get("row_numbers") is not None:
        numbers = stored_array(state, "row_numbers", "i", (n_rows,), (0, 2**31))
        if (np.diff(numbers) <= 0).any():
            raise ValueError("its row numbers do not rise")
        table = replace(table, row_numbers=numbers)
    if "n_empty_last" in state:
        (n_empty_last,) = stored_array(state, "n_empty_last", "i", (1,), (0, 2**31))
        table = replace(table, n_empty_last=int(n_empty_last))
    if "names" in state:
        table = replace(table, names=Column.from_state(state["names"], n_rows))
    labels = [state["label"], *state.get("more_labels", {}).values()] if "label" in state else []
    table = table.labelled([Column.from_state(each, n_rows) for each in labels])
    return table.usable(gaps) if gaps else table


def saved_graph_table(arrays: dict[str, Array], path: Path, choices: Choices) -> GraphTable:
    """Give a saved graph as a table, with the names and the label that it was saved with."""
    from entroscale.affinity import Graph

    kind, state = unpack_state(arrays, path)
    if kind != GRAPH_KIND:
        raise ValueError(f"it holds a saved {kind}, which is neither points nor a graph")
    if choices.columns or choices.drop or choices.categories:
        raise ValueError("it is a saved graph, whose columns are settled: build it again instead")
    with restoring(path):
        graph, kept = Graph.from_state(state), state.get("table", {})
        stored, steps, names = _stored_table(kept, graph.n_points), graph.source.steps, None
        if graph.rows is not None and (names := graph.feature_names) is not None and steps:
            names = steps.feature_names(names) if steps.keeps_features else None
        table = GraphTable(
            stored.rows if graph.rows is None else graph.rows,
            None if names is None else list(names),
            names=stored.names,
            row_numbers=stored.row_numbers,
            n_empty_last=stored.n_empty_last,
            origin=stored.origin,
            graph=graph,
            preparation=steps,
        ).labelled(stored.labels)
        if kept.get("image_shape") is not None:
            height, width = map(int, kept["image_shape"])
            if height < 1 or height * width != graph.n_points:
                raise ValueError("its image's shape does not fit its points")
            table = replace(table, image_shape=(height, width))
    if choices.names is not None:
        find_column([table.names.name] if table.names else [], choices.names, Parameter("names"))
    titles = [label.name for label in table.labels]
    chosen = [find_column(titles, name, Parameter("label")) for name in choices.labels]
    # The labels that were named come first, and `spread` takes the very first.
    return table.labelled(
        [table.labels[at] for at in dict.fromkeys([*chosen, *range(len(titles))])]
    )


def write_matrix(path: Path, matrix: Sparse, sources: Table, targets: Table) -> None:
    """Write a CSR matrix whose rows are the points of `sources` and columns those of `targets`."""
    suffix = output_format(path, MATRIX_SUFFIXES)
    check_result(matrix.data, "weight")
    if suffix in TABLE_SUFFIXES:
        _write_edges(path, matrix, _distinct_names(sources), _distinct_names(targets))
        return
    matrix = placed_links(matrix, sources.places(), targets.places())
    with progress.task(f"Writing {path}"), replacing(path) as draft, draft.open("wb") as stream:
        if suffix == ".npz":
            from scipy.sparse import save_npz

            save_npz(stream, matrix, compressed=False)
        else:
            from scipy.io import mmwrite

            mmwrite(stream, matrix, symmetry="general")


def _distinct_names(table: Table) -> Array | None:
    """Give the points' names or, failing those, their rows' numbers if any rows were left out."""
    if table.names is not None:
        if len(set(table.names.values.tolist())) == len(table.names.values):
            return table.names.values
        warnings.warn("some rows share a name, so the edges give row numbers instead", stacklevel=1)
    places, n_rows = table.places()
    return None if len(places) == n_rows else places.astype(np.int32)


def _write_edges(path: Path, matrix: Sparse, *names: Array | None) -> None:
    from entroscale.io.tables._arrow import Cells, from_numpy
    from entroscale.io.tables._columnar import cells_for, write_columns

    lookups = [None if each is None else cells_for(path, each) for each in names]

    def edges(start: int, stop: int) -> dict[str, Cells]:
        first, last = np.searchsorted(matrix.indptr, [start, stop], side="right")
        lengths = np.diff(matrix.indptr[first - 1 : last + 1].clip(start, stop))
        rows = np.arange(first - 1, first - 1 + len(lengths), dtype=matrix.indices.dtype)
        ends = map(from_numpy, (rows.repeat(lengths), matrix.indices[start:stop]))
        source, target = (
            numbers if lookup is None else lookup.take(numbers)
            for numbers, lookup in zip(ends, lookups, strict=True)
        )
        return {"source": source, "target": target, "weight": from_numpy(matrix.data[start:stop])}

    write_columns(path, matrix.nnz, edges)
