"""Positions on the map and the forces on them, in float32, padded with zeros to whole vectors."""

from typing import NamedTuple, Self

import numpy as np

from entroscale._core.arrays import padded_zeros
from entroscale._core.typing import Array, Floats

MOST_NARROW_DIMS = 8


class MapPoints(NamedTuple):
    """Points, laid out for the compiled loops.

    Attributes:
        planes: One row for each coordinate. A map of one dimension has a second row of zeros.
        pairs: Each point's first two coordinates in 64 bits, so that one load fetches both.
        rows: The points again, one a row, if they have over `MOST_NARROW_DIMS` coordinates. A
            neighbour is then a few cache lines, and not one in each plane.
        axes: The planes' numbers. A tuple's length is part of its type, so loops over it unroll.
    """

    planes: Array
    pairs: Array
    rows: Array
    n: int
    n_dims: int
    axes: tuple[int, ...]

    @classmethod
    def at(cls, positions: Array) -> Self:
        n, n_dims = positions.shape
        planes = padded_zeros(max(2, n_dims), n)
        planes[:n_dims, :n] = positions.T
        pairs = np.ascontiguousarray(planes[:2].T).view(np.int64).ravel()
        width = n_dims if n_dims > MOST_NARROW_DIMS else 0
        rows = padded_zeros(planes.shape[1], width)
        rows[:n, :width] = positions[:, :width]
        return cls(planes, pairs, rows, n, n_dims, tuple(range(len(planes))))

    def positions(self) -> Floats:
        """Give the points as rows."""
        return self.planes[: self.n_dims, : self.n].T.astype(np.float64, order="C")


class Forces(NamedTuple):
    """The pull and the push on each point, as planes, and its density: the kernel's sum there."""

    pull: Array
    push: Array
    density: Array

    @classmethod
    def on(cls, points: MapPoints) -> Self:
        shape = points.planes.shape
        return cls(padded_zeros(*shape), padded_zeros(*shape), padded_zeros(1, points.n)[0])
