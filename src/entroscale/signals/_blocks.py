"""Images and sounds cut into blocks, one to a row, and put together again."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.memory import require_memory
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_count


@dataclass(frozen=True)
class Blocks:
    """A signal cut into blocks that do not overlap.

    Each channel has blocks of its own, in reading order, and the channels follow each other. Where
    the size does not divide the signal, the last blocks are filled out by repeating its edge.

    Attributes:
        rows: The blocks, each less its mean. So every row sums to 0, and a flat block is all 0.
        means: The means.
        shape: The signal's shape.
        size: A block's extent along each axis of the signal but that of the channels.
    """

    rows: Floats
    means: Floats
    shape: tuple[int, ...]
    size: tuple[int, ...]

    def __post_init__(self) -> None:
        n = math.prod(_grid(self.shape, self.size))
        if self.rows.shape != (n, math.prod(self.size)) or self.means.shape != (n,):
            raise ValueError(
                f"a signal of shape {self.shape} has {n:,} blocks of {math.prod(self.size)}, "
                f"but the rows have shape {self.rows.shape} and the means {self.means.shape}"
            )

    def informative(self) -> Array:
        """Mark the blocks to fit a model to: those that are neither flat nor filled out."""
        is_whole = np.zeros(_grid(self.shape, self.size), bool)
        is_whole[:, *(slice(n // k) for n, k in zip(self.shape, self.size, strict=False))] = True
        return np.asarray(is_whole.ravel() & self.rows.any(axis=1))

    def assemble(self, rows: ArrayLike | None = None) -> Floats:
        """Put the signal together again, from `rows` in place of its own if they are given.

        The result is float64, right to rounding error. Round it to get whole numbers back.
        """
        given = self.rows if rows is None else np.asarray(rows)
        if given.shape != self.rows.shape:
            raise ValueError(f"rows must have shape {self.rows.shape}, not {given.shape}")
        channels, *counts = _grid(self.shape, self.size)
        signal = np.empty([*(n * k for n, k in zip(counts, self.size, strict=True)), channels])
        tiles = _tiles(signal, self.size)
        means = self.means.reshape(channels, *counts, *[1] * len(counts))
        np.add(given.reshape(tiles.shape), means, out=tiles)
        return signal[tuple(map(slice, self.shape[: len(counts)]))].reshape(self.shape)


def image_blocks(image: ArrayLike, size: int = 8) -> Blocks:
    """Cut an image of shape (height, width) or (height, width, channels) into square blocks."""
    return _cut(image, (as_count(size, "size", 2),) * 2, "image")


def sound_blocks(samples: ArrayLike, size: int = 16) -> Blocks:
    """Cut a sound of shape (frames,) or (frames, channels) into runs of `size` samples."""
    return _cut(samples, (as_count(size, "size", 2),), "samples")


def _grid(shape: tuple[int, ...], size: tuple[int, ...]) -> tuple[int, ...]:
    """Give the number of channels, then that of the blocks along each axis."""
    counts = (-(-n // k) for n, k in zip(shape[: len(size)], size, strict=True))
    return math.prod(shape[len(size) :]), *counts


def _tiles(signal: Array, size: tuple[int, ...]) -> Array:
    """View a signal that the blocks divide as (channel, block's place..., place within it...)."""
    split = [part for n, k in zip(signal.shape, size, strict=False) for part in (n // k, k)]
    last = len(split)
    return signal.reshape(*split, -1).transpose(last, *range(0, last, 2), *range(1, last, 2))


def as_signal(values: ArrayLike, n_axes: int, name: str) -> Array:
    """Require finite numbers along `n_axes` axes, and perhaps one more for the channels."""
    signal = np.asarray(values)
    if signal.ndim - n_axes not in (0, 1) or signal.size == 0:
        raise ValueError(
            f"{name} must have {n_axes} axes, or one more for channels, and must not be empty; "
            f"its shape is {signal.shape}"
        )
    if signal.dtype.kind not in "biuf" or not np.isfinite(signal).all():
        raise ValueError(f"{name} must hold real numbers, with no NaN or inf")
    if (
        signal.dtype.kind == "f"
        and signal.itemsize >= 8
        and max(signal.max(), -signal.min()) > 1e300
    ):
        raise ValueError(f"{name} holds values too large to add up: use smaller units")
    return signal


def _cut(values: ArrayLike, size: tuple[int, ...], name: str) -> Blocks:
    signal = as_signal(values, len(size), name)
    n_values = math.prod(_grid(signal.shape, size)) * math.prod(size)
    require_memory(8 * n_values, f"cutting {name} into blocks", "use a smaller size")
    padding = [(0, -n % k) for n, k in zip(signal.shape, size, strict=False)]
    padded = np.pad(signal, padding + [(0, 0)] * (signal.ndim - len(size)), mode="edge")
    rows = _tiles(padded, size).astype(np.float64, order="C").reshape(-1, math.prod(size))
    # Taking the first value off first leaves a flat block at exactly 0.
    means = rows[:, 0].copy()
    rows -= means[:, None]
    rest = np.einsum("ij->i", rows) / rows.shape[1]
    rows -= rest[:, None]
    return Blocks(rows, means + rest, signal.shape, size)
