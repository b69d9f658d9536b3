"""What a fitted object hands to `save`, and the checks with which it takes it back.

A class that can be saved has `to_state(self) -> State` and a class method `from_state(state)`.
A state comes from a file, so `from_state` trusts none of it: compiled code checks no index.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from entroscale._core.typing import Array

State: TypeAlias = dict[str, Any]
"""Names mapped to NumPy arrays (never of objects), JSON values and further states."""

# The format's only infinities: an even row's width, a Gaussian's df, the distance that pads a
# short row or is unknown, and a tied row's precision.
_MAY_BE_INFINITE = {"bandwidth", "df", "distances", "farthest", "precision"}


def stored_array(
    state: State,
    name: str,
    kinds: str,
    shape: tuple[int | None, ...],
    within: tuple[float, float] = (-math.inf, math.inf),
) -> Array:
    """Give an array whose dtype is of one of `kinds`. None in `shape` stands for any length.

    Its numbers lie `within` two limits. None is NaN, nor infinite unless the format allows it.
    """
    array = state.get(name)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in kinds:
        raise ValueError(f"its array {name!r} is missing or of the wrong type")
    if array.ndim != len(shape) or any(
        wanted not in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"its array {name!r} has shape {array.shape}, which does not fit the rest")
    if array.size and array.dtype.kind in "iuf":
        for value in float(array.min()), float(array.max()):
            if not (math.isfinite(value) or (value == math.inf and name in _MAY_BE_INFINITE)):
                raise ValueError(f"its array {name!r} holds NaN or inf")
            if not within[0] <= value <= within[1]:
                raise ValueError(f"its array {name!r} holds {value:g}, which is out of range")
    return np.asarray(array, dtype=array.dtype.newbyteorder("="), order="C")


def stored_names(state: State, n_features: int | None) -> list[str] | None:
    """Give the names of the columns, if the state lists any."""
    names = state.get("feature_names")
    if names is None:
        return None
    if not isinstance(names, list) or [type(name) for name in names] != [str] * len(names):
        raise ValueError("its feature names are not a list of text")
    if len(names) != n_features:
        raise ValueError(f"it has {len(names)} feature names for {n_features} columns")
    return names
