"""How near two points on a map are, as a function w of their squared distance d²."""

from collections.abc import Hashable
from typing import NamedTuple, Protocol

import numpy as np

from entroscale._core import simd
from entroscale._core.simd import Lanes
from entroscale._core.typing import Floats
from entroscale.embedding._dispatch import dispatched


class Kernel(Hashable, Protocol):
    """A named tuple of a kernel's parameters. Its first three methods are compiled into the loops.

    They take `base`, which is d² plus the kernel's offset: a sum of squares that starts from the
    offset costs the inner loops nothing, and adding it afterwards costs them a tenth of their time.
    """

    def offset(self) -> float:
        """Give the constant in `base`."""

    def value(self, base: Lanes) -> Lanes:
        """Give w."""

    def force(self, base: Lanes, weight: Lanes) -> Lanes:
        """Give `weight` times −d(log w)/d(d²): an edge's pull, for each unit of its length."""

    def gaussians(self, d2: Floats, rate: float) -> Floats:
        """Give the part of w that is a mixture of exp(−t d²) over t below `rate`.

        Only a mesh asks for this. It takes w to be the whole mixture, and 1 − d² near 0.
        """


class Cauchy(NamedTuple):
    """t-SNE's kernel 1/(1 + d²), which is ∫ exp(−t(1 + d²)) dt."""

    def offset(self) -> float:
        return 1.0

    def value(self, base: Lanes) -> Lanes:
        return simd.quick_divide(1, base)

    def force(self, base: Lanes, weight: Lanes) -> Lanes:
        return simd.quick_divide(weight, base)

    def gaussians(self, d2: Floats, rate: float) -> Floats:
        return -np.expm1(-rate * (1 + d2)) / (1 + d2)


@dispatched
def offset(kernel: Kernel) -> float:
    return kernel.offset()


@dispatched
def value(kernel: Kernel, base: Lanes) -> Lanes:
    return kernel.value(base)


@dispatched
def force(kernel: Kernel, base: Lanes, weight: Lanes) -> Lanes:
    return kernel.force(base, weight)
