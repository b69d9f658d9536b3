"""PNG, JPEG and TIFF files, read and written without losing a bit."""

import struct
from pathlib import Path

import numpy as np

from entroscale._core.typing import Floats
from entroscale.io.media._media import Media, upright
from entroscale.io.media._png_jpeg import decode_jpeg, decode_png, encode_png
from entroscale.io.media._tiff import decode_tiff, encode_tiff
from entroscale.signals import pixel_rows

# A file is known by its first two bytes, since a picture from the web often has the wrong suffix.
_DECODERS = {b"\x89P": decode_png, b"\xff\xd8": decode_jpeg, b"II": decode_tiff, b"MM": decode_tiff}
_ENCODERS = {".png": encode_png, ".tif": encode_tiff, ".tiff": encode_tiff}
_FAILURES = (
    ArithmeticError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    struct.error,
)


def read_image(path: str | Path) -> Media:
    """Read a PNG, JPEG or TIFF file. A palette's indices are replaced by their colours."""
    return _decode(Path(path).read_bytes(), str(path))


def read_pixel_rows(path: str | Path) -> tuple[Floats, tuple[int, int]]:
    """Read an image, as it is shown, as rows of (row, column, L, u, v), with its height and width.

    Pixels of a type with no full scale, such as floats, are stretched from black to white.
    """
    image = read_image(path)
    pixels = upright(image.values, image.details.get("orientation", 1))
    if pixels.dtype not in (np.uint8, np.uint16):
        pixels = pixels - np.float64(pixels.min())
        pixels /= pixels.max() or 1
    full = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1
    if image.details["mode"] == "CMYK":
        clear = 1 - pixels / full
        pixels = clear[..., :3] * clear[..., 3:]
    elif image.details["mode"].endswith("a"):  # The white behind it shows through.
        pixels = np.minimum(pixels[..., :-1] / full + (1 - pixels[..., -1:] / full), 1)
    return pixel_rows(pixels), (pixels.shape[0], pixels.shape[1])


def encode_image(image: Media, path: str | Path) -> bytes:
    """Give the bytes of a file named `path`, having checked that they hold the very same pixels."""
    encode = _ENCODERS.get(Path(path).suffix.lower())
    if encode is None:
        raise ValueError(f"{path} would not keep the exact pixels: name a .png or .tif file")
    name, other = ("PNG", ".tif") if encode is encode_png else ("TIFF", ".png")
    refusal = (
        f"{name} cannot hold these {image.details.get('mode')} pixels of "
        f"{image.values.dtype} exactly: name a {other} file"
    )
    try:
        data = encode(image.values, image.details)
    except _FAILURES as error:
        raise ValueError(f"{refusal} ({error})") from error
    again = _decode(data, str(path))
    if not np.array_equal(again.values, image.values) or _look(again) != _look(image):
        raise ValueError(refusal)
    return data


def _look(image: Media) -> tuple[object, ...]:
    """Give the details that change how the same pixels are shown."""
    is_turned = image.details.get("orientation") in range(2, 9)
    return image.details.get("mode"), image.details.get("transparent"), is_turned


def _decode(data: bytes, name: str) -> Media:
    if (decode := _DECODERS.get(data[:2])) is None:
        raise ValueError(f"{name} is not a PNG, a JPEG or a TIFF")
    try:
        pixels, details = decode(data)
        if not np.isfinite(pixels).all():
            raise ValueError("some of its pixels are NaN or inf: fill them in")
    except _FAILURES as error:
        raise ValueError(f"cannot read the image {name}: {error}") from error
    return Media("image", pixels, details)
