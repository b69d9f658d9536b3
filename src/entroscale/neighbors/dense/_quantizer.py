"""Coarse cells for work that is split outside one index, such as over a cluster."""

from typing import NamedTuple

import numpy as np

from entroscale._core.arrays import read_only
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats
from entroscale.neighbors._scale import power_of_two_scale
from entroscale.neighbors.dense import _kmeans


class Quantizer(NamedTuple):
    """The k-means centres of a sample of rows. It works on one thread."""

    scale: float
    """The power of two by which the rows are multiplied."""
    centres: Floats
    sizes: Array
    """How many rows of the sample each cell has."""

    @classmethod
    def fit(cls, sample: Array, extremes: Floats, n_cells: int) -> "Quantizer":
        """Find at most `n_cells` centres, in units that hold the whole data's `extremes`."""
        rows, scale, workers = read_only(sample), power_of_two_scale(extremes, "x"), Workers(1)
        every = np.arange(len(rows), dtype=np.int32)
        members, starts = _kmeans.cluster(rows, every, scale, n_cells, workers)
        return cls(scale, _kmeans.means(rows, members, starts, scale, workers), np.diff(starts))

    def assign(self, rows: Array) -> Array:
        """Give each row's cell."""
        centres, every = _kmeans.Centres(self.centres, rows.shape[1]), np.arange(len(rows))
        return centres.nearest(read_only(rows), every.astype(np.int32), self.scale, Workers(1))

    def offsets(self, rows: Array, ids: Array, cell: int, out: Array) -> Floats:
        """Write the scaled offsets of `rows[ids]` from a centre, and give their lengths."""
        squares, centre, ids = np.empty(len(ids)), self.centres[cell].copy(), ids.astype(np.int32)
        _kmeans.centre_rows(read_only(rows), self.scale, centre, out, ids, squares)
        return np.sqrt(squares)
