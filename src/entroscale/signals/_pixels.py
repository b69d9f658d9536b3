"""The pixels of an image as points, with their place and their colour."""

import numpy as np
from numpy.typing import ArrayLike

from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_count

# sRGB's primaries and the D65 white, in CIE XYZ.
_XYZ_FROM_RGB = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_WHITE = np.array([0.95047, 1.0, 1.08883])
_PIXELS_AT_ONCE = 1 << 14


def pixel_rows(image: ArrayLike) -> Floats:
    """Give each pixel as (row, column, L, u, v), with its colour in CIE L*u*v*.

    Args:
        image: sRGB values of shape (height, width), or (height, width, channels) for grey, grey
            and alpha, RGB or RGBA. Booleans, uint8 and uint16 span their type's range, and other
            numbers 0 to 1. Transparent pixels are laid over white.

    Returns:
        One row for each pixel, in reading order.
    """
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or pixels.size == 0 or np.atleast_3d(pixels).shape[2] > 4:
        raise ValueError(
            "image must have shape (height, width) or (height, width, 1 to 4 channels), "
            f"but its shape is {pixels.shape}"
        )
    height, width = pixels.shape[:2]
    colours = pixels.reshape(height * width, -1)
    full = _full_scale(colours)
    rows = np.empty((height, width, 5))
    rows[..., 0], rows[..., 1] = np.arange(height)[:, None], np.arange(width)
    flat = rows.reshape(-1, 5)
    for start in range(0, len(flat), _PIXELS_AT_ONCE):
        part = slice(start, start + _PIXELS_AT_ONCE)
        flat[part, 2], flat[part, 3], flat[part, 4] = _luv(_linear_light(colours[part].T, full))
    return flat


def zigzag_order(height: int, width: int) -> Array:
    """Give the numbers of an image's pixels along its rows, turning back at the end of each.

    Each pixel then follows one that it touches, which suits `calibrate(order=...)`.
    """
    height, width = as_count(height, "height"), as_count(width, "width")
    order = np.arange(height * width).reshape(height, width)
    order[1::2] = order[1::2, ::-1]
    return order.ravel()


def _full_scale(colours: Array) -> int:
    if colours.dtype.kind == "u" and colours.dtype.itemsize <= 2:
        return int(np.iinfo(colours.dtype).max)
    if colours.dtype.kind not in "biuf" or not 0 <= colours.min() <= colours.max() <= 1:
        raise ValueError(
            f"an image of {colours.dtype} must hold numbers from 0 to 1: "
            "divide it by its full scale, or convert it to uint8 or uint16"
        )
    return 1


def _decode_srgb(values: Floats) -> Floats:
    return np.where(values > 0.04045, ((values + 0.055) / 1.055) ** 2.4, values / 12.92)


_LIGHT_OF_BYTE = _decode_srgb(np.arange(256) / 255)


def _linear_light(channels: Array, full: int) -> Floats:
    """Give the red, green and blue light of pixels, one row for each of the three."""
    has_alpha = len(channels) % 2 == 0
    if full == 255 and not has_alpha:
        light = _LIGHT_OF_BYTE.take(channels)
    else:
        values = np.divide(channels, full, dtype=np.float64, order="C")
        light = _decode_srgb(values[:-1] * values[-1] + (1 - values[-1]) if has_alpha else values)
    return np.broadcast_to(light, (3, channels.shape[1]))


def _luv(light: Floats) -> tuple[Floats, Floats, Floats]:
    x, y, z = _XYZ_FROM_RGB @ light
    lightness = np.where(y > 0.008856, 116 * np.cbrt(y) - 16, 903.3 * y)
    total = x + 15 * y + 3 * z + np.finfo(np.float64).tiny
    white_total = _WHITE @ [1, 15, 3]
    u = 13 * lightness * (4 * x / total - 4 * _WHITE[0] / white_total)
    v = 13 * lightness * (9 * y / total - 9 * _WHITE[1] / white_total)
    return lightness, u, v
