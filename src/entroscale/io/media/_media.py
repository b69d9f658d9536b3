"""What an image or a sound file holds, and which of the two a file is."""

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
    """Tell from a file's name whether it is an image, a sound or neither."""
    return _KINDS.get(Path(path).suffix.lower())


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
