"""Images and sounds to and from their files. A kind's libraries load only when it is met."""

from pathlib import Path

from entroscale._core.atomic import replacing
from entroscale.io.media._media import Media, media_kind


def read_media(path: str | Path) -> Media:
    """Read an image or a sound, whichever the file is."""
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
