"""Calibration of tensors, differentiated by the implicit function theorem."""

from dataclasses import fields
from typing import Any

import torch
from torch import Tensor

from entroscale.calibration import (
    TOLERANCE,
    Calibration,
    as_targets,
    check_tolerance,
    warn_of_missed_targets,
)
from entroscale.device import Backend, blocks, choose_backend, to_numpy
from entroscale.neighbors import check_distances
from entroscale.torch._inputs import as_floats, as_table, not_traced

_FIELDS = [field.name for field in fields(Calibration)]


@not_traced
def calibrate(
    sq_distances: Tensor,
    perplexity: Any,
    tol: float = TOLERANCE,
    *,
    backend: str = "auto",
) -> Calibration:
    """Find for each row the precision β at which p ∝ exp(−β·d²) has entropy log(perplexity).

    The gradient is that of the exact root, so nothing is kept from the iterations. A row whose
    precision is 0 or infinite has no gradient.

    Args:
        sq_distances: Squared distances, of shape (n, k). Rows need not be sorted, and inf pads a
            short one.
        perplexity: The effective number of neighbours, from 1 to k: a number, or one for each row.
        tol: The largest error in a row's entropy, which is the relative error of its perplexity.
        backend: As in [`nearest_neighbors`][entroscale.torch.nearest_neighbors].

    Returns:
        The record of [`entroscale.calibrate`][], holding tensors on the device of `sq_distances`.
        `probabilities`, `precision` and `bandwidth` are differentiable in `sq_distances`, and in
        `perplexity` if that is a tensor.

    Warns:
        PerplexityWarning: Once, if some rows have too many ties or too few neighbours.
    """
    values = as_table(sq_distances, "sq_distances")
    check_tolerance(tol)
    if not values.detach().min() >= 0:
        check_distances(to_numpy(values), "sq_distances")
    chosen = choose_backend(backend, values.device)
    return solve(values, perplexity, chosen, squared=True, dtype=values.dtype, tol=float(tol))


def solve(values: Tensor, perplexity: Any, backend: Backend, **options: Any) -> Calibration:
    """Calibrate checked distances with gradients. The options are those of `backend.solve`."""
    results = _Solve.apply(values, perplexity, backend, options)  # type: ignore[no-untyped-call]
    named = dict(zip(_FIELDS, results, strict=True))
    warn_of_missed_targets(to_numpy(named["status"]), to_numpy(values.amin(dim=1, keepdim=True)))
    return Calibration(**named)


def plain_perplexity(perplexity: Any) -> Any:
    """Give a perplexity in a form that the checks on arrays take."""
    is_tensor = isinstance(perplexity, Tensor)
    return to_numpy(as_floats(perplexity, "perplexity")) if is_tensor else perplexity


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor, perplexity: Any, backend: Backend, options: dict[str, Any]
    ) -> tuple[Tensor, ...]:
        targets = as_targets(plain_perplexity(perplexity), *values.shape)
        solved = backend.solve(values, targets, **options)
        results = [torch.as_tensor(getattr(solved, name), device=values.device) for name in _FIELDS]
        probabilities, precision, reached, n_evaluations, status, bandwidth = results
        ctx.mark_non_differentiable(reached, n_evaluations, status)
        ctx.set_materialize_grads(False)
        learned = perplexity if ctx.needs_input_grad[1] else None
        ctx.save_for_backward(values, learned, probabilities, precision, bandwidth)
        ctx.squared = options["squared"]
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        values, learned, probabilities, precision, bandwidth = ctx.saved_tensors
        of_probabilities, of_precision, *_, of_bandwidth = upstream
        has_root = (bandwidth > 0) & (bandwidth < torch.inf)
        bandwidth = bandwidth.where(has_root, 1)
        of_root = torch.zeros_like(bandwidth)
        if of_precision is not None:
            of_root = of_root + of_precision.where(has_root, 0) * precision.where(has_root, 0)
        if of_bandwidth is not None:
            of_root = of_root - of_bandwidth.where(has_root, 0) * bandwidth / 2

        of_values, of_entropy = torch.empty_like(values), torch.empty_like(bandwidth)
        for block in blocks(len(values), 8 * values.shape[1], values.device):
            of_values[block], of_entropy[block] = _pull_back(
                values[block].double(),
                ctx.squared,
                probabilities[block].double().where(has_root[block, None], 0),
                bandwidth[block, None],
                None if of_probabilities is None else of_probabilities[block],
                of_root[block, None],
            )
        of_perplexity = None
        if learned is not None:
            of_perplexity = (of_entropy.to(learned.device) / learned).sum_to_size(learned.shape)
        return of_values, of_perplexity, None, None


def _pull_back(
    values: Tensor,
    squared: bool,
    p: Tensor,
    bandwidth: Tensor,
    of_p: Tensor | None,
    of_root: Tensor,
) -> tuple[Tensor, Tensor]:
    """Give the gradients of the distances and of the entropy from those of p and of u = log β.

    With s = β·(d² − d₁²), holding the entropy fixed gives ∂u/∂d² = −β·p·(s − E[s])/Var[s]. The
    bandwidth stands in for β, which overflows on tiny distances.
    """

    def mean(terms: Tensor) -> Tensor:
        return (p * terms).sum(dim=1, keepdim=True)

    # Where p is 0, a distance or the gradient of a logarithm may be infinite, and has no effect.
    counts = p > 0
    nearest = values.detach().amin(dim=1, keepdim=True).nan_to_num(posinf=0)
    values = values.where(counts, nearest)
    rate = 0.5 if squared else (values + nearest) / (2 * bandwidth)
    s = (values - nearest) / bandwidth * rate
    s = s / bandwidth if squared else s
    s = s - mean(s)
    variance = mean(s * s)
    direct: Tensor | float = 0.0
    if of_p is not None:
        of_p = of_p.where(counts, 0)
        direct = of_p - mean(of_p)
        of_root = of_root - mean(direct * s)
    of_entropy = -of_root / variance.where(variance > 0, torch.inf)
    of_s = p * (s * of_entropy - direct) / bandwidth
    of_values = of_s / (2 * bandwidth) if squared else of_s * values / bandwidth
    return of_values, of_entropy[:, 0]
