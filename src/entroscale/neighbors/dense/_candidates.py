"""Each query's candidates: rows with bounds on their squared distances, kept in no order.

A threshold and a buffer that is thinned now and then cost far less than a heap.
"""

from typing import NamedTuple

import numpy as np

from entroscale._core import simd
from entroscale._core.compile import inlined, subroutine
from entroscale._core.simd import LANES, Lanes
from entroscale._core.typing import Array, Floats
from entroscale.neighbors._rows import fetch_ahead
from entroscale.neighbors.dense._tiles import TILE_ROWS

# Wider rows are ranked in strips, for a whole block at once, so that a strip stays in cache.
STRIP = 256


class Candidates(NamedTuple):
    """A line of row numbers for each query, with bounds on their squared distances."""

    lower: Array
    upper: Array
    ids: Array
    counts: Array


class Scores(NamedTuple):
    """The products of a tile of queries with the slots of a cell. Each query has a line."""

    values: Array
    bases: Array
    """A slot's lower bound is this plus its value."""
    tops: Array
    """Its upper bound is this plus its value."""
    limits: Array
    """The greatest value that could be a neighbour's, or NaN in a line without a query."""
    hits: Array
    """Work space."""


@subroutine
def append_hits(held: Candidates, queries: Array, new: Scores, slot_ids: Array) -> None:
    """Add the slots whose values are within their limits to the candidates of `queries`."""
    (lower, upper, ids, counts), (values, bases, tops, limits, hits) = held, new
    # Listing the whole tile's vectors first spares a mispredicted branch for each.
    n_hits = 0
    for slot in range(0, len(slot_ids), LANES):
        for line in range(TILE_ROWS):
            hits[np.uintp(n_hits)] = slot + line
            lanes = simd.load(values, line * values.shape[1] + slot)
            n_hits += simd.count(lanes <= limits[line]) > 0
    for hit in range(n_hits):
        line, slot = hits[hit] & (LANES - 1), hits[hit] & -LANES
        lanes, query = simd.load(values, line * values.shape[1] + slot), simd.entry(queries, line)
        chosen = lanes <= simd.entry(limits, line)
        end = query * ids.shape[1] + simd.entry(counts, query)
        simd.store_packed(lower, end, lanes + simd.entry(bases, line), chosen)
        simd.store_packed(upper, end, lanes + simd.entry(tops, line), chosen)
        simd.store_packed(ids, end, simd.load(slot_ids, slot), chosen)
        counts[np.uintp(query)] += simd.count(chosen)


@subroutine
def kth_bound(values: Array, n: int, k: int) -> float:
    """Find a value that a few over k of the first n values do not pass, or inf if there are fewer.

    NaN pads the values to whole vectors.
    """
    least, most = simd.splat(np.float32(np.inf)), simd.splat(np.float32(-np.inf))
    counts = simd.splat(np.int32(0))
    for at in range(0, n, LANES):
        lanes = simd.load(values, at)
        least, most = simd.minimum(lanes, least), simd.maximum(lanes, most)
        counts = simd.where(lanes == lanes, counts + 1, counts)
    low, high, n_high = simd.smallest(least), simd.largest(most), simd.total(counts)
    if n_high < k:
        return np.float32(np.inf)  # type: ignore[return-value]
    if k <= LANES and simd.largest(least) < high:  # Each lane's least is another value.
        high = simd.largest(least)
    while n_high > k + k // 16:
        middle = np.float32(0.5) * (low + high)
        if not low < middle < high:
            break
        counts = simd.splat(np.int32(0))
        for at in range(0, n, LANES):
            counts = simd.where(simd.load(values, at) <= middle, counts + 1, counts)
        n_middle = simd.total(counts)
        enough = n_middle >= k
        low = low if enough else middle
        high = middle if enough else high
        n_high = n_middle if enough else n_high
    return high  # type: ignore[no-any-return]


@subroutine
def thin(held: Candidates, q: int, k: int) -> float:
    """Give a threshold that a few over k of a query's upper bounds meet, and drop all beyond it."""
    lower, upper, ids, n = held.lower[q], held.upper[q], held.ids[q], held.counts[q]
    simd.store(upper, n, simd.splat(np.float32(np.nan)))
    simd.store(lower, n, simd.splat(np.float32(np.nan)))
    high = kth_bound(upper, n, k)
    n_kept = 0
    for at in range(0, n, LANES):
        lanes = simd.load(lower, at)
        kept = lanes <= high
        simd.store_packed(upper, n_kept, simd.load(upper, at), kept)
        simd.store_packed(ids, n_kept, simd.load(ids, at), kept)
        simd.store_packed(lower, n_kept, lanes, kept)
        n_kept += simd.count(kept)
    held.counts[q] = n_kept
    return high


@subroutine
def add_squares(
    rows: Array, scale: float, first: int, query: Floats, ids: Array, sums: Floats
) -> None:
    """Add up the candidates' squared differences from a scaled query's columns, from `first` on."""
    width = rows.shape[1]
    n_whole = min(len(query), (width - first) // LANES * LANES)
    in_tail = simd.lane_numbers() < width - first - n_whole
    for i in range(len(ids)):
        fetch_ahead(rows, ids, i, first)
        start, squares = ids[i] * width + first, simd.splat(0.0)
        for column in range(0, n_whole, LANES):
            lanes = simd.load(rows, start + column)
            squares = _add_gaps(squares, lanes, scale, simd.load(query, column))
        if n_whole < len(query):
            lanes = simd.load_where(rows, start + n_whole, in_tail)
            squares = _add_gaps(squares, lanes, scale, simd.load(query, n_whole))
        sums[i] = simd.total(squares) + (sums[i] if first else 0.0)


@inlined
def _add_gaps(squares: Lanes, lanes: Lanes, scale: float, query: Lanes) -> Lanes:
    gaps = simd.multiply_add(simd.convert(lanes, np.float64), -scale, query)
    return simd.multiply_add(gaps, gaps, squares)
