"""Checks on the arguments that the models share."""

import math
import sys
from collections.abc import Callable
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_count, as_floats, as_generator, check_finite
from entroscale.radial._products import over_blocks

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None

LARGEST = sys.float_info.max


def as_positive(value: object, name: str, *, allow_inf: bool = False) -> float:
    """Require a number above 0."""
    if type(value) is float and 0 < value < math.inf:  # A small transform would feel the rest.
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    number = float(value) if is_number else math.nan  # type: ignore[arg-type]
    if not number > 0 or (number == math.inf and not allow_inf):
        kind = "number" if allow_inf else "finite number"
        raise ValueError(f"{name} must be a {kind} above 0; got {value!r}")
    return number


def as_tail_weight(value: object, name: str, *, allow_inf: bool = False) -> float:
    """Require a df or a β that is not so near 0 that the formulas' terms overflow."""
    if (number := as_positive(value, name, allow_inf=allow_inf)) < 1e-100:
        raise ValueError(f"{name} must be at least 1e-100; got {value!r}")
    return number


def as_points(values: ArrayLike, dim: int, name: str = "X") -> tuple[Array, tuple[int, ...]]:
    """Give points as rows, and the shape of one result for each, by SciPy's convention.

    The last axis holds the coordinates. In one dimension it may be left out.
    """
    points = as_floats(values, name)
    if dim == 1 and (points.ndim < 2 or points.shape[-1] != 1):
        points = points[..., None]
    if points.shape[-1:] != (dim,):
        raise ValueError(f"{name} must have {dim} columns, but its shape is {points.shape}")
    return points.reshape(-1, dim), points.shape[:-1]


def as_dims(dims: ArrayLike, dim: int) -> Array:
    """Require different dimensions, of which negative ones count from the end."""
    chosen = np.atleast_1d(dims)
    if (
        chosen.ndim != 1
        or chosen.size == 0
        or chosen.dtype.kind not in "iu"
        or not -dim <= chosen.min() <= chosen.max() < dim
        or len(np.unique(chosen.astype(np.intp) % dim)) < len(chosen)
    ):
        raise ValueError(f"dims must be different whole numbers from 0 to {dim - 1}; got {dims!r}")
    return chosen.astype(np.intp) % dim


def are_finite(lengths: Floats, most: float = LARGEST) -> bool:
    """Tell whether numbers that are not negative are all finite, and no more than `most`."""
    # argmax stops at a NaN, and costs a small array a fifth of what max does.
    return len(lengths) == 0 or bool(lengths[lengths.argmax()] <= most)


def check_lengths(lengths: Floats, rows: Array, name: str = "X", most: float = LARGEST) -> None:
    """Explain a length that is NaN or above `most`. This spares clean rows a pass of their own."""
    if not are_finite(lengths, most):
        check_finite(rows, name)
        row = np.flatnonzero(~(lengths <= most))[0]
        raise ValueError(f"row {row} of {name} is too large to square: use smaller units")


def sample(
    fill: Callable[[np.random.Generator, Floats], Any],
    size: int | tuple[int, ...],
    dim: int,
    random_state: Seed,
    n_jobs: int | None,
) -> Floats:
    """Have `fill(generator, block)` draw each block of points from a stream of its own."""
    counts = [as_count(n, "size", 0) for n in (size if isinstance(size, tuple | list) else [size])]
    points = np.empty((math.prod(counts), dim))
    first = as_generator(random_state)
    seed = int(first.integers(2**63))

    def work(part: slice) -> None:
        fill(_stream(seed, part.start) if part.start else first, points[part])

    over_blocks(work, points, n_jobs)
    return points.reshape(*counts, dim)


def _stream(seed: int, block: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64([seed, block]))  # NumPy's fastest generator.
