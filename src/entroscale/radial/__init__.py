"""The multivariate t model, divisive normalization, and the dependence that it removes."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
