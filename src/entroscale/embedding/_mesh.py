"""The push on a map of up to three dimensions, from the potential of its points on a mesh.

A mesh that is fine enough for the whole kernel grows with the map's area or volume. Where the
points are sparse, a coarser one takes the kernel's wide part, and nearby pairs add the rest.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from entroscale.embedding._kernels import Mixture
from entroscale.embedding._multilevel import Pyramid
from entroscale.embedding._nearby import NearbyPairs
from entroscale.embedding._points import Forces, MapPoints
from entroscale.embedding._spacing import Box, fine_spacing, frame_over, quickest_spacing
from entroscale.embedding._splines import Frame, interpolate, spread

_TINY = 0.005  # Across a smaller map the kernel is 1, to more digits than a mesh would give.
_MARGIN = 10.0  # Around a fixed map, for new points. Past it the potential is flat.
_FAINTEST = 1e-4  # Of a point's own density. The mesh's error hides anything fainter.
_CHANGE = 1.4  # The spacing is chosen anew once the nodes or the crowding change by this factor.


class MeshRepulsion:
    """The potential is the kernel's sum over the points, and its slope is −2 times the push."""

    rows_at_once = 8192

    def __init__(self, kernel: Mixture) -> None:
        self._kernel = kernel
        self._mesh: _Mesh | None = None
        self._chosen_at = 0.0, 0, 0.0  # The fine spacing, the nodes and the crowding.

    def prepare(self, points: MapPoints, forces: Forces) -> list[Callable[[], float]]:
        if (mesh := self._cover(points, 0.0)) is None:
            return [lambda: points.n * (points.n - 1.0)]
        tasks: list[Callable[[], float]] = [partial(mesh.charge, points, everywhere=False)]
        if mesh.nearby:
            push, n, block = mesh.nearby.push_own, points.n, self.rows_at_once
            tasks += [partial(push, start, min(start + block, n)) for start in range(0, n, block)]
        return tasks

    def fix(self, points: MapPoints) -> None:
        if mesh := self._cover(points, _MARGIN):
            mesh.charge(points, everywhere=True)

    def push(self, points: MapPoints, forces: Forces, start: int, stop: int) -> None:
        if (mesh := self._mesh) is None:
            offsets = points.planes[:, start:stop] - self._centre
            forces.push[:, start:stop] = offsets * self._source.n
            forces.density[start:stop] = self._source.n
            return
        is_own, pyramid = points is self._source, mesh.pyramid
        ripple = pyramid.ripple * is_own
        interpolate(points.planes, pyramid.potential, mesh.frame, ripple, forces, start, stop)
        if mesh.nearby and is_own:
            forces.push[:, start:stop] += mesh.nearby.own.push[:, start:stop]
        elif mesh.nearby:
            mesh.nearby.push(points, forces, start, stop)
        if not is_own:
            forces.density[start:stop] = np.maximum(forces.density[start:stop], _FAINTEST)
        if points.n_dims == 1:  # A line lies on a flat mesh, whose error would push it sideways.
            forces.push[1, start:stop] = 0

    def _cover(self, points: MapPoints, margin: float) -> "_Mesh | None":
        """Give a mesh that reaches `margin` beyond the points. Asking twice changes nothing."""
        self._source, planes = points, points.planes[:, : points.n]
        bounds = zip(planes.min(axis=1).tolist(), planes.max(axis=1).tolist(), strict=True)
        box = [(low - margin, high + margin) for low, high in bounds]
        if (extent := max(high - low for low, high in box)) < _TINY:
            self._centre = planes.sum(axis=1, keepdims=True) / np.float32(points.n)
            self._mesh = None
            return None
        fine = fine_spacing(self._kernel, extent, len(box))
        if not self._keeps_spacing(box, fine):
            frame = frame_over(box, quickest_spacing(box, fine, planes, is_fixed=margin > 0))
            self._chosen_at = fine, math.prod(frame.shape), self._lay(frame, fine)
        return self._mesh

    def _keeps_spacing(self, box: Box, fine: float) -> bool:
        """Lay the mesh over a box at its last spacing, and say whether that still suits."""
        last_fine, nodes, crowding = self._chosen_at
        if self._mesh is None or fine != last_fine:
            return False
        frame = frame_over(box, self._mesh.frame.spacing)
        is_alike = nodes / _CHANGE < math.prod(frame.shape) < nodes * _CHANGE
        return is_alike and self._lay(frame, fine) <= crowding * _CHANGE

    def _lay(self, frame: Frame, fine: float) -> float:
        """Have the mesh in a frame, and give a measure of the number of nearby pairs."""
        is_fine = frame.spacing == fine
        if self._mesh is None or (self._mesh.frame, self._mesh.is_fine) != (frame, is_fine):
            self._mesh = _Mesh(self._kernel, self._source, frame, is_fine)
        return self._mesh.nearby.sort(self._source) if self._mesh.nearby else 0.0


class _Mesh:
    """A pyramid in its frame, and the nearby pairs unless it `is_fine` enough to do without."""

    def __init__(self, kernel: Mixture, points: MapPoints, frame: Frame, is_fine: bool) -> None:
        self.frame, self.is_fine = frame, is_fine
        self.nearby = None if is_fine else NearbyPairs(kernel, points, frame)
        rate = self.nearby.rate if self.nearby else np.inf
        self.pyramid = Pyramid(kernel, frame.shape, frame.spacing, rate)
        self._own_density = float(kernel.gaussians(np.zeros(()), rate))

    def charge(self, points: MapPoints, everywhere: bool) -> float:
        """Compute the potential, and give its part of the kernel's sum over distinct points."""
        self.pyramid.clear()
        spread(points.planes, points.n, self.pyramid.charges, self.frame)
        own = points.n * self._own_density
        return max(self.pyramid.solve(everywhere) - own, _FAINTEST * own, _FAINTEST**4)
