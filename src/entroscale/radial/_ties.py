"""Repeated rows, which a density cannot describe as they are."""

import numpy as np
from scipy.special import pdtrc

from entroscale._core.arrays import read_only
from entroscale._core.compile import strict_kernel
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import check_finite
from entroscale.radial._products import Lengths, all_lengths, over_blocks
from entroscale.radial._quantization import (
    EXCESS,
    LEAST_COPIES,
    quantization_steps,
    without_rounding,
)
from entroscale.radial._sampling import spread_sample

_NEIGHBORS = 10
# Rows are tried from the most copied down. One with fewer copies than several ordinary rows
# cannot sway the fit, so the search stops early.
_ORDINARY_ROWS_TRIED = 8
_ROWS_TRIED = 256
_LEAST_USUAL_COPIES = 0.03  # Even finely measured tables have a row entered twice now and then.
_UNLIKELY = 1e-6


def robust_frame(rows: Array) -> tuple[Floats, Floats]:
    """Give each column's median, and 1 over its typical departure from that (0 if none is seen)."""
    ordered = np.sort(spread_sample(rows).T.astype(np.float64, order="C"), axis=1)
    n = ordered.shape[1]
    centre = ordered[:, n // 2].copy()
    departures = np.sort(abs(ordered - centre[:, None]), axis=1)
    middle = n - 1 - np.count_nonzero(departures, axis=1) // 2
    typical = departures[np.arange(len(centre)), middle]
    return centre, np.divide(1, typical, out=np.zeros_like(typical), where=typical > 1e-300)


def with_exact_ties(rows: Array, n_jobs: int | None) -> Array:
    """Give `without_rounding`, but spare the rows its sorts if a sample shows no such values."""
    sample = spread_sample(rows)
    ordered = np.sort(sample.T, axis=1)
    if (is_tied := (ordered[:, 1:] == ordered[:, :-1]).any(axis=1)).any():
        # Rounding shows as a jump in the sizes of the gaps between a column's values.
        gaps = np.sort(np.diff(ordered[is_tied]), axis=1)
        has_jump = ((gaps[:, :-1] > 0) & (gaps[:, :-1] < gaps[:, 1:] / 100)).any(axis=1)
        suspects = sample[:, np.flatnonzero(is_tied)[has_jump]]
        if suspects.size and without_rounding(suspects, 1) is not suspects:
            return without_rounding(rows, n_jobs)
    return rows


def spike_rows(
    rows: Array, n_jobs: int | None, ordered: Array | None = None, copies: Floats | None = None
) -> Array | None:
    """Mark the copies of rows that are far more common than the rows around them, if any are.

    The rows are finite. `ordered` may be their `row_hashes`, which are then sorted in place.
    `copies` is the number of rows that each stands for.
    """
    # Fewer copies than one row in 2,000 do not sway a fit.
    n = len(rows) if copies is None else int(copies.sum())
    least = min(max(2, n // 2000), LEAST_COPIES)
    ordered = row_hashes(rows, n_jobs)[0] if ordered is None else ordered
    ordered.sort()
    if copies is None and not (ordered[least - 1 :] == ordered[: 1 - least]).any():
        return None
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    counts = np.diff(starts, append=len(rows))
    if copies is not None:
        counts = np.add.reduceat(copies[np.argsort(row_hashes(rows, n_jobs)[0])], starts)
    candidates = np.flatnonzero((counts >= least) & (counts > counts.min()))
    if len(starts) <= _NEIGHBORS or len(candidates) == 0:
        return None
    hashes, _ = row_hashes(rows, n_jobs)
    examples = np.argsort(hashes)[starts]
    distinct, (centre, scales) = rows[examples], robust_frame(rows)
    radii = all_lengths(Lengths(centre, scales), distinct, n_jobs)
    candidates = candidates[np.lexsort((radii[candidates], -counts[candidates]))[:_ROWS_TRIED]]
    # The centre is known only so well, and a row on a grid stands for the whole of its cell.
    steps, dim = quantization_steps(spread_sample(rows), 1), int(np.count_nonzero(scales))
    radii += np.square(steps * scales / 2).sum() + dim / n
    spikes: list[int] = []
    for n_tried, candidate in enumerate(candidates):
        if n_tried - len(spikes) == _ORDINARY_ROWS_TRIED:
            break
        distances = all_lengths(Lengths(distinct[candidate], scales), distinct, n_jobs)
        distances[candidate] = np.inf
        count = counts[candidate]
        around = counts[np.argpartition(distances, _NEIGHBORS - 1)[:_NEIGHBORS]].max()
        if count <= around:
            continue
        usual = max(around - 1, (n - count) / (len(distinct) - 1) - 1)
        chance = pdtrc(count - 2, max(EXCESS * usual, _LEAST_USUAL_COPIES))
        chance *= _n_as_central(radii, int(candidate), dim)
        if chance < _UNLIKELY or (count >= LEAST_COPIES and count > EXCESS * around):
            spikes.append(examples[candidate])
    return np.isin(hashes, hashes[spikes]) if spikes else None


def _n_as_central(radii: Floats, row: int, dim: int) -> float:
    """Give the number of rows that should lie as near the centre as one row does.

    For the innermost it is its share of the volume within the next, which is tiny for a zero row.
    """
    rank, second = np.count_nonzero(radii <= radii[row]), np.partition(radii, 1)[1]
    return float(rank if rank > 1 else (radii[row] / second) ** (dim / 2))


def without_copies(rows: Array, n_jobs: int | None) -> Array:
    """Keep one of each repeated row, unless coarse quantization can explain the repeats.

    If a column alone tells most rows apart, copies come from resampling or from padding.
    """
    hashes, is_finite = row_hashes(rows, n_jobs)
    if not is_finite:
        check_finite(rows, "X")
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


def row_hashes(rows: Array, n_jobs: int | None) -> tuple[Array, bool]:
    """Give a hash of each row, and whether every value is finite."""
    hashes = np.empty(len(rows), np.uint64)
    are_finite = over_blocks(lambda part: _hash(read_only(rows[part]), hashes[part]), rows, n_jobs)
    return hashes, all(are_finite)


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
