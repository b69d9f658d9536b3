"""One query's candidates: rows with bounds on their squared distances, kept in no order.

A threshold and a buffer that is thinned now and then cost far less than a heap.
"""

from typing import NamedTuple

import numpy as np

from entroscale._core import simd
from entroscale._core.compile import as_intp, inlined, subroutine
from entroscale._core.simd import LANES
from entroscale._core.typing import Array, Floats
from entroscale.neighbors._rows import scaled_lanes

# Wider rows are ranked in strips, for a whole block at once, so that a strip stays in cache.
WIDEST_WHOLE_ROW, STRIP = 1024, 256
_FETCH_AHEAD = 8


class Candidates(NamedTuple):
    """Row numbers, with a lower and an upper bound on each one's squared distance."""

    lower: Array
    upper: Array
    ids: Array


class Scores(NamedTuple):
    """One query's products with the slots of a cell."""

    values: Array
    ids: Array
    base: float
    """A slot's lower bound is this plus its value."""
    width: float
    """Its upper bound lies this much higher."""


@inlined
def append_hits(held: Candidates, n: int, new: Scores, threshold: float, hits: Array) -> int:
    """Add to n candidates the slots whose lower bound is within the threshold; give the total.

    `hits` is work space.
    """
    (lower, upper, ids), (scores, slot_ids, base, width) = held, new
    limit = np.float32(threshold - base)
    # Listing the vectors first spares a mispredicted branch for each.
    n_hits = 0
    for slot in range(0, len(slot_ids), LANES):
        hits[np.uintp(n_hits)] = slot
        n_hits += simd.count(simd.load(scores, slot) <= limit) > 0
    for hit in range(n_hits):
        lanes = simd.load(scores, hits[hit])
        chosen = lanes <= limit
        simd.store_packed(lower, n, lanes + base, chosen)
        simd.store_packed(upper, n, lanes + (base + width), chosen)
        simd.store_packed(ids, n, simd.load(slot_ids, hits[hit]), chosen)
        n += simd.count(chosen)
    return n


@subroutine
def thin(lower: Array, upper: Array, ids: Array, n: int, k: int) -> tuple[int, float]:
    """Find a threshold that a few over k of n > k upper bounds meet, and drop all beyond it."""
    least, most = simd.splat(np.float32(np.inf)), simd.splat(np.float32(0))
    simd.store(upper, n, simd.splat(np.float32(np.nan)))
    simd.store(lower, n, simd.splat(np.float32(np.nan)))
    for at in range(0, n, LANES):
        least = simd.minimum(simd.load(upper, at), least)
        most = simd.maximum(simd.load(upper, at), most)

    low, high, n_high = simd.smallest(least), simd.largest(most), n
    while n_high > k + k // 16:
        middle = np.float32(0.5) * (low + high)
        if not low < middle < high:
            break
        n_middle = 0
        for at in range(0, n, LANES):
            n_middle += simd.count(simd.load(upper, at) <= middle)
        enough = n_middle >= k
        low = low if enough else middle
        high = middle if enough else high
        n_high = n_middle if enough else n_high

    n_kept = 0
    for at in range(0, n, LANES):
        lanes = simd.load(lower, at)
        kept = lanes <= high
        simd.store_packed(upper, n_kept, simd.load(upper, at), kept)
        simd.store_packed(ids, n_kept, simd.load(ids, at), kept)
        simd.store_packed(lower, n_kept, lanes, kept)
        n_kept += simd.count(kept)
    return n_kept, high


@subroutine
def add_squares(
    rows: Array, scale: float, first: int, query: Floats, ids: Array, n: int, sums: Floats
) -> None:
    """Add up n candidates' squared differences from a scaled query's columns, from `first` on."""
    width = rows.shape[1]
    for i in range(n):
        if i + _FETCH_AHEAD < n:
            for column in range(first, min(width, first + 4 * LANES), LANES):
                simd.prefetch(rows, ids[i + _FETCH_AHEAD] * width + column)
        row, squares = as_intp(ids[i]), simd.splat(0.0)
        for column in range(0, len(query), LANES):
            gap = scaled_lanes(rows, row, first + column, scale) - simd.load(query, column)
            squares = simd.multiply_add(gap, gap, squares)
        sums[i] = simd.total(squares) + (sums[i] if first else 0.0)
