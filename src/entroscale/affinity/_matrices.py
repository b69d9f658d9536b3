"""CSR matrices from (n, k) arrays of neighbours and weights.

A row of W + Wᵀ merges the edges that leave a point with those that reach it. The latter are first
sorted into buckets of rows; each bucket is then finished in cache, and its memory given back. So
nothing is written at random across memory, and little is held beside the result.
"""

from functools import partial
from typing import TypeAlias

import numpy as np

from entroscale._core import progress
from entroscale._core.arrays import read_only
from entroscale._core.compile import strict_kernel
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Sparse

_BLOCK_ENTRIES = 1 << 16
_MOST_TASKS = 256
_BUCKETS_PER_THREAD = 16
_INT32_LIMIT = 2**31

_Rows: TypeAlias = tuple[Array, Array, Array]
"""Consecutive rows of a matrix: their lengths, their columns and their values."""


def conditional_matrix(
    indices: Array, weights: Array, n_columns: int, n_jobs: int | None = -1
) -> Sparse:
    """Give the CSR matrix whose row i holds `weights[i]` in the columns `indices[i]`.

    Its indices are sorted, and it shares no array with the arguments. Weights of 0 are left out.
    Each index must be a column, or be −1 with a weight of 0.
    """
    n_rows, width = indices.shape
    weights, block = read_only(np.ascontiguousarray(weights)), max(1, _BLOCK_ENTRIES // width)

    def count(start: int, stop: int) -> int:
        _check_edges(indices[start:stop], weights[start:stop], n_columns)
        return int(np.count_nonzero(weights[start:stop] > 0))

    def fill(start: int, stop: int) -> None:
        part = slice(offsets[start // block], offsets[start // block + 1])
        rows = lengths[start:stop], columns[part], values[part]
        _sort_edges(indices[start:stop], weights[start:stop], rows)

    with Workers(n_jobs) as workers:
        offsets = np.cumsum([0, *workers.map_blocks(count, n_rows, block)])
        lengths, columns, values = _new_rows(n_rows, offsets[-1], n_columns, weights)
        workers.map_blocks(fill, n_rows, block, "Building the matrix")
    return _csr((lengths, columns, values), n_columns)


def symmetric_matrix(indices: Array, weights: Array, n_jobs: int | None = -1) -> Sparse:
    """Give (W + Wᵀ)/2, exactly symmetric, for the square W that `conditional_matrix` gives."""
    n_rows, width = indices.shape
    indices, weights = (read_only(np.ascontiguousarray(array)) for array in (indices, weights))
    # Room for the worst case, of which only the pages that are written take any memory.
    lengths, columns, values = _new_rows(n_rows, 2 * indices.size, n_rows, weights)
    end = 0

    def finish(first: int, start: int, stop: int) -> slice:
        """Merge one bucket of the batch that starts at row `first`, and say where it is stored."""
        rows = slice(first + start, first + stop)
        outgoing = _new_rows(stop - start, (stop - start) * width, n_rows, weights)
        _sort_edges(indices[rows], weights[rows], outgoing)
        # Each bucket writes past the most that the earlier ones of its batch can hold.
        at = end + start * width + incoming.between(first, rows.start)
        size = _average(outgoing, incoming.of(rows), (lengths[rows], columns[at:], values[at:]))
        return slice(at, at + size)

    with Workers(n_jobs) as workers, progress.task("Symmetrizing", n_rows) as advance:
        incoming = _IncomingEdges(indices, weights, workers)
        batch = incoming.bucket * _BUCKETS_PER_THREAD * workers.n_threads
        for first in range(0, n_rows, batch):
            size = min(batch, n_rows - first)
            for part in workers.map_blocks(partial(finish, first), size, incoming.bucket):
                start, end = end, end + part.stop - part.start
                columns[start:end], values[start:end] = columns[part], values[part]
            incoming.release(first + size)
            advance(size)
    for array in columns, values:
        array.resize(end, refcheck=False)
    return _csr((lengths, columns, values), n_rows)


class _IncomingEdges:
    """The edges of positive weight, sorted into buckets by the row that they reach.

    The first bucket lies last in memory, so that the arrays can shrink as the result grows.
    """

    def __init__(self, indices: Array, weights: Array, workers: Workers) -> None:
        n_rows, width = indices.shape
        bits = max(1, _BLOCK_ENTRIES // width).bit_length() - 1
        self.bucket = 1 << bits
        rows_per_task = max(self.bucket, -(-n_rows // _MOST_TASKS))
        counts = np.zeros((-(-n_rows // rows_per_task), -(-n_rows // self.bucket)), np.int64)

        def count(start: int, stop: int) -> None:
            _check_edges(indices[start:stop], weights[start:stop], n_rows)
            _count(indices[start:stop], weights[start:stop], bits, counts[start // rows_per_task])

        def scatter(start: int, stop: int) -> None:
            rows = slice(start, stop)
            _scatter(
                indices[rows],
                weights[rows],
                start,
                bits,
                cursors[start // rows_per_task],
                self._edges,
            )

        workers.map_blocks(count, n_rows, rows_per_task)
        self._ends = counts.sum() - np.concatenate([[0], counts.sum(axis=0).cumsum()])
        cursors = counts.cumsum(axis=0) - counts + self._ends[1:]
        kinds = np.uint16, _index_type(n_rows), weights.dtype
        self._edges = tuple(np.empty(self._ends[0], kind) for kind in kinds)
        workers.map_blocks(scatter, n_rows, rows_per_task)

    def between(self, start: int, stop: int) -> int:
        """Count the edges that reach the rows of whole buckets."""
        return self._end(start) - self._end(stop)

    def of(self, rows: slice) -> _Rows:
        """Give the rows of Wᵀ that make up one bucket."""
        part = slice(self._end(rows.stop), self._end(rows.start))
        places, sources, weights = (array[part] for array in self._edges)
        lengths = np.zeros(rows.stop - rows.start, np.int64)
        grouped = lengths, np.empty_like(sources), np.empty_like(weights)
        _group(places, sources, weights, grouped)
        return grouped

    def release(self, n_rows: int) -> None:
        """Give back the memory of the first rows' edges. No view of them may be alive."""
        for array in self._edges:
            array.resize(self._end(n_rows), refcheck=False)

    def _end(self, row: int) -> int:
        return int(self._ends[-(-row // self.bucket)])


def _check_edges(indices: Array, weights: Array, n_columns: int) -> None:
    """Kernels check no index, and a caller may have changed the arrays since the search."""
    fits = indices.shape == weights.shape and indices.max() < n_columns
    if not fits or (indices.min() < 0 and weights[indices < 0].any()):
        raise ValueError(
            f"each weight needs a neighbour's row number, from 0 to {n_columns - 1}: "
            "copy a graph's indices before you change them"
        )


def _index_type(largest: int) -> type:
    return np.int32 if largest < _INT32_LIMIT else np.int64


def _new_rows(n_rows: int, size: int, n_columns: int, weights: Array) -> _Rows:
    columns: Array = np.empty(size, _index_type(n_columns))
    return np.zeros(n_rows, np.int64), columns, np.empty(size, weights.dtype)


def _csr(rows: _Rows, n_columns: int) -> Sparse:
    from scipy.sparse import csr_matrix

    lengths, columns, values = rows
    index_type = _index_type(max(len(values), n_columns))
    pointers: Array = np.zeros(len(lengths) + 1, index_type)
    np.cumsum(lengths, out=pointers[1:])
    columns = columns.astype(index_type, copy=False)
    matrix = csr_matrix((values, columns, pointers), shape=(len(lengths), n_columns))
    matrix.has_canonical_format = True
    return matrix


def _sort_edges(indices: Array, weights: Array, rows: _Rows) -> None:
    """Fill `rows` with the edges of positive weight, by ascending column."""
    # NumPy sorts plain integers in vectors, so each edge's place goes in its column's low bits.
    shift = (indices.shape[1] - 1).bit_length()
    keys = np.left_shift(indices, shift, dtype=_index_type(int(indices.max()) << shift), order="C")
    keys |= np.arange(indices.shape[1], dtype=keys.dtype)
    keys.sort(axis=1)
    _unpack(keys, shift, weights, rows)


# The kernels index by unsigned numbers, which spares Numba's test for a negative one.


@strict_kernel
def _unpack(keys: Array, shift: int, weights: Array, rows: _Rows) -> None:
    lengths, columns, values = rows
    end = 0
    for row in range(len(keys)):
        start = end
        for at in range(keys.shape[1]):
            key = keys[row, at]
            weight = weights[row, np.uint64(key & ((1 << shift) - 1))]
            if weight > 0:
                columns[np.uint64(end)], values[np.uint64(end)] = key >> shift, weight
                end += 1
        lengths[row] = end - start


@strict_kernel
def _count(indices: Array, weights: Array, bits: int, counts: Array) -> None:
    for row in range(len(indices)):
        for at in range(indices.shape[1]):
            if weights[row, at] > 0:
                counts[np.uint64(indices[row, at] >> bits)] += 1


@strict_kernel
def _scatter(
    indices: Array,
    weights: Array,
    first_row: int,
    bits: int,
    cursors: Array,
    edges: tuple[Array, ...],
) -> None:
    """Append each edge to the bucket that it reaches, with the place there of its target."""
    places, sources, values = edges
    for row in range(len(indices)):
        for at in range(indices.shape[1]):
            target, weight = indices[row, at], weights[row, at]
            if weight > 0:
                bucket = np.uint64(target >> bits)
                slot = np.uint64(cursors[bucket])
                cursors[bucket] += 1
                places[slot] = target & ((1 << bits) - 1)
                sources[slot], values[slot] = first_row + row, weight


@strict_kernel
def _group(places: Array, sources: Array, weights: Array, rows: _Rows) -> None:
    """Sort a bucket's edges by target. Those of one target stay in the order of their sources."""
    lengths, columns, values = rows
    for edge in range(len(places)):
        lengths[places[edge]] += 1
    end = 0
    for row in range(len(lengths)):
        lengths[row], end = end, end + lengths[row]
    for edge in range(len(places)):
        slot = lengths[places[edge]]
        lengths[places[edge]] = slot + 1
        columns[np.uint64(slot)], values[np.uint64(slot)] = sources[edge], weights[edge]
    for row in range(len(lengths) - 1, 0, -1):
        lengths[row] -= lengths[row - 1]


@strict_kernel
def _average(first: _Rows, second: _Rows, result: _Rows) -> int:
    """Merge two sets of sorted rows into their mean, and give its number of entries."""
    a_lengths, a_columns, a_values = first
    b_lengths, b_columns, b_values = second
    lengths, columns, values = result
    half = values.dtype.type(0.5)
    a = b = end = np.uint64(0)
    for row in range(len(lengths)):
        start, a_stop, b_stop = end, a + np.uint64(a_lengths[row]), b + np.uint64(b_lengths[row])
        # Which side comes next cannot be predicted, so it is arithmetic and not a branch.
        while a < a_stop and b < b_stop:
            a_column, b_column = a_columns[a], b_columns[b]
            takes_a, takes_b = a_column <= b_column, b_column <= a_column
            mean = (a_values[a] * takes_a + b_values[b] * takes_b) * half
            columns[end], values[end] = a_column if takes_a else b_column, mean
            a, b, end = a + np.uint64(takes_a), b + np.uint64(takes_b), end + np.uint64(mean > 0)
        while a < a_stop:
            columns[end], values[end] = a_columns[a], a_values[a] * half
            a, end = a + np.uint64(1), end + np.uint64(values[end] > 0)
        while b < b_stop:
            columns[end], values[end] = b_columns[b], b_values[b] * half
            b, end = b + np.uint64(1), end + np.uint64(values[end] > 0)
        lengths[row] = end - start
    return int(end)
