"""Maps. Each is a kernel, a repulsion and an optimizer at work on a graph."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
