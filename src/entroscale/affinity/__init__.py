"""Entropic affinities: a graph whose points have the same effective number of neighbours."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
