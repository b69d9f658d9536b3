"""PNG, JPEG and TIFF files, read and written without losing a bit.

Pillow reads every header, and the pixels up to 8 bits. In silence it would cut deeper colour to 8
bits, drop a TIFF's extra channel or divide by its alpha, so imagecodecs takes those files.
"""

import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from entroscale._core.extras import needs_extra
from entroscale._core.state import State
from entroscale._core.typing import Array, Floats
from entroscale.io.media._media import Media, require_room
from entroscale.signals import pixel_rows

with needs_extra("signals"):
    import imagecodecs
    from PIL import ExifTags, Image, UnidentifiedImageError

_TAG = ExifTags.Base
_FORMATS = {".png": "PNG", ".tif": "TIFF", ".tiff": "TIFF"}
_MODES = ("1", "L", "LA", "RGB", "RGBA", "CMYK", "P")
_MODE_OF_CHANNELS = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_GREY, _RGB, _CMYK = 1, 2, 5  # TIFF's photometric interpretations.
_PREMULTIPLIED = 1


def read_image(path: str | Path) -> Media:
    """Read a PNG, JPEG or TIFF file. A palette's indices are replaced by their colours."""
    return _decode(Path(path).read_bytes(), str(path))


def read_pixel_rows(path: str | Path) -> tuple[Floats, tuple[int, int]]:
    """Read an image as rows of (row, column, L, u, v), and give its height and width too.

    Pixels of a type with no full scale, such as floats, are stretched from black to white.
    """
    image = read_image(path)
    pixels = image.values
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
    file_format = _FORMATS.get(Path(path).suffix.lower())
    if file_format is None:
        raise ValueError(f"{path} would not keep the exact pixels: name a .png or .tif file")
    is_plain = image.values.dtype == np.uint8 and image.details.get("mode") in _MODES
    encode = _encode_bytes if is_plain else _encode_raw
    refusal = (
        f"{file_format} cannot hold these {image.details.get('mode')} pixels of "
        f"{image.values.dtype} exactly: name a {'.tif' if file_format == 'PNG' else '.png'} file"
    )
    try:
        data = encode(image.values, image.details, file_format)
    except (OSError, ValueError, TypeError, KeyError, RuntimeError) as error:
        raise ValueError(f"{refusal} ({error})") from error
    again = _decode(data, str(path))
    if not np.array_equal(again.values, image.values) or any(
        again.details.get(name) != image.details.get(name) for name in ("mode", "transparent")
    ):
        raise ValueError(refusal)
    return data


def _decode(data: bytes, name: str) -> Media:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            file = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "TIFF"))
        size = f"{file.width:,}×{file.height:,} pixels"
        require_room(file.width * file.height * len(file.getbands()), f"an image of {size}")
        # A JPEG decoder makes up the blocks that a file lacks, and each takes at least a bit.
        if file.format in ("JPEG", "MPO") and file.width * file.height > 64 * 8 * len(data):
            raise ValueError(f"it claims {size}, which its {len(data):,} bytes cannot hold")
        # The further pictures in a camera's JPEG (MPO) are only previews.
        if file.format != "MPO" and getattr(file, "n_frames", 1) > 1:
            raise ValueError("it holds several pictures: save each as a file of its own")
        pixels, details = _decode_raw(file, data) if _is_raw(file) else _decode_bytes(file)
        if not np.isfinite(pixels).all():
            raise ValueError("some of its pixels are NaN or inf: fill them in")
    except UnidentifiedImageError as error:
        raise ValueError(
            f"{name} is not a PNG, a JPEG, or a TIFF with 8 or 16 bits a colour or 32 of grey"
        ) from error
    except (
        Image.DecompressionBombError,
        OSError,
        RuntimeError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"cannot read the image {name}: {error}") from error
    if profile := file.info.get("icc_profile"):
        details["profile"] = np.frombuffer(profile, np.uint8)
    return Media("image", pixels, details)


def _is_raw(file: Any) -> bool:
    """Tell a file whose samples Pillow would change."""
    if file.format == "TIFF":
        tags = file.tag_v2
        return bool(
            max(tags.get(_TAG.BitsPerSample, [1])) > 8
            or set(tags.get(_TAG.SampleFormat, [1])) != {1}
            or tags.get(_TAG.SamplesPerPixel, 1) > len(file.getbands())
            or _PREMULTIPLIED in tags.get(_TAG.ExtraSamples, ())
        )
    return bool(file.format == "PNG" and any(";16" in tile.args for tile in file.tile))


def _decode_bytes(file: Any) -> tuple[Array, State]:
    if file.mode not in _MODES:
        raise ValueError(f"its colours are in mode {file.mode}: convert it to RGB")
    file.load()  # This turns a TIFF upright and drops its tag. Other formats keep theirs.
    orientation = int(file.getexif().get(_TAG.Orientation, 1))
    details: State = {"mode": file.mode, "orientation": orientation}
    if file.mode == "P":
        mode = "RGBA" if file.has_transparency_data else "RGB"
        file.apply_transparency()
        palette = np.array(file.getpalette(mode), np.uint8).reshape(-1, len(mode))
        colours, indices = np.asarray(file.convert(mode)), np.asarray(file)
        if (_palette_indices(colours, palette) != indices).any():  # Two labels share a colour.
            details["indices"] = indices
        return colours, details | {"palette": palette}
    if "transparency" in file.info:
        details["transparent"] = np.asarray(file.info["transparency"]).tolist()
    return np.atleast_3d(file.convert("L") if file.mode == "1" else file), details


def _decode_raw(file: Any, data: bytes) -> tuple[Array, State]:
    if file.format == "PNG":
        pixels = np.atleast_3d(imagecodecs.png_decode(data))
        return pixels, {"mode": _MODE_OF_CHANNELS[pixels.shape[2]]}
    tags = file.tag_v2
    if tags.get(_TAG.PhotometricInterpretation) not in (_GREY, _RGB, _CMYK):
        raise ValueError("its pixels are neither grey on black, RGB nor CMYK: convert it")
    pixels = np.atleast_3d(imagecodecs.tiff_decode(data))
    if tags.get(_TAG.PlanarConfiguration) == 2 and tags.get(_TAG.SamplesPerPixel, 1) > 1:
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.shape[2] > 4:
        raise ValueError(f"it has {pixels.shape[2]} channels, and at most 4 can be read")
    mode = "CMYK" if file.mode == "CMYK" else _MODE_OF_CHANNELS[pixels.shape[2]]
    if _PREMULTIPLIED in tags.get(_TAG.ExtraSamples, ()):
        mode = mode.replace("A", "a")  # As Pillow spells it.
    return _upright(pixels, tags.get(_TAG.Orientation, 1)), {"mode": mode}


def _upright(pixels: Array, orientation: int) -> Array:
    rows = -1 if orientation in (3, 4, 6, 7) else 1
    columns = -1 if orientation in (2, 3, 7, 8) else 1
    flipped = pixels[::rows, ::columns]
    return flipped.swapaxes(0, 1) if orientation > 4 else flipped


def _profile(details: State) -> bytes | None:
    return bytes(np.asarray(details["profile"])) if "profile" in details else None


def _encode_bytes(pixels: Array, details: State, file_format: str) -> bytes:
    mode, size = details["mode"], (pixels.shape[1], pixels.shape[0])
    if mode == "P":
        palette = np.asarray(details["palette"], np.uint8)
        indices = details["indices"] if "indices" in details else _palette_indices(pixels, palette)
        picture = Image.frombytes("P", size, np.asarray(indices).tobytes())
        picture.putpalette(palette.tobytes(), _MODE_OF_CHANNELS[palette.shape[1]])
    elif mode == "1":
        picture = Image.fromarray(pixels[..., 0] > 127)
    else:
        picture = Image.frombytes(mode, size, pixels.tobytes())
    options: dict[str, Any] = {"icc_profile": _profile(details), "compress_level": 3}
    if (key := details.get("transparent")) is not None:
        options["transparency"] = tuple(key) if isinstance(key, list) else key
    if (orientation := details.get("orientation", 1)) != 1:
        options["exif"] = Image.Exif()
        options["exif"][_TAG.Orientation] = orientation
    buffer = io.BytesIO()
    picture.save(buffer, file_format, **options)
    return buffer.getvalue()


def _palette_indices(pixels: Array, palette: Array) -> Array:
    place_values = 256 ** np.arange(palette.shape[1], dtype=np.uint32)
    colours, first = np.unique(palette @ place_values, return_index=True)
    found = np.searchsorted(colours, pixels @ place_values)
    return np.asarray(first.astype(np.uint8).take(found, mode="clip"))


def _encode_raw(pixels: Array, details: State, file_format: str) -> bytes:
    mode = details["mode"]
    pixels = np.ascontiguousarray(pixels[..., 0] if mode == "L" else pixels)
    if file_format == "PNG":
        return bytes(imagecodecs.png_encode(pixels, level=3))
    return bytes(
        imagecodecs.tiff_encode(
            pixels,
            photometric={"L": _GREY, "LA": _GREY, "La": _GREY, "CMYK": _CMYK}.get(mode, _RGB),
            planarconfig=None if mode == "L" else "contig",
            extrasample={"A": "unassalpha", "a": "assocalpha"}.get(mode[-1]),
            iccprofile=_profile(details),
        )
    )
