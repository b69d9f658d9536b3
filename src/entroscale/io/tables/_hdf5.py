"""HDF5 files, of AnnData or of 10x: their size and storage, and their long arrays."""

import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from entroscale._core.extras import needs_extra
from entroscale._core.memory import require_memory
from entroscale._core.threads import map_blocks, thread_count
from entroscale._core.typing import Array
from entroscale.io.tables._table import Storage

with needs_extra("interop"):
    import h5py

_SHUFFLE, _DEFLATE = 2, 1  # HDF5's numbers for the filters that Cell Ranger applies.
_VALUES_AT_ONCE = 1 << 19


def survey(path: Path) -> Storage:
    """Refuse a file that is too large, before any of it is read, and see how it is stored."""
    items: list[Any] = []
    try:
        with h5py.File(path) as file:
            file.visititems(lambda _, item: items.append(item))
            encodings = {str(item.attrs.get("encoding-type")) for item in items}
            arrays = [item for item in items if isinstance(item, h5py.Dataset)]
            sizes = [math.prod(each.shape or ()) * each.dtype.itemsize for each in arrays]
            filters = _filters(arrays[np.argmax(sizes)]) if arrays else {}
    except (OSError, RuntimeError) as error:
        raise ValueError(f"it is damaged, or is not an HDF5 file: {error}") from error
    require_memory(sum(sizes), "reading it", "save a copy with only the arrays that you need")
    return Storage(filters, "nullable-string-array" in encodings)


def _filters(array: Any) -> dict[str, Any]:
    if array.compression not in ("gzip", "lzf"):  # The two that AnnData offers.
        return {"compression": "gzip"} if array.compression else {}
    return {"compression": array.compression, "compression_opts": array.compression_opts}


def read_vector(array: Any) -> Array:
    """Unpack a shuffled and deflated vector on every core, as h5py does not. It reads any other."""
    plist = array.id.get_create_plist()
    filters = [plist.get_filter(i)[0] for i in range(plist.get_nfilters())]
    if array.ndim != 1 or array.dtype.kind not in "iuf" or filters != [_SHUFFLE, _DEFLATE]:
        return np.asarray(array[()])
    (length,), size = array.chunks, array.dtype.itemsize
    n_chunks = -(-len(array) // length)
    if array.id.get_num_chunks() != n_chunks:  # Some were never written.
        return np.asarray(array[()])
    values = np.empty(len(array), array.dtype)
    places = values.view(np.uint8).reshape(-1, size)

    def unpack(first: int, stop: int) -> None:
        for start in range(first * length, stop * length, length):
            skipped_filters, packed = array.id.read_direct_chunk((start,))
            if skipped_filters:
                values[start : start + length] = array[start : start + length]
                continue
            content = zlib.decompressobj().decompress(packed, length * size + 1)
            target = places[start : start + length]
            for byte, plane in enumerate(np.frombuffer(content, np.uint8).reshape(size, length)):
                target[:, byte] = plane[: len(target)]

    map_blocks(unpack, n_chunks, max(1, _VALUES_AT_ONCE // length), thread_count(-1))
    return values
