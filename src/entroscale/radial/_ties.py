"""Repeated rows, which a density cannot describe as they are."""

import numpy as np

from entroscale._core.arrays import read_only
from entroscale._core.compile import strict_kernel
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import check_finite
from entroscale.radial._products import Lengths, all_lengths, over_blocks
from entroscale.radial._quantization import EXCESS, LEAST_COPIES, quantization_steps
from entroscale.radial._sampling import spread_sample

_NEIGHBORS = 10
# Rows are tried from the most copied down. One with fewer copies than several ordinary rows
# cannot sway the fit, so the search stops early.
_ORDINARY_ROWS_TRIED = 8
_ROWS_TRIED = 256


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
    if not (ordered[LEAST_COPIES - 1 :] == ordered[: 1 - LEAST_COPIES]).any():
        return None
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    if len(starts) <= _NEIGHBORS:
        return None
    del ordered
    hashes = _row_hashes(rows, n_jobs)
    counts = np.diff(starts, append=len(rows))
    examples = np.argsort(hashes)[starts]
    distinct, (_, scales) = rows[examples], robust_frame(rows)
    candidates = np.flatnonzero((counts >= LEAST_COPIES) & (counts > EXCESS * counts.min()))
    candidates = candidates[np.argsort(-counts[candidates], kind="stable")[:_ROWS_TRIED]]
    spikes: list[int] = []
    for n_tried, candidate in enumerate(candidates):
        if n_tried - len(spikes) == _ORDINARY_ROWS_TRIED:
            break
        distances = all_lengths(Lengths(distinct[candidate], scales), distinct, n_jobs)
        distances[candidate] = np.inf
        nearest = np.argpartition(distances, _NEIGHBORS - 1)[:_NEIGHBORS]
        if counts[candidate] > EXCESS * counts[nearest].max():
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
