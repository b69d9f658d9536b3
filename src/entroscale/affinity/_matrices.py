"""CSR matrices from (n, k) arrays of neighbours and weights.

A row of W + Wᵀ merges the edges that leave a point with those that reach it. The latter are first
sorted into buckets of rows; each bucket is then finished in cache, and its memory given back. So
nothing is written at random across memory, and little is held beside the result.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from entroscale._core import progress
from entroscale._core.arrays import read_only, round_up
from entroscale._core.compile import strict_kernel
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Sparse

_BLOCK_ENTRIES = 1 << 16
_MOST_TASKS = 256
_BUCKETS_PER_THREAD = 16
_INT32_LIMIT = 2**31
_FEW_ENTRIES = 1 << 18  # SciPy takes milliseconds for these, and the kernels a second to compile.

CompressedRows: TypeAlias = tuple[Array, Array, Array]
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
    if is_small(indices):
        return _small_symmetric_matrix(indices, weights)
    n_rows, row, end = len(indices), 0, 0
    # Room for the worst case, of which only the pages that are written take any memory.
    lengths, columns, values = _new_rows(n_rows, 2 * indices.size, n_rows, weights)

    def keep(batch: list[CompressedRows], starts: Array, at: int, _: int) -> None:
        rows, edges = map(slice, starts[at], starts[at + 1])
        lengths[rows], columns[edges], values[edges] = batch[at]

    with Workers(n_jobs) as workers, progress.task("Symmetrizing", n_rows) as advance:
        for batch in symmetric_rows(indices, weights.__getitem__, workers):
            starts = np.cumsum([(row, end), *((len(part[0]), len(part[1])) for part in batch)], 0)
            workers.map_blocks(partial(keep, batch, starts), len(batch), 1)
            advance(int(starts[-1, 0] - row))
            row, end = starts[-1].tolist()
    for array in columns, values:
        array.resize(end, refcheck=False)
    return _csr((lengths, columns, values), n_rows)


def symmetric_rows(
    indices: Array, weights_of: Callable[[slice], Array], workers: Workers, n_passes: int = 1
) -> Iterator[list[CompressedRows]]:
    """Give the rows of `symmetric_matrix` in batches, each of which overwrites the last.

    Each pass holds its share of Wᵀ alone. It asks for all rows of W's weights, a few at a time.
    """
    (n_rows, width), sample = indices.shape, weights_of(slice(1))
    bits = max(1, _BLOCK_ENTRIES // width).bit_length() - 1
    bucket = 1 << bits
    batch = bucket * _BUCKETS_PER_THREAD * workers.n_threads
    share = round_up(-(-n_rows // n_passes), bucket)
    lengths, columns, values = _new_rows(n_rows, 0, n_rows, sample)

    def edges_of(rows: slice) -> tuple[Array, Array]:
        edges = indices[rows], weights_of(rows)
        _check_edges(*edges, n_rows)
        return read_only(np.ascontiguousarray(edges[0])), read_only(np.ascontiguousarray(edges[1]))

    def finish(first: int, start: int, stop: int) -> CompressedRows:
        """Merge one bucket of the batch that starts at row `first`."""
        rows = slice(first + start, first + stop)
        outgoing = _new_rows(stop - start, (stop - start) * width, n_rows, sample)
        _sort_edges(*edges_of(rows), outgoing)
        # Each bucket writes past the most that the earlier ones of its batch can hold.
        at = start * width + incoming.between(first, rows.start)
        merged = lengths[rows], columns[at:], values[at:]
        size = _average(outgoing, incoming.of(rows), np.arange(2, dtype=values.dtype), merged)
        return lengths[rows], columns[at : at + size], values[at : at + size]

    incoming = _IncomingEdges(indices, bits, workers)
    for low in range(0, n_rows, share):
        high = min(low + share, n_rows)
        incoming.collect(edges_of, low, high, sample.dtype)
        for first in range(low, high, batch):
            size = min(batch, high - first)
            if len(columns) < (room := size * width + incoming.between(first, first + size)):
                _, columns, values = _new_rows(0, 2 * room, n_rows, sample)
            yield workers.map_blocks(partial(finish, first), size, bucket)
            incoming.release(first + size)


def is_small(indices: Array) -> bool:
    """Say whether a graph is too small to repay the kernels' compilation."""
    return indices.size <= _FEW_ENTRIES


def batches_of(matrix: Sparse) -> Iterator[list[CompressedRows]]:
    """Give the rows of a CSR matrix as `symmetric_rows` would."""
    n_rows = matrix.shape[0]
    block, parts = max(1, 2 * _BLOCK_ENTRIES * n_rows // max(1, matrix.nnz)), []
    for row in range(0, n_rows, block):
        pointers = matrix.indptr[row : row + block + 1].astype(np.int64)
        edges = slice(pointers[0], pointers[-1])
        parts.append((np.diff(pointers), matrix.indices[edges], matrix.data[edges]))
        if len(parts) == _BUCKETS_PER_THREAD or row + block >= n_rows:
            yield parts
            parts = []


def _small_symmetric_matrix(indices: Array, weights: Array) -> Sparse:
    _check_edges(indices, weights, len(indices))
    is_edge = weights > 0
    matrix = _csr((is_edge.sum(axis=1), indices[is_edge], weights[is_edge]), len(indices))
    transpose = matrix.T.tocsr()
    mean = transpose.T.tocsr() + transpose  # Each conversion sorts the rows.
    mean.data *= 0.5
    mean.eliminate_zeros()
    return mean


class _IncomingEdges:
    """The edges, sorted into buckets of 2^`bits` by the row that they reach.

    The first bucket lies last in memory, so that the arrays can shrink as the result grows.
    """

    def __init__(self, indices: Array, bits: int, workers: Workers) -> None:
        self._n_rows = n_rows = len(indices)
        self._bits, self._workers = bits, workers
        self._task = max(1 << bits, -(-n_rows // _MOST_TASKS))
        counts = np.zeros((-(-n_rows // self._task), self._bucket(n_rows)), np.int64)

        def count(start: int, stop: int) -> None:
            part = read_only(np.ascontiguousarray(indices[start:stop]))
            _count(part, n_rows, bits, counts[start // self._task])

        workers.map_blocks(count, n_rows, self._task)
        self._ends = counts.sum() - np.concatenate([[0], counts.sum(axis=0).cumsum()])
        self._cursors = counts.cumsum(axis=0) - counts + self._ends[1:]

    def collect(
        self, edges_of: Callable[[slice], tuple[Array, Array]], low: int, high: int, dtype: Any
    ) -> None:
        """Hold the edges that reach the rows of some whole buckets."""
        self._ends, self._cursors = (each - self._end(high) for each in (self._ends, self._cursors))
        kinds = np.uint16, _index_type(self._n_rows), dtype
        self._edges = tuple(np.empty(self._end(low), kind) for kind in kinds)

        def scatter(start: int, stop: int) -> None:
            cursors, edges = self._cursors[start // self._task], edges_of(slice(start, stop))
            _scatter(*edges, start, low, high, self._bits, cursors, self._edges)

        self._workers.map_blocks(scatter, self._n_rows, self._task)

    def between(self, start: int, stop: int) -> int:
        """Count the edges that reach the rows of whole buckets."""
        return self._end(start) - self._end(stop)

    def of(self, rows: slice) -> CompressedRows:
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

    def _bucket(self, row: int) -> int:
        return -(-row >> self._bits)

    def _end(self, row: int) -> int:
        return int(self._ends[self._bucket(row)])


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


def _new_rows(n_rows: int, size: int, n_columns: int, weights: Array) -> CompressedRows:
    columns: Array = np.empty(size, _index_type(n_columns))
    return np.zeros(n_rows, np.int64), columns, np.empty(size, weights.dtype)


def _csr(rows: CompressedRows, n_columns: int) -> Sparse:
    from scipy.sparse import csr_matrix

    lengths, columns, values = rows
    index_type = _index_type(max(len(values), n_columns))
    pointers: Array = np.zeros(len(lengths) + 1, index_type)
    np.cumsum(lengths, out=pointers[1:])
    columns = columns.astype(index_type, copy=False)
    matrix = csr_matrix((values, columns, pointers), shape=(len(lengths), n_columns))
    matrix.has_canonical_format = True
    return matrix


def _sort_edges(indices: Array, weights: Array, rows: CompressedRows) -> None:
    """Fill `rows` with the edges of positive weight, by ascending column."""
    # NumPy sorts plain integers in vectors, so each edge's place goes in its column's low bits.
    shift = (indices.shape[1] - 1).bit_length()
    keys = np.left_shift(indices, shift, dtype=_index_type(int(indices.max()) << shift), order="C")
    keys |= np.arange(indices.shape[1], dtype=keys.dtype)
    keys.sort(axis=1)
    _unpack(keys, shift, weights, rows)


# The kernels index by unsigned numbers, which spares Numba's test for a negative one.


@strict_kernel
def _unpack(keys: Array, shift: int, weights: Array, rows: CompressedRows) -> None:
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
def _count(indices: Array, n_rows: int, bits: int, counts: Array) -> None:
    for row in range(len(indices)):
        for at in range(indices.shape[1]):
            if 0 <= indices[row, at] < n_rows:
                counts[np.uint64(indices[row, at] >> bits)] += 1


@strict_kernel
def _scatter(
    indices: Array,
    weights: Array,
    first_row: int,
    low: int,
    high: int,
    bits: int,
    cursors: Array,
    edges: tuple[Array, ...],
) -> None:
    """Append each edge to the bucket that it reaches, with the place there of its target."""
    places, sources, values = edges
    for row in range(len(indices)):
        for at in range(indices.shape[1]):
            target = indices[row, at]
            if low <= target < high:
                bucket = np.uint64(target >> bits)
                slot = np.uint64(cursors[bucket])
                cursors[bucket] += 1
                places[slot] = target & ((1 << bits) - 1)
                sources[slot], values[slot] = first_row + row, weights[row, at]


@strict_kernel
def _group(places: Array, sources: Array, weights: Array, rows: CompressedRows) -> None:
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
def _average(
    first: CompressedRows, second: CompressedRows, factors: Array, result: CompressedRows
) -> int:
    """Merge two sets of sorted rows into their mean, and give its number of entries.

    `factors` holds 0 and 1. Without AVX-512, multiplying by a truth value compiles to a branch.
    """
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
            takes_a, takes_b = np.uint64(a_column <= b_column), np.uint64(b_column <= a_column)
            mean = (a_values[a] * factors[takes_a] + b_values[b] * factors[takes_b]) * half
            columns[end], values[end] = min(a_column, b_column), mean
            a, b, end = a + takes_a, b + takes_b, end + np.uint64(mean > 0)
        while a < a_stop:
            columns[end], values[end] = a_columns[a], a_values[a] * half
            a, end = a + np.uint64(1), end + np.uint64(values[end] > 0)
        while b < b_stop:
            columns[end], values[end] = b_columns[b], b_values[b] * half
            b, end = b + np.uint64(1), end + np.uint64(values[end] > 0)
        lengths[row] = end - start
    return int(end)
