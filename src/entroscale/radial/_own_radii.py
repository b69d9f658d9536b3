"""The map from the data's own radii to the Gaussian radii of the same rank."""

import math
from typing import Self

import numpy as np
from scipy import special

from entroscale._core.state import State, stored_array
from entroscale._core.typing import Floats


class OwnRadii:
    """A rising broken line from log r² to log r′², which has an exact inverse and Jacobian.

    Below its first knot the gain is constant. Beyond its last, the last piece goes on.
    """

    def __init__(self, before: Floats, after: Floats) -> None:
        self._before, self._after = before, after
        slopes = np.diff(after) / np.diff(before)
        self._slopes = np.concatenate([[1.0], slopes, slopes[-1:] if len(slopes) else [1.0]])

    @classmethod
    def fit(cls, log_radii: Floats, dim: int) -> Self:
        """Put knots at quantiles that are evenly spaced as normal scores, to follow the tails."""
        n = len(log_radii)
        reach = -special.ndtri(min(4 / n, 0.25))
        levels = special.ndtr(np.linspace(-reach, reach, math.ceil(math.sqrt(n)) + 1))
        before = np.quantile(log_radii, levels)
        after = np.log(2 * special.gammaincinv(dim / 2, levels))
        is_new = np.diff(before, prepend=-np.inf) > 1e-6
        return cls(before[is_new], after[is_new])

    def log_gains(self, log_radii: Floats) -> tuple[Floats, Floats]:
        """Give log(r′/r) and the line's slope, at each log r²."""
        return _follow(log_radii, self._before, self._after, self._slopes)

    def inverse_log_gains(self, log_radii: Floats) -> Floats:
        """Give log(r/r′) at each log r′²."""
        return _follow(log_radii, self._after, self._before, 1 / self._slopes)[0]

    def to_state(self) -> State:
        return {"before": self._before, "after": self._after}

    @classmethod
    def from_state(cls, state: State) -> Self:
        before = stored_array(state, "before", "f", (None,))
        after = stored_array(state, "after", "f", before.shape)
        if not len(before) or (np.diff([before, after]) <= 0).any():
            raise ValueError("its radii do not rise")
        return cls(before, after)


def _follow(u: Floats, before: Floats, after: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    pieces = np.searchsorted(before, u)
    knots, slopes = np.maximum(pieces - 1, 0), slopes[pieces]
    return (after[knots] + slopes * (u - before[knots]) - u) / 2, slopes
