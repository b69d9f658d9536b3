"""Separating planes, which let the queries of one cell, their home, skip most other cells.

A plane says how far along the line from the home's centre to a cell's that cell's rows begin. It is
measured, so it holds however poor the clustering is. All pairs would cost n²/512 products, so a
home's planes wait until a query needs them, and an approximate search may keep to the near cells.
"""

import threading
from typing import NamedTuple

import numpy as np

from entroscale._core import simd
from entroscale._core.arrays import padded_zeros
from entroscale._core.compile import as_intp, strict_kernel, subroutine
from entroscale._core.simd import LANES
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats
from entroscale.neighbors._rows import centre_row
from entroscale.neighbors.dense._cells import LARGEST_CELL, CellIndex
from entroscale.neighbors.dense._tiles import PANEL, TILE_ROWS, multiply_rows

# One pass over the index measures this many homes for little more than it would one.
_HOMES_PER_PASS = 64
_PAIRS_PER_PASS = 1 << 22


class Planes(NamedTuple):
    """A line of planes for each of some homes."""

    lines: Array
    """Each home's line, or −1."""
    cells: Array
    """The cell behind each plane. One line may serve for all."""
    offsets: Array


class PlaneTable:
    """The planes from homes to every cell, measured when first asked for, and kept."""

    def __init__(self, cells: CellIndex) -> None:
        self._cells, self._lock, n = cells, threading.Lock(), len(cells.radii)
        every = np.arange(n, dtype=np.int32)[None]
        self._planes = Planes(np.full(n, -1), every, np.empty((n, n), np.float32))

    def of(self, homes: Array, workers: Workers) -> Planes:
        """Give planes that include those of `homes`."""
        lines, every, offsets = self._planes
        with self._lock:
            if len(asked := np.unique(homes[lines[homes] < 0])):
                others = np.setdiff1d(np.flatnonzero(lines < 0), asked)
                new = np.concatenate([asked, others[: max(0, _HOMES_PER_PASS - len(asked))]])
                first = lines.max() + 1
                out = offsets[first : first + len(new)]
                _measure(self._cells, new, np.broadcast_to(every, out.shape), out, workers)
                lines[new] = first + np.arange(len(new))
        return self._planes


def near_planes(cells: CellIndex, homes: Array, near: Array, workers: Workers) -> Planes:
    """Measure the planes from each of `homes`, which are distinct, to its line of `near` cells."""
    planes = Planes(np.full(len(cells.radii), -1), near, np.empty(near.shape, np.float32))
    planes.lines[homes] = np.arange(len(homes))
    _measure(cells, homes, near, planes.offsets, workers)
    return planes


def no_planes(cells: CellIndex) -> Planes:
    """Give planes that let no query skip any cell."""
    every = np.arange(len(cells.radii), dtype=np.int32)[None]
    return Planes(np.zeros(every.size, np.intp), every, np.full(every.shape, -np.inf, np.float32))


class _Pairs(NamedTuple):
    """Pairs of a home and a cell, in order of cell."""

    starts: Array
    homes: Array
    places: Array
    out: Array


def _measure(cells: CellIndex, homes: Array, others: Array, out: Array, workers: Workers) -> None:
    n_cells, width = cells.centres.shape
    step = max(1, _PAIRS_PER_PASS // out.shape[1])
    for at in range(0, len(homes), step):
        # NumPy sorts short integers by radix.
        behind = others[at : at + step].astype(np.min_scalar_type(n_cells)).ravel()
        places = np.argsort(behind, kind="stable")
        starts = np.concatenate([[0], np.cumsum(np.bincount(behind, minlength=n_cells))])
        in_order = homes[at + places // out.shape[1]].astype(np.int32)
        pairs = _Pairs(starts, in_order, places, out[at : at + step].ravel())

        def measure(first: int, last: int, pairs: _Pairs = pairs) -> None:
            tile, products = padded_zeros(TILE_ROWS, width), padded_zeros(TILE_ROWS, LARGEST_CELL)
            _measure_cells(cells, pairs, first, last, tile, products, np.empty(2 * TILE_ROWS))

        block = max(1, (n_cells**2 << 27) // (len(places) * len(cells.ids) * width))
        workers.map_blocks(measure, n_cells, block, "Indexing rows")


@subroutine
def project(
    cells: CellIndex,
    home: int,
    others: Array,
    panels: Array,
    weight: float,
    tile: Array,
    lengths: Floats,
    out: Array,
) -> None:
    """Multiply panels by the unit vectors from one centre towards up to a tile of others.

    The first half of `lengths` takes the centres' distances. The rest, and `tile`, is work space.
    """
    centres, ones = cells.centres, lengths[TILE_ROWS : TILE_ROWS + len(others)]
    for i in range(len(others)):
        length = np.sqrt(centre_row(centres, as_intp(others[i]), 1.0, centres[home], tile[i]))
        # Centres too close for float32 have no direction, and so no plane.
        lengths[i], factor = (length, 1 / length) if length > 2.0**-80 else (0.0, 0.0)
        for column in range(0, tile.shape[1], LANES):
            simd.store(tile[i], column, simd.load(tile[i], column) * factor)
        ones[i] = 1.0
    multiply_rows(tile, ones, panels, cells.bits, out, weight)


@strict_kernel
def _measure_cells(
    cells: CellIndex,
    pairs: _Pairs,
    first: int,
    last: int,
    tile: Array,
    products: Array,
    lengths: Floats,
) -> None:
    for cell in range(first, last):
        panels = cells.panels[cells.panel_starts[cell] : cells.panel_starts[cell + 1]]
        for at in range(pairs.starts[cell], pairs.starts[cell + 1], TILE_ROWS):
            homes = pairs.homes[at : min(at + TILE_ROWS, pairs.starts[cell + 1])]
            project(cells, cell, homes, panels, 0.0, tile, lengths, products)
            for i in range(len(homes)):
                least = simd.splat(np.float32(np.inf))
                for slot in range(0, len(panels) * PANEL, LANES):
                    least = simd.minimum(simd.load(products[i], slot), least)
                margin = cells.rounding * (lengths[i] + cells.radii[cell])
                pairs.out[pairs.places[at + i]] = lengths[i] + simd.smallest(least) / 2 - margin
