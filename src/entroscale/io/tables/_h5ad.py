"""AnnData's `.h5ad` file: how results are added to it and written."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from entroscale._core import progress
from entroscale._core.atomic import replacing
from entroscale._core.extras import needs_extra
from entroscale._core.typing import Array
from entroscale.io.tables._places import FILLED, placed, placed_links, unmasked
from entroscale.io.tables._selection import unused_name
from entroscale.io.tables._table import Storage, Table

if TYPE_CHECKING:
    from entroscale.affinity import Graph

with needs_extra("interop"):
    import anndata
    import h5py


def write_neighbors(path: Path, table: Table, graph: "Graph") -> None:
    """Write the table's AnnData with scanpy's neighbours, beside any graph that it already has."""
    from entroscale.interop import add_to_anndata, recorded_representation

    (data, storage), name, steps = table.whole.to_anndata(), table.stored_as, graph.source.steps
    is_usable = table.origin.gaps.is_usable if table.origin else np.ones(data.n_obs, bool)
    places = np.flatnonzero(is_usable), data.n_obs
    # A saved graph's own rows are the prepared ones.
    is_changed = table.graph is None and steps is not None and not steps.keeps_values
    if name is None or is_changed or table.has_gaps or not is_usable.all():
        name, rows = unused_name("X_entroscale", data.obsm), graph.rows
        data.obsm[name] = unmasked(placed((table.rows if rows is None else rows).copy(), *places))
    taken = set(data.uns)
    for prefix, _, kind in (slot.rpartition("_") for slot in data.obsp):
        if kind in ("connectivities", "distances"):
            taken.add(prefix or "neighbors")
    key = unused_name("neighbors", taken)
    use_rep = name if table.columns and name == "X_pca" else recorded_representation(data, name)
    cells = anndata.AnnData(shape=(graph.n_points, 0))
    add_to_anndata(cells, graph, use_rep=use_rep, key_added=None if key == "neighbors" else key)
    data.uns.update(cells.uns)
    data.obsp.update({slot: placed_links(cells.obsp[slot], places, places) for slot in cells.obsp})
    _write(path, data, storage)


def write_results(path: Path, table: Table, results: Mapping[str, Array], key: str | None) -> None:
    """Write it with coordinates in `obsm["X_<key>"]` or, with no key, each result in `obs`."""
    data, storage = table.to_anndata()
    if key is not None:
        axes = [unmasked(values) for name, values in results.items() if name != FILLED]
        data.obsm[unused_name(f"X_{key}", data.obsm)] = np.column_stack(axes)
    for name, values in results.items():
        if key is None or name == FILLED:
            column = _observations(name, values)
            data.obs[unused_name(name, [*data.obs, data.obs_names.name])] = column
    _write(path, data, storage)


def _observations(name: str, values: Array) -> Any:
    """Give a result as a column of `obs`, where a masked cell is missing."""
    import pandas as pd

    is_empty = np.ma.getmaskarray(values)
    if values.dtype.kind == "b" and is_empty.any():
        return pd.arrays.BooleanArray(np.asarray(values), is_empty)
    if values.dtype.kind in "fb" or name == FILLED:
        return unmasked(values)
    return pd.Series(np.asarray(values).astype(str)).mask(is_empty).astype("category").array


def _write(path: Path, data: Any, storage: Storage) -> None:
    with (
        anndata.settings.override(allow_write_nullable_strings=storage.has_nullable_strings),
        progress.task(f"Writing {path}"),
        replacing(path) as draft,
        _PatientFile(draft, "r+") as stream,
        h5py.File(stream, "w") as file,
    ):
        anndata.io.write_elem(file, "/", data, dataset_kwargs=storage.filters)
        if data.raw is None:  # It is written as a null, which anndata reads only from 0.12 on.
            file.pop("raw", None)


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
