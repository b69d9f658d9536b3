"""Points from NumPy's files. What an `.npz` holds is told by the names of its arrays."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from entroscale._core.messages import Message, Parameter, bad_parameter
from entroscale._core.state import stored_array
from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import check_shape, check_sparse
from entroscale.io._arrays import map_npy, read_npz
from entroscale.io.saved._archive import restoring
from entroscale.io.saved._graphs import saved_graph_table
from entroscale.io.tables._choices import Choices
from entroscale.io.tables._matrices import carried_column, check_sparse_shape, matrix_table
from entroscale.io.tables._selection import find_column
from entroscale.io.tables._table import Column, NeighborTable, Table


def read_npy(path: Path, choices: Choices) -> Table:
    """Map an array into memory."""
    return matrix_table(map_npy(path), choices)


def read_archive(path: Path, choices: Choices) -> Table:
    """Read a saved graph, a matrix that SciPy saved, lists of neighbours or one of some arrays."""
    arrays = read_npz(path)
    if "format_version" in arrays:
        return saved_graph_table(arrays, path, choices)
    if {"format", "shape", "data"} <= arrays.keys():
        return matrix_table(_scipy_matrix(arrays, path), choices)
    of_columns = replace(
        choices.labelling([name for name in choices.labels if name not in arrays]),
        names=None if choices.names in arrays else choices.names,
    )
    if choices.part is None and {"indices", "distances"} <= arrays.keys():
        table = _given_neighbors(arrays.pop("indices"), arrays.pop("distances"), of_columns)
    else:
        table = matrix_table(arrays.pop(_array_of_points(arrays, choices.part)), of_columns)
    set_aside = dict.fromkeys(arrays, "another array")

    def carried(role: str, name: str) -> Column:
        if arrays[name].shape != table.rows.shape[:1]:
            raise bad_parameter(role, f"needs the array {name!r} to have a value for each row")
        set_aside[name] = role
        return carried_column(name, arrays[name])

    own = iter(table.labels)
    wanted = dict.fromkeys(choices.labels)
    labels = [carried("label", name) if name in arrays else next(own) for name in wanted]
    names = carried("names", choices.names) if choices.names in arrays else table.names
    return replace(table.labelled(labels), names=names, set_aside=table.set_aside | set_aside)


def _array_of_points(arrays: dict[str, Array], wanted: str | None) -> str:
    names = list(arrays)
    matrices = [name for name in names if arrays[name].ndim == 2] or names
    if wanted is None and len(matrices) != 1:
        raise ValueError(Message(f"it holds the arrays {names}: pick one with ", Parameter("part")))
    return names[find_column(names, wanted or matrices[0], Parameter("part"), "array")]


def _given_neighbors(indices: Array, distances: Array, of_columns: Choices) -> Table:
    from entroscale.neighbors import Neighbors

    if of_columns.drop:
        raise bad_parameter("drop", "does not apply to lists of neighbours, which have no columns")
    for role, name in ("label", of_columns.label), ("names", of_columns.names):
        if name is not None:
            raise ValueError(Message(Parameter(role), f": there is no array {name!r}"))
    check_shape(distances.shape, "its array 'distances'")
    return NeighborTable(np.empty((len(distances), 0)), neighbors=Neighbors(indices, distances))


def _scipy_matrix(arrays: dict[str, Array], path: Path) -> Sparse:
    from scipy.sparse import load_npz

    with restoring(path):
        shape = stored_array(arrays, "shape", "iu", (2,)).tolist()
    check_sparse_shape(*shape)
    arrays.clear()
    with restoring(path):
        matrix = load_npz(path)
        check_sparse(matrix, "its matrix")
    return matrix
