"""Brute force in float64, for jobs that would not repay an index."""

import numpy as np

from entroscale._core import simd
from entroscale._core.arrays import read_only, round_up
from entroscale._core.compile import as_intp, strict_kernel
from entroscale._core.simd import LANES
from entroscale._core.typing import Array, Floats
from entroscale.neighbors._protocol import Lists, Request
from entroscale.neighbors._rows import scaled_lanes
from entroscale.neighbors._sort import Pairs, new_pairs, sort_pairs
from entroscale.neighbors.dense._candidates import WIDEST_WHOLE_ROW, add_squares

# A pair's fixed cost, and an index's, in columns compared.
_COST_OF_PAIR = 64
_COST_OF_INDEX = 1 << 21
_QUERIES_PER_INDEX = 4


def is_quicker(shape: tuple[int, ...], n_queries: int, k: int, is_last: bool) -> bool:
    """Say whether to compare every pair. `is_last` means that no other search will follow."""
    n_rows, n_columns = shape
    if n_columns > WIDEST_WHOLE_ROW:  # Sums by strips round differently, and no bit may change.
        return False
    if n_queries * n_rows * (n_columns + _COST_OF_PAIR) <= _COST_OF_INDEX:
        return True
    # An index must measure a query's k neighbours this way too.
    return 2 * k >= n_rows or (is_last and n_queries <= _QUERIES_PER_INDEX)


def compare_all(rows: Array, scale: float, request: Request) -> None:
    """Answer a request from the distances between all pairs."""
    are_own = request.queries is None
    asked = rows if are_own else read_only(request.queries)

    def search(start: int, stop: int) -> None:
        point, best = (
            np.empty(round_up(rows.shape[1], LANES)),
            new_pairs(request.out.indices.shape[1]),
        )
        _compare(rows, asked, are_own, scale, (start, stop), request.out, point, best)

    block = max(1, _COST_OF_INDEX // (len(rows) * (rows.shape[1] + _COST_OF_PAIR)))
    request.workers.map_blocks(search, len(asked), block, "Searching neighbours")


@strict_kernel
def _compare(
    rows: Array,
    queries: Array,
    skips_self: bool,
    scale: float,
    span: tuple[int, int],
    out: Lists,
    point: Floats,
    best: Pairs,
) -> None:
    (indices, distances), (ids, keys) = out, best
    k = indices.shape[1]
    for query in range(span[0], span[1]):
        for column in range(0, len(point), LANES):
            simd.store(point, column, scaled_lanes(queries, query, column, scale))
        n, threshold, itself = as_intp(0), np.inf, query if skips_self else -1
        for first in range(0, len(rows), LANES):
            numbers, n_new = simd.lane_numbers() + first, min(LANES, len(rows) - first)
            simd.store(ids, n, numbers)
            add_squares(rows, scale, as_intp(0), point, ids[n:], n_new, keys[n:])
            lengths = simd.sqrt(simd.load(keys, n))
            # Rows come in order, so one that only ties with the k-th is too late.
            chosen = (lengths < threshold) & (numbers < len(rows)) & (numbers != itself)
            simd.store_packed(keys, n, lengths, chosen)
            simd.store_packed(ids, n, numbers, chosen)
            n += simd.count(chosen)
            if n > 2 * k + LANES:
                sort_pairs(keys, ids, n)
                n, threshold = k, keys[k - 1]
        sort_pairs(keys, ids, n)
        for j in range(k):
            indices[query, j], distances[query, j] = ids[j], keys[j] / scale
