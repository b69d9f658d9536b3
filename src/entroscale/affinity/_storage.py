"""The parts of a saved graph. Their names are a file format, and nothing read is trusted."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from entroscale._state import State, stored_array
from entroscale._typing import Array, Sparse
from entroscale._validation import as_count, as_floats, is_sparse
from entroscale.affinity._result import Calibration, Status
from entroscale.neighbors import Neighbors
from entroscale.neighbors._given import as_indices, check_distances

_ROW_FIELDS = {
    "precision": "f",
    "perplexity": "f",
    "n_evaluations": "i",
    "status": "i",
    "bandwidth": "f",
}


def neighbors_state(neighbors: Neighbors) -> State:
    return {
        "indices": neighbors.indices,
        "distances": neighbors.distances,
        "recall": None if neighbors.recall is None else float(neighbors.recall),
        "method": neighbors.method,
    }


def stored_neighbors(state: State) -> Neighbors:
    part = _part(state, "neighbors")
    indices = stored_array(part, "indices", "i", (None, None))
    distances = stored_array(part, "distances", "f", indices.shape).astype(np.float64, copy=False)
    if not 0 < indices.shape[1] < len(indices):
        raise ValueError(f"its neighbours have the impossible shape {indices.shape}")
    as_indices(indices, indices.shape, len(indices), "its array 'indices'")
    check_distances(distances, "its array 'distances'")
    if np.isfinite(distances[indices < 0]).any():
        raise ValueError("it has a distance to a neighbour that it does not name")
    recall, method = part.get("recall"), part.get("method")
    if not isinstance(recall, float | int | None) or method not in (None, "exact", "approximate"):
        raise ValueError("its account of the search is damaged")
    return Neighbors(indices, distances, recall, method=method)


def calibration_state(calibration: Calibration) -> State:
    return {name: getattr(calibration, name) for name in ("probabilities", *_ROW_FIELDS)}


def stored_calibration(
    state: State, neighbors: Neighbors, perplexities: Sequence[float] | None
) -> Calibration:
    part, shape = _part(state, "calibration"), neighbors.indices.shape
    probabilities = as_floats(stored_array(part, "probabilities", "f", shape), "probabilities")
    in_range = probabilities.min() >= 0 and probabilities.max() <= 1
    if not in_range or probabilities[neighbors.indices < 0].any():
        raise ValueError("its probabilities are out of range, or belong to no neighbour")
    row_shape = shape[:1] if perplexities is None else (shape[0], len(perplexities))
    arrays = {name: stored_array(part, name, kind, row_shape) for name, kind in _ROW_FIELDS.items()}
    if not np.isin(arrays["status"], list(Status)).all():
        raise ValueError("its array 'status' holds an unknown status")
    return Calibration(probabilities, **arrays)


def rows_state(rows: Array | Sparse | None) -> State | None:
    if rows is None:
        return None
    if not is_sparse(rows):
        return {"dense": rows}
    matrix: Sparse = rows
    arrays = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
    return {**arrays, "n_columns": int(matrix.shape[1])}


def stored_rows(state: State, n_points: int) -> Array | Sparse | None:
    if state.get("rows") is None:
        return None
    part = _part(state, "rows")
    if "dense" in part:
        return stored_array(part, "dense", "f", (n_points, None))
    from scipy.sparse import csr_array

    data = stored_array(part, "data", "f", (None,))
    indices = stored_array(part, "indices", "i", data.shape)
    pointers = stored_array(part, "indptr", "i", (n_points + 1,))
    rows = csr_array(
        (data, indices, pointers), (n_points, as_count(part.get("n_columns"), "n_columns"))
    )
    rows.check_format(full_check=True)
    return rows


def stored_names(state: State, n_features: int | None) -> list[str] | None:
    names = state.get("feature_names")
    if names is None:
        return None
    if not isinstance(names, list) or [type(name) for name in names] != [str] * len(names):
        raise ValueError("its feature names are not a list of text")
    if len(names) != n_features:
        raise ValueError(f"it has {len(names)} feature names for {n_features} columns")
    return names


def _part(state: State, name: str) -> dict[str, Any]:
    if not isinstance(part := state.get(name), dict):
        raise ValueError(f"its part {name!r} is missing")
    return part
