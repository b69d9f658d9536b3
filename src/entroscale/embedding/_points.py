"""Positions on the map, laid out for the kernels."""

import numpy as np

from entroscale._core.arrays import padded_zeros
from entroscale._core.typing import Array, Floats


class Points:
    """Float32 positions, padded with zeros to whole vectors.

    Attributes:
        planes: One row for each coordinate. A map of one dimension has a second row of zeros.
        pairs: Each point's first two coordinates in 64 bits, so that one load fetches both.
    """

    def __init__(self, positions: Array) -> None:
        self.n: int = positions.shape[0]
        self.n_dims: int = positions.shape[1]
        self.planes = padded_zeros(max(2, self.n_dims), self.n)
        self.planes[: self.n_dims, : self.n] = positions.T
        self.pairs = np.ascontiguousarray(self.planes[:2].T).view(np.int64).ravel()

    def positions(self) -> Floats:
        """Give the points as rows."""
        return self.planes[: self.n_dims, : self.n].T.astype(np.float64, order="C")
