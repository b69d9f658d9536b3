"""WAV files, read and written without losing a bit."""

import io
from pathlib import Path

import numpy as np

from entroscale._core.extras import needs_extra
from entroscale.io.media._media import Media, require_room

with needs_extra("signals"):
    import soundfile

# Each encoding's type, and the bits by which libsndfile pads a sample to fill that type.
_ENCODINGS = {
    "PCM_U8": ("int16", 8),
    "PCM_16": ("int16", 0),
    "PCM_24": ("int32", 8),
    "PCM_32": ("int32", 0),
    "ULAW": ("int16", 0),
    "ALAW": ("int16", 0),
    "FLOAT": ("float32", 0),
    "DOUBLE": ("float64", 0),
}
_UNKNOWN_SIZE = 0x7FFF0000  # A file that was written to a pipe claims about 2 or 4 GiB.


def read_sound(path: str | Path) -> Media:
    """Read a WAV file's samples in its own units: integers for PCM, and floats as they are."""
    return _decode(Path(path).read_bytes(), str(path))


def encode_sound(sound: Media, path: str | Path) -> bytes:
    """Give the bytes of a file named `path`, having checked that they hold the same samples."""
    if Path(path).suffix.lower() != ".wav":
        raise ValueError(f"{path} cannot hold a sound: name a .wav file")
    buffer, details = io.BytesIO(), sound.details
    try:
        _, padding = _ENCODINGS[details["encoding"]]
        padded = sound.values << padding if padding else sound.values
        soundfile.write(
            buffer, padded, details["rate"], details["encoding"], format=details["container"]
        )
    except (KeyError, OverflowError, TypeError, soundfile.SoundFileError) as error:
        raise ValueError(f"the sound's rate or encoding is damaged: {error}") from error
    if not np.array_equal(_decode(buffer.getvalue(), str(path)).values, sound.values):
        raise ValueError(f"{details['encoding']} cannot hold these samples exactly")
    return buffer.getvalue()


def _decode(data: bytes, name: str) -> Media:
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as file:
            if file.format not in ("WAV", "WAVEX", "RF64") or file.subtype not in _ENCODINGS:
                raise ValueError(
                    f"{name} holds {file.subtype_info} in {file.format}, which cannot be written "
                    "back exactly: convert it to a PCM or float WAV file"
                )
            require_room(file.frames * file.channels, f"{name}, with {file.frames:,} frames,")
            dtype, padding = _ENCODINGS[file.subtype]
            samples = file.read(dtype=dtype, always_2d=True)
            details = {"rate": file.samplerate, "encoding": file.subtype, "container": file.format}
    except soundfile.LibsndfileError as error:
        raise ValueError(f"cannot read {name} as a WAV file: {error.error_string}") from error
    # libsndfile reads a cut file in silence. Some programs count the first 8 bytes too.
    claimed = int.from_bytes(data[4:8], "little") if data.startswith(b"RIFF") else 0
    if len(data) < claimed < _UNKNOWN_SIZE:
        raise ValueError(
            f"{name} is cut short: it has {len(data):,} of {claimed + 8:,} bytes. "
            "Copy it again, or have a sound editor save what is left"
        )
    if len(samples) == 0:
        raise ValueError(f"{name} holds no samples")
    if not (finite := np.isfinite(samples)).all():
        raise ValueError(f"{name} holds NaN or inf at frame {np.argwhere(~finite)[0, 0]:,}")
    return Media("sound", samples >> padding if padding else samples, details)
