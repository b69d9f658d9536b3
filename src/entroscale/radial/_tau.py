"""The τ model: what divisive normalization makes of an isotropic t."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.state import State
from entroscale._core.typing import Floats
from entroscale._core.validation import as_count
from entroscale.radial._checks import as_dims, as_points, as_tail_weight, output_lengths
from entroscale.radial._products import Lengths
from entroscale.radial._sampling import Seed, draw
from entroscale.radial._special import digamma_gap, log_gamma_ratio, tau_multi_information


class Tau:
    """The distribution on the unit ball whose density is proportional to (1 − y′y)^(β − 1).

    It is the law of x/√(α + x′x) when x is an isotropic t with parameters α and β (Lemma 5).

    Args:
        beta: The t model's β, finite and at least 1e-100.
        dim: The number of dimensions.
    """

    def __init__(self, beta: float, dim: int) -> None:
        self._beta, self._dim = as_tail_weight(beta, "beta"), as_count(dim, "dim")

    @property
    def beta(self) -> float:
        """The t model's β."""
        return self._beta

    @property
    def dim(self) -> int:
        """The number of dimensions."""
        return self._dim

    @property
    def _log_peak(self) -> float:
        h = self.dim / 2
        return log_gamma_ratio(self.beta, h) + h * math.log(self.beta / math.pi)

    def logpdf(self, Y: ArrayLike, *, n_jobs: int | None = -1) -> Floats:
        """Give the log density at each point, which is −∞ from |y| = 1 on."""
        rows, layout = as_points(Y, self.dim, "Y")
        squares = output_lengths(rows, n_jobs)
        is_inside = squares < 1
        inside = self._log_peak + (self.beta - 1) * np.log1p(-np.where(is_inside, squares, 0))
        return np.where(is_inside, inside, -math.inf).reshape(layout)[()]

    def pdf(self, Y: ArrayLike, *, n_jobs: int | None = -1) -> Floats:
        """Give the density at each point."""
        return np.exp(self.logpdf(Y, n_jobs=n_jobs))

    def rvs(
        self, size: int | tuple[int, ...] = 1, random_state: Seed = None, *, n_jobs: int | None = -1
    ) -> Floats:
        """Draw points, in an array of shape (size, dim). All lie strictly inside the ball."""
        measure = Lengths(np.zeros(self.dim))
        margin = 16 * math.sqrt(self.dim) * np.finfo(np.float64).eps

        def fill(generator: np.random.Generator, points: Floats) -> None:
            squares = measure(generator.standard_normal(out=points))
            rest = 2 * generator.standard_gamma(self.beta, len(points))
            # At a small β, many points are nearer to the sphere than a float can tell.
            points /= np.sqrt(squares + np.maximum(rest, margin * squares))[:, None]

        return draw(fill, size, self.dim, random_state, n_jobs)

    def marginal(self, dims: ArrayLike = 0) -> "Tau":
        """Give the law of some dimensions, which is again a τ model (Fact 5)."""
        count = len(as_dims(dims, self.dim))
        return Tau(self.beta + (self.dim - count) / 2, count)

    def entropy(self) -> float:
        """Give the differential entropy in nats (Fact 6)."""
        return (self.beta - 1) * digamma_gap(self.beta, self.dim / 2) - self._log_peak

    def multi_information(self) -> float:
        """Give the marginals' entropies less the joint one, in nats (Lemma 6)."""
        return tau_multi_information(self.beta, self.dim)

    def to_state(self) -> State:
        """Give what `save` writes."""
        return {"beta": self.beta, "dim": self.dim}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a model from what `load` read."""
        return cls(state["beta"], state["dim"])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tau) and self.to_state() == other.to_state()

    def __hash__(self) -> int:
        return hash((self.beta, self.dim))

    def __repr__(self) -> str:
        return f"Tau(beta={self.beta!r}, dim={self.dim})"
