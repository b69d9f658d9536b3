"""How near two points on a map are, as a function w of their squared distance d²."""

from collections.abc import Hashable
from typing import NamedTuple, Protocol

import numpy as np

from entroscale._core import simd
from entroscale._core.compile import inlined
from entroscale._core.simd import Lanes, multiply_add
from entroscale._core.typing import Floats
from entroscale.embedding._dispatch import dispatched

_LN2 = float(np.log(2))
_SQRT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))


class Kernel(Hashable, Protocol):
    """A named tuple of a kernel's parameters. Its methods are compiled into the loops.

    They take `base`, which is d² plus the kernel's offset: a sum of squares that starts from the
    offset costs the inner loops nothing, and adding it afterwards costs them a tenth of their time.
    """

    def offset(self) -> float:
        """Give the constant in `base`."""

    def value(self, base: Lanes) -> Lanes:
        """Give w."""

    def force(self, base: Lanes, weight: Lanes) -> Lanes:
        """Give `weight` times −d(log w)/d(d²): an edge's pull, for each unit of its length."""


class Mixture(Kernel, Protocol):
    """A kernel that a mesh can take: a mixture of Gaussians, which is 1 − d² near 0."""

    def gaussians(self, d2: Floats, rate: float) -> Floats:
        """Give the part of w that is a mixture of exp(−t d²) over t below `rate`."""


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


class Student(NamedTuple):
    """(1 + d²/ν)^−ν, which is the mean of exp(−t d²) over a gamma distribution of t.

    It is 1 − d² near 0 for every ν, so a narrow map behaves as it does under `Cauchy`.
    """

    dof: float

    def offset(self) -> float:
        return self.dof

    def value(self, base: Lanes) -> Lanes:
        return _falling_power(base * (1 / self.dof), self.dof)

    def force(self, base: Lanes, weight: Lanes) -> Lanes:
        return simd.quick_divide(weight, base * (1 / self.dof))

    def gaussians(self, d2: Floats, rate: float) -> Floats:
        from scipy.special import gammainc

        share: Floats = gammainc(self.dof, rate * (self.dof + d2))
        return share * np.exp(-self.dof * np.log1p(d2 / self.dof))


@inlined
def _falling_power(base: Lanes, exponent: float) -> Lanes:
    """Give base^−exponent to five digits. It is at least 2⁻⁸⁰, since denormal numbers are slow."""
    bits = simd.reinterpret(base, np.int32)
    whole = (bits - _SQRT_HALF_BITS) >> 23
    mantissa = simd.reinterpret(bits - (whole << 23), np.float32)
    ratio = simd.quick_divide(mantissa - 1, mantissa + 1)
    series = simd.splat(np.float32(2 / 7 / _LN2))
    for odd in range(5, 0, -2):
        series = multiply_add(series, ratio * ratio, 2 / odd / _LN2)
    log2 = multiply_add(series, ratio, simd.convert(whole, np.float32))
    power = simd.maximum(log2 * -exponent, -80)
    rest, series = (power - simd.rint(power)) * _LN2, simd.splat(np.float32(1 / 120))
    for coefficient in 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0:
        series = multiply_add(series, rest, coefficient)
    scale = simd.convert(simd.rint(power), np.int32) << 23
    return simd.reinterpret(simd.reinterpret(series, np.int32) + scale, np.float32)


class Membership(NamedTuple):
    """UMAP's kernel 1/(1 + a·d²ᵇ), which no mesh takes.

    Attributes:
        softening: What is added to d², so that the forces between points that meet are finite.
        core: The d² within which the push stops growing. A sample of such pushes is too noisy.
    """

    a: float
    b: float
    softening: float
    core: float

    def offset(self) -> float:
        return self.softening

    def value(self, base: Lanes) -> Lanes:
        return simd.quick_divide(1, multiply_add(_rough_power(base, self.b), self.a, 1))

    def force(self, base: Lanes, weight: Lanes) -> Lanes:
        odds = _rough_power(base, self.b) * self.a
        return weight * self.b * odds / multiply_add(odds, base, base)

    def parting(self, base: Lanes) -> Lanes:
        """Give d(log(1 − w))/d(d²): a pair's push, for each unit of its length."""
        odds, base = _rough_power(base, self.b) * self.a, simd.maximum(base, self.core)
        return self.b / multiply_add(odds, base, base)


@inlined
def _rough_power(base: Lanes, exponent: float) -> Lanes:
    """Give base^exponent to a thousandth, which sampled forces do not feel, and at most 2⁶⁰."""
    # A float's bits are its logarithm, exact at each power of 2 and straight between them.
    straight = simd.convert(simd.reinterpret(base, np.int32), np.float32) * 2.0**-23
    log = _bent(straight, 0.42086454, -0.15638611)
    log = simd.minimum(multiply_add(log, exponent, 127 * (1 - exponent)), 127 + 60)
    bits = _bent(log, -0.30449799, -0.07822817) * 2.0**23
    return simd.reinterpret(simd.convert(bits, np.int32), np.float32)


@inlined
def _bent(x: Lanes, first: float, second: float) -> Lanes:
    """Add a cubic in the fraction of x, which is 0 at the whole numbers."""
    fraction = x - simd.floor(x)
    return multiply_add(fraction - fraction * fraction, multiply_add(fraction, second, first), x)


@dispatched
def parting(kernel: Membership, base: Lanes) -> Lanes:
    return kernel.parting(base)


@dispatched
def offset(kernel: Kernel) -> float:
    return kernel.offset()


@dispatched
def value(kernel: Kernel, base: Lanes) -> Lanes:
    return kernel.value(base)


@dispatched
def force(kernel: Kernel, base: Lanes, weight: Lanes) -> Lanes:
    return kernel.force(base, weight)
