"""Palette images, which are held as their colours and go back to their very indices."""

import numpy as np

from entroscale._core.state import State
from entroscale._core.typing import Array


def palette_details(colours: Array, indices: Array, palette: Array) -> State:
    """Give what `palette_indices` needs. The indices are kept only if two share a colour."""
    details: State = {"mode": "P", "palette": palette}
    if (palette_indices(colours, details) != indices).any():
        details["indices"] = indices
    return details


def palette_indices(colours: Array, details: State) -> Array:
    """Give each pixel's place in the palette."""
    if "indices" in details:
        return np.asarray(details["indices"])
    palette = np.asarray(details["palette"], np.uint8)
    place_values = 256 ** np.arange(palette.shape[1], dtype=np.uint32)
    known, first = np.unique(palette @ place_values, return_index=True)
    found = np.searchsorted(known, colours @ place_values)
    return np.asarray(first.astype(np.uint8).take(found, mode="clip"))
