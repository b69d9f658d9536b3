"""Calibration in one kernel, which keeps a row's gaps in registers throughout."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from entroscale.calibration import Safeguards
from entroscale.device import _triton
from entroscale.device._roots import Roots, RowBrackets, find_roots

_FAR = tl.constexpr(Safeguards.far_gap)
_OVERSHOOT, _RESOLUTION = tl.constexpr(Safeguards.overshoot), tl.constexpr(Safeguards.resolution)
# A longer row would not fit the registers of one program.
_WIDEST_ROW = 4096


def fused_roots(
    values: Tensor, brackets: RowBrackets, squared: bool, tol: float, probabilities: Tensor
) -> Roots:
    """Solve each row within its bracket, and write its probabilities."""
    n_rows, width = values.shape
    if width > _WIDEST_ROW:
        return find_roots(values, brackets, squared, tol, probabilities)
    roots = Roots.blank(brackets.start)
    columns = triton.next_power_of_2(width)
    # One warp to a row needs no barriers, and repeats the row's own arithmetic least.
    rows = max(1, _triton.TILE // 8 // columns)
    with torch.cuda.device_of(values):  # type: ignore[no-untyped-call]
        _solve[(triton.cdiv(n_rows, rows),)](
            values,
            *brackets,
            probabilities,
            *roots,
            n_rows,
            width,
            tol,
            SQUARED=squared,
            ROWS=rows,
            COLUMNS=columns,
            num_warps=max(1, columns // 256),
            # Fusing could make a sum differ between threads that must leave the loop as one.
            enable_fp_fusion=False,
        )
    return roots


@triton.jit
def _solve(
    values,
    nearests,
    pivots,
    lowers,
    uppers,
    starts,
    targets,
    probabilities,
    roots,
    errors,
    counts,
    n_rows,
    width,
    tol,
    SQUARED: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    is_row = row < n_rows
    column = tl.arange(0, COLUMNS)[None, :]
    place, inside = row[:, None] * width + column, is_row[:, None] & (column < width)
    nearest = tl.load(nearests + row, is_row, 0.0)[:, None]
    pivot = tl.load(pivots + row, is_row, 1.0)[:, None]
    distance = tl.load(values + place, inside, float("inf")).to(tl.float64)
    gap = (distance - nearest) / (pivot - nearest)
    if not SQUARED:
        gap *= (distance / pivot + nearest / pivot) / (1 + nearest / pivot)
    gap = tl.minimum(gap, tl.full((1, 1), _FAR, tl.float64))

    lower, upper = tl.load(lowers + row, is_row, 0.0), tl.load(uppers + row, is_row, 0.0)
    point, target = tl.load(starts + row, is_row, 0.0), tl.load(targets + row, is_row, 0.0)
    low, high = lower - _OVERSHOOT, upper + _OVERSHOOT
    last_step = tl.full((ROWS,), float("inf"), tl.float64)
    older_step = last_step
    error = tl.zeros((ROWS,), tl.float64)
    total = tl.zeros((ROWS,), tl.float64)
    weight = tl.zeros((ROWS, COLUMNS), tl.float64)
    count = tl.zeros((ROWS,), tl.int32)
    unsolved = is_row
    # A solved row stays at its root while the others of its program go on.
    while tl.max(unsolved.to(tl.int32)) > 0:
        s = gap * tl.exp(point)[:, None]
        weight = tl.exp(-s)
        total = tl.sum(weight, 1)
        mean = tl.sum(weight * s, 1) / total
        variance = tl.sum(weight * s * s, 1) / total - mean * mean
        skew = tl.sum(weight * s * s * s, 1) / total - mean * (3 * variance + mean * mean)
        error = mean + tl.log(total) - target
        count += unsolved.to(tl.int32)
        low, high = tl.where(error > 0, point, low), tl.where(error > 0, high, point)
        left, right = tl.maximum(low, lower), tl.minimum(high, upper)
        is_wide = right - left > (tl.abs(left) + tl.abs(right) + 1) * _RESOLUTION
        unsolved = unsolved & (tl.abs(error) > tol) & is_wide

        newton = error / variance
        step = newton / (1 + newton * (1 - 0.5 * skew / variance))
        proposal = point + step
        is_sound = (tl.abs(step) < 0.5 * older_step) & (low < proposal) & (proposal < high)
        proposal = tl.minimum(tl.maximum(proposal, lower), upper)
        proposal = tl.where(is_sound, proposal, 0.5 * (left + right))
        older_step, last_step = last_step, tl.abs(proposal - point)
        point = tl.where(unsolved, proposal, point)

    tl.store(probabilities + place, weight / total[:, None], inside)
    tl.store(roots + row, point, is_row)
    tl.store(errors + row, error, is_row)
    tl.store(counts + row, count, is_row)
