"""What an image or a sound file holds, and which of the two a file is."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from entroscale._core.memory import require_memory
from entroscale._core.state import State
from entroscale._core.typing import Array

MediaKind: TypeAlias = Literal["image", "sound"]

MODE_OF_CHANNELS = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
"""Pillow's names. Others are "1", "P", "CMYK", and "La" and "RGBa" for premultiplied alpha."""

_KINDS: dict[str, MediaKind] = {
    ".png": "image",
    ".jpg": "image",
    ".jpeg": "image",
    ".tif": "image",
    ".tiff": "image",
    ".wav": "sound",
}
_SIGNATURES: dict[MediaKind, bytes] = {
    "image": rb"\x89PNG|\xff\xd8\xff|II[*+]\x00|MM\x00[*+]",
    "sound": rb"(?s)RIFF.{4}WAVE",
}
# Whatever reads these files goes on to hold each sample several times over, as float64.
_WORK_BYTES_PER_SAMPLE = 48
_MOST_PIXELS = 178_956_970  # Pillow's limit.


@dataclass(frozen=True)
class Media:
    """An image or a sound.

    Attributes:
        kind: Which of the two it is.
        values: Pixels, as (height, width, channels); or samples, as (frames, channels).
        details: What else it takes to write the file again, such as a palette or a sample rate.
    """

    kind: MediaKind
    values: Array
    details: State


def media_kind(path: str | Path) -> MediaKind | None:
    """Tell an image, a sound or neither: by a file's first bytes, or else by its name."""
    if Path(path).is_file():
        with Path(path).open("rb") as stream:
            head = stream.read(12)
        for kind, signature in _SIGNATURES.items():
            if re.match(signature, head):
                return kind
    return _KINDS.get(Path(path).suffix.lower())


def upright(pixels: Array, orientation: int) -> Array:
    """Turn stored pixels as TIFF's and EXIF's tag of orientation says that they are shown."""
    rows = -1 if orientation in (3, 4, 6, 7) else 1
    columns = -1 if orientation in (2, 3, 7, 8) else 1
    flipped = pixels[::rows, ::columns]
    return flipped.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else flipped


def require_room(n_samples: int, description: str) -> None:
    """Refuse a file by the size that its header claims, before any of it is decoded."""
    require_memory(n_samples * _WORK_BYTES_PER_SAMPLE, description, "cut it into smaller files")


def require_image_room(width: int, height: int, n_channels: int, n_pictures: int = 1) -> None:
    """Refuse an image by its header: one that is too large, or one of several."""
    size = f"{width:,}×{height:,} pixels"
    if not 0 < width * height <= _MOST_PIXELS:
        raise ValueError(f"it has {size}, and from 1 to {_MOST_PIXELS:,} can be read")
    require_room(width * height * n_channels, f"an image of {size}")
    if n_pictures > 1:
        raise ValueError("it holds several pictures: save each as a file of its own")
