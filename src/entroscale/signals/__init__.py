"""Images and sound as rows of numbers, and back. Arrays only: `entroscale.io` reads the files."""

from entroscale.signals._pixels import pixel_rows, zigzag_order

__all__ = ["pixel_rows", "zigzag_order"]
