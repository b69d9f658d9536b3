"""Graphs as files: saved whole for later commands, or as a matrix or an edge list for others."""

import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from entroscale._core import progress
from entroscale._core.atomic import replacing
from entroscale._core.messages import Parameter
from entroscale._core.state import State
from entroscale._core.typing import Array, Sparse
from entroscale.io.saved._archive import GRAPH_KIND, restoring, unpack_state, write_state
from entroscale.io.tables._recipe import Recipe
from entroscale.io.tables._selection import find_column
from entroscale.io.tables._table import Choices, Column, FixedTable, Table
from entroscale.io.tables._write import TABLE_SUFFIXES, check_result, output_format

if TYPE_CHECKING:
    from entroscale.affinity import Graph
    from entroscale.calibration import Calibration
    from entroscale.neighbors import Neighbors
    from entroscale.preparation import Steps

MATRIX_SUFFIXES = (".npz", ".mtx", *TABLE_SUFFIXES)
GRAPH_SUFFIXES = (*MATRIX_SUFFIXES, ".h5ad")


class Links(NamedTuple):
    """New points' neighbours in a graph, their probabilities, and those as a CSR matrix."""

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
        recipe.refuse("a saved graph", "squared", "normalize", "n_components")
        return self.graph

    def new_points(self, graph: "Graph", fitted: Table, recipe: Recipe) -> Any:
        raise ValueError("the new points must be rows, distances or neighbours, not a saved graph")

    def stored_settings(self) -> dict[str, Any]:
        return {"n_neighbors": self.graph.n_neighbors}

    def link(self, new: Table, recipe: Recipe) -> Links:
        """Give the probabilities of another table's points over the graph's."""
        from entroscale.affinity import build_graph, conditional_matrix

        fitted = self.points(replace(recipe, squared=False))
        graph = build_graph(fitted, recipe.settings(perplexity=None))
        points, settings = new.new_points(graph, self, recipe), recipe.settings()
        neighbors, calibration = graph.query(points, settings.perplexity)
        weights = calibration.probabilities
        matrix = conditional_matrix(neighbors.indices, weights, graph.n_points, settings.n_jobs)
        return Links(neighbors, calibration, matrix)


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
    kept: State = {"image_shape": table.image_shape}
    for role, column in ("names", table.names), ("label", table.label):
        if column is not None:
            kept[role] = column.to_state()
    write_state(path, GRAPH_KIND, graph.to_state() | {"table": kept}, matrix)


def saved_graph_table(arrays: dict[str, Array], path: Path, choices: Choices) -> GraphTable:
    """Give a saved graph as a table, with the names and the label that it was saved with."""
    from entroscale.affinity import Graph

    kind, state = unpack_state(arrays, path)
    if kind != GRAPH_KIND:
        raise ValueError(f"it holds a saved {kind}, which is neither points nor a graph")
    if choices.columns or choices.drop:
        raise ValueError("it is a saved graph, whose columns are settled: build it again instead")
    with restoring(path):
        graph, kept = Graph.from_state(state), state.get("table", {})
        roles = (role for role in ("names", "label") if role in kept)
        carried = {role: Column.from_state(kept[role], graph.n_points) for role in roles}
        # The names are those of the input's columns, which prepared rows no longer have.
        is_as_given = graph.rows is not None and graph.source.steps is None
        table = GraphTable(
            np.empty((graph.n_points, 0)) if graph.rows is None else graph.rows,
            list(graph.feature_names) if is_as_given and graph.feature_names is not None else None,
            names=carried.get("names"),
            label=carried.get("label"),
            graph=graph,
            preparation=graph.source.steps,
        )
        if kept.get("image_shape") is not None:
            height, width = map(int, kept["image_shape"])
            if height < 1 or height * width != graph.n_points:
                raise ValueError("its image's shape does not fit its points")
            table = replace(table, image_shape=(height, width))
    for role, name in ("label", choices.label), ("names", choices.names):
        if name is not None:
            find_column([carried[role].name] if role in carried else [], name, Parameter(role))
    return table


def write_matrix(path: Path, matrix: Sparse, sources: Table, targets: Table) -> None:
    """Write a CSR matrix whose rows are the points of `sources` and columns those of `targets`."""
    suffix = output_format(path, MATRIX_SUFFIXES)
    check_result(matrix.data, "weight")
    if suffix in TABLE_SUFFIXES:
        _write_edges(path, matrix, _distinct_names(sources), _distinct_names(targets))
        return
    with progress.task(f"Writing {path}"), replacing(path) as draft, draft.open("wb") as stream:
        if suffix == ".npz":
            from scipy.sparse import save_npz

            save_npz(stream, matrix, compressed=False)
        else:
            from scipy.io import mmwrite

            mmwrite(stream, matrix, symmetry="general")


def _distinct_names(table: Table) -> Array | None:
    if table.names is None:
        return None
    if len(set(table.names.values.tolist())) == len(table.names.values):
        return table.names.values
    warnings.warn("some rows share a name, so the edges give row numbers instead", stacklevel=1)
    return None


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
