"""Entropic affinities and divisive normalization: each point's own scale, found from the data."""

import lazy_loader

# Names load on first use, because Numba and scikit-learn take a second to import. Each package's
# `__init__.pyi` lists them.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# `from entroscale import *` takes only the names that need no extra.
__all__ = [
    name for name in _names if name not in ("distributed", "interop", "plot", "signals", "torch")
]
