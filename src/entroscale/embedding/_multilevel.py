"""The sum of a kernel over charges on a mesh, in time linear in the mesh.

The kernel is a mixture of Gaussians. Each level of a pyramid of meshes takes those that are about
as wide as its own spacing, so a short stencil serves every level.
This is multilevel summation with cubic B-splines, whose meshes nest exactly.

A mesh is a stack of flat slabs, and a flat mesh is a stack of one. Each pass over a deep mesh first
blends some slabs into a sheet, and then treats that as a flat mesh.
"""

import numpy as np

from entroscale._core.arrays import aligned_zeros, round_up
from entroscale._core.compile import inlined
from entroscale._core.compile import kernel as compiled
from entroscale._core.simd import (
    LANES,
    Lanes,
    convert,
    count,
    entry,
    load,
    multiply_add,
    splat,
    store,
    total,
)
from entroscale._core.typing import Array
from entroscale.embedding._kernels import Mixture
from entroscale.embedding._stencils import REACH, gaussian_rate, stencil

BORDER = LANES
"""Zeros around each mesh, so that no stencil tests for an edge and each row starts a vector."""

_NARROWEST = 1.4  # The narrowest Gaussian that a coarse level takes, in its own spacings.

Shape = tuple[int, ...]
"""The nodes along x, y and perhaps z. Arrays are indexed in the reverse order."""


class Pyramid:
    """Meshes of one shape and spacing. Fill `charges`, call `solve` and read `potential`.

    They take the kernel's Gaussians up to a `rate`, and hold B-spline coefficients, from index
    BORDER along each axis. A charge at t within its cell feels a slope from itself of about
    `ripple` · t(1 − t)(1 − 2t) along each axis.
    """

    def __init__(self, kernel: Mixture, shape: Shape, spacing: float, rate: float) -> None:
        self.shape, self.spacing = shape, spacing
        self._shapes, rates = [shape], [rate]
        while max(self._shapes[-1]) > REACH + 1:
            rates.append(gaussian_rate(_NARROWEST * spacing * 2 ** len(rates)))
            self._shapes.append(tuple((size + 5) // 2 for size in self._shapes[-1]))
        self._stencils = [
            stencil(kernel, spacing * 2**level, lowest, highest)
            for level, (lowest, highest) in enumerate(zip([*rates[1:], 0.0], rates, strict=True))
        ]
        self._charges = [_bordered(shape) for shape in self._shapes]
        self._potentials = [_bordered(shape) for shape in self._shapes]
        self.charges, self.potential = self._charges[0], self._potentials[0]
        n_sheets = max(len(each.terms) for each in self._stencils) if len(shape) == 3 else 0
        self._sheets = [aligned_zeros((n_sheets, *mesh.shape[1:])) for mesh in self._charges]
        self._line = aligned_zeros(self.charges.shape[2:])
        self.ripple = self._stencils[0].ripple(len(shape))

    def clear(self) -> None:
        """Set the charges to zero."""
        self.charges[slice(BORDER, -BORDER) if len(self.shape) == 3 else 0].fill(0)

    def solve(self, everywhere: bool) -> float:
        """Compute the potential, and give the kernel's sum over all ordered pairs of charges.

        Unless it is wanted `everywhere`, it is right only at the nodes that have a charge.
        """
        charges, potentials, sheets = self._charges, self._potentials, self._sheets
        for level, shape in enumerate(self._shapes[1:]):
            _restrict(charges[level], charges[level + 1], shape, sheets[level], self._line)
        energy = 0.0
        for level, shape in reversed(list(enumerate(self._shapes))):
            here, room = (charges[level], potentials[level], shape), (sheets[level], self._line)
            energy += _convolve(*here, *self._stencils[level], *room, everywhere)
            if level + 1 < len(potentials):
                _prolong(potentials[level + 1], *here[1:], sheets[level + 1], self._line)
        return energy


def _bordered(shape: Shape) -> Array:
    width, height, *depth = (size + 2 * BORDER for size in shape)
    # With an odd number of rows, the slabs of one blend fall on different lines of the cache.
    return aligned_zeros((max(depth, default=1), height | 1, round_up(width, LANES)))


@inlined
def _slabs(shape: Shape) -> range:
    return range(BORDER, BORDER + shape[-1]) if len(shape) == 3 else range(1)


@inlined
def _blurred(mesh: Array, node: int, stride: int, terms: Array, term: int) -> Lanes:
    taps = term * (REACH + 1)
    value = load(mesh, node) * entry(terms, taps)
    for away in range(1, REACH + 1):
        pair = load(mesh, node - away * stride) + load(mesh, node + away * stride)
        value = multiply_add(pair, entry(terms, taps + away), value)
    return value


@inlined
def _charged_span(charges: Array, row: int, width: int) -> tuple[int, int]:
    """Give the columns from a row's first vector with a charge to the end of its last one."""
    first, end = BORDER, BORDER + (width + LANES - 1) // LANES * LANES
    while first < end and not count(load(charges, row + first) != 0):
        first += LANES
    while first < end and not count(load(charges, row + end - LANES) != 0):
        end -= LANES
    return first, end


@compiled
def _convolve(
    charges: Array,
    potential: Array,
    shape: Shape,
    terms: Array,
    weights: Array,
    sheets: Array,
    line: Array,
    everywhere: bool,
) -> float:
    """Write the potential of one level's stencil, and give its inner product with the charges."""
    (_, n_rows, stride), zero, energy = charges.shape, splat(np.float32(0)), 0.0
    is_deep, area, end_of_row = len(shape) == 3, n_rows * stride, BORDER + shape[0]
    flat, sheet_size = (sheets, area) if is_deep else (charges, 0)
    for slab in _slabs(shape):
        for row in range(BORDER, BORDER + shape[1] if is_deep else 0):
            for term in range(len(weights)):
                for node in range(row * stride + BORDER, row * stride + end_of_row, LANES):
                    value = _blurred(charges, slab * area + node, area, terms, term)
                    store(sheets, term * area + node, value)
        for row in range(BORDER, BORDER + shape[1]):
            at = slab * area + row * stride
            first, end = (
                (BORDER, end_of_row) if everywhere else _charged_span(charges, at, shape[0])
            )
            for column in range(BORDER, end_of_row, LANES):
                store(potential, at + column, zero)
            for term in range(len(weights) if first < end else 0):
                for column in range(first - LANES, end + LANES, LANES):
                    value = zero
                    if BORDER <= column < end_of_row:
                        node = term * sheet_size + row * stride + column
                        value = _blurred(flat, node, stride, terms, term) * entry(weights, term)
                    store(line, column, value)
                for column in range(first, end, LANES):
                    value = _blurred(line, column, 1, terms, term)
                    store(potential, at + column, value + load(potential, at + column))
            products = splat(0.0)
            for node in range(at + first, at + end, LANES):
                products += convert(load(charges, node) * load(potential, node), np.float64)
            energy += total(products)
    return energy


@inlined
def _coarser(mesh: Array, node: int, stride: int) -> Lanes:
    outer = load(mesh, node - 2 * stride) + load(mesh, node + 2 * stride)
    inner = load(mesh, node - stride) + load(mesh, node + stride)
    return outer + inner * 4 + load(mesh, node) * 6


@compiled
def _restrict(fine: Array, coarse: Array, shape: Shape, sheets: Array, line: Array) -> None:
    """Coarse node j is centred on fine node 2j − 2, and is (1, 4, 6, 4, 1)/8 of the fine ones."""
    is_deep, stride, area = len(shape) == 3, fine.shape[2], fine[0].size
    flat = sheets if is_deep else fine
    for slab in _slabs(shape):
        for node in range(BORDER * stride, area - BORDER * stride if is_deep else 0, LANES):
            centre = (2 * slab - BORDER - 2) * area + node
            store(sheets, node, _coarser(fine, centre, area) * (1 / 8))
        for row in range(shape[1]):
            for column in range(0, stride, LANES):
                node = (BORDER + 2 * row - 2) * stride + column
                store(line, column, _coarser(flat, node, stride) * (1 / 64))
            target = coarse[slab, BORDER + row, BORDER:]
            for column in range(shape[0]):
                node = BORDER + 2 * column - 2
                outer = entry(line, node - 2) + entry(line, node + 2)
                inner = entry(line, node - 1) + entry(line, node + 1)
                target[column] = outer + np.float32(4) * inner + np.float32(6) * entry(line, node)


@inlined
def _finer(mesh: Array, across: int, along: int, stride: int) -> Lanes:
    """Give eight times the value at a fine node's number `along` an axis."""
    node = (BORDER + along // 2 + 1) * stride + across
    here, after = load(mesh, node), load(mesh, node + stride)
    return (here + after) * 4 if along % 2 else load(mesh, node - stride) + here * 6 + after


@compiled
def _prolong(coarse: Array, fine: Array, shape: Shape, sheets: Array, line: Array) -> None:
    """Add a coarse potential to a fine one: the transpose of `_restrict`."""
    is_deep, stride, area = len(shape) == 3, coarse.shape[2], coarse[0].size
    flat = sheets if is_deep else coarse
    for slab in _slabs(shape):
        for node in range(BORDER * stride, area - BORDER * stride if is_deep else 0, LANES):
            store(sheets, node, _finer(coarse, node, slab - BORDER, area) * (1 / 8))
        for row in range(shape[1]):
            for column in range(0, stride, LANES):
                store(line, column, _finer(flat, column, row, stride) * (1 / 64))
            target = fine[slab, BORDER + row, BORDER:]
            for column in range((shape[0] + 1) // 2):
                node = BORDER + column + 1
                left, here, right = entry(line, node - 1), entry(line, node), entry(line, node + 1)
                target[2 * column] += left + np.float32(6) * here + right
                target[2 * column + 1] += np.float32(4) * (here + right)
