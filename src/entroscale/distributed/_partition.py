"""Cells for the whole data, found from a sample, and the groups of equal size that they form.

The partition decides the speed, and never the result.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from entroscale._core.blas import serial_blas
from entroscale._core.typing import Array, Floats
from entroscale.neighbors import Quantizer

_CELLS_PER_GROUP = 16
_SAMPLE_PER_GROUP = 1024
_SAMPLE_PER_CELL = 8
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class BlockSample(NamedTuple):
    """What a block tells of itself."""

    rows: Array
    extremes: Floats


class Partition(NamedTuple):
    """Cells in a line, with near ones close together. Group g takes the stretch from g to g + 1."""

    cells: Quantizer
    edges: Floats
    """Where each cell's stretch of the line begins, the end included."""

    def assign(self, rows: Array, ids: Array) -> tuple[Array, Array]:
        """Give each row's cell and group. `ids` are the rows' numbers in the whole data."""
        cells = self.cells.assign(rows)
        # Multiples of the golden ratio spread a cell's rows evenly over the groups that share it,
        # so that a million copies of a row swamp none.
        places = self.edges[cells] + (ids * _GOLDEN_RATIO % 1) * np.diff(self.edges)[cells]
        return cells, np.minimum(places, self.edges[-1] - 1).astype(np.uint8)


def take_sample(rows: Array, *, seed: int, n_groups: int) -> BlockSample:
    """Draw a block's part of a sample that is no larger than one block."""
    size = min(_SAMPLE_PER_GROUP, -(-len(rows) // n_groups))
    chosen = np.random.default_rng(seed).choice(len(rows), size, replace=False)
    return BlockSample(rows[chosen], np.array([rows.min(), rows.max()], np.float64))


def find_partition(samples: Sequence[BlockSample]) -> Partition:
    """Form as many groups as there are samples."""
    rows, extremes = map(np.concatenate, zip(*samples, strict=True))
    n_cells = min(_CELLS_PER_GROUP * len(samples), -(-len(rows) // _SAMPLE_PER_CELL))
    scale, centres, sizes = Quantizer.fit(rows, extremes, n_cells)
    with serial_blas():
        order = _line_up(centres, sizes, np.arange(len(sizes)), len(samples))
    edges = np.concatenate([[0], np.cumsum(sizes[order])]) * len(samples) / len(rows)
    return Partition(Quantizer(scale, centres[order], sizes[order]), edges)


def _line_up(centres: Floats, sizes: Array, cells: Array, n_groups: int) -> Array:
    """Order cells by cutting them in two across their widest direction, again and again."""
    if n_groups == 1 or len(cells) < 2:
        return cells
    offsets = centres[cells] - np.average(centres[cells], axis=0, weights=sizes[cells])
    weighted = offsets * np.sqrt(sizes[cells])[:, None]
    cells = cells[np.argsort(offsets @ np.linalg.svd(weighted, full_matrices=False).Vh[0])]
    n_first, totals = n_groups // 2, np.cumsum(sizes[cells])
    cut = int(np.searchsorted(totals, totals[-1] * n_first / n_groups))
    halves = (cells[:cut], n_first), (cells[cut:], n_groups - n_first)
    return np.concatenate([_line_up(centres, sizes, *half) for half in halves])
