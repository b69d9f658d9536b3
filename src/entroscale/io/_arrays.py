"""NumPy's `.npy` and `.npz` files, read without trusting what their headers claim."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from entroscale._core.memory import require_memory
from entroscale._core.typing import Array

_DAMAGE = (
    EOFError,
    NotImplementedError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def map_npy(path: Path) -> Array:
    """Map an array into memory, read-only."""
    with path.open("rb") as stream, _expecting(path, ".npy"):
        _check_header(stream, path.stat().st_size)
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))


def read_npz(path: Path) -> dict[str, Array]:
    """Read every array of an archive."""
    with path.open("rb") as stream:
        with _expecting(path, ".npz"):
            archive = zipfile.ZipFile(stream)
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        unpacked = sum(member.file_size for member in members)
        require_memory(unpacked, f"unpacking {path}", "use a smaller file or a larger machine")
        with _expecting(path, ".npz"):
            return {member.filename[:-4]: _read_member(archive, member) for member in members}


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is compressed in a way that NumPy never writes")
    with archive.open(member) as stream:
        _check_header(stream, member.file_size)
        stream.seek(0)
        return np.asarray(npy.read_array(stream, allow_pickle=False))


def _check_header(stream: IO[bytes], n_bytes: int) -> None:
    major, _ = npy.read_magic(stream)
    read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which are never loaded")
    if math.prod(shape) * max(dtype.itemsize, 1) > n_bytes - stream.tell():
        raise ValueError(f"it claims an array of shape {shape}, but holds {n_bytes:,} bytes")


@contextmanager
def _expecting(path: Path, suffix: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"{path} is damaged, or is not a NumPy {suffix} file: {error}") from error
