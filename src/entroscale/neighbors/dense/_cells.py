"""Rows sorted into cells, most of which a search can skip.

Each cell keeps its rows in float32 as offsets from its own centre. Rounding errors are then
relative to local distances, whatever the data's offset or the spread of other clusters.
"""

from typing import NamedTuple

import numpy as np

from entroscale._core.arrays import padded_zeros, round_up
from entroscale._core.compile import as_intp, strict_kernel
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats
from entroscale.neighbors._rows import centre_row, fetch_ahead
from entroscale.neighbors.dense import _kmeans
from entroscale.neighbors.dense._tiles import (
    PANEL,
    empty_panels,
    exact_bits,
    product_rounding,
    put_point,
)

LARGEST_CELL = 1024
_MOST_SPLITS = 3


class CellIndex(NamedTuple):
    """The index of an exact search. Lengths are in scaled units."""

    scale: float
    """The power of two by which the rows are multiplied."""
    bits: int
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


def build_cells(rows: Array, ids: Array, scale: float, workers: Workers, prunes: bool) -> CellIndex:
    """Index `rows[ids]`. Unless it `prunes`, the cells are mere runs of rows."""
    cell_size = _cell_size(len(ids), rows.shape[1])
    groups = _partition(rows, ids, scale, cell_size, workers, _MOST_SPLITS if prunes else 0)
    sizes = np.array([len(members) for members in groups])
    members, starts = np.concatenate(groups), np.concatenate([[0], np.cumsum(sizes)])
    slot_starts = np.concatenate([[0], np.cumsum(round_up(sizes, PANEL))])
    slots = np.full(slot_starts[-1], -1, np.int32)
    slots[np.arange(len(members)) + np.repeat((slot_starts - starts)[:-1], sizes)] = members
    cells = CellIndex(
        scale=scale,
        bits=0,
        rounding=0.0,
        centres=_kmeans.means(rows, members, starts, scale, workers),
        radii=np.zeros(len(groups)),
        panel_starts=slot_starts // PANEL,
        panels=np.empty(0),
        ids=slots,
    )
    return with_panels(cells, rows, exact_bits(rows.shape[1]), workers)


def with_panels(cells: CellIndex, rows: Array, bits: int, workers: Workers) -> CellIndex:
    """Give the same cells, with their rows in new panels of so many bits."""
    n_cells, n_columns = len(cells.radii), rows.shape[1]
    panels = empty_panels(len(cells.ids), n_columns, bits)
    cells = cells._replace(bits=bits, rounding=product_rounding(n_columns, bits), panels=panels)

    def fill(first: int, last: int) -> None:
        _fill(rows, cells, first, last, padded_zeros(1, n_columns)[0])

    workers.map_blocks(fill, n_cells, max(1, (n_cells << 20) // panels.size))
    return cells


def plane_bytes(n_rows: int, n_columns: int) -> int:
    """Estimate the memory of the planes, which outgrow the rows at some ten million of them."""
    return 4 * (n_rows // _cell_size(n_rows, n_columns)) ** 2


def _cell_size(n_rows: int, n_columns: int) -> int:
    """Small cells prune more, but each visit has a fixed cost, and wide rows make many visits."""
    least, growth = (128, 0.6) if n_columns < 16 else (320, 0.3)
    return min(max(least, int(growth * n_rows**0.5)), LARGEST_CELL // 2)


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


@strict_kernel
def _fill(rows: Array, cells: CellIndex, first: int, last: int, point: Array) -> None:
    for cell in range(first, last):
        for slot in range(cells.panel_starts[cell] * PANEL, cells.panel_starts[cell + 1] * PANEL):
            row = as_intp(cells.ids[slot])
            if row < 0:
                break
            fetch_ahead(rows, cells.ids, slot, as_intp(0))
            square = centre_row(rows, row, cells.scale, cells.centres[cell], point)
            start = (1 - cells.rounding) * square
            put_point(cells.panels, cells.bits, slot, point, square, -2.0, start)
            cells.radii[cell] = max(cells.radii[cell], np.sqrt(square))
