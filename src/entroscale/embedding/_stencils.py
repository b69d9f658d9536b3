"""A kernel's share of one level of meshes, as a few terms that each blur along every axis alike."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from entroscale._core.typing import Array, Floats
from entroscale.embedding._kernels import Mixture

REACH = 10
"""A stencil's radius, in nodes."""

_NEGLIGIBLE = 0.01  # The share of a stencil below which a term is dropped.
_ROUNDING = 1e-9
_NOTHING = 1e-13  # A light tail leaves some levels no more than rounding.
_SIZE = 64  # Nodes. The stencils are worked out on a ring of so many.


class Stencil(NamedTuple):
    """Each term's taps, from the centre outward, and its weight."""

    terms: Array
    weights: Array

    def ripple(self, n_axes: int) -> float:
        """Measure the slope that a charge makes at its own place, a quarter of a cell in."""
        spline, slope = np.array([27, 235, 121, 1]) / 384, np.array([-9, -13, 21, 1]) / 32
        taps = self.terms[:, np.abs(np.arange(4)[:, None] - np.arange(4))]
        others = (spline @ taps @ spline) ** (n_axes - 1)
        return float(self.weights @ ((slope @ taps @ spline) * others)) * 32 / 3


def gaussian_rate(width: float) -> float:
    """Give the t for which exp(−t d²) has this standard deviation."""
    return 0.5 / width**2


@lru_cache(256, typed=True)  # Kernels of two classes can be equal as tuples.
def stencil(kernel: Mixture, spacing: float, lowest: float, highest: float) -> Stencil:
    """Give the stencil of the kernel's Gaussians between two rates."""
    offsets = np.fft.fftfreq(_SIZE, 1 / _SIZE) * spacing
    d2 = offsets[:, None] ** 2 + offsets**2
    plane, above = (
        kernel.gaussians(each, highest) - kernel.gaussians(each, lowest)
        for each in (d2, d2 + spacing**2)
    )
    # The top mesh is tiny and may hold the whole kernel, so it keeps every term.
    profiles, weights = _separated(plane, above, _NEGLIGIBLE if lowest else _ROUNDING)
    # Spreading and reading back blur by two cubic B-splines, which make one of degree 7.
    blur = np.cos(np.outer(2 * np.pi * np.fft.fftfreq(_SIZE), range(4))) @ [2416, 2382, 240, 2]
    terms = np.fft.ifft(np.fft.fft(profiles) / (blur / 5040)).real[:, : REACH + 1]
    return Stencil(terms.astype(np.float32, order="C"), weights.astype(np.float32))


def _separated(plane: Floats, above: Floats, negligible: float) -> tuple[Floats, Floats]:
    """Give a few profiles and weights whose products along all axes sum to a radial function.

    It is known on a `plane` through its centre, and on one `above` that. The plane's leading
    eigenvectors serve two dimensions in any rotation. The rotation that also makes the other plane
    diagonal turns them into near Gaussians, and those serve any number.
    """
    sizes, vectors = np.linalg.eigh(plane)
    if sizes[-1] < _NOTHING:
        return np.zeros((1, len(plane))), np.zeros(1)
    kept = sizes >= negligible * sizes[-1]
    roots, vectors = np.sqrt(sizes[kept]), vectors[:, kept]
    rotation = np.linalg.eigh((vectors / roots).T @ above @ (vectors / roots))[1]
    profiles = (vectors * roots @ rotation).T
    return profiles / profiles[:, :1], profiles[:, 0] ** 2
