"""A map's edges, which are most of its memory, and are read at every step.

An edge is one word: its target in the low bits, and above them the root of its weight, as a share
of the row's largest. Of 32 bits, that leaves 14 for 100,000 points, and 7 for ten million.
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from entroscale._core.arrays import aligned_zeros, read_only
from entroscale._core.compile import strict_kernel
from entroscale._core.simd import LANES, entry
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Sparse
from entroscale.affinity import CompressedRows, batches_of

_FEWEST_BITS, _MOST_BITS = 7, 23  # For a weight.
_FAINTEST = 1e-20  # Lighter edges pull at nothing, and denormal numbers are slow.
_ROWS_AT_ONCE, _WORDS_AT_ONCE = 2048, 1 << 16
_SPARE_BYTES = 1 << 26

Packed: TypeAlias = tuple[Array, int, Array, Array]
"""The words, the bits of a target, where each point's words start, and its unit of roots."""


class Edges:
    """The rows of a matrix of weights, each padded to whole vectors.

    Attributes:
        tiers: All the edges; or the heavy ones, of more than a row's mean weight, and the rest.
        degrees: Each point's sum of weights.
        light_ratio: The weight of the light edges over that of the heavy ones.
    """

    def __init__(
        self,
        batches: Iterable[list[CompressedRows]],
        n_columns: int,
        most_words: int,
        workers: Workers,
        *,
        points: Array | None = None,
        n_tiers: int = 1,
        is_precise: bool = False,
    ) -> None:
        """Take a matrix in batches of rows. Given `points`, keep only those rows and columns.

        Precise weights have all of float32's digits, in words of 64 bits.
        """
        packer = _Packer(n_columns, points, n_tiers, is_precise)
        # Room for the worst case, of which only the pages that are written take any memory.
        stores = [aligned_zeros((most_words,), packer.word) for _ in range(n_tiers)]
        ends, parts = [0] * n_tiers, []
        for batch in batches:
            for tiers, *facts in packer.pack(batch, workers):
                for tier, words in enumerate(tiers):
                    stores[tier][ends[tier] : ends[tier] + len(words)] = words
                    ends[tier] += len(words)
                parts.append(facts)
        sizes, self._units, self.degrees, light = map(np.concatenate, zip(*parts, strict=True))
        total, lighter = self.degrees.sum(dtype=np.float64), light.sum(dtype=np.float64)
        self.light_ratio = float(lighter / (total - lighter)) if lighter < total else 0.0
        self.tiers: list[Packed] = [
            (store, packer.bits, np.append(0, sizes[:, tier].cumsum()), self._units)
            for tier, store in enumerate(stores)
        ]

    @classmethod
    def of(cls, matrix: Sparse, workers: Workers, **options: Any) -> Self:
        """Take a CSR matrix."""
        n_rows, n_columns = matrix.shape
        return cls(batches_of(matrix), n_columns, matrix.nnz + LANES * n_rows, workers, **options)

    def divide_by_degrees(self) -> None:
        """Make each point's weights sum to 1, unless it has none."""
        self._units /= np.sqrt(np.where(self.degrees > 0, self.degrees, 1))
        self.degrees[:] = self.degrees > 0

    def reorder(self, order: Array, workers: Workers) -> None:
        """Give the point `order[i]` the number i, and the i-th place in memory."""
        changes = np.empty(len(order), self.tiers[0][0].dtype)
        changes[order] = np.arange(len(order)) - order
        for words, bits, starts, _ in self.tiers:
            work = partial(_renumber, words, (1 << bits) - 1, changes)
            workers.map_blocks(work, starts[-1], _WORDS_AT_ONCE)
            _move_rows(words[: starts[-1]].reshape(-1, LANES), starts, order, workers)
        self._units[:], self.degrees[:] = self._units[order], self.degrees[order]


class _Packer:
    """Turns the rows of a matrix into words, as they come."""

    def __init__(
        self, n_columns: int, points: Array | None, n_tiers: int, is_precise: bool
    ) -> None:
        self.bits = (n_columns - 1).bit_length()
        is_wide = is_precise or self.bits + _FEWEST_BITS > 31
        self.word = np.int64 if is_wide else np.int32
        self._levels = 2 ** (_MOST_BITS if is_wide else min(_MOST_BITS, 31 - self.bits)) - 1
        kept = np.arange(n_columns) if points is None else points
        self._numbers = np.full(n_columns, -1, np.int32)
        self._numbers[kept] = np.arange(len(kept))
        self._keeps_all, self._n_tiers, self._row = points is None, n_tiers, 0

    def pack(self, batch: list[CompressedRows], workers: Workers) -> list[tuple[Any, ...]]:
        """Give each part's words by tier, and its rows' sizes, units, degrees and light weights."""
        firsts = np.cumsum([self._row, *(len(part[0]) for part in batch)])
        self._row = firsts[-1]
        return workers.map_blocks(lambda at, _: self._part(firsts[at], *batch[at]), len(batch), 1)

    def _part(self, first: int, lengths: Array, columns: Array, values: Array) -> tuple[Any, ...]:
        rows = np.arange(len(lengths))
        if not self._keeps_all:
            rows = rows[self._numbers[first + rows] >= 0]
        matrix = (
            np.append(0, lengths.cumsum()),
            read_only(np.ascontiguousarray(columns, np.int32)),
            read_only(np.ascontiguousarray(values, np.float32)),
        )
        words = np.zeros(len(columns) + LANES * len(rows), self.word)
        sizes, facts = np.empty((len(rows), 2), np.int64), np.empty((3, len(rows)), np.float32)
        code = self._numbers, self.bits, self._levels
        _pack(matrix, rows, *code, self._n_tiers > 1, words, sizes, facts)
        tiers = np.tile([0, 1], len(rows)).repeat(sizes.ravel() // LANES)
        vectors = words[: LANES * len(tiers)].reshape(-1, LANES)
        parts = [vectors.compress(tiers == tier, axis=0).ravel() for tier in range(self._n_tiers)]
        return parts, sizes, *facts


def _renumber(words: Array, mask: int, changes: Array, start: int, stop: int) -> None:
    words[start:stop] += changes.take(words[start:stop] & mask)


def _move_rows(vectors: Array, starts: Array, order: Array, workers: Workers) -> None:
    """Permute the rows in place. Large ones move a few lanes at a time, to spare a second copy."""
    lengths, shifts = np.diff(starts)[order], starts[order]
    np.cumsum(lengths, out=starts[1:])
    shifts -= starts[:-1]
    n_parts = 1 if vectors.nbytes <= _SPARE_BYTES else 4
    parts = vectors.view(f"V{vectors.itemsize * LANES // n_parts}").T
    moved = np.empty_like(parts[0])

    def gather(part: Array, start: int, stop: int) -> None:
        first, last = starts[[start, stop]] // LANES
        sources = (shifts[start:stop] // LANES).repeat(lengths[start:stop] // LANES)
        moved[first:last] = part[sources + np.arange(first, last)]

    for part in parts:
        workers.map_blocks(partial(gather, part), len(order), 16 * _ROWS_AT_ONCE)
        part[:] = moved


@strict_kernel
def _pack(
    matrix: tuple[Array, Array, Array],
    rows: Array,
    numbers: Array,
    bits: int,
    levels: int,
    splits: bool,
    words: Array,
    sizes: Array,
    facts: Array,
) -> None:
    """Write the rows' words, their sizes by tier, and their units, degrees and light weights."""
    (pointers, columns, values), first = matrix, 0
    for row in range(len(rows)):
        start, stop = entry(pointers, entry(rows, row)), entry(pointers, entry(rows, row) + 1)
        total, largest, n_heavy = 0.0, np.float32(_FAINTEST), 0
        for edge in range(start, stop):
            weight = entry(values, edge)
            total += weight if entry(numbers, entry(columns, edge)) >= 0 else 0.0
            largest = weight if weight > largest else largest
        least = np.float32(total / (stop - start) if splits else 0.0)
        for edge in range(start, stop):
            n_heavy += entry(values, edge) >= least
        unit = math.sqrt(largest) / levels
        heavy, light, inverse = first, first + n_heavy, 1 / unit
        lighter = 0.0
        for edge in range(start, stop):
            weight, target = entry(values, edge), entry(numbers, entry(columns, edge))
            word = int(math.sqrt(weight) * inverse + 0.5) << bits | target
            is_heavy, pulls = weight >= least, (target >= 0) & (weight > _FAINTEST)
            words[np.uint64(heavy if is_heavy else light)] = word if pulls else 0
            lighter += weight * (pulls & ~is_heavy)
            heavy, light = heavy + is_heavy, light + 1 - is_heavy
        split, end = (heavy + LANES - 1) & -LANES, (light + LANES - 1) & -LANES
        sizes[row, 0], sizes[row, 1], first = split - first, end - split, end
        facts[0, row], facts[1, row], facts[2, row] = unit, total, lighter
