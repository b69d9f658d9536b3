"""CSR matrices from (n, k) arrays of neighbours and weights.

A row of W + Wᵀ merges the edges that leave a point with those that reach it. The latter are first
dealt into buckets of `_BUCKET` rows, inside the result's own arrays; each bucket is then finished
in cache. Nothing is written at random across memory, and little is held beside the result.
"""

from typing import Any

import numpy as np

from entroscale._compile import strict_kernel
from entroscale._threads import Workers, map_blocks
from entroscale._typing import Array, Sparse

_BLOCK_ENTRIES = 1 << 17
_MOST_DEALERS = 256
_INT32_LIMIT = 2**31


def conditional_matrix(
    indices: Array, weights: Array, n_columns: int, n_jobs: int | None = -1
) -> Sparse:
    """Give the CSR matrix whose row i holds `weights[i]` in the columns `indices[i]`.

    Its indices are sorted, and it shares no array with the arguments. Weights of 0 are left out;
    an index of −1 must have that weight. Indices are not checked.
    """
    n_rows, width = indices.shape
    weights = _read_only(weights)
    block = max(1, _BLOCK_ENTRIES // width)
    with Workers(n_jobs) as workers:
        sizes = workers.map_blocks(lambda a, b: np.count_nonzero(weights[a:b] > 0), n_rows, block)
        offsets = np.cumsum([0, *sizes])
        columns = np.empty(offsets[-1], _index_type(offsets[-1], n_columns))
        values, lengths = np.empty(offsets[-1], weights.dtype), np.empty(n_rows, np.int64)

        def fill(start: int, stop: int) -> None:
            part = slice(*offsets[start // block : start // block + 2])
            keys, shift = _sorted_keys(indices[start:stop])
            _unpack(
                keys, shift, weights[start:stop], columns[part], values[part], lengths[start:stop]
            )

        workers.map_blocks(fill, n_rows, block, "Building the matrix")
    return _csr(values, columns, lengths, n_columns)


def symmetric_matrix(indices: Array, weights: Array, n_jobs: int | None = -1) -> Sparse:
    """Give (W + Wᵀ)/2, exactly symmetric, for the square W that `conditional_matrix` gives."""
    n_rows, width = indices.shape
    indices, weights = _read_only(indices), _read_only(weights)
    bits = min(15, max(1, _BLOCK_ENTRIES // 2 // width).bit_length() - 1)
    bucket, n_buckets = 1 << bits, ((n_rows - 1) >> bits) + 1
    hand = max(bucket, -(-n_rows // _MOST_DEALERS))
    counts = np.zeros((-(-n_rows // hand), n_buckets), np.int64)

    def count(start: int, stop: int) -> None:
        _count(indices[start:stop], weights[start:stop], bits, counts[start // hand])

    with Workers(n_jobs) as workers:
        workers.map_blocks(count, n_rows, hand)
        # A bucket has room for the edges that reach it, and then for those that leave it.
        arrivals = np.concatenate([[0], counts.sum(axis=0).cumsum()])
        lead = np.minimum(np.arange(n_buckets + 1) * bucket, n_rows) * width
        offsets = arrivals + lead
        cursors = counts.cumsum(axis=0) - counts + arrivals[:-1]
        columns = np.empty(offsets[-1], _index_type(n_rows))
        values, lengths = np.empty(offsets[-1], weights.dtype), np.empty(n_rows, np.int64)
        places = np.empty(arrivals[-1], np.int16)

        def deal(start: int, stop: int) -> None:
            rows = slice(start, stop)
            hand_cursors = cursors[start // hand]
            _deal(
                indices[rows],
                weights[rows],
                start,
                bits,
                hand_cursors,
                lead,
                places,
                columns,
                values,
            )

        def finish(start: int, stop: int) -> int:
            number = start >> bits
            part, arrived = (
                slice(*offsets[number : number + 2]),
                slice(*arrivals[number : number + 2]),
            )
            keys, shift = _sorted_keys(indices[start:stop])
            size = arrived.stop - arrived.start + 1
            return _merge(
                keys,
                shift,
                weights[start:stop],
                places[arrived],
                np.zeros(stop - start + 1, np.int64),
                np.empty(size, columns.dtype),
                np.empty(size, values.dtype),
                columns[part],
                values[part],
                lengths[start:stop],
            )

        workers.map_blocks(deal, n_rows, hand)
        sizes = workers.map_blocks(finish, n_rows, bucket, "Symmetrizing")
        workers.map_blocks(lambda i, _: _close_gaps((columns, values)[i], offsets, sizes), 2, 1)
    for array in columns, values:
        array.resize(sum(sizes), refcheck=False)
    return _csr(values, columns, lengths, n_rows)


def _read_only(array: Array) -> Array:
    """Give one kind of array to the kernels, which would be compiled again for another."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def _index_type(*sizes: Any) -> type:
    return np.int32 if max(sizes) < _INT32_LIMIT else np.int64


def _sorted_keys(indices: Array) -> tuple[Array, int]:
    """Sort each row's columns, with their places in the low bits. NumPy sorts in vectors."""
    shift = (indices.shape[1] - 1).bit_length()
    keys = np.left_shift(indices, shift, dtype=np.int64)
    keys |= np.arange(indices.shape[1])
    keys.sort(axis=1)
    return keys, shift


def _close_gaps(array: Array, offsets: Array, sizes: list[int]) -> None:
    end = 0
    for offset, size in zip(offsets.tolist(), sizes, strict=False):
        array[end : end + size] = array[offset : offset + size]
        end += size


def _csr(values: Array, columns: Array, lengths: Array, n_columns: int) -> Sparse:
    from scipy.sparse import csr_matrix

    index_type = _index_type(len(values), n_columns)
    pointers = np.zeros(len(lengths) + 1, index_type)
    np.cumsum(lengths, out=pointers[1:])
    arrays = values, columns.astype(index_type, copy=False), pointers
    matrix = csr_matrix(arrays, shape=(len(lengths), n_columns))
    matrix.has_canonical_format = True
    return matrix


@strict_kernel
def _unpack(
    keys: Array, shift: int, weights: Array, columns: Array, values: Array, lengths: Array
) -> None:
    end = 0
    for row in range(len(keys)):
        start = end
        for at in range(keys.shape[1]):
            weight = weights[row, np.uint64(keys[row, at] & ((1 << shift) - 1))]
            if weight > 0:
                columns[np.uint64(end)], values[np.uint64(end)] = keys[row, at] >> shift, weight
                end += 1
        lengths[row] = end - start


@strict_kernel
def _count(indices: Array, weights: Array, bits: int, counts: Array) -> None:
    for row in range(len(indices)):
        for at in range(indices.shape[1]):
            if weights[row, at] > 0:
                counts[np.uint64(indices[row, at] >> bits)] += 1


@strict_kernel
def _deal(
    indices: Array,
    weights: Array,
    first_row: int,
    bits: int,
    cursors: Array,
    lead: Array,
    places: Array,
    columns: Array,
    values: Array,
) -> None:
    """Append each edge to the bucket that it reaches, with the place there of its target."""
    for row in range(len(indices)):
        for at in range(indices.shape[1]):
            target, weight = indices[row, at], weights[row, at]
            if weight > 0:
                bucket = np.uint64(target >> bits)
                cursor = cursors[bucket]
                cursors[bucket] = cursor + 1
                places[np.uint64(cursor)] = target & ((1 << bits) - 1)
                slot = np.uint64(cursor + lead[bucket])
                columns[slot], values[slot] = first_row + row, weight


@strict_kernel
def _merge(
    keys: Array,
    shift: int,
    weights: Array,
    places: Array,
    ends: Array,
    sources: Array,
    incoming: Array,
    columns: Array,
    values: Array,
    lengths: Array,
) -> int:
    """Replace the edges dealt to a bucket by its finished rows, and give their total length."""
    for edge in range(len(places)):
        ends[np.uint64(places[edge] + 1)] += 1
    for row in range(len(keys)):
        ends[row + 1] += ends[row]
    # Edges were dealt in the order of their sources, and this counting sort keeps that order.
    for edge in range(len(places)):
        place = np.uint64(places[edge])
        slot = np.uint64(ends[place])
        sources[slot], incoming[slot] = columns[edge], values[edge]
        ends[place] += 1

    width, last = keys.shape[1], np.int64(1) << 62
    end = edge = np.int64(0)
    for row in range(len(keys)):
        start, at, stop = end, np.int64(0), ends[row]
        while (at < width) | (edge < stop):
            key = keys[row, np.uint64(at if at < width else 0)]
            leaving = key >> shift if at < width else last
            source = sources[np.uint64(edge)]
            arriving = source if edge < stop else last
            leaves, arrives = leaving <= arriving, arriving <= leaving
            weight = weights[row, np.uint64(key & ((1 << shift) - 1))] * leaves
            slot = np.uint64(end)
            columns[slot] = leaving if leaves else arriving
            values[slot] = (weight + (incoming[np.uint64(edge)] if arrives else 0)) * 0.5
            end += values[slot] > 0
            at += leaves
            edge += arrives
        lengths[row] = end - start
    return int(end)
