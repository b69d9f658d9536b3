"""Sorting (distance, row number) pairs.

A bitonic network, which has no branch that depends on the data, sorts 32-bit words of a rounded key
and a place. Shell's sort then orders the few pairs whose keys were rounded alike.
"""

from typing import NamedTuple

import numpy as np

from entroscale._core import simd
from entroscale._core.compile import as_intp, inlined, subroutine
from entroscale._core.simd import LANES, Lanes, entry
from entroscale._core.typing import Array, Floats

_LAST_WORD = np.iinfo(np.int32).max
_VAST = 1e300


class SortSpace(NamedTuple):
    words: Array
    ids: Array
    keys: Floats

    @classmethod
    def for_pairs(cls, n: int) -> "SortSpace":
        """Give work space for sorting up to n pairs."""
        return cls(
            np.empty(n + LANES, np.int32), np.empty(n + LANES, np.int32), np.empty(n + LANES)
        )


class Pairs(NamedTuple):
    """One query's candidates."""

    ids: Array
    keys: Floats
    space: SortSpace


def new_pairs(k: int) -> Pairs:
    """Give room for twice k candidates, with the spare entries that vector stores need."""
    n = 2 * k + 4 * LANES
    return Pairs(np.empty(n, np.int32), np.zeros(n), SortSpace.for_pairs(n))


@subroutine
def sort_pairs(keys: Array, ids: Array, n: int, space: SortSpace) -> None:
    """Sort the first n pairs by key, then id. Both arrays need `LANES` spare entries."""
    words, old_ids, old_keys = space
    simd.store(keys, n, simd.splat(np.nan))
    least, most = simd.splat(_VAST), simd.splat(-_VAST)
    for at in range(0, n, LANES):
        lanes = simd.load(keys, at)
        least, most = simd.minimum(lanes, least), simd.maximum(lanes, most)
        simd.store(old_keys, at, lanes)
        simd.store(old_ids, at, simd.load(ids, at))
    shift = 4
    while 1 << shift < n:
        shift += 1
    low, span = simd.smallest(least), simd.largest(most) - simd.smallest(least)
    factor = ((1 << 31 - shift) - 1) / span if 1 / _VAST < span < _VAST else 0.0
    for at in range(0, n, LANES):
        levels = simd.maximum((simd.load(keys, at) - low) * factor, 0.0)  # NaN gives 0.
        places = simd.lane_numbers() + at
        word = simd.convert(levels, np.int32) << shift | places
        simd.store(words, at, simd.where(places < n, word, _LAST_WORD))
    _sort_words(words, n)

    run, longest, level = 0, 0, -1
    for at in range(n):
        word = entry(words, at)
        place = word & (1 << shift) - 1
        keys[at], ids[at] = entry(old_keys, place), entry(old_ids, place)
        run, level = (run + 1) * (word >> shift == level), word >> shift
        longest = run if run > longest else longest
    gap = 1 if longest else 0
    while 0 < 9 * gap < longest:
        gap = 3 * gap + 1
    while gap:
        _insert_by(keys, ids, n, gap)
        gap //= 3


@inlined
def _insert_by(keys: Array, ids: Array, n: int, gap: int) -> None:
    for start in range(gap, n):
        key, number, at = entry(keys, start), entry(ids, start), start
        while at >= gap and key <= entry(keys, at - gap):
            other, other_number = entry(keys, at - gap), entry(ids, at - gap)
            if key == other and number >= other_number:
                break
            keys[at], ids[at], keys[at - gap], ids[at - gap] = other, other_number, key, number
            at -= gap


@inlined
def _ordered(words: Lanes, others: Lanes, bits: int) -> Lanes:
    """Put each lane i and lane `i ^ bits` in order. `others` holds the latter at i."""
    is_upper = simd.lane_numbers() > simd.lane_numbers() ^ bits
    return simd.where(is_upper, simd.maximum(words, others), simd.minimum(words, others))


@inlined
def _sort_words(words: Array, n: int) -> None:
    for at in range(0, n, LANES):
        w = simd.load(words, at)
        w = _ordered(w, simd.swap_lanes(w, 1), as_intp(1))
        w = _ordered(w, simd.swap_lanes(w, 3), as_intp(3))
        w = _ordered(w, simd.swap_lanes(w, 1), as_intp(1))
        w = _ordered(w, simd.swap_lanes(w, 7), as_intp(7))
        w = _ordered(w, simd.swap_lanes(w, 2), as_intp(2))
        w = _ordered(w, simd.swap_lanes(w, 1), as_intp(1))
        simd.store(words, at, _ordered(w, simd.swap_lanes(w, 15), as_intp(15)))

    run = LANES
    while True:
        stride = run // 2
        while stride >= LANES:
            mirrored = stride == run // 2
            for low in range(0, n, LANES):
                high = low ^ (run - LANES if mirrored else stride)
                if low < high < n:  # A partner past the end stands for infinity.
                    lower, upper = simd.load(words, low), simd.load(words, high)
                    if mirrored:  # The upper half stays mirrored: it is bitonic either way.
                        upper = simd.swap_lanes(upper, 15)
                    simd.store(words, low, simd.minimum(lower, upper))
                    simd.store(words, high, simd.maximum(lower, upper))
            stride //= 2
        for at in range(0, n, LANES):
            w = simd.load(words, at)
            if run > LANES:
                w = _ordered(w, simd.swap_lanes(w, 8), as_intp(8))
            w = _ordered(w, simd.swap_lanes(w, 4), as_intp(4))
            w = _ordered(w, simd.swap_lanes(w, 2), as_intp(2))
            simd.store(words, at, _ordered(w, simd.swap_lanes(w, 1), as_intp(1)))
        if run >= n:
            return
        run *= 2
