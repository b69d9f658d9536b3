"""AnnData's `.h5ad`, in and out. Everything in the input is kept in the output."""

import io
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from entroscale import _progress
from entroscale._extras import needs_extra
from entroscale._memory import require_memory
from entroscale._typing import Array
from entroscale.io._atomic import replacing
from entroscale.io._matrices import matrix_table
from entroscale.io._selection import find_column, unused_name
from entroscale.io._table import Choices, Column, Table

if TYPE_CHECKING:
    from entroscale.affinity import Graph

with needs_extra("interop"):
    import anndata
    import h5py


def read_anndata(path: Path, choices: Choices) -> Table:
    """Take the points from X, a layer or `obsm`, and the names and the label from `obs`."""
    _check_size(path)
    try:
        data = anndata.read_h5ad(path)
    except MemoryError:
        raise
    except Exception as error:  # AnnData has no common class for its complaints.
        raise ValueError(f"it is damaged, or is not an AnnData file: {error}") from error
    arrays = {**data.obsp, **data.layers, **data.obsm} | ({} if data.X is None else {"X": data.X})
    arrays.pop(None, None)  # AnnData 0.14 also lists X as a layer with no name.
    wanted = choices.part or ("X_pca" if "X_pca" in arrays else "X")
    chosen = list(arrays)[find_column(list(arrays), wanted, "--use-rep", "representation")]
    matrix = arrays[chosen].to_numpy() if hasattr(arrays[chosen], "columns") else arrays[chosen]
    if hasattr(matrix, "check_format"):  # SciPy's compiled code trusts the indices.
        matrix.check_format(full_check=True)
    header = list(map(str, data.var_names)) if chosen in ("X", *data.layers) else None
    table = matrix_table(matrix, Choices(columns=choices.columns, drop=choices.drop), header)
    own_names = Column(data.obs_names.name or "name", data.obs_names.to_numpy(dtype=object))
    return replace(
        table,
        names=_observed(data, choices.names, "--names") or own_names,
        label=_observed(data, choices.label, "--label"),
        notes=[f"used {chosen}; --use-rep picks another"] if len(arrays) > 1 else [],
        anndata=data,
        representation=chosen,
    )


def annotated(table: Table) -> Any:
    """Give the AnnData that the table came from, or else a new one of its rows."""
    if table.anndata is not None:
        return table.anndata
    data = anndata.AnnData(table.rows)
    if table.columns is not None:
        data.var_names = table.columns
    if table.names is not None:
        data.obs_names = list(map(str, table.names.values))
    if table.label is not None:
        data.obs[table.label.name] = table.label.values
    return data


def with_graph(table: Table, graph: "Graph") -> Any:
    """Give the table's AnnData with scanpy's neighbours, beside any that it already has."""
    from entroscale.interop import add_to_anndata

    data, representation = annotated(table), table.representation or "X"
    if table.anndata is not None and table.preparation is not None:
        representation = unused_name("X_entroscale", data.obsm)
        data.obsm[representation] = table.rows
    key = unused_name("neighbors", data.uns)
    add_to_anndata(
        data, graph, use_rep=representation, key_added=None if key == "neighbors" else key
    )
    return data


def add_results(data: Any, results: Mapping[str, Array], key: str | None) -> None:
    """Put coordinates in `obsm["X_<key>"]`, or, with no key, each result in a column of `obs`."""
    if key is not None:
        data.obsm[unused_name(f"X_{key}", data.obsm)] = np.column_stack(list(results.values()))
        return
    for name, values in results.items():
        name = unused_name(name, data.obs)
        data.obs[name] = values
        if values.dtype.kind not in "fb":
            data.obs[name] = data.obs[name].astype(str).astype("category")


def write_anndata(path: Path, data: Any) -> None:
    """Write the file whole or not at all."""
    with (
        _progress.task(f"Writing {path}"),
        replacing(path) as draft,
        _PatientFile(draft, "r+") as stream,
        h5py.File(stream, "w") as file,
    ):
        anndata.io.write_elem(file, "/", data)


class _PatientFile(io.FileIO):
    """Tells of a full disk only on closing, because HDF5 cannot recover from a failed write."""

    _failure: OSError | None = None

    def write(self, content: Any, /) -> int:
        rest = whole = memoryview(content).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._failure = error
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        return 0 if self._failure else super().truncate(size)

    def __exit__(self, *_: object) -> None:
        self.close()
        if self._failure:
            raise self._failure


def _check_size(path: Path) -> None:
    sizes = [0]

    def measure(_: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            sizes.append(math.prod(item.shape or ()) * item.dtype.itemsize)

    try:
        with h5py.File(path) as file:
            file.visititems(measure)
    except (OSError, RuntimeError) as error:
        raise ValueError(f"it is damaged, or is not an AnnData file: {error}") from error
    require_memory(sum(sizes), "reading it", "save a copy with only the arrays that you need")


def _observed(data: Any, name: str | None, option: str) -> Column | None:
    if name is None:
        return None
    titles = list(data.obs.columns)
    column = data.obs[titles[find_column(titles, name, option, "column of obs")]]
    texts = column.astype(str).to_numpy(dtype=object)
    return Column(str(column.name), np.where(column.isna().to_numpy(), "", texts))
