"""Where a sample of distances begins to thin out, and how far beyond that another one lies."""

import sys
from typing import NamedTuple, Self

import numpy as np

from entroscale._core.typing import Floats

# Up to a fifth of the sample can be wild and leave the tail where it is.
_START_QUANTILE = 0.8
# Distances that are nearly all alike, as on a lattice, must not make a small excess look large.
_LEAST_RELATIVE_STEP = 0.02
# The quantiles of a sample of this size are so unsure that its step is doubled.
_FEW = 40


class Tail(NamedTuple):
    """The upper tail starts at `start`, and `step` is its unit of length."""

    start: float
    step: float

    @classmethod
    def of(cls, sample: Floats) -> Self:
        """Measure a sample's tail. If infinite distances are usual, no finite one is in it."""
        middle, start = np.quantile(sample, [0.5, _START_QUANTILE], method="lower").tolist()
        step = max(_LEAST_RELATIVE_STEP * start, start - middle if middle < start else 0)
        return cls(start, step * (1 + _FEW / len(sample)))

    def at(self, n_steps: float) -> float:
        """Give the distance that is so many steps past the start, or the largest finite one."""
        return min(self.start + n_steps * self.step, sys.float_info.max)

    def excess(self, distances: Floats) -> Floats:
        """Count the steps by which each distance is past the start."""
        steps = np.where(np.isinf(distances), np.inf, 0)
        with np.errstate(all="ignore"):
            return np.divide(
                distances - self.start, self.step, out=steps, where=distances > self.start
            )
