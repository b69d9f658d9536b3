"""Rows sorted into cells, with separating planes that let a search skip most cells.

Each cell keeps its rows in float32 as offsets from its own centre. Rounding errors are then
relative to local distances, whatever the data's offset or the spread of other clusters.
"""

from typing import NamedTuple

import numpy as np

from entroscale._core import simd
from entroscale._core.arrays import padded_zeros, round_up
from entroscale._core.compile import as_intp, strict_kernel, subroutine
from entroscale._core.simd import LANES
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats
from entroscale.neighbors._rows import centre_row
from entroscale.neighbors.dense import _kmeans
from entroscale.neighbors.dense._tiles import (
    PANEL,
    TILE_ROWS,
    coding_pays,
    empty_panels,
    encode,
    multiply,
    multiply_coded,
    product_rounding,
    put_coded_point,
    put_point,
)

LARGEST_CELL = 1024
_MOST_SPLITS = 3


class CellIndex(NamedTuple):
    """The index of an exact search. Lengths are in scaled units."""

    scale: float
    """The power of two by which the rows are multiplied."""
    coded: bool
    rounding: float
    """The panels miss |a − b|² by less than this times |a|² + |b|²."""
    centres: Floats
    radii: Floats
    panel_starts: Array
    """Where each cell's panels begin, the end included."""
    panels: Array
    """A row's offset x from its centre is held as −2x, and starts from (1 − rounding)·|x|²."""
    ids: Array
    """The row in each slot of the panels, or −1."""
    planes: Array
    """How far along the line from centre i to centre j the rows of cell j begin, at `[j, i]`."""


class _Scratch(NamedTuple):
    tile: Array
    products: Array
    lengths: Floats
    squares: Floats


def build_cells(rows: Array, ids: Array, scale: float, workers: Workers, prunes: bool) -> CellIndex:
    """Index `rows[ids]`. Unless it `prunes`, the cells are runs of rows with no planes."""
    cell_size = _cell_size(len(ids), rows.shape[1])
    groups = _partition(rows, ids, scale, cell_size, workers, _MOST_SPLITS if prunes else 0)
    sizes = np.array([len(members) for members in groups])
    members, starts = np.concatenate(groups), np.concatenate([[0], np.cumsum(sizes)])
    slot_starts = np.concatenate([[0], np.cumsum(round_up(sizes, PANEL))])
    slots = np.full(slot_starts[-1], -1, np.int32)
    slots[np.arange(len(members)) + np.repeat((slot_starts - starts)[:-1], sizes)] = members
    n_cells, n_columns = len(groups), rows.shape[1]
    coded = coding_pays(n_columns)
    cells = CellIndex(
        scale=scale,
        coded=coded,
        rounding=product_rounding(n_columns, coded),
        centres=_kmeans.means(rows, members, starts, scale, workers),
        radii=np.zeros(n_cells),
        panel_starts=slot_starts // PANEL,
        panels=empty_panels(len(slots), n_columns, coded),
        ids=slots,
        planes=np.full((n_cells, n_cells), -np.inf, np.float32),
    )
    separated = np.arange(n_cells if prunes else 0, dtype=np.int32)

    def fill(first: int, last: int) -> None:
        tile, products = padded_zeros(TILE_ROWS, n_columns), padded_zeros(TILE_ROWS, LARGEST_CELL)
        scratch = _Scratch(tile, products, np.empty(TILE_ROWS), np.empty(LARGEST_CELL))
        _fill(rows, cells, first, last, separated, scratch)

    block = max(1, (1 << 27) // (cell_size * max(len(separated), 64) * cells.centres.shape[1]))
    workers.map_blocks(fill, n_cells, block, "Indexing rows")
    return cells


def plane_bytes(n_rows: int, n_columns: int) -> int:
    """Estimate the memory of the planes, which outgrow the rows at some ten million of them."""
    return 4 * (n_rows // _cell_size(n_rows, n_columns)) ** 2


def _cell_size(n_rows: int, n_columns: int) -> int:
    """Small cells prune more, but each visit has a fixed cost, and wide rows make many visits."""
    least = 128 if n_columns < 16 else 320
    return min(max(least, int(0.6 * n_rows**0.5)), LARGEST_CELL // 2)


def _partition(
    rows: Array, ids: Array, scale: float, cell_size: int, workers: Workers, n_splits: int
) -> list[Array]:
    if len(ids) <= min(3 * cell_size, LARGEST_CELL) or n_splits == 0:
        return [ids[at : at + LARGEST_CELL] for at in range(0, len(ids), LARGEST_CELL)]
    # A sample misses rare far rows, and each would cost the cell that it joined its precision.
    if (is_far := _kmeans.are_far(rows, ids, scale, workers)).any():
        far = _partition(rows, ids[is_far], scale, cell_size, workers, n_splits)
        return _clustered(rows, ids[~is_far], scale, cell_size, workers, n_splits) + far
    return _clustered(rows, ids, scale, cell_size, workers, n_splits)


def _clustered(
    rows: Array, ids: Array, scale: float, cell_size: int, workers: Workers, n_splits: int
) -> list[Array]:
    members, starts = _kmeans.cluster(rows, ids, scale, len(ids) // cell_size, workers)
    return [
        cell
        for cluster in np.split(members, starts[1:-1])
        for cell in _partition(rows, cluster, scale, cell_size, workers, n_splits - 1)
    ]


@subroutine
def point_towards(centres: Floats, home: int, others: Array, tile: Array, lengths: Floats) -> None:
    """Fill the tile with unit vectors from one centre towards others, and give their distances."""
    for i in range(len(others)):
        length = np.sqrt(centre_row(centres, as_intp(others[i]), 1.0, centres[home], tile[i]))
        # Centres too close for float32 have no direction, and so no plane.
        lengths[i], factor = (length, 1 / length) if length > 2.0**-80 else (0.0, 0.0)
        for column in range(0, tile.shape[1], LANES):
            simd.store(tile[i], column, simd.load(tile[i], column) * factor)


@strict_kernel
def _fill(
    rows: Array, cells: CellIndex, first: int, last: int, separated: Array, scratch: _Scratch
) -> None:
    tile, products, lengths, squares = scratch
    for cell in range(first, last):
        panels = cells.panels[cells.panel_starts[cell] : cells.panel_starts[cell + 1]]
        ids = cells.ids[cells.panel_starts[cell] * PANEL : cells.panel_starts[cell + 1] * PANEL]
        # The points start from 0 until the planes, which need bare products, are measured.
        size, radius, point = as_intp(0), 0.0, tile[0]
        while size < len(ids) and ids[size] >= 0:
            square = centre_row(rows, as_intp(ids[size]), cells.scale, cells.centres[cell], point)
            if cells.coded:
                put_coded_point(panels, size, point, -2 * encode(point, square))
            else:
                put_point(panels, size, point, -2.0, 0.0)
            squares[size], radius = square, max(radius, np.sqrt(square))
            size += 1
        cells.radii[cell] = radius

        for at in range(0, len(separated), TILE_ROWS):
            others = separated[at : at + TILE_ROWS]
            point_towards(cells.centres, cell, others, tile, lengths)
            if cells.coded:
                for i in range(len(others)):
                    encode(tile[i], 1.0)
                multiply_coded(tile, panels, products)
            else:
                multiply(tile, panels, products)
            for i in range(len(others)):
                least = simd.splat(np.float32(np.inf))
                for slot in range(0, len(ids), LANES):
                    least = simd.minimum(simd.load(products[i], slot), least)
                plane = lengths[i] + simd.smallest(least) / 2
                cells.planes[cell, at + i] = plane - cells.rounding * (lengths[i] + radius)

        for slot in range(size):
            panels[slot // PANEL, -1, slot % PANEL] = (1 - cells.rounding) * squares[slot]
