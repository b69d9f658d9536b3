"""Shrinkage of the shape's correlations, for rows that are few beside their columns.

Each of a few rows stretches the shape toward itself, so all of them seem equally far out, and the
tails seem Gaussian. So a row is measured under the shape that the other rows give, which is one
rank away from the whole.
"""

import numpy as np
from scipy.special import expit, logit

from entroscale._core.typing import Floats
from entroscale.radial._observations import Observations
from entroscale.radial._shape import inverse_factor

LEAST_SHRINKAGE = 1e-4
_MOST_SHRINKAGE = 0.999
_CHOSEN_AT_STEPS = (1, 4)  # After that it stays, so that the fit can converge.


class Shrinkage:
    """A share of each correlation that is given up.

    Args:
        share: That share, or None to choose the one under which left-out rows are likeliest.
            A chosen share is often large, so the correlations then go toward their mean and not
            toward 0, which would understate the spread of any sum of the columns.
        least: The least that may be chosen.
    """

    def __init__(self, share: float | None, least: float = LEAST_SHRINKAGE) -> None:
        self.share, self._is_free, self._least = share or 0.5, share is None, least
        self._pulls: Floats | float = 0.0
        self._n_steps, self._widening, self._trust = 0, 1.0, 0.0

    def applied(self, shape: Floats) -> Floats:
        """Give the shape with its correlations shrunk."""
        shrunk, d = (1 - self.share) * shape, len(shape)
        if self._trust and shape.diagonal().min() > 0:
            scales = np.sqrt(shape.diagonal())
            mean = (float((1 / scales) @ shape @ (1 / scales)) - d) / (d * (d - 1))
            shrunk += (self.share * self._trust * max(mean, 0.0)) * np.outer(scales, scales)
        np.fill_diagonal(shrunk, shape.diagonal())
        return shrunk

    def update(self, observed: Observations, loc: Floats, shape: Floats, pulls: Floats) -> Floats:
        """Shrink a shape, and note how much each row weighs in it."""
        self._pulls = np.minimum(pulls / pulls.sum(), 0.999)
        self._n_steps += 1
        concentration = float(np.square(self._pulls).sum())
        if self._is_free:  # The mean is itself uncertain, and at 1 it would be a collapse.
            self._trust = 1 - concentration if len(shape) > 2 else 0.0
        if not observed.gaps:  # Bessel's correction keeps one heavy row from drawing the shape in.
            self._widening = 1 / (1 - concentration)
            shape = shape * self._widening
        if self._is_free and self._n_steps in _CHOSEN_AT_STEPS:
            self._choose(observed, loc, shape)
        return self.applied(shape)

    def _choose(self, observed: Observations, loc: Floats, shape: Floats) -> None:
        from scipy.optimize import minimize_scalar

        def cost(log_odds: float) -> float:
            """Give the surprise at the rows' directions, on which df has no bearing."""
            self.share = float(expit(log_odds))
            factor, whitener = inverse_factor(self.applied(shape))
            radii, log_dets = observed.measure(loc, whitener)
            costs = observed.dims * np.log(self.left_out(radii) + 1e-300)
            costs += log_dets + np.log(self._volumes(radii))
            return float(
                np.average(costs, weights=observed.weights) + 2 * np.log(factor.diagonal()).sum()
            )

        bounds = logit([self._least, _MOST_SHRINKAGE])
        self.share = float(expit(minimize_scalar(cost, bounds=bounds, options={"xatol": 0.05}).x))

    def left_out(self, radii: Floats) -> Floats:
        """Give the squared radius that each row would have, had it been left out."""
        return radii / ((1 - self._pulls) * self._volumes(radii))

    def _volumes(self, radii: Floats) -> Floats:
        """Give the share of the shape's determinant that is left without each row."""
        leverages = (1 - self.share) * self._widening * self._pulls / (1 - self._pulls)
        return np.maximum(1 - leverages * radii, 1e-12)
