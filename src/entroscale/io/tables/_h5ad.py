"""AnnData's `.h5ad` file: how it is stored, and how results are added to it and written."""

import io
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from entroscale._core import progress
from entroscale._core.atomic import replacing
from entroscale._core.extras import needs_extra
from entroscale._core.memory import require_memory
from entroscale._core.typing import Array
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

    (data, storage), name = table.to_anndata(), table.place_rows(graph)
    taken = set(data.uns)
    for prefix, _, kind in (slot.rpartition("_") for slot in data.obsp):
        if kind in ("connectivities", "distances"):
            taken.add(prefix or "neighbors")
    key = unused_name("neighbors", taken)
    use_rep = name if table.columns and name == "X_pca" else recorded_representation(data, name)
    add_to_anndata(data, graph, use_rep=use_rep, key_added=None if key == "neighbors" else key)
    _write(path, data, storage)


def write_results(path: Path, table: Table, results: Mapping[str, Array], key: str | None) -> None:
    """Write it with coordinates in `obsm["X_<key>"]` or, with no key, each result in `obs`."""
    data, storage = table.to_anndata()
    if key is not None:
        data.obsm[unused_name(f"X_{key}", data.obsm)] = np.column_stack(list(results.values()))
    else:
        for name, values in results.items():
            name = unused_name(name, [*data.obs, data.obs_names.name])
            data.obs[name] = values
            if values.dtype.kind not in "fb":
                data.obs[name] = data.obs[name].astype(str).astype("category")
    _write(path, data, storage)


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


def survey(path: Path) -> Storage:
    """Refuse a file that is too large, before any of it is read, and see how it is stored."""
    items: list[Any] = []
    try:
        with h5py.File(path) as file:
            file.visititems(lambda _, item: items.append(item))
            encodings = {str(item.attrs.get("encoding-type")) for item in items}
            arrays = [item for item in items if isinstance(item, h5py.Dataset)]
            sizes = [math.prod(each.shape or ()) * each.dtype.itemsize for each in arrays]
            filters = _filters(arrays[np.argmax(sizes)]) if arrays else {}
    except (OSError, RuntimeError) as error:
        raise ValueError(f"it is damaged, or is not an AnnData file: {error}") from error
    require_memory(sum(sizes), "reading it", "save a copy with only the arrays that you need")
    return Storage(filters, "nullable-string-array" in encodings)


def _filters(array: Any) -> dict[str, Any]:
    if array.compression not in ("gzip", "lzf"):  # The two that AnnData offers.
        return {"compression": "gzip"} if array.compression else {}
    return {"compression": array.compression, "compression_opts": array.compression_opts}
