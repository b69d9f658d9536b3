"""Products of a few rows with panels of points, accumulated in registers.

A panel holds `PANEL` points side by side: a line for each coordinate, and a last line from which
each point's sum starts. A coded panel holds two 16-bit or four 8-bit integers in the place of one
float32, which x86 processors multiply that much faster, and has each point's unit in the line
before the last. BLAS would pack its operands anew for each of our many small products.
"""

import math
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from entroscale._core import simd
from entroscale._core.arrays import aligned_zeros, round_up
from entroscale._core.compile import inlined, subroutine
from entroscale._core.numba_internals import alloca_once_value, for_range
from entroscale._core.simd import LANES
from entroscale._core.typing import Array

PANEL = 2 * LANES
# A tile fills most of the vector registers, of which AVX-512 has four times AVX2's bytes.
TILE_ROWS, _TILE_VECTORS = (8, 2) if simd.cpu_has("avx512f") else (6, 1)
_HAS_PAIR_PRODUCTS = simd.cpu_has("avx2")
_CODED_LENGTH = 32_760
# In 8 bits a point is unsigned, with an offset. These lengths keep every sum within 16 bits.
_POINT_LENGTH, _QUERY_LENGTH, _OFFSET = 126, 105, 128
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


def exact_bits(n_columns: int) -> int:
    """Give the bits of the quickest panels that still pick few needless candidates."""
    return 16 if _HAS_PAIR_PRODUCTS and 24 <= n_columns <= 20_000 else 32


def product_rounding(n_columns: int, bits: int) -> float:
    """Bound the error of |a|² + |b|² − 2a·b from panels, as a share of |a|² + |b|².

    With 8 bits it is no bound, but the standard deviation.
    """
    if bits == 32:
        return (2 * n_columns + 16) * 2.0**-24
    if bits == 8:
        return math.hypot(1 / _POINT_LENGTH, 1 / _QUERY_LENGTH) / 12**0.5
    # Each entry is within half a unit, and the integer sum is exact.
    miss = 0.51 * n_columns**0.5 / _CODED_LENGTH
    return float(2 * miss + miss**2 + 2.0**-19)


def empty_panels(n_points: int, n_columns: int, bits: int = 32) -> Array:
    """Give room for the points. A slot left empty sums to NaN, which passes no comparison."""
    n_lines = n_columns + 1 if bits == 32 else round_up(n_columns * bits, 32) // 32 + 2
    panels = aligned_zeros((round_up(n_points, PANEL) // PANEL, n_lines, PANEL))
    panels[:, -1] = np.nan
    return panels


@subroutine
def put_point(
    panels: Array, bits: int, slot: int, point: Array, sq_length: float, factor: float, start: float
) -> None:
    """Enter `factor·point`. Coding overwrites the point."""
    panel, lane, last = panels[slot // PANEL], slot % PANEL, panels.shape[1] - 1
    if bits == 32:
        for line in range(last):
            panel[line, lane] = factor * point[line]
    else:
        panel[last - 1, lane] = factor * _encode(point, sq_length, bits, True)
        for line in range(last - 1):
            panel[line, lane] = point[line]
    panel[last, lane] = start


@inlined
def _encode(point: Array, sq_length: float, bits: int, is_for_panel: bool) -> float:
    """Rewrite a padded float32 point in place as integers, with their unit at its end."""
    length = _CODED_LENGTH if bits == 16 else _POINT_LENGTH if is_for_panel else _QUERY_LENGTH
    unit, total = np.sqrt(sq_length) / length, simd.splat(np.int32(0))
    factor = 1 / unit if sq_length > 2.0**-120 else 0.0
    for column in range(0, len(point), LANES):
        whole = simd.convert(simd.rint(simd.load(point, column) * factor), np.int32)
        if bits == 16:
            simd.store_bytes(point, 2 * column, simd.convert(whole, np.int16))
        else:
            simd.store_bytes(point, column, simd.convert(whole + _OFFSET * is_for_panel, np.int8))
            total += whole
    if bits == 8:  # The sums start from this, which cancels the points' offset.
        start = simd.splat(np.int32(-_OFFSET * simd.total(total))) << 16
        simd.store_bytes(point, 4 * (len(point) - LANES), start)
    point[-1] = unit
    return unit  # type: ignore[no-any-return]


@subroutine
def multiply(left: Array, panels: Array, out: Array, weight: float) -> None:
    """Set `out[i, j]` to point j's product with `left[i]`, plus `weight` times its start."""
    for panel in range(len(panels)):
        _multiply_floats(left, panels[panel], out, panel * PANEL, weight)


@subroutine
def multiply_rows(
    left: Array, sq_lengths: Array, panels: Array, bits: int, out: Array, weight: float
) -> None:
    """Do as `multiply` does with panels of any bits. It first codes the rows that have lengths."""
    if bits == 32:
        multiply(left, panels, out, weight)
        return
    for row in range(len(sq_lengths)):
        _encode(left[row], sq_lengths[row], bits, False)
    for panel in range(len(panels)):
        if bits == 16:
            _multiply_pairs(left, panels[panel], out, panel * PANEL, weight)
        else:
            _multiply_bytes(left, panels[panel], out, panel * PANEL, weight)


def _add_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return builder.fadd(total, builder.fmul(a, b, flags=["contract"]), flags=["contract"])


def _add_pair_products(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Spell out `pmaddwd`, which LLVM fuses with the sum where the processor can."""
    narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
    terms = builder.mul(*(builder.sext(builder.bitcast(pairs, narrow), wide) for pairs in (a, b)))
    halves = (ir.Constant(_INTEGERS, list(range(first, 2 * LANES, 2))) for first in (0, 1))
    return builder.add(
        total, builder.add(*(builder.shuffle_vector(terms, terms, h) for h in halves))
    )


def _add_byte_products(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Keep two 16-bit sums in each lane. They may wrap round, since their true total does not."""
    terms = simd.emit_byte_products(builder, b, a)
    return builder.bitcast(builder.add(builder.bitcast(total, terms.type), terms), _INTEGERS)


def _emit_tile(
    builder: Any, left: Any, panel: Any, out: Any, first_column: Any, weight: Any, bits: int
) -> None:
    integer = first_column.type

    def last_index(array: Any, axis: int) -> Any:
        return builder.sub(builder.extract_value(array.shape, axis), integer(1))

    def address(array: Any, row: Any, column: Any) -> Any:
        row_start = builder.mul(row, builder.extract_value(array.shape, 1))
        return builder.gep(array.data, [builder.add(row_start, column)])

    def from_left(row: Any, column: Any) -> Any:
        return simd.emit_splat(builder, builder.load(address(left, row, column)))

    def from_panel(line: Any, lane: Any) -> Any:
        pointer = builder.bitcast(address(panel, line, lane), _FLOATS.as_pointer())
        return builder.load(pointer, align=4)

    def start_of(lane: Any) -> Any:
        return builder.fmul(from_panel(last, lane), simd.emit_splat(builder, weight))

    def first_sum(row: Any, lane: Any) -> Any:
        if bits == 8:
            before_unit = builder.sub(last_index(left, 1), integer(1))
            return builder.bitcast(from_left(row, before_unit), _INTEGERS)
        return _INTEGERS(None) if bits == 16 else start_of(lane)

    last = last_index(panel, 0)
    depth = builder.sub(last, integer(int(bits < 32)))
    add_term = {32: _add_product, 16: _add_pair_products, 8: _add_byte_products}[bits]
    for first_lane in range(0, PANEL, _TILE_VECTORS * LANES):
        lanes = [integer(first_lane + LANES * vector) for vector in range(_TILE_VECTORS)]
        places = list(product(map(integer, range(TILE_ROWS)), lanes))
        sums = [alloca_once_value(builder, first_sum(row, lane)) for row, lane in places]
        with for_range(builder, depth) as loop:
            # The next panel follows this one, and a large index is not in any cache.
            next_line = builder.add(loop.index, builder.extract_value(panel.shape, 0))
            for lane in lanes:
                simd.emit_prefetch(builder, address(panel, next_line, lane))
            for (row, lane), total in zip(places, sums, strict=True):
                factors = from_left(row, loop.index), from_panel(loop.index, lane)
                builder.store(add_term(builder, builder.load(total), *factors), total)

        results = [builder.load(total) for total in sums]
        for i, (row, lane) in enumerate(places if bits < 32 else ()):
            if bits == 8:
                half = _INTEGERS([16] * LANES)
                upper = builder.add(results[i], builder.shl(results[i], half))
                results[i] = builder.ashr(upper, half)
            scaled = builder.fmul(builder.sitofp(results[i], _FLOATS), from_panel(depth, lane))
            row_unit = from_left(row, last_index(left, 1))
            results[i] = _add_product(builder, start_of(lane), scaled, row_unit)
        for (row, lane), result in zip(places, results, strict=True):
            target = address(out, row, builder.add(first_column, lane))
            builder.store(result, builder.bitcast(target, _FLOATS.as_pointer()), align=4)


def _tile_product(bits: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args[:3], values, strict=False)
        left, panel, out = (context.make_array(kind)(context, builder, a) for kind, a in pairs)
        if bits == 32 or _HAS_PAIR_PRODUCTS:  # Other processors are never given codes.
            _emit_tile(builder, left, panel, out, values[3], values[4], bits)
        return context.get_dummy_value()

    def declare(_: Any, left: Any, panel: Any, out: Any, first_column: Any, weight: Any) -> Any:
        return types.none(left, panel, out, types.intp, types.float32), generate

    return intrinsic(declare)


_multiply_floats, _multiply_pairs, _multiply_bytes = map(_tile_product, (32, 16, 8))
