"""A group of nearby rows, and the walls that tell which other rows need to ask it anything.

Along the line between two cells' centres, the rows of each reach only so far. The gap that is
left between a query and the other cell's reach is a lower bound on its distance to that cell.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from entroscale._threads import serial_blas
from entroscale._typing import Array, Floats
from entroscale.distributed._layout import Layout
from entroscale.neighbors import NeighborIndex, _kmeans

_ENTRIES_AT_ONCE = 1 << 17
# Far more than float64 loses in a projection, relative to the lengths that went into it.
_ROUNDING = 1e-9
# Centres closer than this have no direction between them, and so no wall.
_LEAST_LENGTH = 2.0**-400


class Parcel(NamedTuple):
    """The rows that one block sends to one group."""

    rows: Array
    ids: Array
    cells: Array


class Walls(NamedTuple):
    """No row of a group's `cells[i]` lies more than `extents[i, j]` towards centre j."""

    cells: Array
    extents: Floats


def deal_rows(rows: Array, layout: Layout, *, first_row: int) -> list[Parcel]:
    """Split a block into a parcel for each group."""
    ids = np.arange(first_row, first_row + len(rows), dtype=np.int32)
    cells, groups = layout.assign(rows, ids)
    parts = split_by(groups, round(layout.edges[-1]))
    return [Parcel(rows[part], ids[part], cells[part]) for part in parts]


def split_by(labels: Array, n_labels: int) -> list[Array]:
    """Give the positions, in order, that have each label."""
    ends = np.cumsum(np.bincount(labels, minlength=n_labels))
    return np.split(np.argsort(labels, kind="stable"), ends[:-1])


class Group:
    """Rows in the order of the whole data, so that a search breaks ties as it would there.

    Attributes:
        ids: Their numbers in the whole data.
        index: Their search, which stays built on its worker; None if there are no rows.
    """

    def __init__(self, parcels: Sequence[Parcel], layout: Layout) -> None:
        self.rows, self.ids, cells = map(np.concatenate, zip(*parcels, strict=True))
        self.index = None
        if len(self.rows):
            self.index = NeighborIndex(self.rows, method="exact", n_jobs=1, copy=False)
        self._scale, self._centres = layout.scale, layout.centres[:, : self.rows.shape[1]]
        self._members, self._starts = _kmeans.group(np.arange(len(cells), dtype=np.int32), cells)
        self._cells = cells[self._members[self._starts[:-1]]]

    def __sizeof__(self) -> int:
        # Dask goes by this when it frees memory. The index holds the rows again, in float32.
        return int(self.rows.nbytes + 5 * self.rows.size + 16 * len(self.rows))

    def walls(self) -> Walls:
        """Measure how far each of its cells reaches towards every other cell."""
        extents = np.full((len(self._cells), len(self._centres)), -np.inf)
        with serial_blas():
            for at, cell in enumerate(self._cells):
                directions, _ = self._directions(cell, self._centres)
                for _, offsets in self._offsets(at, len(directions)):
                    np.maximum(extents[at], (directions @ offsets.T).max(axis=1), out=extents[at])
        return Walls(self._cells, extents)

    def near(self, walls: Walls, radii: Floats) -> Array:
        """Give the positions of the rows that may lie within their radius of another group's."""
        reached = np.zeros(len(self.rows), bool)
        radii = radii * (self._scale * (1 + _ROUNDING))
        with serial_blas():
            for at, cell in enumerate(self._cells):
                directions, lengths = self._directions(cell, self._centres[walls.cells])
                barriers = (1 - _ROUNDING) * lengths - walls.extents[:, cell]
                for members, offsets in self._offsets(at, len(directions)):
                    gaps = (barriers[:, None] - directions @ offsets.T).min(axis=0, initial=np.inf)
                    slack = _ROUNDING * np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
                    reached[members] = gaps - slack <= radii[members]
        return np.flatnonzero(reached)

    def _directions(self, cell: int, centres: Floats) -> tuple[Floats, Floats]:
        """Give unit vectors from a cell's centre towards others, and their distances."""
        lines = centres - self._centres[cell]
        lengths = np.linalg.norm(lines, axis=1)
        lengths[lengths < _LEAST_LENGTH] = 0
        return lines / np.where(lengths > 0, lengths, np.inf)[:, None], lengths

    def _offsets(self, at: int, n_directions: int) -> Iterator[tuple[Array, Floats]]:
        """Go through a cell's rows, giving their positions and their offsets from its centre."""
        members = self._members[self._starts[at] : self._starts[at + 1]]
        step = max(64, _ENTRIES_AT_ONCE // max(n_directions, self.rows.shape[1]))
        for start in range(0, len(members), step):
            part = members[start : start + step]
            offsets = np.multiply(self.rows[part], self._scale, dtype=np.float64)
            offsets -= self._centres[self._cells[at]]
            yield part, offsets
