"""What an image or a sound file holds, and which of the two a file is."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from entroscale._core.atomic import replacing
from entroscale._core.memory import require_memory
from entroscale._core.state import State
from entroscale._core.typing import Array

MediaKind: TypeAlias = Literal["image", "sound"]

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


def read_media(path: str | Path) -> Media:
    """Read an image or a sound, whichever the file's name says that it is."""
    if media_kind(path) == "sound":
        from entroscale.io.media._sound import read_sound

        return read_sound(path)
    from entroscale.io.media._image import read_image

    return read_image(path)


def write_media(media: Media, path: str | Path) -> None:
    """Write an image or a sound exactly, or refuse if the named format cannot hold it."""
    if media.kind == "sound":
        from entroscale.io.media._sound import encode_sound

        data = encode_sound(media, path)
    else:
        from entroscale.io.media._image import encode_image

        data = encode_image(media, path)
    with replacing(path) as draft:
        draft.write_bytes(data)
