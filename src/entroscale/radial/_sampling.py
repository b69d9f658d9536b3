"""Samples: points drawn from a model, and rows picked from a table."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_count, as_generator
from entroscale.radial._products import over_blocks

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None


def spread_sample(rows: Array, size: int = 1024) -> Array:
    """Give up to `size` rows from all over the table, each once, with no period it could share."""
    if len(rows) <= size:
        return rows
    counts = np.arange(size)
    golden = counts * ((5**0.5 - 1) / 2) % 1
    places = ((counts + golden) * (len(rows) / size)).astype(np.intp)
    # Two stretches can share a row, and a row taken twice would pass for a tie.
    return rows[np.maximum.accumulate(places - counts) + counts]


def draw(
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
