"""A bitonic sort of (distance, row number) pairs, with no branch that depends on the data."""

from typing import NamedTuple

import numpy as np

from entroscale._core import simd
from entroscale._core.compile import inlined, subroutine
from entroscale._core.simd import LANES, Lanes
from entroscale._core.typing import Array, Floats

_LAST_ID = np.iinfo(np.int32).max


class Pairs(NamedTuple):
    """One query's candidates."""

    ids: Array
    keys: Floats


def new_pairs(k: int) -> Pairs:
    """Give room for twice k candidates, with the spare entries that vector stores need."""
    return Pairs(np.empty(2 * k + 4 * LANES, np.int32), np.zeros(2 * k + 4 * LANES))


@inlined
def _precedes(keys: Lanes, ids: Lanes, other_keys: Lanes, other_ids: Lanes) -> Lanes:
    return (keys < other_keys) | ((keys == other_keys) & (ids < other_ids))


@inlined
def _exchange(keys: Lanes, ids: Lanes, bits: int) -> tuple[Lanes, Lanes]:
    """Put each lane i and lane `i ^ bits` in order."""
    other_keys, other_ids = simd.swap_lanes(keys, bits), simd.swap_lanes(ids, bits)
    lanes = simd.lane_numbers()
    stays = _precedes(keys, ids, other_keys, other_ids) ^ (lanes > (lanes ^ bits))
    return simd.where(stays, keys, other_keys), simd.where(stays, ids, other_ids)


@inlined
def _exchange_vectors(keys: Array, ids: Array, low: int, high: int, mirrored: bool) -> None:
    low_keys, low_ids = simd.load(keys, low), simd.load(ids, low)
    high_keys, high_ids = simd.load(keys, high), simd.load(ids, high)
    if mirrored:
        high_keys, high_ids = simd.swap_lanes(high_keys, 15), simd.swap_lanes(high_ids, 15)
    stays = _precedes(low_keys, low_ids, high_keys, high_ids)
    simd.store(keys, low, simd.where(stays, low_keys, high_keys))
    simd.store(ids, low, simd.where(stays, low_ids, high_ids))
    # The upper half stays mirrored: it is bitonic either way.
    simd.store(keys, high, simd.where(stays, high_keys, low_keys))
    simd.store(ids, high, simd.where(stays, high_ids, low_ids))


@subroutine
def sort_pairs(keys: Array, ids: Array, n: int) -> None:
    """Sort the first n pairs by key, then id. Both arrays need `LANES` spare entries."""
    simd.store(keys, n, simd.splat(np.inf))
    simd.store(ids, n, simd.splat(np.int32(_LAST_ID)))
    for at in range(0, n, LANES):
        k, i = _exchange(simd.load(keys, at), simd.load(ids, at), 1)
        k, i = _exchange(k, i, 3)
        k, i = _exchange(k, i, 1)
        k, i = _exchange(k, i, 7)
        k, i = _exchange(k, i, 2)
        k, i = _exchange(k, i, 1)
        k, i = _exchange(k, i, 15)
        simd.store(keys, at, k)
        simd.store(ids, at, i)

    run = LANES
    while True:
        stride = run // 2
        while stride >= LANES:
            mirrored = stride == run // 2
            for low in range(0, n, LANES):
                high = low ^ (run - LANES if mirrored else stride)
                if low < high < n:  # A partner past the end stands for infinity.
                    _exchange_vectors(keys, ids, low, high, mirrored)
            stride //= 2
        for at in range(0, n, LANES):
            k, i = simd.load(keys, at), simd.load(ids, at)
            if run > LANES:
                k, i = _exchange(k, i, 8)
            k, i = _exchange(k, i, 4)
            k, i = _exchange(k, i, 2)
            k, i = _exchange(k, i, 1)
            simd.store(keys, at, k)
            simd.store(ids, at, i)
        if run >= n:
            return
        run *= 2
