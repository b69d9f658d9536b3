"""What a fitted object hands to `save`, and the checks with which it takes it back.

A class that can be saved has `to_state(self) -> State` and a class method `from_state(state)`.
A state comes from a file, so `from_state` trusts none of it: compiled code checks no index.
"""

from typing import Any, TypeAlias

import numpy as np

from entroscale._typing import Array

State: TypeAlias = dict[str, Any]
"""Names mapped to NumPy arrays (never of objects), JSON values and further states."""


def stored_array(state: State, name: str, kinds: str, shape: tuple[int | None, ...]) -> Array:
    """Give an array whose dtype is of one of `kinds`. None in `shape` stands for any length."""
    array = state.get(name)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in kinds:
        raise ValueError(f"its array {name!r} is missing or of the wrong type")
    if array.ndim != len(shape) or any(
        wanted not in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"its array {name!r} has shape {array.shape}, which does not fit the rest")
    return np.asarray(array, dtype=array.dtype.newbyteorder("="), order="C")
