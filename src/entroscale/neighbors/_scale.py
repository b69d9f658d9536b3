"""The units in which a search works."""

import math

from entroscale._core.typing import Array

_LARGEST_VALUE = 1e300
# Beside a value past the first, the squares of those smaller by the second would underflow.
_VAST, _WIDEST_RANGE = 1e100, 1e130


def power_of_two_scale(values: Array, name: str) -> float:
    """Give the factor that takes the largest magnitude to about 2⁴⁰, and changes no digit.

    Sums of squares then fit float32, as do the squares of differences 10²⁵ times smaller.
    """
    largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if largest > _LARGEST_VALUE:
        raise ValueError(f"{name} holds {largest:g}, where distances overflow: divide it first")
    if largest > _VAST and ((values != 0) & (abs(values) < largest / _WIDEST_RANGE)).any():
        raise ValueError(
            f"{name} holds {largest:g} beside values over {_WIDEST_RANGE:g} times smaller, whose "
            "distances would be lost: drop the rows that hold it"
        )
    return 2.0 ** min(40 - math.frexp(largest)[1], 1000)


def largest_at(scale: float) -> float:
    """Give the power of two just above the values to which `power_of_two_scale` gives a scale."""
    return 2.0**40 / scale


def wider_scale(queries: Array, scale: float, headroom: float) -> float | None:
    """Give another scale if, at this one, the queries pass 2⁴⁰ by more than `headroom` times."""
    needed = power_of_two_scale(queries, "queries")
    return needed if needed < scale / headroom and queries.any() else None
