"""Images and sound as rows of numbers, and back. Arrays only: `entroscale.io` reads the files."""

from entroscale.signals._blocks import Blocks, image_blocks, sound_blocks
from entroscale.signals._pixels import pixel_rows, zigzag_order

__all__ = ["Blocks", "image_blocks", "pixel_rows", "sound_blocks", "zigzag_order"]
