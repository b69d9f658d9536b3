"""Rows as whole vectors: padded, aligned, scaled and centred."""

import numpy as np

from entroscale._core import simd
from entroscale._core.compile import inlined
from entroscale._core.simd import LANES
from entroscale._core.typing import Array

_FETCH_AHEAD = 8


@inlined
def fetch_ahead(rows: Array, ids: Array, position: int, column: int) -> None:
    """Start to fetch a row that comes soon after `position` in `ids`, from a column on."""
    fetch_row(rows, simd.entry(ids, min(position + _FETCH_AHEAD, len(ids) - 1)), column)


@inlined
def fetch_row(rows: Array, row: int, column: int) -> None:
    """Start to fetch a row, from a column on."""
    for line in range(4):
        simd.prefetch(rows, row * rows.shape[1] + column + line * LANES)


@inlined
def scaled_lanes(rows: Array, row: int, column: int, scale: float) -> simd.Lanes:
    """Give a row's entries from `column` on, scaled, in float64, with zeros past its end."""
    place, n_left = row * rows.shape[1] + column, rows.shape[1] - column
    if n_left >= LANES:  # A masked load is slow with AVX2.
        lanes = simd.load(rows, place)
    else:
        lanes = simd.load_where(rows, place, simd.lane_numbers() < n_left)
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
