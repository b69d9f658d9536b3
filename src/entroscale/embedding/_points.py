"""Positions on the map, laid out for the kernels."""

import numpy as np

from entroscale._simd import LANES
from entroscale._typing import Array, Floats


def aligned_zeros(n_rows: int, width: int) -> Array:
    """Give float32 rows, widened to whole vectors, none of which straddles two cache lines."""
    width = -(-width // LANES) * LANES
    memory = np.zeros(n_rows * width + LANES, np.float32)
    skip = -(memory.ctypes.data // memory.itemsize) % LANES
    return memory[skip : skip + n_rows * width].reshape(n_rows, width)


class Points:
    """Float32 positions, padded with zeros to whole vectors.

    Attributes:
        planes: One row for each coordinate. A map of one dimension has a second row of zeros.
        pairs: Each point's first two coordinates in 64 bits, so that one load fetches both.
    """

    def __init__(self, positions: Array) -> None:
        self.n: int = positions.shape[0]
        self.n_dims: int = positions.shape[1]
        self.planes = aligned_zeros(max(2, self.n_dims), self.n)
        self.planes[: self.n_dims, : self.n] = positions.T
        self.pairs = np.ascontiguousarray(self.planes[:2].T).view(np.int64).ravel()

    def positions(self) -> Floats:
        """Give the points as rows."""
        return self.planes[: self.n_dims, : self.n].T.astype(np.float64, order="C")
