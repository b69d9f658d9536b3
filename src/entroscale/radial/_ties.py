"""Repeated rows and quantized columns, which a density cannot describe as they are."""

from typing import Any

import numpy as np

from entroscale._core.arrays import read_only
from entroscale._core.compile import strict_kernel
from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import check_finite
from entroscale.radial._products import Lengths, all_lengths, over_blocks

_LEAST_COPIES = 10
_NEIGHBORS = 10
_EXCESS = 5
# Rows are tried from the most copied down. One with fewer copies than several ordinary rows
# cannot sway the fit, so the search stops early.
_ORDINARY_ROWS_TRIED = 8
_ROWS_TRIED = 256
_SAMPLE = 1024
_STEPS_COMPARED = 11
_MOST_COARSE_VALUES = 256


def spread_sample(rows: Array, size: int = _SAMPLE) -> Array:
    """Give about `size` rows from all over the table, with no period that the table could share."""
    if len(rows) <= size:
        return rows
    golden = np.arange(size) * ((5**0.5 - 1) / 2) % 1
    return rows[((np.arange(size) + golden) * (len(rows) / size)).astype(np.intp)]


def robust_frame(rows: Array) -> tuple[Floats, Floats]:
    """Give each column's median, and 1 over its typical departure from that (0 if none is seen)."""
    ordered = np.sort(spread_sample(rows).T.astype(np.float64, order="C"), axis=1)
    n = ordered.shape[1]
    centre = ordered[:, n // 2].copy()
    departures = np.sort(abs(ordered - centre[:, None]), axis=1)
    middle = n - 1 - np.count_nonzero(departures, axis=1) // 2
    typical = departures[np.arange(len(centre)), middle]
    return centre, np.divide(1, typical, out=np.zeros_like(typical), where=typical > 1e-300)


def spike_rows(rows: Array, n_jobs: int | None) -> Array | None:
    """Mark the copies of rows that are far more common than the rows around them, if any are.

    Its first pass also refuses NaN and inf.
    """
    ordered = _row_hashes(rows, n_jobs)
    ordered.sort()
    if not (ordered[_LEAST_COPIES - 1 :] == ordered[: 1 - _LEAST_COPIES]).any():
        return None
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    if len(starts) <= _NEIGHBORS:
        return None
    del ordered
    hashes = _row_hashes(rows, n_jobs)
    counts = np.diff(starts, append=len(rows))
    examples = np.argsort(hashes)[starts]
    distinct, (_, scales) = rows[examples], robust_frame(rows)
    candidates = np.flatnonzero((counts >= _LEAST_COPIES) & (counts > _EXCESS * counts.min()))
    candidates = candidates[np.argsort(-counts[candidates], kind="stable")[:_ROWS_TRIED]]
    spikes: list[int] = []
    for n_tried, candidate in enumerate(candidates):
        if n_tried - len(spikes) == _ORDINARY_ROWS_TRIED:
            break
        distances = all_lengths(Lengths(distinct[candidate], scales), distinct, n_jobs)
        distances[candidate] = np.inf
        nearest = np.argpartition(distances, _NEIGHBORS - 1)[:_NEIGHBORS]
        if counts[candidate] > _EXCESS * counts[nearest].max():
            spikes.append(examples[candidate])
    return np.isin(hashes, hashes[spikes]) if spikes else None


def without_copies(rows: Array, n_jobs: int | None) -> Array:
    """Keep one of each repeated row, unless coarse quantization can explain the repeats.

    If a column alone tells most rows apart, copies come from resampling or from padding.
    """
    hashes = _row_hashes(rows, n_jobs)
    if np.diff(np.sort(hashes)).all():
        return rows
    distinct = rows[np.sort(np.unique(hashes, return_index=True)[1])]
    is_fine = any(len(np.unique(column)) > 0.5 * len(distinct) for column in distinct.T)
    # A few columns on a grid look fine too, but there the copies lie where the rows are dense.
    if is_fine and (
        rows.shape[1] > 3 or not quantization_steps(rows, n_jobs, only_grids=True).all()
    ):
        return distinct
    return rows


def quantization_steps(rows: Array, n_jobs: int | None, *, only_grids: bool = False) -> Floats:
    """Give the median gap between each column's distinct values, or 0 if it has no ties.

    With `only_grids`, a column also gets 0 if it has many values with no regular spacing, as a
    measurement has that is often exactly 0.
    """

    def step(column: int, _: int) -> float:
        gaps = np.diff(np.sort(rows[:, column]).astype(np.float64, copy=False))
        if gaps.all() or not gaps.any():
            return 0.0
        gaps = np.sort(gaps[gaps > 0])
        if only_grids and len(gaps) >= 32 and np.mean(np.diff(gaps) <= 1e-9 * gaps[1:]) < 0.25:
            return 0.0
        return float(gaps[(len(gaps) - 1) // 2])

    return np.array(map_blocks(step, rows.shape[1], 1, n_jobs if len(rows) > 4096 else 1))


def dither(rows: Array, steps: Floats, dtype: Any = np.float64) -> Array:
    """Spread each value evenly over its step, in a new array, with the same noise every time."""
    noisy = _noise(rows.shape, dtype)
    noisy *= steps
    noisy += rows
    return noisy


def without_ties(rows: Array, n_jobs: int | None) -> Array:
    """Dither the columns that have ties, each value by the step that it has where it lies.

    On a grid that is the one step. But significant digits, float16 and µ-law have steps that grow
    with the value, and a step too small leaves clumps that pass for a very low entropy.
    """
    steps = quantization_steps(rows, n_jobs)
    if not steps.any():
        return rows
    noisy = _noise(rows.shape, np.float64)

    def work(column: int, _: int) -> None:
        given = rows[:, column].astype(np.float64)
        if not steps[column]:
            noisy[:, column] = given
            return
        values, places, counts = np.unique(given, return_inverse=True, return_counts=True)
        centres, widths = _cells(values, counts, steps[column])
        noisy[:, column] = centres[places] + widths[places] * noisy[:, column]

    map_blocks(work, len(steps), 1, n_jobs if len(rows) > 4096 else 1)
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
    is_atom = is_fine & (counts >= _LEAST_COPIES) & (counts > _EXCESS * usual)
    widest = values[3 * len(values) // 4] - values[len(values) // 4]
    widths[is_atom] = np.minimum(widths * counts / usual, widest)[is_atom]
    return values + (above - below) / 4, widths


def _running_median(values: Array) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(values, _STEPS_COMPARED)
    return np.pad(np.sort(windows)[:, _STEPS_COMPARED // 2], _STEPS_COMPARED // 2, mode="edge")


def _row_hashes(rows: Array, n_jobs: int | None) -> Array:
    hashes = np.empty(len(rows), np.uint64)
    if not all(over_blocks(lambda part: _hash(read_only(rows[part]), hashes[part]), rows, n_jobs)):
        check_finite(rows, "X")
    return hashes


@strict_kernel
def _hash(rows: Array, hashes: Array) -> bool:
    """Hash each row, with −0 as 0, and tell whether every value is finite."""
    n_bad = 0
    for i in range(rows.shape[0]):
        total = np.uint64(0)
        for j in range(rows.shape[1]):
            value = np.float64(rows[i, j]) + 0.0
            n_bad += not abs(value) < np.inf
            bits = np.float64(value).view(np.uint64) + np.uint64(j) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
            total += bits ^ (bits >> np.uint64(32))
        hashes[i] = total
    return n_bad == 0
