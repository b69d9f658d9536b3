"""Weighted sums over each response's neighbours, in space or time and in nearby bands."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from entroscale._core import simd
from entroscale._core.arrays import read_only
from entroscale._core.compile import inlined, kernel
from entroscale._core.simd import LANES, Lanes
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse

_VALUES_PER_BLOCK = 1 << 18
_NO_OUTPUT = np.empty((0, 0))


def window(n_axes: int, radius: int, band_radius: int) -> Array:
    """Mark a response's neighbours: `radius` away in its own band, and half as far in the others.

    The first axis runs over the bands. The response is at the centre, and is not marked.
    """
    distances = abs(np.indices([2 * radius + 1] * n_axes) - radius).max(axis=0)
    marks = np.repeat([distances <= radius // 2], 2 * band_radius + 1, axis=0)
    marks[band_radius] = distances > 0
    return marks


@dataclass(frozen=True)
class Grid:
    """Responses of one shape, laid out with mirrored edges so that a neighbour is a fixed offset.

    Attributes:
        shape: That of the responses, with the bands first.
        radius: The width of the edges.
    """

    shape: tuple[int, ...]
    radius: int

    @cached_property
    def _padded(self) -> tuple[int, ...]:
        return self.shape[0], *(n + 2 * self.radius for n in self.shape[1:])

    @cached_property
    def _strides(self) -> Array:
        return np.array([math.prod(self._padded[k + 1 :]) for k in range(len(self.shape))], np.intp)

    @cached_property
    def lines(self) -> Array:
        """The place of the first response of each line along the last axis."""
        return self.places(np.arange(0, math.prod(self.shape), self.shape[-1]))

    def places(self, numbers: Array) -> Array:
        """Give the places in a padded array of the responses with these flat numbers."""
        indices = np.stack(np.unravel_index(numbers, self.shape), axis=1)
        indices[:, 1:] += self.radius
        return np.asarray(indices @ self._strides)

    def offsets(self, marks: Array, band: int) -> tuple[Array, Array]:
        """Give a window's marked entries that lie in a real band, and the offset of each."""
        steps = np.argwhere(marks) - np.array(marks.shape) // 2
        is_real = (band + steps[:, 0] >= 0) & (band + steps[:, 0] < self.shape[0])
        return np.flatnonzero(marks)[is_real], steps[is_real] @ self._strides

    def own_shares(self) -> Floats:
        """Give, for each step within a band, the share of responses that it mirrors back home."""
        shares = []
        for own in map(np.arange, self.shape[1:]):
            reached = sliding_window_view(np.pad(own, self.radius, "reflect"), len(own))
            shares.append((reached == own).mean(axis=1))
        return np.asarray(reduce(np.multiply.outer, shares))

    def padded_product(self, a: Array, b: Array) -> Floats:
        """Give a·b with mirrored edges, as a flat array."""
        padded, r = np.empty(self._padded), self.radius
        inside = padded[:, *(slice(r, r + n) for n in self.shape[1:])]
        with np.errstate(over="ignore", invalid="ignore"):
            np.multiply(a, b, out=inside, dtype=np.float64)
            for axis, n in enumerate(self.shape[1:], 1):
                along, sources = padded.swapaxes(0, axis), np.pad(np.arange(n) + r, r, "reflect")
                for place in itertools.chain(range(r), range(r + n, 2 * r + n)):
                    along[place] = along[sources[place]]
        return padded.ravel()


class Pool:
    """c + Σ wⱼ·eⱼ at each response, for the energies e that `Grid.padded_product` gives."""

    def __init__(self, shape: tuple[int, ...], weights: Floats) -> None:
        """Take one window of weights for each band. Its zeros cost nothing."""
        self.grid = Grid(shape, weights.shape[-1] // 2)
        taps = [self.grid.offsets(each != 0, band) for band, each in enumerate(weights)]
        self._offsets = np.concatenate([offsets for _, offsets in taps])
        self._weights = np.concatenate(
            [each.ravel()[entries] for each, (entries, _) in zip(weights, taps, strict=True)]
        )
        self._firsts = np.cumsum([0, *(len(entries) for entries, _ in taps)])

    def sums(self, energies: Floats, constants: Floats, workers: Workers) -> Floats:
        """Give the sums."""
        return self._run(energies, constants, None, workers)[0]

    def divide(
        self, values: Floats, energies: Floats, constants: Floats, workers: Workers
    ) -> tuple[Floats, bool]:
        """Divide values by the roots of the sums, and tell whether all of both were finite."""
        return self._run(energies, constants, values, workers)

    def matrix(self) -> Sparse:
        """Give W, for which the sums of the flattened energies e are c + W @ e."""
        from scipy import sparse

        shape, numbers = self.grid.shape, np.arange(math.prod(self.grid.shape))
        sources = self.grid.padded_product(numbers.reshape(shape), np.ones(1)).astype(np.intp)
        bands = []
        for band, places in enumerate(self.grid.places(numbers).reshape(shape[0], -1)):
            taps = slice(*self._firsts[band : band + 2])
            columns = sources[places[:, None] + self._offsets[taps]]
            starts = np.arange(len(places) + 1) * columns.shape[1]
            entries = np.tile(self._weights[taps], len(places)), columns.ravel(), starts
            bands.append(sparse.csr_array(entries, (len(places), len(numbers))))
        return sparse.vstack(bands)

    def _run(
        self, energies: Floats, constants: Floats, values: Floats | None, workers: Workers
    ) -> tuple[Floats, bool]:
        shape, lines = self.grid.shape, self.grid.lines
        out = np.empty((len(lines), shape[-1]))
        given = read_only(_NO_OUTPUT if values is None else values.reshape(out.shape))
        taps = self._firsts, self._offsets, self._weights, read_only(constants)
        are_finite = workers.map_blocks(
            lambda start, stop: _pool(energies, lines, start, stop, taps, given, out),
            len(lines),
            max(_VALUES_PER_BLOCK // shape[-1], 1),
        )
        return out.reshape(shape), all(are_finite)


@inlined
def _finish(sums: Lanes, values: Floats, out: Floats, at: int, inside: Lanes) -> Lanes:
    """Store the sums, or the values over their roots. Give 0 where all is finite, or else NaN."""
    result = sums
    if values.size:
        result = simd.load_where(values, at, inside) / simd.sqrt(sums)
    simd.store_where(out, at, result, inside)
    return sums * 0.0 + result * 0.0


@kernel
def _pool(
    energies: Floats,
    lines: Array,
    start: int,
    stop: int,
    taps: tuple[Array, Array, Floats, Floats],
    values: Floats,
    out: Floats,
) -> bool:
    firsts, offsets, weights, constants = taps
    length, lines_per_band = out.shape[1], len(lines) // len(constants)
    everywhere = simd.lane_numbers() < LANES
    faults = simd.splat(0.0)
    for line in range(start, stop):
        band, j = line // lines_per_band, 0
        # Two vectors at a time hide the latency of the additions.
        while j + 2 * LANES <= length:
            left = right = simd.splat(constants[band])
            for tap in range(firsts[band], firsts[band + 1]):
                at, weight = lines[line] + j + simd.entry(offsets, tap), simd.entry(weights, tap)
                left = simd.multiply_add(simd.load(energies, at), weight, left)
                right = simd.multiply_add(simd.load(energies, at + LANES), weight, right)
            faults += _finish(left, values, out, line * length + j, everywhere)
            faults += _finish(right, values, out, line * length + j + LANES, everywhere)
            j += 2 * LANES
        while j < length:
            inside = simd.lane_numbers() < min(length - j, LANES)
            sums = simd.splat(constants[band])
            for tap in range(firsts[band], firsts[band + 1]):
                lanes = simd.load_where(energies, lines[line] + j + offsets[tap], inside)
                sums = simd.multiply_add(lanes, weights[tap], sums)
            faults += _finish(sums, values, out, line * length + j, inside)
            j += LANES
    return bool(simd.total(faults) == 0)
