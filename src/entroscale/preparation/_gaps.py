"""Gaps, filled with their expected values given the rest of their row.

The model is probabilistic PCA of the standardized columns (Tipping and Bishop, 1999), which is a
full Gaussian for a narrow table. Its precision matrix is proportional to I − VVᵀ. With a row z
zeroed at its gaps M, their expected values are (I − V_M V_Mᵀ)⁻¹ V_M Vᵀz.
"""

from typing import NamedTuple, Self

import numpy as np

from entroscale._core.blas import serial_blas
from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array
from entroscale.preparation._moments import Moments, block_rows, sample_of

_MOST_FACTORS = 32
_ROUNDS = 4
_RIDGE = 0.01


class Filling(NamedTuple):
    """The columns' means and deviations, and the matrix V, with a row for each column."""

    mean: Array
    deviation: Array
    factors: Array

    @classmethod
    def fit(cls, rows: Array, has_gaps: bool, n_jobs: int | None) -> Self:
        """Fit the model to a sample, whose own gaps are filled in turn by each better model."""
        sample = sample_of(rows)
        # A column that is mostly gaps may have no value in the sample.
        moments = Moments.of(rows if has_gaps else sample, n_jobs)
        standard = (sample - moments.mean) / moments.divisor
        standard[is_gap := np.isnan(standard)] = 0
        with serial_blas():
            factors = _factors(standard)
            for _ in range(_ROUNDS if is_gap.any() else 0):
                standard[is_gap] = 0
                _expect(standard, is_gap, factors)
                factors = _factors(standard)
        return cls(*moments, factors)

    def fill(self, rows: Array, n_jobs: int | None) -> None:
        """Fill the gaps in place."""
        divisor = np.where(self.deviation >= np.finfo(float).tiny, self.deviation, 1)

        def fill(start: int, stop: int) -> None:
            chosen = start + np.flatnonzero(np.isnan(rows[start:stop]).any(axis=1))
            block = rows[chosen]
            standard = (block - self.mean) / divisor
            standard[is_gap := np.isnan(block)] = 0
            _expect(standard, is_gap, self.factors)
            rows[chosen] = np.where(is_gap, self.mean + standard * self.deviation, block)

        with serial_blas():
            map_blocks(fill, len(rows), block_rows(rows), n_jobs)


def _factors(standard: Array) -> Array:
    """Find the leading axes by subspace iteration, which is exact if it keeps them all."""
    n_rows, n_columns = standard.shape
    rank = min(n_columns, _MOST_FACTORS)
    basis = np.random.default_rng(0).normal(size=(n_columns, rank))
    for _ in range(2):
        basis = np.linalg.qr(standard.T @ (standard @ basis))[0]
    scores = standard @ basis
    variances, turn = np.linalg.eigh(scores.T @ scores / n_rows)
    rest = (np.vdot(standard, standard) / n_rows - variances.sum()) / max(1, n_columns - rank)
    ridge = _RIDGE + rank / n_rows  # Few rows show correlations that are not there.
    weights = 1 - (max(rest, 0) + ridge) / (variances.clip(0) + ridge)
    return np.asarray(basis @ turn * np.sqrt(weights.clip(0)))


def _expect(standard: Array, is_gap: Array, factors: Array) -> None:
    """Replace the zeros at the gaps. Rows with equally many gaps are solved together."""
    counts, rank = np.count_nonzero(is_gap, axis=1), factors.shape[1]
    for count in np.unique(counts[counts > 0]).tolist():
        chosen = np.flatnonzero(counts == count)
        places = np.nonzero(is_gap[chosen])[1].reshape(-1, count)
        scores, own = (standard[chosen] @ factors)[..., None], factors[places]
        if count <= rank:
            values = np.linalg.solve(np.eye(count) - own @ own.mT, own @ scores)
        else:  # The same product, through the smaller system.
            values = own @ np.linalg.solve(np.eye(rank) - own.mT @ own, scores)
        standard[chosen[:, None], places] = values[..., 0]
