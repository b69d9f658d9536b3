"""Radial Gaussianization."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.state import State
from entroscale._core.typing import Floats
from entroscale.radial._checks import LARGEST, output_lengths
from entroscale.radial._radius_map import MOST_LOG, log_gains
from entroscale.radial._special import t_log_falloff, t_log_peak
from entroscale.radial._transformer import RadialTransformer

_TINY = float(np.finfo(np.float64).tiny)
_MOST_DF = 1e100  # Beyond it, only rows at 1e40 deviations could tell the t from a Gaussian.


class Gaussianization(RadialTransformer):
    """`RadialGaussianization` for plain arrays."""

    KIND = "RadialGaussianization"
    METHOD = "rg"

    def __init__(self, *, whiten: bool = True, n_jobs: int | None = -1) -> None:
        self.whiten = whiten
        self.n_jobs = n_jobs

    def _df(self) -> float:
        return math.inf if self.model_.df > _MOST_DF else float(self.model_.df)

    def _most_radius(self) -> float:
        return min(math.exp(MOST_LOG) * self._frame.variance, LARGEST)

    def _log_gains(self, radii: Floats) -> Floats:
        """Give log(r′/r), for squared radii in the model's own units."""
        if (df := self._df()) == math.inf:
            return np.zeros(len(radii))
        return log_gains(df, self._frame.rank)[0](np.log(radii + _TINY))

    def transform(self, X: ArrayLike) -> Floats:
        """Gaussianize the rows."""
        rows = self._rows(X)
        variance = self._frame.variance
        return self._scale(
            rows, lambda radii: np.exp(self._log_gains(radii / variance)) / math.sqrt(variance)
        )[0]

    def inverse_transform(self, Y: ArrayLike) -> Floats:
        """Give back the rows that were Gaussianized."""
        rows = self._rows(Y, "Y")
        scale = math.sqrt(self._frame.variance)
        log_radii = np.log(output_lengths(rows, self.n_jobs) + _TINY)
        inverse = None if (df := self._df()) == math.inf else log_gains(df, self._frame.rank)[1]
        if log_radii.max() > (end := inverse.end if inverse else MOST_LOG):
            row = np.argmax(log_radii > end)
            raise ValueError(f"row {row} of Y is so long that its inverse would overflow")
        if inverse is None:
            return self._unscale(rows, lambda part: np.array([scale]))
        return self._unscale(rows, lambda part: scale * np.exp(inverse(log_radii[part])))

    def _log_det(self, radii: Floats) -> Floats:
        # The map carries the t's density to the Gaussian's, so its Jacobian is their ratio.
        df, dim, variance = self._df(), self._frame.rank, self._frame.variance
        radii = radii / variance
        gaussian_radii = radii * np.exp(2 * self._log_gains(radii))
        peaks = t_log_peak(df, dim) - t_log_peak(math.inf, dim) - dim / 2 * math.log(variance)
        return np.asarray(t_log_falloff(radii, df, dim) + gaussian_radii / 2 + peaks)

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a transformer from what `load` read."""
        return cls(whiten=state.get("whiten", ""))._restore(state, needs_model=True)
