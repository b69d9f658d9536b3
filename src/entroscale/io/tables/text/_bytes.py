"""The bytes of a file, an archive or a pipe, within what memory can hold."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeAlias

import pyarrow as pa

from entroscale._core.atomic import STANDARD_STREAM
from entroscale._core.memory import require_memory
from entroscale.io._compression import codec_of

Opener: TypeAlias = Callable[[], Any]
"""Gives an Arrow stream of the same bytes each time."""

# Real tables shrink 3 to 10 times, and tables of mostly zeros a few hundred times.
_LARGEST_RATIO = 1000
_SIZE_NEVER_REFUSED = 1 << 28
_MEMORY_PER_BYTE = 3
_BYTES_AT_ONCE = 1 << 24


def reopenable(path: Path) -> Opener:
    """Give a way to read the bytes more than once. Those of a pipe or an archive are kept."""
    opener = _stored(path)
    with opener() as stream:
        if codec := codec_of(stream.read(16)):
            return _kept(pa.CompressedInputStream(opener(), codec), stream.size())
    return opener


def _stored(path: Path) -> Opener:
    if path == STANDARD_STREAM:
        return _kept(sys.stdin.buffer)
    with path.open("rb") as stream:
        if not path.is_file():
            return _kept(stream)
    check_unpacked_size(path.stat().st_size)
    return partial(pa.OSFile, str(path))


def check_unpacked_size(n_bytes: int, n_packed_bytes: int | None = None) -> None:
    """Refuse content that memory cannot hold, or that no honest archive so small would have."""
    if n_packed_bytes and n_bytes > max(_SIZE_NEVER_REFUSED, _LARGEST_RATIO * n_packed_bytes):
        raise ValueError(
            f"it unpacks to over {_LARGEST_RATIO:,} times its size: if so, unpack it first"
        )
    require_memory(
        _MEMORY_PER_BYTE * n_bytes, "reading it", "use a smaller file or a larger machine"
    )


def _kept(stream: IO[bytes], n_packed_bytes: int | None = None) -> Opener:
    content = bytearray()
    while part := stream.read(_BYTES_AT_ONCE):
        content += part
        check_unpacked_size(len(content), n_packed_bytes)
    return partial(pa.BufferReader, pa.py_buffer(content))
