"""Repeated rows. Only the first copy of each is searched, and the others are put back after."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from entroscale._core import simd
from entroscale._core.arrays import round_up
from entroscale._core.compile import as_intp, strict_kernel
from entroscale._core.simd import LANES
from entroscale._core.threads import Workers
from entroscale._core.typing import Array
from entroscale.neighbors._protocol import Lists
from entroscale.neighbors._rows import scaled_lanes
from entroscale.neighbors._sort import Pairs, new_pairs, sort_pairs


class Copies(NamedTuple):
    firsts: Array
    """The rows that repeat no earlier one."""
    following: Array
    """For each row, its next copy, or −1."""


def find_copies(rows: Array, workers: Workers) -> Copies:
    """Chain the rows that are equal."""
    n, n_columns = rows.shape
    hashes = np.empty(n, np.int64)
    factors = _odd_factors(round_up(n_columns, LANES))
    block = max(1, (1 << 21) // len(factors))
    workers.map_blocks(lambda start, stop: _hash(rows, factors, start, stop, hashes), n, block)

    following = np.empty(n, np.int32)
    table = np.full(2 << n.bit_length(), -1, np.int32)
    for stop in range(n, 0, -block):
        _chain(rows, hashes, max(0, stop - block), stop, table, following)
    is_first = np.ones(n, bool)
    is_first[following[following >= 0]] = False
    return Copies(np.flatnonzero(is_first).astype(np.int32), following)


def restore_copies(
    copies: Copies, out: Lists, answered: Array, are_indexed: bool, workers: Workers
) -> None:
    """Turn the `answered` rows of `out`, lists of first copies, into lists of all rows.

    If the queries are the indexed rows, this also answers their copies.
    """
    k = out.indices.shape[1]

    def restore(start: int, stop: int) -> None:
        _restore(copies.following, answered[start:stop], are_indexed, out, new_pairs(k))

    workers.map_blocks(restore, len(answered), max(1, (1 << 19) // k))


@lru_cache(maxsize=8)
def _odd_factors(n: int) -> Array:
    return np.random.default_rng(0).integers(2**63, size=n) | 1


@strict_kernel
def _hash(rows: Array, factors: Array, start: int, stop: int, hashes: Array) -> None:
    for row in range(start, stop):
        mixed = simd.splat(0)
        for column in range(0, len(factors), LANES):
            # Adding 0 turns −0 into 0.
            bits = simd.reinterpret(scaled_lanes(rows, row, column, 1.0) + 0.0, np.int64)
            bits = (bits ^ (bits >> 32)) * simd.load(factors, column)
            mixed += bits ^ (bits >> 29)
        hashes[row] = simd.total(mixed)


@strict_kernel
def _chain(
    rows: Array, hashes: Array, start: int, stop: int, table: Array, following: Array
) -> None:
    """Enter rows in an open-addressed table, last first, each in the place of its next copy."""
    for row in range(stop - 1, start - 1, -1):
        slot = hashes[row] & (len(table) - 1)
        while table[slot] >= 0:
            other = table[slot]
            if hashes[other] == hashes[row]:
                n_different = 0
                for column in range(rows.shape[1]):
                    n_different += rows[row, column] != rows[other, column]
                if n_different == 0:
                    break
            slot = (slot + 1) & (len(table) - 1)
        following[row], table[slot] = table[slot], row


@strict_kernel
def _restore(following: Array, answered: Array, are_indexed: bool, out: Lists, best: Pairs) -> None:
    (indices, distances), (ids, keys, _) = out, best
    k = indices.shape[1]
    wanted = k + are_indexed
    for query in answered:
        n, is_sorted = 0, True
        for j in range(-1 if are_indexed else 0, k):
            row, distance = (query, 0.0) if j < 0 else (indices[query, j], distances[query, j])
            if row < 0 or (n >= wanted and distance > keys[n - 1]):
                break
            if n > wanted:
                sort_pairs(keys, ids, as_intp(n), best.space)
                n = wanted
            is_sorted &= n == 0 or distance > keys[n - 1] or row > ids[n - 1]
            end = n + wanted
            while row >= 0 and n < end:
                keys[n], ids[n] = distance, row
                row, n = following[row], n + 1
        if not is_sorted:
            sort_pairs(keys, ids, as_intp(n), best.space)

        place = query
        while place >= 0:
            taken = 0
            for j in range(k):
                taken += are_indexed and taken < n and ids[taken] == place
                indices[place, j] = ids[taken] if taken < n else -1
                distances[place, j] = keys[taken] if taken < n else np.inf
                taken += 1
            place = following[place] if are_indexed else -1
