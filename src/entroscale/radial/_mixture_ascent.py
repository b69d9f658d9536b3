"""Expectation–maximization for a mixture, in which each component takes the single fit's steps."""

import math
from typing import NamedTuple, Self

import numpy as np

from entroscale._core.typing import Array, Floats
from entroscale.radial._ascent import Ascent
from entroscale.radial._observations import Observations
from entroscale.radial._products import over_blocks, weighted_moments
from entroscale.radial._special import t_log_falloff, t_log_peaks
from entroscale.radial._tails import CollapseError, fit_free

FIRST_DF = 4.0
_ROUGH_STEP = 0.1  # The rows' shares move at each step, so df need not be exact until the end.
_NEGLIGIBLE = 1e-9  # A share of a row below this is not worth a pass over that row.


class Prior(NamedTuple):
    """What keeps a shape from collapsing: d more rows of some `variances`, and the `least` ones."""

    variances: Floats
    least: Floats

    def applied(self, shape: Floats, n_rows: float) -> Floats:
        share = len(shape) / (n_rows + len(shape))
        variances = (1 - share) * shape.diagonal() + share * self.variances
        blended = (1 - share) * shape
        np.fill_diagonal(blended, np.maximum(variances, self.least))
        return blended


class MixtureAscent:
    """The components of a mixture, on their way up the likelihood.

    Attributes:
        likelihood: The mean log density of the rows before the last step.
        gain: How much higher that was than the one before.
    """

    def __init__(self, parts: list[Ascent], df: float, prior: Prior | None) -> None:
        self.parts, self.prior = parts, prior
        self.weights, self.dfs = np.full(len(parts), 1 / len(parts)), [df] * len(parts)
        self.restart()

    def restart(self) -> None:
        """Forget the likelihood and the steps so far, before going on with other rows."""
        self.likelihood, self.gain, self.n_iterations = -math.inf, math.inf, 0

    @classmethod
    def of_partition(
        cls, rows: Array, labels: Array, n_parts: int, df: float, steps: Floats, has_prior: bool
    ) -> Self:
        """Start each component at the median of its part, with the shape that the parts share.

        `steps` are those of the columns' grids.
        """
        members = [rows[labels == k] for k in range(n_parts)]
        centres = np.array([np.median(each if len(each) else rows, axis=0) for each in members])
        centres, d = centres.astype(np.float64), rows.shape[1]
        offsets, least = rows - centres[labels], 1e-3 * abs(rows - centres[0]).mean(axis=0)
        radii = np.square(offsets / np.maximum(abs(offsets).mean(axis=0), least)).sum(axis=1)
        _, shape = weighted_moments(offsets, np.zeros(d), radii, np.median(radii) or 1.0, 1)
        prior = Prior(np.maximum(shape.diagonal(), least**2), steps**2 / 12)
        shape = prior.applied(shape, 0 if has_prior else 9 * d)
        parts = [Ascent(centre, shape) for centre in centres]
        for part in [] if has_prior else parts:
            part.guard_grid(steps)
        return cls(parts, df, prior if has_prior else None)

    def posterior(self, observed: Observations) -> tuple[Floats, Floats]:
        """Give each component's share of each row, and each row's log density."""
        return self._expect(observed)[1:]

    def _expect(self, observed: Observations) -> tuple[list[Floats], Floats, Floats]:
        """Give the rows' radii in each component, and then the `posterior`."""
        measured = [observed.measure(part.loc, part.whitener) for part in self.parts]
        n = len(observed.rows)
        peaks = [
            np.broadcast_to(t_log_peaks(df, observed.dims) - (log_dets + part.log_det) / 2, n)
            for df, part, (_, log_dets) in zip(self.dfs, self.parts, measured, strict=True)
        ]
        radii, shares = [radii for radii, _ in measured], np.empty((len(self.parts), n))

        def work(block: slice) -> Floats:
            dims = observed.gaps.dims[block] if observed.gaps else observed.dims
            for k, df in enumerate(self.dfs):
                np.add(t_log_falloff(radii[k][block], df, dims), peaks[k][block], shares[k, block])
            return normalize(shares[:, block], self.weights)

        return radii, shares, np.concatenate(over_blocks(work, observed.rows, observed.n_jobs))

    def step(self, observed: Observations, is_df_free: bool) -> None:
        """Give each component one step, on its shares of the rows.

        Raises:
            CollapseError: A component has too few rows for a shape, or has shrunk onto a plane.
        """
        radii, shares, densities = self._expect(observed)
        likelihood, d = float(densities.mean()), observed.rows.shape[1]
        self.gain, self.likelihood = likelihood - self.likelihood, likelihood
        counts = shares.sum(axis=1)
        if self.prior is None and counts.min() < d + 1:
            raise CollapseError
        self.weights = (counts + _NEGLIGIBLE) / (counts + _NEGLIGIBLE).sum()
        for k in np.flatnonzero(shares.max(axis=1) > _NEGLIGIBLE):
            part, scale = self.parts[k], 1.0
            own = observed.with_weights(shares[k] * (shares[k] > _NEGLIGIBLE))
            if is_df_free:
                self.dfs[k], scale = fit_free(own.nodes(radii[k]), self.dfs[k], _ROUGH_STEP)
            completion = own.complete(part.loc, part.whitener)
            shift, shape = own.moments(part.loc, completion, radii[k], self.dfs[k], scale)
            if self.prior is not None:
                shape = self.prior.applied(shape, counts[k])
            part.step(shift, shape, scale)
        self.n_iterations += 1


def normalize(log_densities: Floats, weights: Floats) -> Floats:
    """Turn components' log densities, one column to a row, into shares. Give the mixture's."""
    log_densities += np.log(weights)[:, None]
    highest = log_densities.max(axis=0)
    log_densities -= highest
    np.exp(np.maximum(log_densities, -700, out=log_densities), out=log_densities)
    totals = log_densities.sum(axis=0)
    log_densities /= totals
    return np.asarray(highest + np.log(totals))
