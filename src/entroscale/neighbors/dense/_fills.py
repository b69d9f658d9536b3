"""Fill values such as 9.97e36, beside which all other differences vanish in float32.

Each is replaced by a modest code. That changes no distance between rows that hold the same fill
values in the same places, and such rows are nearer to each other than to any other.
"""

import math
from typing import NamedTuple

import numpy as np

from entroscale._core.typing import Array, Floats

_SAMPLE_ROWS = 64
_MOST_LEVELS = 256


class Fills(NamedTuple):
    levels: Floats
    """The fill values, in order. The code of the i-th is (i + 1) · step."""
    step: float

    @property
    def reach(self) -> float:
        """The distance below which coded rows have their true neighbours."""
        gaps = np.diff(self.levels).min(initial=np.inf), abs(self.levels).min() - self.step / 2
        return float(min(self.step / 2, *gaps))

    def encode(self, rows: Array, dtype: np.dtype[np.floating]) -> tuple[Array, Array]:
        """Give the rows coded, and say which hold a large value that has no code."""
        large = np.nonzero(np.abs(rows) > np.float64(self.step / 2))
        places = np.searchsorted(self.levels[:-1], rows[large])
        coded, is_strange = rows.astype(dtype), np.zeros(len(rows), bool)
        coded[large] = (places + 1) * self.step
        is_strange[large[0][self.levels[places] != rows[large]]] = True
        return coded, is_strange


def find_fills(rows: Array, largest: float) -> Fills | None:
    """Find a few values that dwarf the rest, given about the largest magnitude in `rows`."""
    sample = np.abs(rows[:: max(1, len(rows) // _SAMPLE_ROWS)], dtype=np.float64)
    small = sample[(sample > 0) & (sample < largest * 2.0**-64)]
    if 10 * len(small) <= np.count_nonzero(sample):
        return None
    sizes = np.abs(rows)
    is_fill = sizes > np.median(small) * 2.0**32
    levels = np.unique(rows[is_fill]).astype(np.float64)
    diameter = 2 * float(sizes.max(where=~is_fill, initial=0)) * math.sqrt(rows.shape[1])
    fills = Fills(levels, 2.0 ** (math.frexp(diameter)[1] + 8))
    return fills if 0 < len(levels) <= _MOST_LEVELS and fills.reach > diameter else None
