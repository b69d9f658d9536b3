"""The laws of a t model that need `scipy.stats`, which is slow to import."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special, stats

from entroscale._core.typing import Array, Floats

_N_POINTS = 8192
_GAUSSIAN_DF = 1e9


class ConstantScale(stats.rv_discrete):  # type: ignore[misc]
    """All the mass at one value, as a Gaussian's hidden scale has."""

    def _pmf(self, k: Array) -> Floats:
        return np.where(k == 0, 1.0, 0.0)

    def _stats(self) -> tuple[float, float, float, float]:
        return 0.0, 0.0, math.nan, math.nan

    def rvs(self, *args: Any, **kwargs: Any) -> Any:
        return super(stats.rv_discrete, self).rvs(*args, **kwargs)  # It would round the constant.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        frozen = super().__call__(*args, **kwargs)
        frozen.pdf = frozen.logpdf = _refuse_density
        return frozen


def _refuse_density(*_: object) -> None:
    raise ValueError(
        "df is inf, so the model is a Gaussian and its hidden scale is constant, with no density: "
        "mean() gives that constant"
    )


def lower_orthant(limits: Floats, shape: Floats, df: float) -> float:
    """Give the probability that a t about 0 lies below all the limits. NaN is no limit.

    This is Genz and Bretz's integral: each column in turn is drawn below its limit, given those
    before it, and the chances of that are multiplied. SciPy's is wrong below df = 1, and for a
    singular shape.
    """
    scales = np.sqrt(shape.diagonal())
    if (limits[scales == 0] < 0).any() or (limits == -math.inf).any():
        return 0.0
    binding = np.flatnonzero((limits < math.inf) & (scales > 0))
    binding = binding[np.argsort(limits[binding] / scales[binding])]  # The tightest go first.
    limits, scales, d = limits[binding] / scales[binding], scales[binding], len(binding)
    if d < 2:
        return float(stats.t.cdf(limits, df).prod())
    left = shape[np.ix_(binding, binding)] / scales / scales[:, None]
    df, centres = min(df, _GAUSSIAN_DF), np.zeros((d, _N_POINTS))
    chances, alphas = np.ones(_N_POINTS), np.full(_N_POINTS, df)
    for j, uniforms in enumerate(_even_points(d)):
        if left[j, j] < 1e-12:  # The columns before it determine this one.
            chances *= centres[j] <= limits[j] + 1e-9
            continue
        loadings, spreads = left[j:, j] / math.sqrt(left[j, j]), np.sqrt(alphas / df)
        below = special.stdtr(df, (limits[j] - centres[j]) / (loadings[0] * spreads))
        chances *= below
        if j < d - 1:
            drawn = spreads * special.stdtrit(df, np.maximum(uniforms * below, 1e-100))
            centres[j:] += np.outer(loadings, drawn := drawn.clip(-1e140, 1e140))
            left[j:, j:] -= np.outer(loadings, loadings)
            df, alphas = df + 1, alphas + drawn**2
    return float(chances.mean())


@lru_cache(1)
def _even_points(d: int) -> Floats:
    return np.ascontiguousarray(stats.qmc.Sobol(d, rng=0).random(_N_POINTS).T)
