"""A group of nearby rows, and the walls that tell which other rows need to ask it anything.

Along the line between two cells' centres, the rows of each reach only so far. The gap that is
left between a query and the other cell's reach is a lower bound on its distance to that cell.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from entroscale._core.arrays import padded_zeros, read_only
from entroscale._core.blas import serial_blas
from entroscale._core.compile import as_intp, strict_kernel
from entroscale._core.typing import Array, Floats
from entroscale.distributed._layout import Layout
from entroscale.neighbors import NeighborIndex, _kmeans, centre_row

_ENTRIES_AT_ONCE = 1 << 15
# More than float32 can lose to underflow in one projection.
_TINY = 2.0**-100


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
        self._scale, self._centres = layout.scale, layout.centres
        # Float32 misses a projection by less than this times the length of what is projected.
        self._rounding = (self.rows.shape[1] + 8) * 2.0**-23
        self._members, self._starts = _kmeans.group(np.arange(len(cells), dtype=np.int32), cells)
        self._cells = cells[self._members[self._starts[:-1]]]

    def __sizeof__(self) -> int:
        # Dask goes by this when it frees memory. The index holds the rows again, in float32.
        return int(self.rows.nbytes + 5 * self.rows.size + 16 * len(self.rows))

    def walls(self) -> Walls:
        """Measure how far each of its cells reaches towards every other cell."""
        extents = np.full((len(self._cells), len(self._centres)), -np.inf)
        with serial_blas():
            for at, extent in enumerate(extents):
                directions, _ = self._directions(at, self._centres)
                for _, projections, errors in self._project(at, directions):
                    np.maximum(extent, projections.max(axis=1) + errors.max(), out=extent)
        return Walls(self._cells, extents)

    def near(self, walls: Walls, radii: Floats) -> Array:
        """Give the positions of the rows that may lie within their radius of another group's."""
        reached = np.zeros(len(self.rows), bool)
        with serial_blas():
            for at, cell in enumerate(self._cells):
                directions, lengths = self._directions(at, self._centres[walls.cells])
                barriers = (1 - self._rounding) * lengths - walls.extents[:, cell]
                for members, projections, errors in self._project(at, directions):
                    gaps = (barriers[:, None] - projections).min(axis=0, initial=np.inf) - errors
                    reached[members] = gaps <= radii[members] * (self._scale * (1 + self._rounding))
        return np.flatnonzero(reached)

    def _directions(self, at: int, centres: Floats) -> tuple[Array, Floats]:
        """Give unit vectors from one of its cells towards other centres, and their distances."""
        lines = centres - self._centres[self._cells[at]]
        lengths = np.linalg.norm(lines, axis=1)
        lengths[lengths < _TINY] = 0  # Such a centre has no direction, and so no wall.
        lines /= np.where(lengths > 0, lengths, np.inf)[:, None]
        return lines.astype(np.float32), lengths

    def _project(self, at: int, directions: Array) -> Iterator[tuple[Array, Array, Floats]]:
        """Go through a cell's rows: their positions, their projections, and those ones' errors."""
        members = self._members[self._starts[at] : self._starts[at + 1]]
        rows, centre = read_only(self.rows), np.array(self._centres[self._cells[at]])
        offsets = padded_zeros(max(64, _ENTRIES_AT_ONCE // max(directions.shape)), len(centre))
        for start in range(0, len(members), len(offsets)):
            part = np.array(members[start : start + len(offsets)])
            lengths = np.empty(len(part))
            _centre(rows, part, self._scale, centre, offsets, lengths)
            yield part, directions @ offsets[: len(part)].T, self._rounding * lengths + _TINY


@strict_kernel
def _centre(
    rows: Array, members: Array, scale: float, centre: Floats, offsets: Array, lengths: Floats
) -> None:
    for at in range(len(members)):
        lengths[at] = np.sqrt(centre_row(rows, as_intp(members[at]), scale, centre, offsets[at]))
