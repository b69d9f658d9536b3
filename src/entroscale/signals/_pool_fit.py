"""The pool of one band, by the likelihood of a t whose squared scale is c + Σ wⱼ·eⱼ."""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from entroscale._core.typing import Floats

_LEAST_DF, _MOST_DF = 1.0, 1000.0
_TOLERANCE = 1e-4  # Of the mean log likelihood.
_QUIET = 0.02


class BandFit(NamedTuple):
    constant: float
    weights: Floats
    df: float


def fit_band(own: Floats, neighbors: Floats, parts: int) -> BandFit:
    """Climb by Fisher scoring, of which each step is a non-negative least-squares fit.

    Args:
        own: The energies of some responses, all above 0.
        neighbors: Those of their neighbours, with a row for each response.
        parts: The real numbers in a response: 2 if it is complex, or else 1.
    """
    n, size = neighbors.shape
    unit = float(np.median(own))
    own, features = own / unit, np.column_stack([np.ones(n), neighbors / unit])
    around = (features[:, 1:].sum(axis=1) + own) / (size + 1)
    # The quietest neighbourhoods show the noise of quantization, below which c has no meaning.
    floor = float(np.quantile(around, _QUIET)) / 4
    theta, df = np.append(0.0, np.full(size, 0.5 / max(size, 1))), 5.0

    def loss(scales: Floats, df: float) -> float:
        falloff = (df + parts) / 2 * np.log1p(parts / df * own / scales).mean()
        peak = math.lgamma((df + parts) / 2) - math.lgamma(df / 2) - parts / 2 * math.log(df)
        return float(falloff + parts / 2 * np.log(scales).mean() - peak)

    scales = floor + features @ theta
    last = loss(scales, df)
    for iteration in range(50):
        ratios = own / scales
        scores = (df + parts) * ratios / (df + parts * ratios) - 1
        targets = 1 - floor / scales + scores * (df + parts + 2) / df
        proposal = _nonnegative_fit(features / scales[:, None], targets)
        for _ in range(10):
            if (found := loss(new_scales := floor + features @ proposal, df)) < last:
                theta, scales = proposal, new_scales
                break
            proposal = (proposal + theta) / 2
        else:
            found = last
        if iteration:  # The starting scales would make the tails look far too heavy.
            best = optimize.minimize_scalar(
                lambda log_df, scales=scales: loss(scales, math.exp(log_df)),
                bounds=np.log([_LEAST_DF, _MOST_DF]),
                options={"xatol": 0.03},
            )
            df, found = (math.exp(best.x), best.fun) if best.fun < found else (df, found)
            if last - found < _TOLERANCE:
                break
        last = found
    return BandFit((floor + theta[0]) * unit, theta[1:], df)


def _nonnegative_fit(features: Floats, targets: Floats) -> Floats:
    """Solve by the normal equations, with a ridge for mirrored neighbours that are the same."""
    gram = features.T @ features
    norms = np.sqrt(gram.diagonal())
    norms[norms == 0] = 1
    factor = linalg.cholesky(gram / norms / norms[:, None] + 1e-8 * np.eye(len(gram)))
    right = linalg.solve_triangular(factor, targets @ features / norms, trans="T")
    return np.asarray(optimize.nnls(factor, right, maxiter=30 * len(gram))[0] / norms)
