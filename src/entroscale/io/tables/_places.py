"""Results put back in their rows' places, among the rows that have none."""

import numpy as np

from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import is_sparse

FILLED = "filled_cells"


def placed(values: Array | Sparse, places: Array, n_rows: int) -> Array | Sparse:
    """Spread rows over `places`, which are positions or a mask. The rest are masked, or empty."""
    if values.shape[0] == n_rows:
        return values
    if is_sparse(values):
        rows: Sparse = values
        lengths = np.zeros(n_rows + 1, rows.indptr.dtype)
        lengths[1:][places] = np.diff(rows.indptr)
        pointers = lengths.cumsum(dtype=lengths.dtype)
        return type(rows)((rows.data, rows.indices, pointers), (n_rows, rows.shape[1]))
    spread = np.ma.masked_array(np.zeros((n_rows, *values.shape[1:]), values.dtype), mask=True)
    spread[places] = values
    return spread


def placed_links(matrix: Sparse, sources: tuple[Array, int], targets: tuple[Array, int]) -> Sparse:
    """Spread both the rows and the columns of a CSR matrix."""
    places, n_columns = targets
    if matrix.shape[1] != n_columns:
        parts = matrix.data, places.astype(matrix.indices.dtype)[matrix.indices], matrix.indptr
        matrix = type(matrix)(parts, (matrix.shape[0], n_columns))
    return placed(matrix, *sources)


def unmasked(values: Array) -> Array:
    """Give NaN for a masked number, and empty text for masked text."""
    if not isinstance(values, np.ma.MaskedArray):
        return values
    return np.where(values.mask, np.nan if values.dtype.kind in "biuf" else "", values.data)
