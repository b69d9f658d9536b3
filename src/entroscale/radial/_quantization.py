"""Quantized columns, and the dither that lets a density describe them."""

from typing import Any

import numpy as np

from entroscale._core.typing import Array, Floats
from entroscale.radial._products import over_columns
from entroscale.radial._sampling import spread_sample

# A value or a row is a spike if it has so many copies, and so many times more than those around it.
LEAST_COPIES = 10
EXCESS = 5
_STEPS_COMPARED = 11
_MOST_COARSE_VALUES = 256


def quantization_steps(rows: Array, n_jobs: int | None, *, only_grids: bool = False) -> Floats:
    """Give the median gap between each column's distinct values, or 0 if it has no ties.

    With `only_grids`, a column also gets 0 if it has many values with no regular spacing, as a
    measurement has that is often exactly 0.
    """

    def step(column: int) -> float:
        gaps = np.diff(np.sort(rows[:, column]).astype(np.float64, copy=False))
        if gaps.all() or not gaps.any():
            return 0.0
        rounding = _rounding(gaps)
        gaps = np.sort(gaps[gaps > rounding])
        is_regular = np.diff(gaps) <= 1e-9 * gaps[1:] + rounding
        if only_grids and len(gaps) >= 32 and is_regular.mean() < 0.25:
            return 0.0
        return float(gaps[(len(gaps) - 1) // 2])

    return np.array(over_columns(step, rows, n_jobs))


def without_rounding(rows: Array, n_jobs: int | None) -> Array:
    """Make values equal that differ only by rounding, as those of `a/255 - b/255` do.

    The rows are copied only if there are any.
    """

    def merged(column: int) -> Array | None:
        ordered = np.sort(rows[:, column])
        gaps = np.diff(ordered.astype(np.float64, copy=False))
        if gaps.all() or not (rounding := _rounding(gaps)):
            return None
        starts = np.flatnonzero(np.append(True, gaps > rounding))
        middles = ordered[starts + np.diff(starts, append=len(ordered)) // 2]
        return np.asarray(middles[np.searchsorted(ordered[starts], rows[:, column], "right") - 1])

    columns = over_columns(merged, rows, n_jobs)
    if all(column is None for column in columns):
        return rows
    return np.column_stack([rows[:, j] if new is None else new for j, new in enumerate(columns)])


def _rounding(gaps: Floats) -> float:
    """Give the widest of the gaps between sorted values that is only rounding error, or 0.

    Its size is set by the operands, which are gone, so it is known by a jump in the gaps' sizes.
    Far outliers and tight clusters make jumps too, so two of three further signs must hold.
    """
    sizes = np.sort(gaps[gaps > 0])
    jumps = np.flatnonzero(sizes[:-1] < sizes[1:] / 100)
    n_steps = len(sizes) - 1 - jumps
    is_huge = sizes[jumps] < sizes[jumps + 1] / 1e9
    has_many_levels = n_steps >= 8
    has_small_clumps = jumps < 32 * n_steps
    n_signs = np.sum([is_huge, has_many_levels, has_small_clumps], axis=0)
    # Whole numbers are exact, and codes such as 20270102 jump too.
    return float(sizes[jumps[(n_signs >= 2) & (sizes[jumps] % 1 > 0)]].max(initial=0))


def dither(rows: Array, steps: Floats, dtype: Any = np.float64) -> Array:
    """Spread each value evenly over its step, in a new array, with the same noise every time."""
    noisy = _noise(rows.shape, dtype)
    noisy *= steps
    noisy += rows
    return noisy


def dither_like(rows: Array, values: Array) -> Array:
    """Dither rows that were cut from `values`, such as an image's blocks, by the values' step."""
    return dither(rows, quantization_steps(spread_sample(values.reshape(-1, 1), 1 << 18), 1))


def without_ties(rows: Array, n_jobs: int | None) -> Array:
    """Dither the columns that have ties, each value by the step that it has where it lies.

    On a grid that is the one step. But significant digits, float16 and µ-law have steps that grow
    with the value, and a step too small leaves clumps that pass for a very low entropy.
    """
    steps = quantization_steps(rows, n_jobs)
    if not steps.any():
        return rows
    noisy = _noise(rows.shape, np.float64)

    def work(column: int) -> None:
        given = rows[:, column].astype(np.float64)
        if not steps[column]:
            noisy[:, column] = given
            return
        values, places, counts = np.unique(given, return_inverse=True, return_counts=True)
        centres, widths = _cells(values, counts, steps[column])
        noisy[:, column] = centres[places] + widths[places] * noisy[:, column]

    over_columns(work, rows, n_jobs)
    return noisy


def _noise(shape: tuple[int, ...], dtype: Any) -> Array:
    # The odd seed keeps the noise apart from data that a user drew with a small one.
    noise: Array = np.random.default_rng(0x5CA1E_D17).random(shape, dtype)
    noise -= 0.5
    return noise


def _cells(values: Floats, counts: Array, step: float) -> tuple[Floats, Floats]:
    """Give the centre and the width of the interval that each distinct value stands for."""
    if len(values) <= _STEPS_COMPARED:
        return values, np.full(len(values), step)
    gaps = np.pad(_running_median(np.diff(values)), 1, mode="edge")
    below, above = gaps[:-1], gaps[1:]
    # Where the rows are sparse, the gaps are no sign of a step.
    below, above = (np.where(counts == 1, np.minimum(each, step), each) for each in (below, above))
    widths = (below + above) / 2
    # Among finely measured values, one that stands out is a limit that clips them, or an exact 0.
    # It is spread until it is as dense as they are, though no wider than they lie.
    usual = _running_median(counts)
    is_fine = (usual == 1) | (len(values) > _MOST_COARSE_VALUES)
    is_atom = is_fine & (counts >= LEAST_COPIES) & (counts > EXCESS * usual)
    widest = values[3 * len(values) // 4] - values[len(values) // 4]
    widths[is_atom] = np.minimum(widths * counts / usual, widest)[is_atom]
    return values + (above - below) / 4, widths


def _running_median(values: Array) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(values, _STEPS_COMPARED)
    return np.pad(np.sort(windows)[:, _STEPS_COMPARED // 2], _STEPS_COMPARED // 2, mode="edge")
