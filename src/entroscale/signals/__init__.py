"""Images and sound as rows or bands of numbers, and back. `entroscale.io` reads the files."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
