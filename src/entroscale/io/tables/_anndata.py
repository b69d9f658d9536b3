"""The points of an AnnData. The output keeps all of the input that was not dropped."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from entroscale._core.extras import needs_extra
from entroscale._core.messages import Message, Parameter, bad_parameter
from entroscale._core.typing import Array
from entroscale._core.validation import check_sparse, is_sparse
from entroscale.io.tables._choices import Choices
from entroscale.io.tables._hdf5 import survey
from entroscale.io.tables._matrices import matrix_table
from entroscale.io.tables._recipe import Recipe
from entroscale.io.tables._selection import (
    DROPPED,
    distinct_titles,
    dropped_but_carried,
    find_all,
    find_column,
    numbered,
)
from entroscale.io.tables._table import Column, FixedTable, Storage, Table
from entroscale.preparation import look_like_counts

if TYPE_CHECKING:
    from entroscale.affinity import Graph

with needs_extra("interop"):
    import anndata

_LABEL, _NAMES = Parameter("label"), Parameter("names")


@dataclass(frozen=True, kw_only=True)
class AnnDataTable(FixedTable):
    """One array of an AnnData. Results join that AnnData, which is stored as it was."""

    anndata: Any = field()
    representation: str = field()
    storage: Storage
    is_chosen: bool = False

    def to_anndata(self) -> tuple[Any, Storage]:
        for label in self.labels:  # Those of a file of metadata are new to it.
            if label.name not in self.anndata.obs:
                self.anndata.obs[label.name] = label.values
        return self.anndata, self.storage

    @property
    def stored_as(self) -> str | None:
        # scanpy looks for the graph's rows in X and in `obsm`, never in a layer.
        return self.representation if self.representation in ("X", *self.anndata.obsm) else None

    @property
    def has_one_unit(self) -> bool:
        return self.representation in self.anndata.obsm

    def new_points(self, graph: "Graph", fitted: Table, recipe: Recipe) -> Any:
        if self.representation == "X_pca" and not np.array_equal(self.rows, np.asarray(graph.rows)):
            # Components that were fitted on these very cells have a mean of 0 among them.
            is_own = (abs(self.rows.mean(axis=0)) < 1e-3 * self.rows.std(axis=0)).all()
            if is_own or not self.is_chosen:
                fault = "each file has its own X_pca, and their axes are unrelated. Pass "
                cure = Message(Parameter("part", "X"), " for both, to project them alike")
                shared = Message(", or ", Parameter("part", "X_pca"), " if one PCA made both")
                raise ValueError(Message(fault, cure, "" if is_own else shared))
        return super().new_points(graph, fitted, recipe)


def read_anndata(path: Path, choices: Choices) -> Table:
    """Take the points from X, a layer or `obsm`, and the names and the label from `obs`."""
    storage = survey(path)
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
    chosen = list(arrays)[find_column(list(arrays), wanted, Parameter("part"), "representation")]
    matrix = arrays[chosen].to_numpy() if hasattr(arrays[chosen], "columns") else arrays[chosen]
    has_genes = chosen == "X" or (chosen in data.layers and chosen not in data.obsm)
    header = list(map(str, data.var_names)) if has_genes else None
    names = None if choices.names is None else _observed(data, choices.names, _NAMES)
    labels = [_observed(data, name, _LABEL) for name in choices.labels]

    titles = distinct_titles(header or numbered(math.prod(matrix.shape[1:])))
    of_cells = [*data.obs.columns, *filter(None, [data.obs_names.name])]
    known = titles + of_cells
    dropped = {known[position] for position in find_all(known, choices.drop, Parameter("drop"))}
    for column, option in (names, _NAMES), *((label, _LABEL) for label in labels):
        if column is not None and column.name in dropped:
            raise dropped_but_carried(column.name, option)
    of_matrix = [title for title in titles if title in dropped]
    picks = replace(choices.labelling(()), names=None, drop=of_matrix, keep_others=False)
    # The output is the AnnData itself, so a gene's name gives it no role.
    table = matrix_table(matrix, replace(picks, features=titles), header)
    _drop_observed(data, dropped)
    if of_matrix:
        is_kept = np.array([title not in dropped for title in titles])
        data = _with_genes(data, is_kept) if has_genes else _with_columns(data, chosen, is_kept)
    own_names = Column(data.obs_names.name or "name", data.obs_names.to_numpy(dtype=object))
    note = Message(f"used {chosen}; ", Parameter("part"), " picks another")
    return AnnDataTable(
        table.rows,
        table.columns,
        names=names or own_names,
        holds_counts=has_genes and look_like_counts(table.rows),
        set_aside=table.set_aside | {title: DROPPED for title in of_cells if title in dropped},
        notes=[note] if len(arrays) > 1 else [],
        anndata=data,
        representation=chosen,
        storage=storage,
        is_chosen=choices.part is not None,
    ).labelled(labels)


def _check_matrices(data: Any) -> None:
    """Check those that are not used too, since they may be cut and are written again."""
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
        raise bad_parameter("drop", f"does not apply to obsp[{name!r}], whose columns are cells")
    data.obsm[name] = getattr(data.obsm[name], "iloc", data.obsm[name])[:, is_kept]
    return data


def _observed(data: Any, name: str, option: Parameter) -> Column:
    titles = list(data.obs.columns)
    column = data.obs[titles[find_column(titles, name, option, "column of obs")]]
    texts = column.astype(str).to_numpy(dtype=object)
    return Column(str(column.name), np.where(column.isna().to_numpy(), "", texts))
