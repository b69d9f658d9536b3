"""An HDF5 array unpacked on every core. HDF5 itself unpacks one chunk at a time."""

import zlib
from typing import Any

import numpy as np

from entroscale._core.threads import map_blocks, thread_count
from entroscale._core.typing import Array

_SHUFFLE, _DEFLATE = 2, 1  # HDF5's numbers for the filters that Cell Ranger applies.
_VALUES_AT_ONCE = 1 << 19


def read_vector(array: Any) -> Array:
    """Read a dataset of h5py. Any but a shuffled and deflated vector is left to h5py."""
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
