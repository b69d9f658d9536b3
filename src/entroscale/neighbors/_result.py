"""The record that every search returns."""

from dataclasses import dataclass, field

from entroscale._core.typing import Array, Floats


@dataclass(frozen=True, eq=False)
class Neighbors:
    """Each point's nearest neighbours, nearest first.

    Attributes:
        indices: Row numbers, of shape (n, k). −1 pads a short row.
        distances: Their distances, not squared, in float64. inf pads a short row.
        recall: The share of the true neighbours found: 1.0 for an exact search, measured on a
            sample for an approximate one, and None if unknown.
        method: The search that ran, "exact" or "approximate"; None for neighbours from elsewhere.
    """

    indices: Array
    distances: Floats
    recall: float | None = None
    method: str | None = field(default=None, kw_only=True)
