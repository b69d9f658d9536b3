"""Arrays in the forms that kernels take."""

import math
from typing import TypeVar

import numpy as np

from entroscale._core.typing import Array

LANES = 16
"""The length of the vectors in kernels."""


def read_only(array: Array) -> Array:
    """Give a view that cannot be written. Numba would compile a kernel again for one that can."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


N = TypeVar("N", int, Array)


def round_up(n: N, multiple: int) -> N:
    """Give the least multiple that is at least n, a whole number or an array of them."""
    rounded: N = -(-n // multiple) * multiple
    return rounded


def aligned_zeros(shape: tuple[int, ...], dtype: type = np.float32) -> Array:
    """Give zeros that start on a cache line, since a vector across two costs two loads."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + n_bytes].view(dtype).reshape(shape)


def padded_zeros(n_rows: int, n_columns: int, dtype: type = np.float32) -> Array:
    """Give a table whose rows are whole vectors long."""
    return aligned_zeros((n_rows, round_up(n_columns, LANES)), dtype)
