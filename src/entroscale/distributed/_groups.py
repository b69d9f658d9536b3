"""A group of nearby rows, and the separating planes that tell which other rows must search it.

Along the line between two cells' centres, the rows of each reach only so far. The gap that is
left between a query and the other cell's reach is a lower bound on its distance to that cell.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from entroscale._core.arrays import padded_zeros
from entroscale._core.blas import serial_blas
from entroscale._core.typing import Array, Floats
from entroscale.distributed._partition import Partition
from entroscale.neighbors import NeighborIndex

_ENTRIES_AT_ONCE = 1 << 15
# More than float32 can lose to underflow in one projection.
_TINY = 2.0**-100


class Shard(NamedTuple):
    """The rows that one block sends to one group."""

    rows: Array
    ids: Array
    cells: Array


class Planes(NamedTuple):
    """No row of a group's `cells[i]` lies more than `extents[i, j]` towards centre j."""

    cells: Array
    extents: Floats


def split_block(rows: Array, partition: Partition, *, first_row: int) -> list[Shard]:
    """Split a block into a shard for each group."""
    ids = np.arange(first_row, first_row + len(rows), dtype=np.int32)
    cells, groups = partition.assign(rows, ids)
    parts = split_by(groups, round(partition.edges[-1]))
    return [Shard(rows[part], ids[part], cells[part]) for part in parts]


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

    def __init__(self, shards: Sequence[Shard], partition: Partition) -> None:
        self.rows, self.ids, cells = map(np.concatenate, zip(*shards, strict=True))
        self.index = None
        if len(self.rows):
            self.index = NeighborIndex(self.rows, method="exact", n_jobs=1, copy=False)
        self._quantizer = partition.cells
        self._scale, self._centres, _ = partition.cells
        # Float32 misses a projection by less than this times the length of what is projected.
        self._rounding = (self.rows.shape[1] + 8) * 2.0**-23
        members = split_by(cells.astype(np.uint16), len(self._centres))
        self._cells = np.flatnonzero([len(each) for each in members])
        self._members = [members[cell].astype(np.int32) for cell in self._cells]

    def __sizeof__(self) -> int:
        # Dask goes by this when it frees memory. The index holds the rows again, in float32.
        return int(self.rows.nbytes + 5 * self.rows.size + 16 * len(self.rows))

    def planes(self) -> Planes:
        """Measure how far each of its cells reaches towards every other cell."""
        extents = np.full((len(self._cells), len(self._centres)), -np.inf)
        with serial_blas():
            for at, extent in enumerate(extents):
                directions, _ = self._directions(at, self._centres)
                for _, projections, errors in self._project(at, directions):
                    np.maximum(extent, projections.max(axis=1) + errors.max(), out=extent)
        return Planes(self._cells, extents)

    def near(self, planes: Planes, radii: Floats) -> Array:
        """Give the positions of the rows that may lie within their radius of another group's."""
        reached = np.zeros(len(self.rows), bool)
        with serial_blas():
            for at, cell in enumerate(self._cells):
                directions, lengths = self._directions(at, self._centres[planes.cells])
                barriers = (1 - self._rounding) * lengths - planes.extents[:, cell]
                for members, projections, errors in self._project(at, directions):
                    gaps = (barriers[:, None] - projections).min(axis=0, initial=np.inf) - errors
                    reached[members] = gaps <= radii[members] * (self._scale * (1 + self._rounding))
        return np.flatnonzero(reached)

    def _directions(self, at: int, centres: Floats) -> tuple[Array, Floats]:
        """Give unit vectors from one of its cells towards other centres, and their distances."""
        lines = centres - self._centres[self._cells[at]]
        lengths = np.linalg.norm(lines, axis=1)
        lengths[lengths < _TINY] = 0  # Such a centre has no direction, and so no plane.
        lines /= np.where(lengths > 0, lengths, np.inf)[:, None]
        return lines.astype(np.float32), lengths

    def _project(self, at: int, directions: Array) -> Iterator[tuple[Array, Array, Floats]]:
        """Go through a cell's rows: their positions, their projections, and those ones' errors."""
        members, width = self._members[at], directions.shape[1]
        offsets = padded_zeros(max(64, _ENTRIES_AT_ONCE // max(directions.shape)), width)
        for start in range(0, len(members), len(offsets)):
            part = members[start : start + len(offsets)]
            lengths = self._quantizer.offsets(self.rows, part, self._cells[at], offsets)
            yield part, directions @ offsets[: len(part)].T, self._rounding * lengths + _TINY
