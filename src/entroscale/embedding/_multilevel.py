"""The sum of a kernel over charges on a mesh, in time linear in the mesh.

The kernel is a mixture of Gaussians. Each level of a pyramid of meshes takes those that are about
as wide as its own spacing, so a short stencil serves every level.
This is multilevel summation with cubic B-splines, whose meshes nest exactly.
"""

from functools import lru_cache

import numpy as np

from entroscale._core.arrays import padded_zeros
from entroscale._core.compile import kernel as compiled
from entroscale._core.simd import LANES, entry, load, multiply_add, splat, store
from entroscale._core.typing import Array
from entroscale.embedding._kernels import Kernel

BORDER = LANES
"""Zeros around each mesh, so that no stencil tests for an edge and each row starts a vector."""

_REACH = 10  # A stencil's radius, in nodes.
_NARROWEST = 1.4  # The narrowest Gaussian that a coarse level takes, in its own spacings.
_NEGLIGIBLE = 0.01  # The share of a stencil below which a separable term is dropped.


class Pyramid:
    """Meshes of one shape and spacing. Fill `charges`, call `solve` and read `potential`.

    Both hold B-spline coefficients, with node (0, 0) at [BORDER, BORDER]. A charge at t within
    its cell feels a slope from itself of about `ripple` · t(1 − t)(1 − 2t) along each axis.
    """

    def __init__(self, kernel: Kernel, shape: tuple[int, int], spacing: float) -> None:
        self.shape, self.spacing = shape, spacing
        self._shapes = [shape]
        while max(self._shapes[-1]) > _REACH + 1:
            height, width = self._shapes[-1]
            self._shapes.append(((height + 5) // 2, (width + 5) // 2))
        top = len(self._shapes) - 1
        self._stencils = [
            _stencil(kernel, spacing * 2**level, level == 0, level == top)
            for level in range(top + 1)
        ]
        self._charges = [_bordered(*shape) for shape in self._shapes]
        self._potentials = [_bordered(*shape) for shape in self._shapes]
        self.charges, self.potential = self._charges[0], self._potentials[0]
        self._line = padded_zeros(1, self.charges.shape[1])
        self.ripple = _ripple(*self._stencils[0])

    def solve(self) -> float:
        """Compute the potential, and give the kernel's sum over all ordered pairs of charges."""
        charges, potentials, line = self._charges, self._potentials, self._line
        for level, shape in enumerate(self._shapes[1:], 1):
            _restrict(charges[level - 1], charges[level], *shape, line)
        energy = 0.0
        for level, shape in reversed(list(enumerate(self._shapes))):
            _convolve(charges[level], potentials[level], *shape, *self._stencils[level], line)
            energy += _inner_product(charges[level], potentials[level])
            if level + 1 < len(potentials):
                _prolong(potentials[level + 1], potentials[level], *shape, line)
        return energy


def _bordered(height: int, width: int) -> Array:
    return padded_zeros(height + 2 * BORDER, width + 2 * BORDER)


@lru_cache(256, typed=True)  # Kernels of two classes can be equal as tuples.
def _stencil(kernel: Kernel, spacing: float, is_finest: bool, is_top: bool) -> tuple[Array, Array]:
    """Give a level's stencil as a sum of separable terms: their halves, and their weights."""
    size = 64
    offsets = np.fft.fftfreq(size, 1 / size) * spacing
    d2 = offsets[:, None] ** 2 + offsets**2
    rate = 0.5 / (_NARROWEST * spacing) ** 2
    here_and_above = kernel.gaussians(d2, np.inf if is_finest else rate)
    above = kernel.gaussians(d2, 0.0 if is_top else rate / 4)
    # Spreading and reading back blur by two cubic B-splines, which make one of degree 7.
    blur = np.cos(np.outer(2 * np.pi * np.fft.fftfreq(size), range(4))) @ [2416, 2382, 240, 2]
    spectrum = np.fft.fft2(here_and_above - above) / np.outer(blur / 5040, blur / 5040)
    near = np.arange(-_REACH, _REACH + 1)
    stencil = np.fft.ifft2(spectrum).real[np.ix_(near, near)]
    weights, terms = np.linalg.eigh(stencil)
    # The top mesh is tiny and may hold the whole kernel, so it keeps every term.
    kept = np.abs(weights) >= (0 if is_top else _NEGLIGIBLE * np.abs(weights).max())
    return terms[_REACH:, kept].T.astype(np.float32, order="C"), weights[kept].astype(np.float32)


def _ripple(terms: Array, weights: Array) -> float:
    """Measure the slope that a charge makes at its own place, a quarter of the way into a cell."""
    spline, slope = np.array([27, 235, 121, 1]) / 384, np.array([-9, -13, 21, 1]) / 32
    taps = terms[:, np.abs(np.arange(4)[:, None] - np.arange(4))]
    return float(weights @ ((slope @ taps @ spline) * (spline @ taps @ spline))) * 32 / 3


@compiled
def _convolve(
    charges: Array,
    potential: Array,
    height: int,
    width: int,
    terms: Array,
    weights: Array,
    line: Array,
) -> None:
    stride = charges.shape[1]
    for column in range(0, stride, LANES):
        store(line, column, splat(np.float32(0)))
    for row in range(BORDER, BORDER + height):
        for term in range(len(weights)):
            taps = term * (_REACH + 1)
            for column in range(BORDER, BORDER + width, LANES):
                node = row * stride + column
                value = load(charges, node) * entry(terms, taps)
                for away in range(1, _REACH + 1):
                    pair = load(charges, node - away * stride) + load(charges, node + away * stride)
                    value = multiply_add(pair, entry(terms, taps + away), value)
                store(line, column, value * entry(weights, term))
            for column in range(BORDER, BORDER + width, LANES):
                node = row * stride + column
                value = load(line, column) * entry(terms, taps)
                for away in range(1, _REACH + 1):
                    pair = load(line, column - away) + load(line, column + away)
                    value = multiply_add(pair, entry(terms, taps + away), value)
                store(potential, node, value + load(potential, node) if term else value)


@compiled
def _inner_product(charges: Array, potential: Array) -> float:
    energy = 0.0
    for node in range(charges.size):
        energy += np.float64(entry(charges, node) * entry(potential, node))
    return energy


@compiled
def _restrict(fine: Array, coarse: Array, height: int, width: int, line: Array) -> None:
    """Coarse node j is centred on fine node 2j − 2, and is (1, 4, 6, 4, 1)/8 of the fine ones."""
    stride = fine.shape[1]
    for row in range(height):
        for column in range(0, stride, LANES):
            node = (BORDER + 2 * row - 2) * stride + column
            outer = load(fine, node - 2 * stride) + load(fine, node + 2 * stride)
            inner = load(fine, node - stride) + load(fine, node + stride)
            store(line, column, (outer + inner * 4 + load(fine, node) * 6) * (1 / 64))
        target = coarse[BORDER + row, BORDER:]
        for column in range(width):
            node = BORDER + 2 * column - 2
            outer = entry(line, node - 2) + entry(line, node + 2)
            inner = entry(line, node - 1) + entry(line, node + 1)
            target[column] = outer + np.float32(4) * inner + np.float32(6) * entry(line, node)


@compiled
def _prolong(coarse: Array, fine: Array, height: int, width: int, line: Array) -> None:
    """Add a coarse potential to a fine one: the transpose of `_restrict`."""
    stride = coarse.shape[1]
    for row in range(height):
        for column in range(0, stride, LANES):
            node = (BORDER + row // 2 + 1) * stride + column
            here, below = load(coarse, node), load(coarse, node + stride)
            value = (
                (here + below) * 4 if row % 2 else load(coarse, node - stride) + here * 6 + below
            )
            store(line, column, value * (1 / 64))
        target = fine[BORDER + row, BORDER:]
        for column in range((width + 1) // 2):
            node = BORDER + column + 1
            left, here, right = entry(line, node - 1), entry(line, node), entry(line, node + 1)
            target[2 * column] += left + np.float32(6) * here + right
            target[2 * column + 1] += np.float32(4) * (here + right)
