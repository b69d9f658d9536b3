"""AnnData's `.h5ad`, in and out. The output keeps all of the input that was not dropped."""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from entroscale._core import progress
from entroscale._core.atomic import replacing
from entroscale._core.extras import needs_extra
from entroscale._core.memory import require_memory
from entroscale._core.typing import Array
from entroscale._core.validation import check_sparse, is_sparse
from entroscale.io.tables._matrices import matrix_table
from entroscale.io.tables._selection import (
    DROPPED,
    distinct_titles,
    dropped_but_carried,
    find_all,
    find_column,
    numbered,
    unused_name,
)
from entroscale.io.tables._table import Choices, Column, Table

if TYPE_CHECKING:
    from entroscale.affinity import Graph

with needs_extra("interop"):
    import anndata
    import h5py


@dataclass(frozen=True)
class Storage:
    """How a file is stored. An output that is stored alike opens wherever its input did.

    Attributes:
        filters: The compression of its largest array, as arguments for h5py.
        has_nullable_strings: Whether it holds a `string` column, which needs anndata 0.11.
    """

    filters: dict[str, Any] = field(default_factory=dict)
    has_nullable_strings: bool = False


def read_anndata(path: Path, choices: Choices) -> Table:
    """Take the points from X, a layer or `obsm`, and the names and the label from `obs`."""
    storage = _survey(path)
    try:
        data = anndata.read_h5ad(path)
    except MemoryError:
        raise
    except Exception as error:  # AnnData has no common class for its complaints.
        raise ValueError(f"it is damaged, or is not an AnnData file: {error}") from error
    _check_matrices(data)
    arrays = {**data.obsp, **data.layers, **data.obsm} | ({} if data.X is None else {"X": data.X})
    arrays.pop(None, None)  # AnnData 0.14 also lists X as a layer with no name.
    wanted = choices.part or ("X_pca" if "X_pca" in arrays else "X")
    chosen = list(arrays)[find_column(list(arrays), wanted, "--use-rep", "representation")]
    matrix = arrays[chosen].to_numpy() if hasattr(arrays[chosen], "columns") else arrays[chosen]
    has_genes = chosen == "X" or (chosen in data.layers and chosen not in data.obsm)
    header = list(map(str, data.var_names)) if has_genes else None
    names, label = (
        _observed(data, choices.names, "--names"),
        _observed(data, choices.label, "--label"),
    )

    titles = distinct_titles(header or numbered(math.prod(matrix.shape[1:])))
    of_cells = [*data.obs.columns, *filter(None, [data.obs_names.name])]
    known = titles + of_cells
    dropped = {known[position] for position in find_all(known, choices.drop, "--drop")}
    for column, option in (names, "--names"), (label, "--label"):
        if column is not None and column.name in dropped:
            raise dropped_but_carried(column.name, option)
    of_matrix = [title for title in titles if title in dropped]
    table = matrix_table(matrix, Choices(columns=choices.columns, drop=of_matrix), header)
    _drop_observed(data, dropped)
    if of_matrix:
        is_kept = np.array([title not in dropped for title in titles])
        data = _with_genes(data, is_kept) if has_genes else _with_columns(data, chosen, is_kept)
    own_names = Column(data.obs_names.name or "name", data.obs_names.to_numpy(dtype=object))
    return replace(
        table,
        names=names or own_names,
        label=label,
        set_aside=table.set_aside | {title: DROPPED for title in of_cells if title in dropped},
        notes=[f"used {chosen}; --use-rep picks another"] if len(arrays) > 1 else [],
        anndata=data,
        representation=chosen,
        storage=storage,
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
    """Give the table's AnnData with scanpy's neighbours, beside any graph that it already has."""
    from entroscale.interop import add_to_anndata, recorded_representation

    data, name = annotated(table), table.representation or "X"
    # scanpy looks for the graph's rows in X and in `obsm`, never in a layer.
    is_elsewhere = graph.source.steps is not None or name not in ("X", *data.obsm)
    if table.anndata is not None and is_elsewhere:
        name = unused_name("X_entroscale", data.obsm)
        data.obsm[name] = (table.rows if graph.rows is None else graph.rows).copy()
    taken = set(data.uns)
    for prefix, _, kind in (slot.rpartition("_") for slot in data.obsp):
        if kind in ("connectivities", "distances"):
            taken.add(prefix or "neighbors")
    key = unused_name("neighbors", taken)
    use_rep = name if table.columns and name == "X_pca" else recorded_representation(data, name)
    add_to_anndata(data, graph, use_rep=use_rep, key_added=None if key == "neighbors" else key)
    return data


def add_results(data: Any, results: Mapping[str, Array], key: str | None) -> None:
    """Put coordinates in `obsm["X_<key>"]`, or, with no key, each result in a column of `obs`."""
    if key is not None:
        data.obsm[unused_name(f"X_{key}", data.obsm)] = np.column_stack(list(results.values()))
        return
    for name, values in results.items():
        name = unused_name(name, [*data.obs, data.obs_names.name])
        data.obs[name] = values
        if values.dtype.kind not in "fb":
            data.obs[name] = data.obs[name].astype(str).astype("category")


def write_anndata(path: Path, data: Any, storage: Storage | None) -> None:
    """Write the file whole or not at all."""
    storage = storage or Storage()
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


def _survey(path: Path) -> Storage:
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


def _check_matrices(data: Any) -> None:
    """Check those that are not used too, since they are cut by --drop and written again."""
    matrices = {"X": data.X, "raw.X": None if data.raw is None else data.raw.X}
    for slot in "layers", "obsm", "obsp", "varm", "varp":
        matrices |= {f"{slot}[{key!r}]": each for key, each in getattr(data, slot).items()}
    for name, matrix in matrices.items():
        if is_sparse(matrix):
            check_sparse(matrix, name)


def _drop_observed(data: Any, titles: set[str]) -> None:
    for title in titles.intersection(data.obs.columns):
        del data.obs[title]
    if data.obs_names.name in titles:
        data.obs_names = list(map(str, range(data.n_obs)))
        data.obs_names.name = None


def _with_genes(data: Any, is_kept: Array) -> Any:
    """AnnData cuts X, the layers and the genes' annotations together, but never `raw`."""
    gone, data = data.var_names[~is_kept], data[:, is_kept].copy()
    if data.raw is not None:
        data.raw = data.raw[:, ~data.raw.var_names.isin(gone)].to_adata()
    return data


def _with_columns(data: Any, name: str, is_kept: Array) -> Any:
    if name not in data.obsm:
        raise ValueError(f"--drop does not apply to obsp[{name!r}], whose columns are the cells")
    data.obsm[name] = getattr(data.obsm[name], "iloc", data.obsm[name])[:, is_kept]
    return data


def _observed(data: Any, name: str | None, option: str) -> Column | None:
    if name is None:
        return None
    titles = list(data.obs.columns)
    column = data.obs[titles[find_column(titles, name, option, "column of obs")]]
    texts = column.astype(str).to_numpy(dtype=object)
    return Column(str(column.name), np.where(column.isna().to_numpy(), "", texts))
