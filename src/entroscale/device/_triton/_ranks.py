"""The kernels that take each query from its lists of hits to its nearest neighbours."""

import triton
import triton.language as tl

from entroscale.device._triton._products import LISTS, WORD


@triton.jit
def unpack(
    words, n_words, ids, candidates, counts, n_queries, ROWS: tl.constexpr, ROOM: tl.constexpr
):
    """Turn words of hits into row numbers. A count above `ROOM` says that some were lost."""
    query = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    is_query, start = query < n_queries, query[:, None] * ROOM
    slot = tl.arange(0, ROOM)[None, :]
    length = tl.load(
        n_words + query[:, None] * LISTS + slot // (ROOM // LISTS), is_query[:, None], 0
    )
    word = tl.load(words + start + slot, slot % (ROOM // LISTS) < length, 0)
    first, hits = word >> WORD, word.to(tl.uint32)
    count = tl.where(tl.max(length, 1) > ROOM // LISTS, ROOM + 1, 0)
    while tl.max((hits != 0).to(tl.int32)) > 0:
        rest = hits & (hits - 1)
        # The lowest bit's place is the exponent of its value as a float.
        bit = ((hits ^ rest).to(tl.float32).to(tl.int32, bitcast=True) >> 23) - 127
        row = tl.load(ids + first + bit, hits != 0, -1)
        found = (row >= 0).to(tl.int32)
        place = count[:, None] + tl.cumsum(found, 1) - 1
        tl.store(candidates + start + place, row, (row >= 0) & (place < ROOM))
        count += tl.sum(found, 1)
        hits = rest
    tl.store(counts + query, count, is_query)


@triton.jit
def measure(
    rows,
    queries,
    asked,
    candidates,
    scales,
    measured,
    n_pairs,
    n_columns,
    ARE_SAME: tl.constexpr,
    ROOM: tl.constexpr,
    PAIRS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Give each candidate's scaled distance from its query; inf for none, or the query itself."""
    pair = tl.program_id(0).to(tl.int64) * PAIRS + tl.arange(0, PAIRS)
    row = tl.load(candidates + pair, pair < n_pairs, -1).to(tl.int64)
    query = tl.load(asked + pair // ROOM, pair < n_pairs, 0)
    is_pair = row >= 0
    if ARE_SAME:
        is_pair = is_pair & (row != query)
    scale = tl.load(scales)
    squares = tl.zeros((PAIRS, COLUMNS), tl.float64)
    for first in range(0, n_columns, COLUMNS):
        column = first + tl.arange(0, COLUMNS)[None, :]
        inside = is_pair[:, None] & (column < n_columns)
        here = tl.load(queries + query[:, None] * n_columns + column, inside, 0.0).to(tl.float64)
        there = tl.load(rows + row[:, None] * n_columns + column, inside, 0.0).to(tl.float64)
        difference = (here - there) * scale
        squares += difference * difference
    distance = tl.where(is_pair, tl.sqrt(tl.sum(squares, 1)), float("inf"))
    tl.store(measured + pair, distance, pair < n_pairs)


@triton.jit
def keep_nearest(
    candidates,
    measured,
    counts,
    indices,
    distances,
    n_queries,
    k,
    ROWS: tl.constexpr,
    ROOM: tl.constexpr,
):
    """Place each candidate by counting those that are nearer, or as near and of a lower row."""
    query = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    count = tl.load(counts + query, query < n_queries, 0)
    count = tl.where(count > ROOM, 0, count)
    slot = tl.arange(0, ROOM)[None, :]
    row = tl.load(candidates + query * ROOM + slot, slot < count, -1)
    distance = tl.load(measured + query * ROOM + slot, slot < count, float("inf"))
    place = tl.zeros((ROWS, ROOM), tl.int32)
    for other in range(tl.max(count)):
        its_row = tl.load(candidates + query * ROOM + other, other < count, -1)
        its_distance = tl.load(measured + query * ROOM + other, other < count, float("inf"))
        precedes = (its_distance < distance) | ((its_distance == distance) & (its_row < row))
        place += precedes.to(tl.int32)
    is_kept = (slot < count) & (place < k)
    tl.store(indices + query * k + place, row, is_kept)
    tl.store(distances + query * k + place, distance, is_kept)
