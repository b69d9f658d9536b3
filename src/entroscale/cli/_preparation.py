"""What `--normalize` and `--pca` do to the rows. A saved graph keeps it, for new rows."""

from dataclasses import replace

import numpy as np

from entroscale import _progress
from entroscale._state import State, stored_array
from entroscale._typing import Array, Sparse
from entroscale._validation import as_rows, as_sparse_rows, is_sparse
from entroscale.io import Table


def prepared(table: Table, normalize: bool, n_components: int | None, seed: int) -> Table:
    """Give the table with its rows normalized, and then reduced to principal components."""
    if not normalize and n_components is None:
        return table
    rows, columns = _checked(table.rows), table.columns
    state: State = {"columns": columns, "n_columns": rows.shape[1]}
    if normalize:
        from entroscale.radial._divisive import Divisive

        if is_sparse(rows):
            raise ValueError("--normalize needs dense rows, and these are sparse")
        normalization = Divisive().fit(rows)
        rows, state["normalization"] = normalization.transform(rows), normalization.to_state()
    if n_components is not None:
        state["pca"] = _principal_axes(rows, n_components, seed)
        rows = _projected(rows, state["pca"])
        columns = [f"PC{number}" for number in range(1, n_components + 1)]
    return replace(table, rows=rows, columns=columns, preparation=state)


def matching_rows(new: Table, fitted: Table) -> Array | Sparse:
    """Give new rows as a saved graph's own were given to it: the same columns, prepared alike."""
    state = fitted.preparation or {"columns": fitted.columns, "n_columns": fitted.rows.shape[1]}
    rows, wanted = new.rows, state.get("columns")
    if wanted is not None and new.columns is not None and new.columns != wanted:
        positions = {name: position for position, name in enumerate(new.columns)}
        if missing := [name for name in wanted if name not in positions]:
            raise ValueError(f"the new rows have no column {missing[0]!r}, which the graph used")
        if unknown := positions.keys() - set(wanted):
            raise ValueError(f"the graph did not use the column {min(unknown)!r}: --drop it")
        rows = rows[:, [positions[name] for name in wanted]]
    if fitted.preparation is None:
        return rows
    rows = _checked(rows)
    if rows.shape[1] != (width := state.get("n_columns")):
        raise ValueError(f"the new rows have {rows.shape[1]} columns, but the graph's had {width}")
    if "normalization" in state:
        from entroscale.radial._divisive import Divisive

        rows = Divisive.from_state(state["normalization"]).transform(rows)
    return _projected(rows, state["pca"]) if "pca" in state else rows


def _checked(rows: Array | Sparse) -> Array | Sparse:
    return as_sparse_rows(rows) if is_sparse(rows) else as_rows(rows)


def _principal_axes(rows: Array | Sparse, n_components: int, seed: int) -> State:
    from sklearn.decomposition import PCA

    most = min(rows.shape) - is_sparse(rows)
    if n_components > most:
        raise ValueError(f"--pca is {n_components}, but these rows have at most {most} components")
    mean = np.asarray(rows.mean(axis=0, dtype=np.float64)).ravel().astype(rows.dtype)
    # scikit-learn's quickest solver centres after multiplying, which loses rows far from 0.
    with _progress.task("Finding principal components"):
        centred = rows if is_sparse(rows) else rows - mean
        axes = PCA(n_components, random_state=seed, copy=False).fit(centred).components_
    return {"mean": mean, "axes": axes}


def _projected(rows: Array | Sparse, pca: State) -> Array:
    mean = stored_array(pca, "mean", "f", (rows.shape[1],))
    axes = stored_array(pca, "axes", "f", (None, rows.shape[1]))
    return np.asarray(rows @ axes.T - mean @ axes.T if is_sparse(rows) else (rows - mean) @ axes.T)
