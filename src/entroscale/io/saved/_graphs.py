"""Graphs as files: saved whole for later commands, or as a matrix or an edge list for others."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from entroscale._core import progress
from entroscale._core.atomic import replacing
from entroscale._core.state import State
from entroscale._core.typing import Array, Sparse
from entroscale.io.saved._archive import GRAPH_KIND, restoring, write_state
from entroscale.io.tables._selection import find_column
from entroscale.io.tables._table import Choices, Column, Table
from entroscale.io.tables._write import TABLE_SUFFIXES, check_result, output_format

if TYPE_CHECKING:
    from entroscale.affinity import Graph

MATRIX_SUFFIXES = (".npz", ".mtx", *TABLE_SUFFIXES)
GRAPH_SUFFIXES = (*MATRIX_SUFFIXES, ".h5ad")


def write_graph(path: Path, graph: "Graph", table: Table, conditional: bool = False) -> None:
    """Write the graph of a table, as its affinities or as its conditional probabilities."""
    suffix = output_format(path, GRAPH_SUFFIXES)
    check_result(graph.calibration.probabilities, "weight")
    if suffix == ".h5ad":
        from entroscale.io.tables import _anndata

        _anndata.write_anndata(path, _anndata.with_graph(table, graph), table.storage)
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


def saved_graph_table(state: State, path: Path, choices: Choices) -> Table:
    """Give a saved graph as a table, with the names and the label that it was saved with."""
    from entroscale.affinity import Graph

    if choices.columns or choices.drop:
        raise ValueError("it is a saved graph, whose columns are settled: build it again instead")
    with restoring(path):
        graph, kept = Graph.from_state(state), state.get("table", {})
        roles = (role for role in ("names", "label") if role in kept)
        carried = {role: Column.from_state(kept[role], graph.n_points) for role in roles}
        table = Table(
            np.empty((graph.n_points, 0)) if graph.rows is None else graph.rows,
            None if graph.feature_names is None else list(graph.feature_names),
            names=carried.get("names"),
            label=carried.get("label"),
            graph=graph,
        )
        if kept.get("image_shape") is not None:
            height, width = map(int, kept["image_shape"])
            if height < 1 or height * width != graph.n_points:
                raise ValueError("its image's shape does not fit its points")
            table = replace(table, image_shape=(height, width))
    for role, name in ("label", choices.label), ("names", choices.names):
        if name is not None:
            find_column([carried[role].name] if role in carried else [], name, f"--{role}")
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
