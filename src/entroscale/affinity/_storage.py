"""The parts of a saved graph. Their names are a file format, and nothing read is trusted."""

import math
from typing import Any

import numpy as np

from entroscale._core.state import State, stored_array
from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import as_count, as_floats, check_sparse, is_sparse
from entroscale.calibration import Calibration, Status, Target
from entroscale.neighbors import Neighbors

_ROW_FIELDS = {
    "precision": "f",
    "perplexity": "f",
    "n_evaluations": "i",
    "status": "i",
    "bandwidth": "f",
}
_NOT_NEGATIVE = (0, math.inf)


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
    distances = stored_array(part, "distances", "f", indices.shape, _NOT_NEGATIVE)
    if not 0 < indices.shape[1] < len(indices):
        raise ValueError(f"its neighbours have the impossible shape {indices.shape}")
    if indices.min() < -1 or indices.max() >= len(indices):
        raise ValueError("its array 'indices' names a row that it does not have")
    if np.isfinite(distances[indices < 0]).any():
        raise ValueError("it has a distance to a neighbour that it does not name")
    if (distances[:, 1:] < distances[:, :-1]).any():
        raise ValueError("its neighbours are not in the order of their distances")
    ordered = np.sort(indices, axis=1)
    is_repeated = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)
    if is_repeated.any() or (indices == np.arange(len(indices))[:, None]).any():
        raise ValueError("one of its rows names itself, or names a neighbour twice")
    recall, method = part.get("recall"), part.get("method")
    is_share = recall is None or (isinstance(recall, float | int) and 0 <= recall <= 1)
    if not is_share or method not in (None, "exact", "approximate"):
        raise ValueError("its account of the search is damaged")
    return Neighbors(indices, distances.astype(np.float64, copy=False), recall, method=method)


def calibration_state(calibration: Calibration) -> State:
    return {name: getattr(calibration, name) for name in ("probabilities", *_ROW_FIELDS)}


def stored_calibration(state: State, neighbors: Neighbors, target: Target) -> Calibration:
    part, shape = _part(state, "calibration"), neighbors.indices.shape
    stored = stored_array(part, "probabilities", "f", shape, (0, 1))
    probabilities, is_padding = as_floats(stored, "probabilities"), neighbors.indices < 0
    errors = abs(probabilities.sum(axis=1) - ~is_padding[:, 0])
    if errors.max() > 1e-3 or probabilities[is_padding].any():
        raise ValueError("its probabilities do not sum to 1 over each row's neighbours")
    row_shape = (shape[0], len(target.perplexities)) if target.is_averaged else shape[:1]
    arrays = {
        name: stored_array(part, name, kind, row_shape, _NOT_NEGATIVE)
        for name, kind in _ROW_FIELDS.items()
    }
    if not np.isin(arrays["status"], list(Status)).all():
        raise ValueError("its array 'status' holds an unknown status")
    return Calibration(probabilities, **arrays)


def rows_state(rows: Array | Sparse) -> State:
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
    if pointers[-1] != len(data):  # SciPy would drop the other entries without a word.
        raise ValueError("its array 'indptr' does not end at the number of entries")
    rows = csr_array(
        (data, indices, pointers), (n_points, as_count(part.get("n_columns"), "n_columns"))
    )
    check_sparse(rows, "its table of rows")
    return rows


def _part(state: State, name: str) -> dict[str, Any]:
    if not isinstance(part := state.get(name), dict):
        raise ValueError(f"its part {name!r} is missing")
    return part
