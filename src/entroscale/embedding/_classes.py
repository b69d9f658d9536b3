"""Labels of any type, as numbers."""

from collections.abc import Collection
from typing import Any

import numpy as np

from entroscale._core.typing import Array

_GAPS = "None", "nan", "<NA>", "NaT"


def as_classes(labels: Any, name: str, unknown: Collection[Any] = ()) -> Array:
    """Give one number to each label, and −1 to gaps and to the labels that mean `unknown`."""
    values = np.asarray(labels, dtype=object)
    if values.shape not in ((values.size,), (values.size, 1)):
        raise ValueError(f"{name} must hold one label for each row; its shape is {values.shape}")
    numbers: dict[Any, int] = {}
    classes = np.array([numbers.setdefault(label, len(numbers)) for label in values.flat], np.intp)
    is_unknown = [
        (not isinstance(label, str) and str(label) in _GAPS) or label in unknown
        for label in numbers
    ]
    return np.where(np.array(is_unknown, bool)[classes], -1, classes)
