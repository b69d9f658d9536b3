"""A sparse matrix times a few dense columns: the step that spectral methods repeat."""

import numpy as np

from entroscale._core import simd
from entroscale._core.compile import kernel
from entroscale._core.simd import LANES
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse

_BLOCK_ENTRIES = 1 << 16


def multiply(
    matrix: Sparse,
    columns: Array,
    workers: Workers,
    factor: float = 1.0,
    plus: Array | None = None,
) -> Array:
    """Give factor · matrix @ columns + plus, for CSR, all in one float type.

    One pass serves 16 columns.
    """
    n_rows = matrix.shape[0]
    out = np.empty((n_rows, columns.shape[1]), columns.dtype)
    if len(columns) != matrix.shape[1] or (plus is not None and plus.shape != out.shape):
        raise ValueError(f"the columns do not fit a matrix of shape {matrix.shape}")
    addend = out[:0] if plus is None else np.ascontiguousarray(plus)
    columns, factor = np.ascontiguousarray(columns), columns.dtype.type(factor)
    arguments = matrix.indptr, matrix.indices, matrix.data, columns, factor
    block = max(1, _BLOCK_ENTRIES * n_rows // max(1, matrix.nnz))
    workers.map_blocks(lambda *rows: _multiply(*arguments, addend, out, *rows), n_rows, block)
    return out


def normalized(affinity: Sparse) -> tuple[Sparse, Floats]:
    """Give D^(−½)·W·D^(−½) in float64, and the diagonal of D^½, where D holds W's row sums."""
    degrees = affinity @ np.ones(affinity.shape[1])
    roots = np.sqrt(np.where(degrees > 0, degrees, 1.0))
    values = affinity.data / np.repeat(roots, np.diff(affinity.indptr))
    values /= roots[affinity.indices]
    return with_values(affinity, values), roots


def with_values(matrix: Sparse, values: Array) -> Sparse:
    """Give a CSR matrix of the same pattern. SciPy sorts indices in place, so it has its own."""
    arrays = values, matrix.indices.copy(), matrix.indptr.copy()
    return type(matrix)(arrays, shape=matrix.shape)


@kernel
def _multiply(
    pointers: Array,
    indices: Array,
    values: Array,
    columns: Array,
    factor: float,
    addend: Array,
    out: Array,
    start: int,
    stop: int,
) -> None:
    width = columns.shape[1]
    for first in range(0, width, LANES):
        present = simd.lane_numbers() < width - first
        for row in range(start, stop):
            total = simd.splat(out.dtype.type(0))
            for at in range(pointers[row], pointers[row + 1]):
                lanes = simd.load_where(columns, simd.entry(indices, at) * width + first, present)
                total = simd.multiply_add(lanes, simd.entry(values, at), total)
            total *= factor
            if len(addend):
                total += simd.load_where(addend, row * width + first, present)
            simd.store_where(out, row * width + first, total, present)
