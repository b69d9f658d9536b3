"""Neighbours and distances from elsewhere, put into the form that a search returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from entroscale._core.memory import require_memory
from entroscale._core.messages import Message, Parameter
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import as_floats, as_rows, check_shape, check_sparse, is_sparse
from entroscale.neighbors import _plausible
from entroscale.neighbors._protocol import Lists, Request, Search
from entroscale.neighbors._result import Neighbors

_BLOCK_ENTRIES = 1 << 17

# Gives the entries of some rows: their row numbers, or −1, and their distances.
_Entries = Callable[[int, int], tuple[Array, Array]]


@dataclass(frozen=True)
class _GivenSearch(Search):
    """A search among distances that are known. Any queries only say that the rows are new."""

    near: _Entries
    """Enough entries to hold each row's nearest."""
    whole: _Entries
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    recall: float | None = None
    method: str | None = None

    def fill(self, request: Request) -> float | None:
        indices, distances = request.out

        def select(start: int, stop: int) -> None:
            columns, values = self.near(start, stop)
            absent = (columns < 0) | (values == np.inf)
            if request.queries is None:
                absent |= columns == np.arange(start, stop)[:, None]
            columns, values = _nearest_first(columns, values, absent)
            kept = min(indices.shape[1], columns.shape[1])
            indices[start:stop, :kept], indices[start:stop, kept:] = columns[:, :kept], -1
            distances[start:stop, :kept], distances[start:stop, kept:] = values[:, :kept], np.inf

        block = max(1, _BLOCK_ENTRIES // max(1, self.shape[1]))
        request.workers.map_blocks(select, len(indices), block, "Reading neighbours")
        return self.recall

    def row(self, row: int) -> tuple[Array, Array]:
        columns, values = self.whole(row, row + 1)
        return columns[0], values[0]


def given_neighbors(
    source: Any, k: int | None, *, n_points: int | None = None, n_jobs: int | None = -1
) -> tuple[Neighbors, np.dtype[Any]]:
    """Take each row's nearest `k` from a `Neighbors`, or from a dense or sparse distance matrix.

    Args:
        source: Its rows may be unsorted, uneven, padded, and hold a neighbour twice.
        k: The most to keep, or None for all. The result is no wider than its longest row.
        n_points: If given, the rows are new points and their neighbours are among this many
            others. Otherwise the rows are those points, and none is its own neighbour.
        n_jobs: The number of threads.

    Returns:
        The neighbours, in new arrays, and the float type that the distances came in.
    """
    read = (
        _of_lists
        if isinstance(source, Neighbors)
        else _of_sparse
        if is_sparse(source)
        else _of_dense
    )
    search = read(source, n_points, k)
    n_rows, n_given = search.shape
    width = max(1, min(n_given, k or n_given, n_points or n_rows - 1))
    remedy = Message("lower ", Parameter("n_neighbors"))
    require_memory(12 * n_rows * width, f"keeping {width:,} neighbours a row", remedy)
    indices = np.empty((n_rows, width), np.int32 if (n_points or n_rows) < 2**31 else np.int64)
    out = Lists(indices, np.empty((n_rows, width)))
    with Workers(n_jobs) as workers:
        recall = search.fill(Request(None if n_points is None else source, out, workers))

    longest = np.count_nonzero(indices.max(axis=0) >= 0)
    if longest < width:
        out = Lists(*(array[:, : max(1, longest)].copy() for array in out))
    if longest == 0 and n_points is None:
        raise ValueError(f"none of the {n_rows} sample(s) of X has a neighbour other than itself")
    if n_points is None and not search.method:
        _plausible.check_not_similarities(search.row, n_rows, "X")
    return Neighbors(*out, recall, method=search.method), search.dtype


def check_distances(values: Array, name: str, first_row: int = 0) -> None:
    """Name the first row and column that holds NaN or a negative number."""
    if not values.min() >= 0:
        row, column = np.unravel_index(np.argmin(values >= 0), values.shape)
        raise _not_a_distance(name, values[row, column], first_row + int(row), int(column))


def least_in_rows(values: Array, wanted: int) -> tuple[Array, Array]:
    """Give the columns and values of each row's least entries. Ties go to the first."""
    reach = np.partition(values, wanted - 1, axis=1)[:, wanted - 1 : wanted]
    chosen = values <= reach
    if np.count_nonzero(chosen) > len(values) * wanted:
        for row, excess in enumerate(np.count_nonzero(chosen, axis=1) - wanted):
            if excess:
                first_dropped = np.flatnonzero(values[row] == reach[row])[-excess]
                chosen[row, first_dropped:] = values[row, first_dropped:] < reach[row]
    places = np.flatnonzero(chosen).reshape(-1, wanted)
    return places % values.shape[1], values.ravel()[places]


def as_indices(values: Any, shape: tuple[int, ...], n_points: int, name: str) -> Array:
    """Require a table of row numbers below `n_points`, in which −1 pads a short row."""
    indices = np.asarray(values)
    if indices.dtype.kind not in "iu" or indices.shape != shape:
        raise ValueError(
            f"{name} must be whole numbers in the distances' shape, {shape}; "
            f"got {indices.dtype} in the shape {indices.shape}"
        )
    if indices.min() < -1 or indices.max() >= n_points:
        row, column = np.argwhere((indices < -1) | (indices >= n_points))[0]
        raise ValueError(
            f"{name} holds {indices[row, column]} at row {row}, column {column}, but a neighbour "
            f"is a row number from 0 to {n_points - 1}, or −1 for none"
        )
    return indices


def _of_lists(given: Neighbors, n_points: int | None, k: int | None) -> _GivenSearch:
    distances = as_rows(given.distances, "distances", finite=False)
    indices = as_indices(given.indices, distances.shape, n_points or len(distances), "indices")

    def candidates(start: int, stop: int) -> tuple[Array, Array]:
        columns = indices[start:stop].astype(np.int64)
        # Libraries put anything beside a −1: FAISS the largest float, others NaN or −1.
        values = _plausible.without_rounding(np.where(columns < 0, np.inf, distances[start:stop]))
        check_distances(values, "distances", start)
        return columns, values

    def whole(start: int, stop: int) -> tuple[Array, Array]:
        return indices[start:stop].astype(np.int64), distances[start:stop]

    shape, dtype = distances.shape, distances.dtype
    return _GivenSearch(candidates, whole, shape, dtype, given.recall, given.method)


def _of_sparse(matrix: Sparse, n_points: int | None, k: int | None) -> _GivenSearch:
    _check_matrix_shape(matrix.shape, n_points)
    if matrix.format in ("bsr", "dia"):
        raise ValueError(
            f"X is in {matrix.format.upper()} format, which cannot tell a distance of 0 from a "
            "missing one: pass a sparse matrix in CSR format"
        )
    check_sparse(matrix, "X")
    matrix = matrix.tocsr()
    data = _plausible.without_rounding(as_floats(matrix.data[: matrix.nnz], "X"))
    if (bad := np.flatnonzero(~(data >= 0))).size:
        row = int(np.searchsorted(matrix.indptr, bad[0], side="right")) - 1
        raise _not_a_distance("X", data[bad[0]], row, matrix.indices[bad[0]])
    others, lengths = matrix.indices[: matrix.nnz], np.diff(matrix.indptr)
    if n_points is None:
        _plausible.check_not_connectivities(data)
        _plausible.check_not_triangle(others, lengths)
    whole = _padded(others, data, lengths)
    if k:
        others, data, lengths = _trim_hubs(others, data, lengths, k)
    shape = matrix.shape[0], max(1, int(lengths.max()))
    return _GivenSearch(_padded(others, data, lengths), whole, shape, data.dtype)


def _padded(others: Array, data: Array, lengths: Array) -> _Entries:
    pointers = np.concatenate([[0], lengths.cumsum()])

    def candidates(start: int, stop: int) -> tuple[Array, Array]:
        stored = np.arange(max(1, lengths[start:stop].max())) < lengths[start:stop, None]
        entries = slice(pointers[start], pointers[stop])
        columns, values = np.full(stored.shape, -1), np.full(stored.shape, np.inf)
        columns[stored], values[stored] = others[entries], data[entries]
        return columns, values

    return candidates


def _trim_hubs(columns: Array, values: Array, lengths: Array, k: int) -> tuple[Array, Array, Array]:
    """Cut the few very long rows to their nearest, lest every row be padded to their length."""
    limit = int(4 * max(k, lengths.mean()))
    if lengths.max() <= limit:
        return columns, values, lengths
    kept, ends = np.ones(len(values), bool), lengths.cumsum()
    for row in np.flatnonzero(lengths > limit):
        entries = slice(ends[row] - lengths[row], ends[row])
        kept[entries][np.lexsort((columns[entries], values[entries]))[limit:]] = False
    return columns[kept], values[kept], np.minimum(lengths, limit)


def _of_dense(matrix: Any, n_points: int | None, k: int | None) -> _GivenSearch:
    distances = as_rows(matrix, finite=False)
    _check_matrix_shape(distances.shape, n_points)
    if n_points is None:
        _plausible.check_square(distances)
    width = distances.shape[1]
    wanted = min(width, k + 1 if k else width)  # One more, for the point itself.

    def candidates(start: int, stop: int) -> tuple[Array, Array]:
        values = _plausible.without_rounding(distances[start:stop])
        check_distances(values, "X", start)
        return least_in_rows(values, wanted)

    def whole(start: int, stop: int) -> tuple[Array, Array]:
        return np.broadcast_to(np.arange(width), (stop - start, width)), distances[start:stop]

    return _GivenSearch(candidates, whole, distances.shape, distances.dtype)


def _nearest_first(columns: Array, values: Array, absent: Array) -> tuple[Array, Array]:
    """Sort rows by distance and then by row number, with the absent and the repeated last."""
    columns, values = np.where(absent, -1, columns), np.where(absent, np.inf, values)
    order = np.argsort(values, axis=1, kind="stable")
    columns, values = (np.take_along_axis(array, order, 1) for array in (columns, values))

    tied = (values[:, 1:] == values[:, :-1]) & (columns[:, 1:] < columns[:, :-1])
    if (rows := np.flatnonzero(tied.any(axis=1))).size:
        order = np.lexsort((columns[rows], values[rows]))
        columns[rows] = np.take_along_axis(columns[rows], order, 1)

    ascending = np.sort(columns, axis=1)
    repeated = (ascending[:, 1:] == ascending[:, :-1]) & (ascending[:, 1:] >= 0)
    if not repeated.any():
        return columns, values
    absent = np.zeros_like(absent)
    np.put_along_axis(absent, np.argsort(columns, axis=1, kind="stable")[:, 1:], repeated, 1)
    return _nearest_first(columns, values, absent)


def _check_matrix_shape(shape: tuple[int, ...], n_points: int | None) -> None:
    check_shape(shape, "X")
    if n_points is None and shape[0] != shape[1]:
        raise ValueError(
            f"with metric='precomputed', X must be a square matrix of distances, but its shape is "
            f"{shape}. For lists of neighbours, pass Neighbors(indices, distances)"
        )
    if n_points is not None and shape[1] != n_points:
        raise ValueError(
            f"X must hold the distances to each of the {n_points} fitted points, "
            f"but its shape is {shape}"
        )


def _not_a_distance(name: str, value: float, row: int, column: int) -> ValueError:
    place = f"at row {row}, column {column} (counted from 0)"
    if np.isnan(value):
        return ValueError(f"{name} holds NaN {place}: write inf for a missing distance")
    return ValueError(
        f"Negative values in data: {name} holds {value} {place}, not a distance. "
        "If these are similarities, turn them into distances, such as 1 - similarity"
    )
