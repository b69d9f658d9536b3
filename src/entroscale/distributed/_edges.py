"""The edge list of (C + Cᵀ)/2. Each block writes the edges that start from its own rows."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import dask.array as da
import numpy as np
from scipy.sparse import csr_array

from entroscale._core.typing import Array
from entroscale.affinity import conditional_matrix
from entroscale.distributed._folder import EDGES, write_part
from entroscale.distributed._groups import split_by
from entroscale.distributed._tasks import Tasks, block_keys, worker_threads
from entroscale.distributed._urls import Location
from entroscale.io import check_result


class _Edges(NamedTuple):
    sources: Array
    targets: Array
    weights: Array


def write_edges(indices: da.Array, weights: da.Array, folder: Location) -> int:
    """Write a file for each block of rows, and count the edges."""
    starts = np.cumsum([0, *indices.chunks[0]])
    indices, weights = (array.rechunk((indices.chunks[0], -1)) for array in (indices, weights))
    tasks = Tasks(worker_threads(), [indices, weights])
    blocks = list(zip(block_keys(indices), block_keys(weights), strict=True))
    sent = [
        tasks.add("reverse", (at,), partial(_reverse, starts=starts, block=at), *block)
        for at, block in enumerate(blocks)
    ]
    arriving = tasks.exchange("edges", sent)
    written = []
    for at, start in enumerate(starts[:-1].tolist()):
        path = folder / f"edges-{at:05}.parquet"
        write = partial(_write, first_row=start, n_points=int(starts[-1]), path=path)
        written.append(tasks.add("write", (at,), write, *blocks[at], arriving[at]))
    return sum(tasks.results(written, "Writing edges"))


def _reverse(indices: Array, weights: Array, *, starts: Array, block: int) -> list[_Edges]:
    """Turn a block's edges round, and split them by the block in which they now start."""
    n_blocks, k = len(starts) - 1, indices.shape[1]
    indices, weights = indices.ravel(), weights.ravel()
    homes = (np.searchsorted(starts, indices, "right") - 1).astype(np.min_scalar_type(n_blocks))
    return [
        _Edges(indices[part], (starts[block] + part // k).astype(np.int32), weights[part])
        for part in split_by(homes, n_blocks)
    ]


def _write(
    indices: Array,
    weights: Array,
    arriving: Sequence[_Edges],
    *,
    first_row: int,
    n_points: int,
    path: Location,
) -> int:
    sources, targets, values = map(np.concatenate, zip(*arriving, strict=True))
    sources -= first_row
    matrix = csr_array((values, (sources, targets)), shape=(len(indices), n_points))
    del sources, targets, values
    matrix += conditional_matrix(indices, weights, n_points, n_jobs=1)
    check_result(matrix.data, "weight")
    matrix.data /= 2
    matrix.eliminate_zeros()
    rows = np.arange(first_row, first_row + len(indices), dtype=np.int32)
    columns = {
        "source": rows.repeat(np.diff(matrix.indptr)),
        "target": matrix.indices.astype(np.int32, copy=False),
        "weight": matrix.data,
    }
    write_part(columns, path, EDGES)
    return int(matrix.nnz)
