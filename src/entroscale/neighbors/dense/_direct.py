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
from entroscale.neighbors.dense._candidates import STRIP, add_squares

# A pair's fixed cost, and an index's, in columns compared.
_COST_OF_PAIR = 64
_COST_OF_INDEX = 1 << 21
_QUERIES_PER_INDEX = 4
# What a process may spend on brute force, about 0.2 s, to spare an index's seconds of compiling.
_patience = 1 << 32


def is_quicker(shape: tuple[int, ...], n_queries: int, k: int, is_last: bool) -> bool:
    """Say whether to compare every pair. `is_last` means that no other search will follow."""
    if _cost(shape, n_queries) <= _COST_OF_INDEX:
        return True
    # An index must measure a query's k neighbours this way too.
    return 2 * k >= shape[0] or (is_last and n_queries <= _QUERIES_PER_INDEX)


def can_wait(shape: tuple[int, ...], n_queries: int) -> bool:
    """Say whether this job too is small enough to put off compiling an index, and charge for it."""
    global _patience
    _patience -= _cost(shape, n_queries)
    return _patience >= 0


def _cost(shape: tuple[int, ...], n_queries: int) -> int:
    return n_queries * shape[0] * (shape[1] + _COST_OF_PAIR)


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

    block = max(1, _COST_OF_INDEX // _cost(rows.shape, 1))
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
    (indices, distances), (ids, keys, _) = out, best
    k = indices.shape[1]
    for query in range(span[0], span[1]):
        for column in range(0, len(point), LANES):
            simd.store(point, column, scaled_lanes(queries, query, column, scale))
        n, threshold, itself = as_intp(0), np.inf, query if skips_self else -1
        for first in range(0, len(rows), LANES):
            numbers, n_new = simd.lane_numbers() + first, min(LANES, len(rows) - first)
            simd.store(ids, n, numbers)
            # An index sums by strips too, so that both give the same bits.
            for at in range(0, len(point), STRIP):
                add_squares(rows, scale, at, point[at : at + STRIP], ids[n : n + n_new], keys[n:])
            lengths = simd.sqrt(simd.load(keys, n))
            # Rows come in order, so one that only ties with the k-th is too late.
            chosen = (lengths < threshold) & (numbers < len(rows)) & (numbers != itself)
            simd.store_packed(keys, n, lengths, chosen)
            simd.store_packed(ids, n, numbers, chosen)
            n += simd.count(chosen)
            if n > 2 * k + LANES:
                sort_pairs(keys, ids, n, best.space)
                n, threshold = k, keys[k - 1]
        sort_pairs(keys, ids, n, best.space)
        for j in range(k):
            indices[query, j], distances[query, j] = ids[j], keys[j] / scale
