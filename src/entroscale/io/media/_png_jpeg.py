"""PNG and JPEG, by Pillow.

Pillow would cut a 16-bit PNG's colours to 8 bits, and libpng alone would lose a palette's indices.
So libpng, through imagecodecs, takes the samples of a 16-bit PNG.
"""

import io
from typing import Any

import numpy as np

from entroscale._core.extras import needs_extra
from entroscale._core.state import State
from entroscale._core.typing import Array
from entroscale.io.media._media import MODE_OF_CHANNELS, require_image_room
from entroscale.io.media._palette import palette_details, palette_indices

with needs_extra("signals"):
    import imagecodecs
    from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin


def decode_png(data: bytes) -> tuple[Array, State]:
    """Give a PNG's pixels and details."""
    file: Any = PngImagePlugin.PngImageFile(io.BytesIO(data))
    require_image_room(file.width, file.height, len(file.getbands()), file.n_frames)
    if not any(";16" in tile.args for tile in file.tile):
        return _decode(file)
    pixels = np.atleast_3d(imagecodecs.png_decode(data))
    return pixels, {"mode": MODE_OF_CHANNELS[pixels.shape[2]]}


def decode_jpeg(data: bytes) -> tuple[Array, State]:
    """Give a JPEG's pixels and details. The further pictures in a camera's file are previews."""
    file = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    require_image_room(file.width, file.height, len(file.getbands()))
    # The decoder makes up the blocks that a file lacks, and each takes at least a bit.
    if file.width * file.height > 64 * 8 * len(data):
        size = f"{file.width:,}×{file.height:,} pixels"
        raise ValueError(f"it claims {size}, which its {len(data):,} bytes cannot hold")
    return _decode(file)


def _decode(file: Any) -> tuple[Array, State]:
    file.load()
    orientation = int(file.getexif().get(ExifTags.Base.Orientation, 1))
    details: State = {"mode": file.mode, "orientation": orientation}
    if profile := file.info.get("icc_profile"):
        details["profile"] = np.frombuffer(profile, np.uint8)
    if file.mode == "P":
        mode = "RGBA" if file.has_transparency_data else "RGB"
        file.apply_transparency()
        palette = np.array(file.getpalette(mode), np.uint8).reshape(-1, len(mode))
        colours = np.asarray(file.convert(mode))
        return colours, details | palette_details(colours, np.asarray(file), palette)
    if "transparency" in file.info:
        details["transparent"] = np.asarray(file.info["transparency"]).tolist()
    return np.atleast_3d(file.convert("L") if file.mode == "1" else file), details


def encode_png(pixels: Array, details: State) -> bytes:
    """Give the bytes of a PNG."""
    mode, size = details["mode"], (pixels.shape[1], pixels.shape[0])
    if pixels.dtype != np.uint8:
        samples = np.ascontiguousarray(pixels[..., 0] if mode == "L" else pixels)
        return bytes(imagecodecs.png_encode(samples, level=3))
    if mode == "P":
        palette = np.asarray(details["palette"], np.uint8)
        picture = Image.frombytes("P", size, palette_indices(pixels, details).tobytes())
        picture.putpalette(palette.tobytes(), MODE_OF_CHANNELS[palette.shape[1]])
    elif mode == "1":
        picture = Image.fromarray(pixels[..., 0] > 127)
    else:
        picture = Image.frombytes(mode, size, pixels.tobytes())
    options: dict[str, Any] = {"icc_profile": bytes(np.asarray(details.get("profile", [])))}
    if (key := details.get("transparent")) is not None:
        options["transparency"] = tuple(key) if isinstance(key, list) else key
    if (orientation := details.get("orientation", 1)) != 1:
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = orientation
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=3, **options)
    return buffer.getvalue()
