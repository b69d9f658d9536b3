"""Between NumPy and Arrow, through their buffers.

`pa.array`, `pa.scalar` and `to_numpy` import pandas wherever it is installed, whatever their
arguments, and a small command would spend much of its time on that.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from entroscale._core.threads import map_blocks, thread_count
from entroscale._core.typing import Array

Cells: TypeAlias = Any
"""An Arrow array, chunked or not."""

T = TypeVar("T")
U = TypeVar("U")

_PROBED = 10_000


def io_threads() -> int:
    """Give the threads for reading and writing: Arrow's own number, within the CPUs' quota."""
    return min(int(pa.cpu_count()), thread_count(-1))


def map_columns(work: Callable[[T], U], columns: Sequence[T]) -> list[U]:
    """Do some work on each column, on threads. Arrow's kernels let go of the interpreter."""
    return map_blocks(lambda i, _: work(columns[i]), len(columns), 1, io_threads())


def from_numpy(values: Array) -> Cells:
    """Wrap a one-dimensional array of numbers, booleans or text."""
    if values.dtype.kind == "b":
        return from_numpy(values.view(np.uint8)).cast(pa.bool_())
    if values.dtype.kind not in "fiu":
        return from_texts([str(value) for value in values.tolist()])
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def from_texts(texts: Sequence[str]) -> Cells:
    """Pack strings."""
    joined = "".join(texts)
    sized: Sequence[str | bytes] = texts if joined.isascii() else [t.encode() for t in texts]
    offsets = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, sized), np.int64, len(texts)), out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(joined.encode())]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def to_numpy(cells: Cells) -> Array:
    """Give numbers or booleans that have no nulls. The result may be read-only."""
    if pa.types.is_boolean(cells.type):
        return to_numpy(cells.cast(pa.uint8())).view(np.bool_)
    parts = [np.from_dlpack(chunk) for chunk in chunks_of(cells)]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def to_texts(cells: Cells) -> Array:
    """Give an object array of strings with no outer spaces. A null becomes an empty string."""
    cells = cells if is_text(cells) else cells.cast(pa.large_string())
    if len(cells) < _PROBED or 2 * len(cells[:_PROBED].unique()) > _PROBED:
        return _stripped(cells)
    # Labels repeat, so each needs only one Python string.
    coded = cells.dictionary_encode("encode")
    coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
    return _stripped(coded.dictionary)[to_numpy(coded.indices)]


def _stripped(cells: Cells) -> Array:
    texts = [text or "" for text in cells.to_pylist()] if cells.null_count else cells.to_pylist()
    return np.fromiter(map(str.strip, texts), object, len(texts))


def may_hold(cells: Cells, characters: str) -> bool:
    """Tell quickly, from their bytes, whether some strings may hold any of the characters."""
    contents = (bytes(chunk.buffers()[2] or b"") for chunk in chunks_of(cells))
    return any(each.encode()[-1] in content for content in contents for each in characters)


def chunks_of(cells: Cells) -> list[Cells]:
    """Give the plain arrays of which a column is made."""
    return list(cells.chunks) if isinstance(cells, pa.ChunkedArray) else [cells]


def is_text(cells: Cells) -> bool:
    """Tell a column of strings."""
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))
