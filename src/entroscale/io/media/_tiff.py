"""TIFF, by tifffile, which gives the samples just as they are stored."""

import io
from operator import add
from typing import Any

import numpy as np

from entroscale._core.extras import needs_extra
from entroscale._core.state import State
from entroscale._core.typing import Array
from entroscale.io.media._media import MODE_OF_CHANNELS, require_image_room, upright
from entroscale.io.media._palette import palette_details, palette_indices

with needs_extra("signals"):
    import tifffile
    from tifffile import EXTRASAMPLE, PHOTOMETRIC

_CHANNELS = {
    PHOTOMETRIC.MINISWHITE: (1,),
    PHOTOMETRIC.MINISBLACK: (1, 2),
    PHOTOMETRIC.RGB: (3, 4),
    PHOTOMETRIC.PALETTE: (1,),
    PHOTOMETRIC.SEPARATED: (4,),
}
_PHOTOMETRIC_OF_INITIAL = {"R": "rgb", "C": "separated", "P": "palette"}


def decode_tiff(data: bytes) -> tuple[Array, State]:
    """Give a TIFF's pixels, turned upright, and its details."""
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page: Any = file.pages.first if file.pages else None
        # A JPEG decoder would make up what a strip lacks.
        if page is None or max(map(add, page.dataoffsets, page.databytecounts)) > len(data):
            raise ValueError("it is cut short: copy it again")
        n_pictures = len(file.pages) * page.imagedepth
        require_image_room(page.imagewidth, page.imagelength, page.samplesperpixel, n_pictures)
        photometric = _checked_photometric(page)
        # The channels lie either in separate planes or side by side.
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        pixels = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        pixels = upright(pixels, page.tags.valueof("Orientation", 1))
        details: State = {"mode": MODE_OF_CHANNELS[pixels.shape[2]]}
        if page.iccprofile:
            details["profile"] = np.frombuffer(page.iccprofile, np.uint8)
        if photometric == PHOTOMETRIC.PALETTE:
            palette, indices = (page.colormap.T >> 8).astype(np.uint8), pixels[..., 0].view("u1")
            colours = palette[indices]
            return colours, details | palette_details(colours, indices, palette)
    if page.bitspersample < 8:
        pixels = pixels.view(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
    if pixels.shape[2] == page.bitspersample == 1:
        details["mode"] = "1"
    elif photometric == PHOTOMETRIC.SEPARATED:
        details["mode"] = "CMYK"
    elif EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        details["mode"] = details["mode"].replace("A", "a")
    return ~pixels if photometric == PHOTOMETRIC.MINISWHITE else pixels, details


def _checked_photometric(page: Any) -> Any:
    """Give the meaning of the decoded samples, or refuse those that could not be written back."""
    is_jpeg = page.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
    is_converted = is_jpeg and page.photometric == PHOTOMETRIC.YCBCR
    photometric = PHOTOMETRIC.RGB if is_converted else page.photometric
    if photometric not in _CHANNELS:
        raise ValueError("its pixels are neither grey, RGB, CMYK nor from a palette: convert it")
    if page.samplesperpixel not in _CHANNELS[photometric]:
        raise ValueError(f"it has {page.samplesperpixel} channels, which do not fit its colours")
    is_plain = page.dtype is not None and page.dtype.kind in "bu" and page.dtype.itemsize == 1
    needs_plain = photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)
    if not is_plain and (needs_plain or page.dtype is None or page.dtype.kind not in "iuf"):
        raise ValueError(
            f"its {page.bitspersample}-bit samples cannot be read: convert it to RGB or grey"
        )
    return photometric


def encode_tiff(pixels: Array, details: State) -> bytes:
    """Give the bytes of a TIFF."""
    mode, colormap = details["mode"], None
    if mode == "P":
        colormap = np.zeros((3, 256), np.uint16)
        colormap[:, : len(details["palette"])] = details["palette"].T[:3] * np.uint16(257)
        pixels = palette_indices(pixels, details)
    elif pixels.shape[2] == 1:
        pixels = pixels[..., 0] > 127 if mode == "1" else pixels[..., 0]
    buffer = io.BytesIO()
    tifffile.imwrite(
        buffer,
        pixels,
        photometric=_PHOTOMETRIC_OF_INITIAL.get(mode[0], "minisblack"),
        planarconfig="contig" if pixels.ndim == 3 else None,
        extrasamples={"A": ["unassalpha"], "a": ["assocalpha"]}.get(mode[-1]),
        colormap=colormap,
        iccprofile=bytes(np.asarray(details.get("profile", []))) or None,
        metadata=None,
    )
    return buffer.getvalue()
