"""The two kernels that pass over every score. The rows are padded to whole tiles."""

import triton
import triton.language as tl

from entroscale.device._scores import HALF

QUERIES = tl.constexpr(128)
DEPTH = tl.constexpr(HALF.column_multiple)
"""The columns of the factors that one product takes."""
GROUPS = tl.constexpr(64)
"""The groups whose maxima one program keeps. More would spill its registers."""
LISTS = tl.constexpr(4)
"""A query's lists, each of which takes one word of a tile's hits."""
WORD = tl.constexpr(32)
LISTED_AT_ONCE = tl.constexpr(LISTS.value * WORD.value)


@triton.jit
def _own_queries(left, n_queries, WIDTH: tl.constexpr):
    """Give a program's queries and pointers to their first columns. Spare lanes read the last."""
    query = tl.program_id(0).to(tl.int64) * QUERIES + tl.arange(0, QUERIES)
    start = tl.minimum(query, n_queries - 1) * WIDTH
    return query, left + start[:, None] + tl.arange(0, DEPTH)[None, :]


@triton.jit
def _scores(head, queries, right, first, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    """Score the rows from `first` on. `head` is the queries' first columns, loaded once."""
    offsets = tl.arange(0, ROWS)[None, :] * WIDTH + tl.arange(0, DEPTH)[:, None]
    rows = right + tl.cast(first, tl.int64) * WIDTH + offsets
    scores = tl.dot(head, tl.load(rows))
    if WIDTH > DEPTH:
        for column in range(DEPTH, WIDTH, DEPTH):
            scores = tl.dot(tl.load(queries + column), tl.load(rows + column), scores)
    return scores


@triton.jit
def keep_maxima(left, right, maxima, n_queries, n_rows, n_groups, WIDTH: tl.constexpr):
    """Keep each query's highest score in each group. Row r is in group r mod `n_groups`."""
    query, queries = _own_queries(left, n_queries, WIDTH)
    head = tl.load(queries)
    first_group = tl.program_id(1) * GROUPS
    highest = tl.full((QUERIES, GROUPS), float("-inf"), tl.float32)
    for first in range(0, n_rows, n_groups):
        scores = _scores(head, queries, right, first + first_group, GROUPS, WIDTH)
        highest = tl.maximum(highest, scores)
    group = first_group + tl.arange(0, GROUPS)[None, :]
    tl.store(maxima + query[:, None] * n_groups + group, highest, query[:, None] < n_queries)


@triton.jit
def list_passing(
    left,
    right,
    thresholds,
    words,
    n_words,
    n_queries,
    n_rows,
    WIDTH: tl.constexpr,
    ROOM: tl.constexpr,
):
    """List the rows that score above each query's threshold.

    A word holds a row's number in its upper half, and a bit for each of the 32 rows from it on in
    its lower half. One program owns a query's lists, so they need no atomics.
    """
    query, queries = _own_queries(left, n_queries, WIDTH)
    head = tl.load(queries)
    threshold = tl.load(thresholds + query, query < n_queries, float("inf"))[:, None]
    bit = (1 << (tl.arange(0, LISTED_AT_ONCE) % WORD).to(tl.uint32))[None, :]
    which = tl.arange(0, LISTS)[None, :]
    lists = words + query[:, None] * ROOM + which * (ROOM // LISTS)
    count = tl.zeros((QUERIES, LISTS), tl.int32)
    for first in range(0, n_rows, LISTED_AT_ONCE):
        scores = _scores(head, queries, right, first, LISTED_AT_ONCE, WIDTH)
        hits = tl.sum(tl.reshape(tl.where(scores > threshold, bit, 0), (QUERIES, LISTS, WORD)), 2)
        word = (first + which * WORD).to(tl.int64) << WORD | hits.to(tl.uint32).to(tl.int64)
        tl.store(lists + count, word, (hits != 0) & (count < ROOM // LISTS))
        count += (hits != 0).to(tl.int32)
    tl.store(n_words + query[:, None] * LISTS + which, count, query[:, None] < n_queries)
