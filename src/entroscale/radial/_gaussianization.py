"""Radial Gaussianization."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.state import State
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import check_choice
from entroscale.radial._checks import LARGEST, output_lengths
from entroscale.radial._copies import smooth_sample
from entroscale.radial._own_radii import OwnRadii
from entroscale.radial._radius_map import MOST_LOG, log_gains
from entroscale.radial._special import t_log_falloff, t_log_peak
from entroscale.radial._transformer import RadialTransformer

_TINY = float(np.finfo(np.float64).tiny)
_MOST_DF = 1e100  # Beyond it, only rows at 1e40 deviations could tell the t from a Gaussian.


class Gaussianization(RadialTransformer):
    """`RadialGaussianization` for plain arrays."""

    KIND = "RadialGaussianization"
    METHOD = "rg"

    def __init__(
        self, *, radii: str = "model", whiten: bool = True, n_jobs: int | None = -1
    ) -> None:
        self.radii = radii
        self.whiten = whiten
        self.n_jobs = n_jobs

    def check_parameters(self) -> None:
        super().check_parameters()
        check_choice(self.radii, "radii", ("model", "data"))

    def _adopt(self, model: Any, dim: int, rows: Array | None) -> None:
        super()._adopt(model, dim, rows)
        self._own: OwnRadii | None = None
        if self.radii == "data" and rows is not None:
            white = self._standardized(smooth_sample(rows, 32_768))
            radii = np.einsum("ij,ij->i", white, white)
            self._own = OwnRadii.fit(np.log(radii + _TINY), self._frame.rank)

    def _df(self) -> float:
        return math.inf if self.model_.df > _MOST_DF else float(self.model_.df)

    def _most_radius(self) -> float:
        return min(math.exp(MOST_LOG) * self._frame.variance, LARGEST)

    def _log_gains(self, radii: Floats) -> Floats:
        """Give log(r′/r), for squared radii in the model's own units."""
        if self._own:
            return self._own.log_gains(np.log(radii + _TINY))[0]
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
        if self._own:
            gains = self._own.inverse_log_gains(log_radii)
            is_too_long = log_radii + 2 * gains > MOST_LOG
        elif (df := self._df()) == math.inf:
            gains, is_too_long = np.zeros(len(rows)), log_radii > MOST_LOG
        else:
            inverse = log_gains(df, self._frame.rank)[1]
            gains, is_too_long = inverse(log_radii), log_radii > inverse.end
        if is_too_long.any():
            row = np.argmax(is_too_long)
            raise ValueError(f"row {row} of Y is so long that its inverse would overflow")
        return self._unscale(rows, lambda part: scale * np.exp(gains[part]))

    def _log_det(self, radii: Floats) -> Floats:
        df, dim, variance = self._df(), self._frame.rank, self._frame.variance
        radii = radii / variance
        if self._own:
            gains, slopes = self._own.log_gains(np.log(radii + _TINY))
            return np.asarray(dim * (gains - math.log(variance) / 2) + np.log(slopes))
        # The map carries the t's density to the Gaussian's, so its Jacobian is their ratio.
        gaussian_radii = radii * np.exp(2 * self._log_gains(radii))
        peaks = t_log_peak(df, dim) - t_log_peak(math.inf, dim) - dim / 2 * math.log(variance)
        return np.asarray(t_log_falloff(radii, df, dim) + gaussian_radii / 2 + peaks)

    def to_state(self) -> State:
        """Give what `save` writes."""
        state = super().to_state() | {"radii": self.radii}
        return state | {"own_radii": self._own.to_state()} if self._own else state

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a transformer from what `load` read."""
        restored = cls(radii=state.get("radii", "model"), whiten=state.get("whiten", ""))
        restored._own = OwnRadii.from_state(state["own_radii"]) if "own_radii" in state else None
        return restored._restore(state, needs_model=True)
