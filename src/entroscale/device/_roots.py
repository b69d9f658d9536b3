"""Calibration on any device: each row's bracket, Halley's steps within it, and the results.

A row is solved in gaps, which are its squared distances less the smallest, in units of the ⌈K⌉-th.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from entroscale._core.typing import Floats
from entroscale.calibration import Calibration, Safeguards, Status
from entroscale.device._tensors import blocks, from_numpy, to_numpy

_UPPER_BOUND_OVER_ROOT = 3.0


class RowBrackets(NamedTuple):
    """What an inner loop needs to know of each row. The last four are logarithms."""

    nearest: Tensor
    pivot: Tensor
    """The ⌈K⌉-th distance."""
    lower: Tensor
    upper: Tensor
    start: Tensor
    target: Tensor


class Roots(NamedTuple):
    """What an inner loop gives for each row, beside its probabilities."""

    log_precision: Tensor
    error: Tensor
    n_evaluations: Tensor

    @classmethod
    def blank(cls, like: Tensor) -> "Roots":
        """Give zeros for as many rows as `like` has."""
        counts = torch.zeros_like(like, dtype=torch.int32)
        return cls(torch.zeros_like(like), torch.zeros_like(like), counts)


InnerLoop = Callable[[Tensor, RowBrackets, bool, float, Tensor], Roots]


def solve_rows(
    values: Tensor,
    targets: Floats,
    *,
    squared: bool,
    dtype: torch.dtype,
    tol: float,
    inner_loop: InnerLoop | None = None,
) -> Calibration:
    """Calibrate checked distances, which are sorted unless `squared`."""

    def per_row(kind: torch.dtype = torch.float64) -> Tensor:
        return values.new_empty(len(values), dtype=kind)

    out: dict[str, Any] = {
        "probabilities": values.new_empty(values.shape, dtype=dtype),
        "precision": per_row(),
        "perplexity": per_row(),
        "n_evaluations": per_row(torch.int32),
        "status": per_row(torch.int8),
        "bandwidth": per_row(),
    }
    loop, tol = inner_loop or find_roots, Safeguards.share_of_tolerance * tol
    for block in blocks(len(values), 8 * values.shape[1], values.device):
        part = [whole[block] for whole in out.values()]
        _solve_block(values[block], targets[block], squared, tol, loop, part)
    return Calibration(**out)


def _solve_block(
    values: Tensor, wanted: Floats, squared: bool, tol: float, loop: InnerLoop, out: list[Tensor]
) -> None:
    probabilities, precision, perplexity, n_evaluations, status, bandwidth = out
    ranked = values.sort().values if squared else values
    targets, sizes = from_numpy(wanted, values.device), (values < torch.inf).sum(dim=1)
    places = torch.stack([torch.zeros_like(sizes), targets.ceil().long() - 1, sizes - 1], dim=1)
    nearest, pivot, farthest = ranked.gather(1, places.clamp_(min=0)).double().unbind(dim=1)
    over_all = targets >= sizes
    has_root = ~over_all & (pivot > nearest)

    # A row with no root goes through the loop with an empty bracket, and is settled after it.
    solvable = to_numpy(has_root)
    constants = np.ones((2, len(values)))
    constants[:, solvable] = Safeguards.bound_constants(to_numpy(sizes)[solvable], wanted[solvable])
    low, high = from_numpy(constants, values.device)
    origin, unit = nearest.where(has_root, 0), pivot.where(has_root, 1)
    widest = _gaps(farthest, origin, unit, squared).where(has_root, 1)
    lower, upper = (low / widest).log(), high.log()
    start = (high / _UPPER_BOUND_OVER_ROOT).log().maximum(lower)
    brackets = RowBrackets(origin, unit, lower, upper, start, targets.log())
    roots = loop(values, brackets, squared, tol, probabilities)

    length = (unit - origin).sqrt()
    if not squared:
        length *= unit.sqrt() * (1 + origin / unit).sqrt()
    root = roots.log_precision.exp()
    precision[:], bandwidth[:] = root / length / length, length / (2 * root).sqrt()
    perplexity[:], n_evaluations[:] = targets * roots.error.exp(), roots.n_evaluations
    status[:] = Status.CONVERGED

    if not solvable.all():
        rows = from_numpy(np.flatnonzero(~solvable), values.device)
        over_all, rootless = over_all[rows], values[rows]
        chosen = (rootless < torch.inf) & (over_all[:, None] | (rootless == nearest[rows, None]))
        count = chosen.sum(dim=1, dtype=torch.float64)
        probabilities[rows] = (chosen / count.clamp(min=1)[:, None]).to(probabilities.dtype)
        precision[rows] = torch.zeros_like(count).where(over_all, torch.inf)
        bandwidth[rows], perplexity[rows], n_evaluations[rows] = 1 / precision[rows], count, 0
        missed = torch.where(over_all, Status.FEW_NEIGHBORS.value, Status.TIED.value)
        status[rows] = missed.where(count != targets[rows], Status.CONVERGED.value).to(status.dtype)


def _gaps(values: Tensor, nearest: Tensor, pivot: Tensor, squared: bool) -> Tensor:
    gaps = (values - nearest).div_(pivot - nearest)
    if not squared:
        # d² − d₁² is taken as (d − d₁)(d + d₁), in ratios, which neither cancel nor overflow.
        gaps *= (values / pivot).add_(nearest / pivot).div_(1 + nearest / pivot)
    return gaps.clamp_(max=Safeguards.far_gap)


def find_roots(
    values: Tensor, brackets: RowBrackets, squared: bool, tol: float, probabilities: Tensor
) -> Roots:
    """Take Halley's steps, and bisect in place of one that is undefined, outside or stalling."""
    nearest, pivot, lower, upper, point, target = brackets
    gaps = open_gaps = _gaps(values, nearest[:, None], pivot[:, None], squared)
    rows = torch.arange(len(values), device=values.device)
    roots = Roots.blank(point)
    low, high = lower - Safeguards.overshoot, upper + Safeguards.overshoot
    last_step = older_step = torch.full_like(point, torch.inf)
    while True:
        entropy, slope, curvature = _entropy(open_gaps, point)
        error = entropy - target
        roots.log_precision[rows], roots.error[rows] = point, error
        roots.n_evaluations[rows] += 1
        low, high = point.where(error > 0, low), high.where(error > 0, point)
        left, right = low.maximum(lower), high.minimum(upper)
        is_wide = right - left > Safeguards.resolution * (left.abs() + right.abs() + 1)
        unsolved = ((error.abs() > tol) & is_wide).nonzero()[:, 0]
        if not len(unsolved):
            break

        newton = -error / slope
        step = newton / (1 + 0.5 * newton * curvature / slope)
        proposal = point + step
        is_sound = (step.abs() < 0.5 * older_step) & (low < proposal) & (proposal < high)
        proposal = proposal.clamp(lower, upper).where(is_sound, 0.5 * (left + right))
        state = proposal, (proposal - point).abs(), last_step, low, high, lower, upper, target
        if len(unsolved) < len(rows):
            state = torch.stack(state)[:, unsolved].unbind()  # type: ignore[assignment]
            rows, open_gaps = rows[unsolved], open_gaps[unsolved]
        point, last_step, older_step, low, high, lower, upper, target = state
    weights = gaps.mul_(-roots.log_precision.exp()[:, None]).exp_()
    probabilities[:] = weights.div_(weights.sum(dim=1, keepdim=True))
    return roots


def _entropy(gaps: Tensor, log_precision: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Give each row's entropy, and its first two derivatives in the log precision."""
    powers = gaps * -log_precision.exp()[:, None]
    terms = powers.exp()
    total = terms.sum(dim=1)
    first, second, third = (terms.mul_(powers).sum(dim=1) / total for _ in range(3))
    variance = second - first * first
    skew = first * (3 * variance + first * first) - third
    return total.log() - first, -variance, skew - 2 * variance
