"""A graph behind openTSNE's interface for affinities."""

from typing import Any

import numpy as np

from entroscale._core.extras import needs_extra
from entroscale._core.typing import Array, Floats, Sparse
from entroscale.affinity import as_graph

with needs_extra("interop"):
    from openTSNE.affinity import Affinities


class GraphAffinities(Affinities):  # type: ignore[misc]
    """What `to_opentsne` gives.

    Attributes:
        graph: The `Graph`.
        P: (C + Cᵀ)/2n, in float64. It is a copy, since openTSNE scales it in place.
    """

    def __init__(self, graph: object) -> None:
        super().__init__()
        self._adopt(graph)

    @property
    def n_samples(self) -> int:
        """The number of fitted points."""
        return self.graph.n_points

    def set_perplexity(self, new_perplexity: Any) -> None:
        """Calibrate the stored neighbours again, with no search."""
        self._adopt(self.graph.with_perplexity(new_perplexity))

    def to_new(
        self, data: Any, perplexity: Any = None, return_distances: bool = False
    ) -> Sparse | tuple[Sparse, Array, Floats]:
        """Give new points' probabilities over the fitted ones, and if asked their neighbours."""
        neighbors, calibration = self.graph.query(data, perplexity)
        indices, distances = neighbors.indices, neighbors.distances
        P = self.graph.matrix_of(neighbors, calibration).astype(np.float64, copy=False)
        if not return_distances:
            return P
        # openTSNE would take the −1 that pads a short row for the last point.
        is_padding = indices < 0
        indices, distances = (np.where(is_padding, a[:, :1], a) for a in (indices, distances))
        return P, indices, distances

    def _adopt(self, graph: object) -> None:
        self.graph = as_graph(graph)
        self.P = self.graph.new_affinity().astype(np.float64, copy=False)
        self.P.data /= self.graph.n_points


def to_opentsne(graph: object) -> Any:
    """Give a fitted graph as the `affinities` of openTSNE.

    The map that openTSNE makes from it can `transform` new rows, and be pickled. The graph is
    not changed.

    Returns:
        An `openTSNE.affinity.Affinities`, with `P`, `to_new` and `set_perplexity`.
    """
    return GraphAffinities(graph)
