"""The radius above which a row is an outlier. docs/outliers.md gives the rules."""

import numpy as np

from entroscale._core.validation import is_sparse
from entroscale.affinity import Graph, copy_groups, first_points
from entroscale.inference._binding import as_contamination
from entroscale.inference._reference import Radii
from entroscale.inference._tails import Tail

# About 1% of Gaussian rows are beyond the outer fence in two columns, and fewer in more. The
# inner fence would flag too many there, so it holds only for the very strangest rows.
_OUTER_STEPS, _INNER_STEPS, _INNER_QUANTILE = 6, 3.5, 0.995
# On a line, a radius is 1 over the density and varies far more, so the fence is a multiple.
_FENCE_ON_A_LINE = 15
# Copies shrink the usual radius towards 0, but the next count up is no outlier.
_LEAST_SPACINGS = 2


def radius_threshold(radii: Radii, contamination: float | str = "auto") -> float:
    """Give the radius above which a row is an outlier."""
    if isinstance(share := as_share_or_auto(contamination), float):
        return float(np.quantile(radii.scores, 1 - share))
    tail = Tail.of(radii.scores)
    if _is_on_a_line(radii.reference):
        fence = Tail(0, tail.start).at(_FENCE_ON_A_LINE)
    else:
        strangest = float(np.quantile(radii.scores, _INNER_QUANTILE, method="higher"))
        fence = min(max(strangest, tail.at(_INNER_STEPS)), tail.at(_OUTER_STEPS))
    return max(fence, Tail(0, _spacing(radii.reference)).at(_LEAST_SPACINGS))


def as_share_or_auto(value: object) -> float | str:
    """Require "auto", or a share of the rows that can be called outliers."""
    return "auto" if isinstance(value, str) and value == "auto" else as_contamination(value)


def _is_on_a_line(reference: Graph) -> bool:
    """Tell whether only one column varies."""
    if (rows := reference.rows) is None:
        return False
    differs = rows[1:] != rows[:-1]
    varying = differs.indices if is_sparse(differs) else np.flatnonzero(differs.any(axis=0))
    return len(np.unique(varying)) == 1


def _spacing(reference: Graph) -> float:
    """Give the usual distance between distinct rows, or 0 unless most rows have a copy."""
    if reference.index is None or np.mean(reference.neighbors.distances[:, 0] == 0) <= 0.5:
        return 0.0
    copies = copy_groups(reference.neighbors)
    if len(distinct := first_points(copies)) < 2:
        return 0.0
    return float(np.median(reference.index.among(distinct).search(1).distances[copies]))
