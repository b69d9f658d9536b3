"""The passes over the rows: lengths, products with a matrix, and weighted moments.

BLAS would need a centred copy of the rows, and would write out a product of which only the
lengths are wanted. These kernels centre a tile in cache, and skip the zeros of a triangle.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from entroscale._core import simd
from entroscale._core.arrays import read_only, round_up
from entroscale._core.compile import inlined, kernel, subroutine
from entroscale._core.simd import LANES, Lanes
from entroscale._core.threads import map_blocks, thread_count
from entroscale._core.typing import Array, Floats

T = TypeVar("T")

_HEIGHT = 8  # Rows of a product that are made together.
_ROWS_IN_REGISTERS = _HEIGHT if simd.cpu_has("avx512f") else 2
_VALUES_PER_BLOCK = 1 << 18
_NO_OUTPUT = np.empty((0, 0))


def over_blocks(work: Callable[[slice], T], rows: Array, n_jobs: int | None) -> list[T]:
    """Call `work` on each block of the rows. A small table costs no thread."""
    n, block = len(rows), _block_rows(rows)
    if n <= block:
        return [work(slice(0, n))]
    return map_blocks(lambda start, stop: work(slice(start, stop)), n, block, n_jobs)


def over_columns(work: Callable[[int], T], rows: Array, n_jobs: int | None) -> list[T]:
    """Call `work` with the number of each column. Short columns cost no thread."""
    return map_blocks(lambda j, _: work(j), rows.shape[1], 1, n_jobs if len(rows) > 4096 else 1)


class Lengths:
    """Squared lengths of `(row - centre) * scales`."""

    def __init__(self, centre: Floats, scales: Floats | float = 1.0) -> None:
        self._terms = np.empty((2, len(centre)))
        self._terms[0], self._terms[1] = centre, scales

    def __call__(self, rows: Array) -> Floats:
        _require_width(rows, self._terms.shape[1])
        lengths = np.empty(len(rows))
        _scaled_lengths(read_only(rows), self._terms, lengths)
        return lengths


class Projection:
    """The map `(row - centre) @ matrix`. A call gives the squared lengths of the products."""

    def __init__(self, centre: Floats, matrix: Floats) -> None:
        depth, width = matrix.shape
        padded = np.zeros((depth, round_up(width, LANES)))
        padded[:, :width] = matrix
        self._centre = np.array(centre, np.float64)
        self._panels = np.ascontiguousarray(padded.reshape(depth, -1, LANES).swapaxes(0, 1))
        self._depths = depth - np.asarray(self._panels.any(axis=2))[:, ::-1].argmax(axis=1)

    def __call__(self, rows: Array, out: Floats = _NO_OUTPUT) -> Floats:
        n_panels, depth, _ = self._panels.shape
        _require_width(rows, depth)
        height = 2 * _HEIGHT if depth <= 256 else 8 * _HEIGHT
        tile = np.zeros((height, round_up(depth, LANES) + _HEIGHT))
        product = np.zeros((height, n_panels * LANES))
        lengths = np.empty(len(rows))
        _project(
            read_only(rows), self._centre, self._panels, self._depths, tile, product, out, lengths
        )
        return lengths


def all_lengths(measure: Callable[[Array], Floats], rows: Array, n_jobs: int | None) -> Floats:
    """Apply a `Lengths` or a `Projection` to every row, on threads."""
    if len(rows) <= _block_rows(rows):
        return measure(rows)
    lengths = np.empty(len(rows))

    def work(part: slice) -> None:
        lengths[part] = measure(rows[part])

    over_blocks(work, rows, n_jobs)
    return lengths


def weighted_moments(
    rows: Array,
    centre: Floats,
    radii: Floats,
    alpha: float,
    n_jobs: int | None,
    weights: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Give the mean of `row - centre` and of its outer square, at weights/(1 + radius/alpha)."""
    n, d = rows.shape
    width = round_up(d, LANES)
    rows, given = read_only(rows), read_only(np.empty(0) if weights is None else weights)

    def work(first: int, start: int, stop: int) -> Floats:
        part = slice(first + start, first + stop)
        sums = np.zeros((width + 2, width))  # The squares, the rows, and the weights.
        tile = np.zeros((64 if d <= 128 else 256, width + _HEIGHT))
        _accumulate(rows[part], centre, radii[part], given[part], 1 / alpha, tile, sums)
        return sums

    block = max(_block_rows(rows), 2048)
    if n <= block:
        total = work(0, 0, n)
    else:
        # Blocks are added in order, a round at a time, so that few of their sums are held at once.
        total = np.zeros((width + 2, width))
        per_round = block * max(thread_count(n_jobs), (1 << 20) // total.size)
        for first in range(0, n, per_round):
            for sums in map_blocks(partial(work, first), min(per_round, n - first), block, n_jobs):
                total += sums
    total /= total[-1, 0]
    _mirror(total, d)
    return total[-2, :d], total[:d, :d]


def divide_rows(rows: Array, constant: float, n_jobs: int | None) -> tuple[Floats, Floats]:
    """Give each row over `sqrt(constant + |row|²)`, and those divisors, in one pass."""
    rows, out, divisors = read_only(rows), np.empty(rows.shape), np.empty(len(rows))
    over_blocks(lambda part: _divide(rows[part], constant, out[part], divisors[part]), rows, n_jobs)
    return out, divisors


def _require_width(rows: Array, width: int) -> None:
    """Guard the kernels, which check no index."""
    if rows.shape[1] != width:
        raise ValueError(f"the rows have {rows.shape[1]} columns, but the model has {width}")


def _block_rows(rows: Array) -> int:
    return max(_VALUES_PER_BLOCK // max(rows.shape[1], 8), 128)


@kernel
def _scaled_lengths(rows: Array, terms: Floats, lengths: Floats) -> None:
    for i in range(rows.shape[0]):
        total = 0.0
        for j in range(rows.shape[1]):
            total += ((rows[i, j] - terms[0, j]) * terms[1, j]) ** 2
        lengths[i] = total


@kernel
def _divide(rows: Array, constant: float, out: Floats, divisors: Floats) -> None:
    for i in range(rows.shape[0]):
        total = 0.0
        for j in range(rows.shape[1]):
            total += np.float64(rows[i, j]) ** 2
        divisors[i] = np.sqrt(constant + total)
        gain = 1 / divisors[i]
        for j in range(rows.shape[1]):
            out[i, j] = rows[i, j] * gain


@kernel
def _mirror(square: Floats, d: int) -> None:
    for i in range(d):
        for j in range(i):
            square[i, j] = square[j, i]


@inlined
def _centred(rows: Array, i: int, j: int, centre: Floats, ahead: int) -> Lanes:
    """Give the lanes of row i from column j on, less the centre, and fetch a later row's."""
    d = rows.shape[1]
    simd.prefetch(rows, (i + ahead) * d + j)
    simd.prefetch(rows, (i + ahead) * d + j + LANES // 2)
    if j + LANES <= d:
        return simd.convert(simd.load(rows, i * d + j), np.float64) - simd.load(centre, j)
    inside = simd.lane_numbers() < d - j
    values = simd.convert(simd.load_where(rows, i * d + j, inside), np.float64)
    return values - simd.load_where(centre, j, inside)


@inlined
def _add_to(array: Floats, offset: int, lanes: Lanes) -> None:
    simd.store(array, offset, simd.load(array, offset) + lanes)


@subroutine
def _add_product(
    left: Floats,
    left_at: tuple[int, int, int],
    right: Floats,
    right_at: tuple[int, int],
    depth: int,
    out: Floats,
    out_at: int,
) -> None:
    """Add the product of 8×depth and depth×16 to `out`. A place is an offset, then its strides."""
    down, across = left_at[1:]
    for row in range(0, _HEIGHT, _ROWS_IN_REGISTERS):
        a, b = left_at[0] + row * down, right_at[0]
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = simd.splat(0.0)
        for _ in range(depth):
            lanes = simd.load(right, b)
            s0 = simd.multiply_add(lanes, simd.entry(left, a), s0)
            s1 = simd.multiply_add(lanes, simd.entry(left, a + down), s1)
            if _ROWS_IN_REGISTERS == _HEIGHT:
                s2 = simd.multiply_add(lanes, simd.entry(left, a + 2 * down), s2)
                s3 = simd.multiply_add(lanes, simd.entry(left, a + 3 * down), s3)
                s4 = simd.multiply_add(lanes, simd.entry(left, a + 4 * down), s4)
                s5 = simd.multiply_add(lanes, simd.entry(left, a + 5 * down), s5)
                s6 = simd.multiply_add(lanes, simd.entry(left, a + 6 * down), s6)
                s7 = simd.multiply_add(lanes, simd.entry(left, a + 7 * down), s7)
            a += across
            b += right_at[1]
        for sums in (s0, s1, s2, s3, s4, s5, s6, s7)[:_ROWS_IN_REGISTERS]:
            _add_to(out, out_at, sums)
            out_at += out.shape[1]


@kernel
def _project(
    rows: Array,
    centre: Floats,
    panels: Floats,
    depths: Array,
    tile: Floats,
    product: Floats,
    out: Floats,
    lengths: Floats,
) -> None:
    n, d = rows.shape
    height, stride = tile.shape
    width = product.shape[1]
    for first in range(0, n, height):
        count = min(height, n - first)
        for i in range(count):
            for j in range(0, d, LANES):
                simd.store(tile, i * stride + j, _centred(rows, first + i, j, centre, height))
        for panel in range(len(panels)):
            for i in range(0, count, _HEIGHT):
                left_at, right_at = (i * stride, stride, 1), (panel * d * LANES, LANES)
                out_at = i * width + panel * LANES
                _add_product(tile, left_at, panels, right_at, depths[panel], product, out_at)
        for i in range(count):
            squares = simd.splat(0.0)
            for j in range(0, width, LANES):
                lanes = simd.load(product, i * width + j)
                simd.store(product, i * width + j, simd.splat(0.0))
                squares = simd.multiply_add(lanes, lanes, squares)
                if out.size:
                    inside = simd.lane_numbers() < out.shape[1] - j
                    simd.store_where(out, (first + i) * out.shape[1] + j, lanes, inside)
            lengths[first + i] = simd.total(squares)


@kernel
def _accumulate(
    rows: Array,
    centre: Floats,
    radii: Floats,
    weights: Floats,
    inverse_alpha: float,
    tile: Floats,
    sums: Floats,
) -> None:
    n, d = rows.shape
    height, stride = tile.shape
    width = sums.shape[1]
    row = 0
    while row < n:
        count = 0
        while count < height and row < n:
            weight = weights[row] if len(weights) else 1.0
            if weight > 0:  # Most rows have no part in a given component of a mixture.
                weight /= 1 + radii[row] * inverse_alpha
                root = np.sqrt(weight)
                sums[width + 1, 0] += weight
                for j in range(0, d, LANES):
                    lanes = _centred(rows, row, j, centre, height)
                    simd.store(tile, count * stride + j, lanes * root)
                    _add_to(sums, width * width + j, lanes * weight)
                count += 1
            row += 1
        for j in range(0, d, LANES):
            for i in range(0, min(d, j + LANES), _HEIGHT):
                _add_product(tile, (i, 1, stride), tile, (j, stride), count, sums, i * width + j)
