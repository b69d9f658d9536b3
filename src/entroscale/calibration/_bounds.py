"""Bounds on a row's precision, from a few of its distances."""

import math
from typing import Any

import numpy as np

from entroscale._core.compile import strict_kernel, subroutine
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_rows, check_choice
from entroscale.calibration._checks import as_targets
from entroscale.neighbors import check_distances

# Some rows attain a bound, and rounding must not put their root outside it.
_SLACK = 1e-12


def precision_bounds(
    sq_distances: Any, perplexity: Any, *, method: str = "tight"
) -> tuple[Floats, Floats]:
    """Bound the precision at which each row has the given perplexity, without solving for it.

    Args:
        sq_distances: Squared distances, of shape (n, k), in any order. inf pads a short row.
        perplexity: A number, or one for each row.
        method: "tight" holds for every row. "paper" is equations 6 to 8 of Vladymyrov and
            Carreira-Perpiñán's supplement, whose upper bound can fail when the nearest
            distance is tied.

    Returns:
        The lower and the upper bounds. Where the precision is 0 or infinite, so are both.
    """
    check_choice(method, "method", ("tight", "paper"))
    values = as_rows(sq_distances, "sq_distances", finite=False)
    check_distances(values, "sq_distances")
    targets = as_targets(perplexity, *values.shape)
    ranked = np.sort(values, axis=1)
    sizes = np.isfinite(ranked).sum(axis=1)
    ties = (ranked == ranked[:, :1]).sum(axis=1)

    lower = np.where(targets >= sizes, 0.0, np.inf)
    upper = lower.copy()
    rows = np.flatnonzero((ties < targets) & (targets < sizes))
    sizes, ties, targets = sizes[rows], ties[rows], targets[rows]
    nearest = ranked[rows, 0].astype(np.float64)
    widest_gap = ranked[rows, sizes - 1] - nearest
    with np.errstate(over="ignore"):
        if method == "tight":
            low, high = bound_constants(sizes, targets)
            pivot_gap = ranked[rows, np.ceil(targets).astype(np.intp) - 1] - nearest
            lower[rows] = low * (1 - _SLACK) / widest_gap
            upper[rows] = high * (1 + _SLACK) / pivot_gap
        else:
            lower[rows] = _papers_lower_bound(sizes, targets, nearest, widest_gap)
            upper[rows] = _papers_upper_constant(sizes, targets) / (ranked[rows, ties] - nearest)
    return lower, upper


def bound_constants(sizes: Array, perplexities: Floats) -> tuple[Floats, Floats]:
    """Give `tight_constants` for rows with `sizes` finite distances. Each needs 1 < K < size."""
    lower, upper = np.empty((2, len(sizes)))
    _fill_constants(sizes.astype(np.int64), perplexities.astype(np.float64), lower, upper)
    return lower, upper


@subroutine
def tight_constants(size: int, perplexity: float) -> tuple[float, float]:
    """Give the numerators of the bounds, to divide by the widest gap and by the ⌈K⌉-th gap."""
    spare_entropy = math.log1p((size - perplexity) / perplexity)
    linear, hoeffding = size / (size - 1) * spare_entropy, math.sqrt(8 * spare_entropy)

    # Find the mass outside the nearest ⌈K⌉ − 1 at which the entropy can first be log K. The
    # function is concave, so Newton's steps rise to the root and every one gives a valid bound.
    inside = np.ceil(perplexity) - 1
    wanted = math.log1p((perplexity - inside) / inside)
    log_odds = math.log((size - inside) / inside)
    mass = wanted / 100
    while True:
        slope = log_odds + math.log((1 - mass) / mass)
        step = (wanted - mass * slope + math.log1p(-mass)) / slope
        if not 1e-14 * mass < step < (size - inside) / size - mass:
            break
        mass += step
    upper = slope + math.log(inside)
    # It nears 0 only for two neighbours and K near 2, where a double root leaves it few digits.
    return linear if linear > hoeffding else hoeffding, upper if upper > 0.01 else 0.01


@subroutine
def sum_constants(size: int, total: float) -> tuple[float, float]:
    """Give the same numerators for a row whose weights exp(−β · gap) must sum to `total`."""
    # No weight is below that of the widest gap, and none past the ⌈K⌉-th is above that one's.
    inside = np.ceil(total) - 1
    return math.log(size / total), math.log((size - inside) / (total - inside))


@strict_kernel
def _fill_constants(sizes: Array, perplexities: Floats, lower: Floats, upper: Floats) -> None:
    for row in range(len(sizes)):
        if row and sizes[row] == sizes[row - 1] and perplexities[row] == perplexities[row - 1]:
            lower[row], upper[row] = lower[row - 1], upper[row - 1]
        else:
            lower[row], upper[row] = tight_constants(sizes[row], perplexities[row])


def _papers_lower_bound(sizes: Array, targets: Floats, nearest: Floats, gap: Floats) -> Array:
    spare_entropy = np.log(sizes / targets)
    linear = sizes / (sizes - 1) * spare_entropy / gap
    quadratic = np.sqrt(spare_entropy) / np.sqrt(gap) / np.sqrt(gap + 2 * nearest)
    return np.asarray(np.maximum(linear, quadratic))


def _papers_upper_constant(sizes: Array, targets: Floats) -> Array:
    from scipy.special import lambertw

    # Equation 8 is x·log(N/x) = c in x = 2(1 − p₁), which Lambert's function solves.
    entropy = np.log(np.minimum(np.sqrt(2 * sizes), targets))
    outside = -entropy / lambertw(-entropy / sizes, -1).real / 2
    return np.asarray(np.log((1 - outside) / outside * (sizes - 1)))
