"""Where things stand on a map."""

from typing import Any

import numpy as np

from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_rows
from entroscale.plot._coloring import Categories

_MOST_NAMED = 100
_FEWEST_NAMED = 3
_SAMPLE_ROWS = 30_000
_CANDIDATES = 200
_AROUND = 30
_LEAST_EXCESS = 0.4  # Of the way from a category's share of all rows to the whole.


def as_map(embedding: Any) -> Floats:
    """Give two coordinates, or the three principal ones of more. A line becomes a band."""
    points = as_rows(embedding, "embedding").astype(np.float64, copy=False)
    if points.shape[1] == 1:
        height = np.random.default_rng(0).uniform(0, np.ptp(points) / 10, len(points))
        return np.column_stack([points[:, 0], height])
    if points.shape[1] == 2:
        return points
    centred = points - points.mean(axis=0)
    turned: Floats = centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-4:-1]
    return turned


def bounds(points: Floats) -> tuple[Floats, Floats]:
    """Give the least and the greatest of each coordinate. One column at a time is quicker."""
    lows, highs = (np.array([bound(axis) for axis in points.T]) for bound in (np.min, np.max))
    return lows, highs


def square_around(points: Floats) -> tuple[float, float, float]:
    """Give the left edge, bottom edge and side of a square that holds the points."""
    lows, highs = bounds(points)
    side = 1.06 * float((highs - lows).max()) or 1.0
    left, bottom = (lows + highs - side) / 2
    return float(left), float(bottom), side


def sample(rows: Array, size: int) -> Array:
    """Give at most `size` of the rows, the same each time."""
    return rows if len(rows) <= size else np.random.default_rng(0).choice(rows, size, False)


def name_places(points: Floats, categories: Categories) -> list[tuple[int, int]]:
    """Give each category's code and the row on which its name belongs, the largest first.

    That row is the middle of the category's densest part. A category that is scattered among the
    others has no such place, and is left out.
    """
    codes, counts = categories.codes, categories.counts
    others, places = sample(np.arange(len(points)), _SAMPLE_ROWS), []
    around = np.ascontiguousarray(points[others].T)
    for code in sorted(categories.largest(_MOST_NAMED).tolist(), key=lambda code: -counts[code]):
        if counts[code] < _FEWEST_NAMED or code == categories.unlabelled:
            continue
        own = sample(np.flatnonzero(codes == code), _CANDIDATES)
        gaps = np.linalg.norm(points[own, None] - points[own], axis=2)
        row = int(own[np.sort(gaps, axis=1)[:, : len(own) // 2 + 1].sum(axis=1).argmin()])
        usual = counts[code] / len(points)
        k = int(np.clip(usual * len(others), 1, _AROUND))
        nearest = np.argpartition(((around - points[row, :, None]) ** 2).sum(axis=0), k - 1)[:k]
        if (codes[others[nearest]] == code).mean() >= usual + _LEAST_EXCESS * (1 - usual):
            places.append((code, row))
    return places
