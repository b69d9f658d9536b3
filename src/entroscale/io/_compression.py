"""Which codec packed some bytes, by how they start."""

import re

_CODECS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
}


def codec_of(head: bytes) -> str | None:
    """Give Arrow's name for the codec, or None if the bytes are not packed."""
    return next((name for name, signature in _CODECS.items() if re.match(signature, head)), None)
