"""The dependence that divisive normalization leaves in a t model, and the constant that is best.

Take α = 1, and y = x/√(c + x′x). Then v = y₁/√(1 − y₁²) is a one-dimensional t with
β + (d − 1)/2, divided by √(1 + (c − 1)B), where B is Beta(β, (d − 1)/2). So the marginal's
entropy is a double integral of smooth functions, for which the trapezoid rule is near exact.
"""

import math
from functools import lru_cache

import numpy as np
from scipy import special

from entroscale._core.typing import Floats
from entroscale._core.validation import as_count
from entroscale.radial._checks import as_positive
from entroscale.radial._special import digamma_gap, log_gamma_ratio, t_entropy

_NEGLIGIBLE = 38.0  # Of a weight's logarithm.


def residual_dependence(beta: float, dim: int, ratio: float = 1.0) -> float:
    """Give the multi-information, in nats, of an isotropic t after division by √(c + x′x).

    Its error is absolute, about 1e-12 nats for each dimension.

    Args:
        beta: The model's β.
        dim: Its dimension.
        ratio: c/α. At 1, the paper's choice, this is the τ model's multi-information.
    """
    beta, ratio = as_positive(beta, "beta"), as_positive(ratio, "ratio")
    return 0.0 if as_count(dim, "dim") == 1 else max(_Residual(beta, dim)(math.log(ratio)), 0.0)


@lru_cache(maxsize=256)
def optimal_ratio(beta: float, dim: int) -> float:
    """Give the c/α at which `residual_dependence` is least.

    In one dimension any will do, and this gives 1. With extreme tails in few dimensions, such as
    β = 0.2 in two, every constant adds dependence, so this gives one at which DN is near linear.
    """
    beta = as_positive(beta, "beta", allow_inf=True)
    if as_count(dim, "dim") == 1:
        return 1.0
    # The ratio tends to 2 as 1/β, and the dependence fades into rounding error.
    if beta > (largest := max(200.0, 20.0 * dim)):
        return 2 + (optimal_ratio(largest, dim) - 2) * largest / beta
    from scipy import optimize

    bounds = (0.5, min(4 + math.log(dim) + 8 / beta, 200))
    best = optimize.minimize_scalar(_Residual(beta, dim), bounds=bounds, options={"xatol": 1e-5})
    return math.exp(best.x)


class _Residual:
    """d·H(y₁) − H(x) − E log det J, as a function of log c."""

    def __init__(self, beta: float, dim: int) -> None:
        self._beta, self._dim = beta, dim
        self._others = _beta_rule(beta, (dim - 1) / 2)
        self._all = _beta_rule(beta, dim / 2)

    def __call__(self, log_c: float) -> float:
        beta, h, c = self._beta, self._dim / 2, math.exp(log_c)
        share, rest, weights = self._all
        log_divisor = weights @ np.log(rest + c * share) + digamma_gap(beta, h)
        joint = t_entropy(2 * beta, self._dim) - h * math.log(2 * beta)
        return float(self._dim * self._marginal_entropy(c) - joint - log_c + (h + 1) * log_divisor)

    def _marginal_entropy(self, c: float) -> float:
        share, rest, weights = self._others
        precisions = rest + c * share
        order = self._beta + (self._dim - 1) / 2
        narrowest = 1 / math.sqrt(precisions.max() * (2 * order + 1))
        farthest = math.sqrt(math.expm1(_NEGLIGIBLE / order) / precisions.min())
        step = 0.15
        t = np.arange(step / 2, math.asinh(farthest / narrowest), step)
        squares = (narrowest * np.sinh(t)) ** 2
        log_peak = log_gamma_ratio(order, 0.5) + math.log(order / math.pi) / 2
        kernels = np.exp(log_peak - (order + 0.5) * np.log1p(np.outer(squares, precisions)))
        density = np.einsum("ij,j->i", kernels, weights * np.sqrt(precisions))
        mass = density * np.cosh(t)
        return float(-mass @ (np.log(density + 1e-300) + 1.5 * np.log1p(squares)) / mass.sum())


def _beta_rule(a: float, b: float) -> tuple[Floats, Floats, Floats]:
    """Give nodes B, 1 − B and weights for Beta(a, b), spaced as a sinh about the mode's logit."""
    width = min(1.0, math.sqrt(1 / a + 1 / b))
    reach = math.asinh(10 + _NEGLIGIBLE / min(a, b) / width)
    t = np.arange(-reach, reach, 0.1 * min(1.0, max(math.sqrt(a), 0.25)))
    logits = math.log(a / b) + width * np.sinh(t)
    log_density = a * special.log_expit(logits) + b * special.log_expit(-logits)
    log_density -= log_density.max()
    kept = log_density > -_NEGLIGIBLE
    weights = np.exp(log_density[kept]) * np.cosh(t[kept])
    return special.expit(logits[kept]), special.expit(-logits[kept]), weights / weights.sum()
