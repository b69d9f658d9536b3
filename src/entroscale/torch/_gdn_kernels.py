"""GDN on a CPU, for float32 arrays of shape (batch, channels, ...) in C order.

Autograd would make ten arrays of the input's size. These kernels take a tile of places with all
their channels, and do every step on it while it is in cache.
"""

import numpy as np

from entroscale._core import simd
from entroscale._core.arrays import aligned_zeros, read_only, round_up
from entroscale._core.compile import inlined, kernel, subroutine
from entroscale._core.simd import LANES, Lanes
from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array

_PLACES = 128
_STRIDE = _PLACES + LANES  # A power of two would crowd a tile's rows into few lines of the cache.
_TILES_PER_BLOCK = 16
_PANEL = 2 * LANES
_ROWS = 4 if simd.cpu_has("avx512f") else 2  # Those of a product whose sums fit in the registers.


def fused_forward(
    x: Array, beta: Array, gamma: Array, multiplies: bool, n_jobs: int
) -> tuple[Array, Array]:
    """Give y and the gains y/x."""
    y, gains, matrix = np.empty_like(x), np.empty_like(x), _padded(gamma)
    inputs, outputs = (_flat(read_only(x)), beta.copy(), matrix), (_flat(y), _flat(gains))

    def work(start: int, stop: int) -> None:
        tiles = aligned_zeros((2, len(matrix), _STRIDE))
        _forward(*inputs, multiplies, start, stop, tiles[0], tiles[1], *outputs)

    map_blocks(work, _n_tiles(x), _TILES_PER_BLOCK, n_jobs)
    return y, gains


def fused_backward(
    x: Array, gains: Array, slopes: Array, gamma: Array, multiplies: bool, n_jobs: int
) -> tuple[Array, Array, Array]:
    """Give the gradients in x, β and γ, where `slopes` is that in y."""
    inputs = tuple(_flat(read_only(each)) for each in (x, gains, slopes))
    by_x, matrix, n = np.empty_like(x), _padded(gamma.T), len(gamma)

    def work(start: int, stop: int) -> Array:
        tiles = (
            *aligned_zeros((2, len(matrix), _STRIDE)),
            aligned_zeros((_PLACES, len(matrix) + LANES)),
        )
        sums = aligned_zeros((len(matrix), len(matrix) + LANES))  # For γ, and then for β.
        _backward(inputs, matrix, multiplies, start, stop, tiles, _flat(by_x), sums)
        return sums

    sums = np.sum(map_blocks(work, _n_tiles(x), _TILES_PER_BLOCK, n_jobs), axis=0)
    return by_x, sums[:n, -LANES:].sum(axis=1), sums[:n, :n].copy()


def _flat(images: Array) -> Array:
    return images.reshape(*images.shape[:2], -1)


def _n_tiles(images: Array) -> int:
    return len(images) * -(-int(images[0, 0].size) // _PLACES)


def _padded(square: Array) -> Array:
    size = round_up(len(square), _PANEL)
    padded = aligned_zeros((size, size + LANES))
    padded[: len(square), : len(square)] = square
    return padded


@inlined
def _locate(x: Array, tile: int) -> tuple[int, int]:
    """Give the offset of a tile's first value, and the number of places from there on."""
    _, channels, places = x.shape
    image, part = divmod(tile, (places + _PLACES - 1) // _PLACES)
    return image * channels * places + part * _PLACES, places - part * _PLACES


@inlined
def _first_lanes(n: int) -> Lanes:
    return simd.lane_numbers() < min(n, LANES)


@inlined
def _add_to(array: Array, offset: int, lanes: Lanes) -> None:
    simd.store(array, offset, simd.load(array, offset) + lanes)


@subroutine
def _add_product(left: Array, right: Array, depth: int, width: int, out: Array) -> None:
    """Do `out[:, :width] += left[:, :depth] @ right[:depth, :width]`."""
    down = left.shape[1]
    for column in range(0, width, _PANEL):
        for row in range(0, len(out), _ROWS):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = simd.splat(np.float32(0))
            for k in range(depth):
                first = simd.load(right, k * right.shape[1] + column)
                second = simd.load(right, k * right.shape[1] + column + LANES)
                a, b = simd.entry(left, row * down + k), simd.entry(left, (row + 1) * down + k)
                a0, a1 = simd.multiply_add(first, a, a0), simd.multiply_add(second, a, a1)
                b0, b1 = simd.multiply_add(first, b, b0), simd.multiply_add(second, b, b1)
                if _ROWS == 4:
                    c = simd.entry(left, (row + 2) * down + k)
                    d = simd.entry(left, (row + 3) * down + k)
                    c0, c1 = simd.multiply_add(first, c, c0), simd.multiply_add(second, c, c1)
                    d0, d1 = simd.multiply_add(first, d, d0), simd.multiply_add(second, d, d1)
            at = row * out.shape[1] + column
            for first, second in ((a0, a1), (b0, b1), (c0, c1), (d0, d1))[:_ROWS]:
                _add_to(out, at, first)
                _add_to(out, at + LANES, second)
                at += out.shape[1]


@kernel
def _forward(
    x: Array,
    beta: Array,
    gamma: Array,
    multiplies: bool,
    start: int,
    stop: int,
    squares: Array,
    pools: Array,
    y: Array,
    gains: Array,
) -> None:
    _, channels, places = x.shape
    for tile in range(start, stop):
        first, n_left = _locate(x, tile)
        for channel in range(channels):
            for j in range(0, _PLACES, LANES):
                at, inside = first + channel * places + j, _first_lanes(n_left - j)
                simd.prefetch(x, at + 2 * places)
                values = simd.load_where(x, at, inside)
                simd.store(squares, channel * _STRIDE + j, values * values)
                simd.store(pools, channel * _STRIDE + j, simd.splat(beta[channel]))
        _add_product(gamma, squares, channels, _PLACES, pools)
        for channel in range(channels):
            for j in range(0, min(n_left, _PLACES), LANES):
                at, inside = first + channel * places + j, _first_lanes(n_left - j)
                simd.prefetch(y, at + 2 * places)
                simd.prefetch(gains, at + 2 * places)
                roots = simd.sqrt(simd.load(pools, channel * _STRIDE + j))
                gain = roots if multiplies else 1 / roots
                simd.store_where(gains, at, gain, inside)
                simd.store_where(y, at, simd.load_where(x, at, inside) * gain, inside)


@kernel
def _backward(
    inputs: tuple[Array, ...],
    transposed: Array,
    multiplies: bool,
    start: int,
    stop: int,
    tiles: tuple[Array, ...],
    by_x: Array,
    sums: Array,
) -> None:
    (x, gains, slopes), (by_pools, by_squares, squares) = inputs, tiles
    _, channels, places = x.shape
    for tile in range(start, stop):
        first, n_left = _locate(x, tile)
        for channel in range(channels):
            for j in range(0, _PLACES, LANES):
                at, inside = first + channel * places + j, _first_lanes(n_left - j)
                # A loop over `inputs` would count references to each, atomically.
                simd.prefetch(x, at + 2 * places)
                simd.prefetch(gains, at + 2 * places)
                simd.prefetch(slopes, at + 2 * places)
                values, gain = simd.load_where(x, at, inside), simd.load_where(gains, at, inside)
                half = simd.load_where(slopes, at, inside) * values * 0.5
                slope = half / gain if multiplies else half * gain * gain * gain * -1
                slope = simd.where(inside, slope, 0)
                simd.store(by_pools, channel * _STRIDE + j, slope)
                simd.store(by_squares, channel * _STRIDE + j, simd.splat(np.float32(0)))
                _add_to(sums, (channel + 1) * sums.shape[1] - LANES, slope)
            for j in range(min(n_left, _PLACES)):
                squares[j, channel] = simd.entry(x, first + channel * places + j) ** 2
        _add_product(by_pools, squares, min(n_left, _PLACES), len(sums), sums)
        _add_product(transposed, by_pools, channels, _PLACES, by_squares)
        for channel in range(channels):
            for j in range(0, min(n_left, _PLACES), LANES):
                at, inside = first + channel * places + j, _first_lanes(n_left - j)
                simd.prefetch(by_x, at + 2 * places)
                direct = simd.load_where(slopes, at, inside) * simd.load_where(gains, at, inside)
                pooled = simd.load_where(x, at, inside) * simd.load(
                    by_squares, channel * _STRIDE + j
                )
                simd.store_where(by_x, at, direct + pooled * 2, inside)
