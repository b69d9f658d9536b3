"""Float32 products of a few rows with panels of points, accumulated in registers.

A panel holds `PANEL` points side by side, one line for each coordinate, and a last line from which
each point's sum starts. BLAS would pack its operands anew for each of our many small products.
"""

from itertools import product
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from entroscale import _simd as simd
from entroscale._compile import inlined, subroutine
from entroscale._simd import LANES
from entroscale._typing import Array

PANEL = 2 * LANES
# A tile fills most of the vector registers, of which AVX-512 has four times AVX2's bytes.
TILE_ROWS, _TILE_VECTORS = (8, 2) if binding.get_host_cpu_features().get("avx512f") else (6, 1)


def round_up(n: Any, multiple: int) -> Any:
    return -(-n // multiple) * multiple


def aligned_zeros(shape: tuple[int, ...], dtype: type = np.float32) -> Array:
    """Give zeros that start on a cache line, since a vector across two costs two loads."""
    n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + n_bytes].view(dtype).reshape(shape)


def empty_panels(n_points: int, n_columns: int) -> Array:
    """Give room for the points. A slot left empty sums to NaN, which passes no comparison."""
    panels = aligned_zeros((round_up(n_points, PANEL) // PANEL, n_columns + 1, PANEL))
    panels[:, -1] = np.nan
    return panels


def padded_zeros(n_rows: int, n_columns: int, dtype: type = np.float32) -> Array:
    """Give a table whose rows are whole vectors long."""
    return aligned_zeros((n_rows, round_up(n_columns, LANES)), dtype)


@inlined
def put_point(panels: Array, slot: int, point: Array, factor: float, start: float) -> None:
    panel, lane = panels[slot // PANEL], slot % PANEL
    for column in range(len(panel) - 1):
        panel[column, lane] = factor * point[column]
    panel[len(panel) - 1, lane] = start


@inlined
def scaled_lanes(rows: Array, row: int, column: int, scale: float) -> simd.Lanes:
    """Give a row's entries from `column` on, scaled, in float64, with zeros past its end."""
    inside = simd.lane_numbers() < rows.shape[1] - column
    lanes = simd.load_where(rows, row * rows.shape[1] + column, inside)
    return simd.convert(lanes, np.float64) * scale


@inlined
def centre_row(rows: Array, row: int, scale: float, centre: Array, out: Array) -> float:
    """Write `scale·rows[row] − centre` in float32, and give its squared length."""
    squares = simd.splat(0.0)
    for column in range(0, len(centre), LANES):
        offset = scaled_lanes(rows, row, column, scale) - simd.load(centre, column)
        simd.store(out, column, simd.convert(offset, np.float32))
        squares = simd.multiply_add(offset, offset, squares)
    return simd.total(squares)  # type: ignore[no-any-return]


@intrinsic  # type: ignore[untyped-decorator]
def _multiply_tile(_: Any, left: Any, panel: Any, out: Any, first_column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, panel, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], values, strict=False)
        )
        integer = context.get_value_type(types.intp)
        vector = ir.VectorType(ir.FloatType(), LANES)
        depth = builder.sub(builder.extract_value(panel.shape, 0), integer(1))

        def address(array: Any, row: Any, column: Any, pointee: Any = vector) -> Any:
            row_start = builder.mul(row, builder.extract_value(array.shape, 1))
            pointer = builder.gep(array.data, [builder.add(row_start, column)])
            return builder.bitcast(pointer, pointee.as_pointer())

        for first_lane in range(0, PANEL, _TILE_VECTORS * LANES):
            lanes = [integer(first_lane + LANES * v) for v in range(_TILE_VECTORS)]
            starts = [builder.load(address(panel, depth, lane), align=4) for lane in lanes]
            sums = [
                [cgutils.alloca_once_value(builder, start) for start in starts]
                for _ in range(TILE_ROWS)
            ]
            with cgutils.for_range(builder, depth) as loop:
                line = [builder.load(address(panel, loop.index, lane), align=4) for lane in lanes]
                for row, row_sums in enumerate(sums):
                    entry = builder.load(address(left, integer(row), loop.index, ir.FloatType()))
                    factor = simd.emit_splat(builder, entry)
                    for points, total in zip(line, row_sums, strict=True):
                        term = builder.fmul(factor, points, flags=["contract"])
                        added = builder.fadd(builder.load(total), term, flags=["contract"])
                        builder.store(added, total)
            for row, v in product(range(TILE_ROWS), range(_TILE_VECTORS)):
                target = address(out, integer(row), builder.add(values[3], lanes[v]))
                builder.store(builder.load(sums[row][v]), target, align=4)
        return context.get_dummy_value()

    return types.none(left, panel, out, types.intp), generate


@subroutine
def multiply(left: Array, panels: Array, out: Array) -> None:
    """Set `out[i, j]` to point j's start plus its product with `left[i]`, for `TILE_ROWS` rows."""
    for panel in range(len(panels)):
        _multiply_tile(left, panels[panel], out, panel * PANEL)
