"""Cosine and correlation distances, which are half the squared distance between unit rows."""

import numpy as np

from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse

ANGULAR_METRICS = ("cosine", "correlation")


def check_directions(rows: Array | Sparse, metric: str, name: str, first_row: int = 0) -> None:
    """Name the first row that has no direction. Rows count from `first_row`."""
    most, least = rows.max(axis=1), rows.min(axis=1)
    if not isinstance(rows, np.ndarray):
        most, least = most.toarray().ravel(), least.toarray().ravel()
    flat = (most == least) & ((most == 0) | (metric == "correlation"))
    if flat.any():
        fault = "all zeros" if metric == "cosine" else "constant"
        raise ValueError(
            f"row {first_row + flat.argmax()} of {name} (counted from 0) is {fault}, so it has no "
            f"{metric} distance to any row: drop it, or use the Euclidean metric"
        )


def unit_rows(rows: Array, metric: str, workers: Workers) -> Floats:
    """Give dense rows at unit length, centred first for the correlation."""
    out = np.empty(rows.shape)

    def normalize(start: int, stop: int) -> None:
        block = out[start:stop]
        block[:] = rows[start:stop]
        if metric == "correlation":
            block -= block[:, :1].copy()
        # This step cannot overflow, and it leaves exact multiples of a row equal to the last bit.
        block /= np.abs(block).max(axis=1, keepdims=True)
        if metric == "correlation":
            block -= block.mean(axis=1, keepdims=True)
        block /= np.sqrt(np.einsum("ij,ij->i", block, block))[:, None]

    workers.map_blocks(normalize, len(rows), max(1, (1 << 16) // rows.shape[1]))
    return out


def from_chords(distances: Floats) -> None:
    """Turn distances between unit rows into the angular metric's, in place."""
    np.square(distances, out=distances)
    distances /= 2
