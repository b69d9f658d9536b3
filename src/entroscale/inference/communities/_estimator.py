"""Leiden's clusters as a scikit-learn estimator."""

import math
from collections.abc import Callable
from typing import Any, Self

from entroscale._core.state import State, stored_array
from entroscale._core.typing import Array, Floats
from entroscale.affinity import Graph
from entroscale.inference._clusterer import Clusterer
from entroscale.inference._defaults import COMMUNITIES
from entroscale.inference.communities._clusters import Clustering, as_resolution, leiden_clusters


class Leiden(Clusterer):
    """Clusters of the entropic-affinity graph by the Leiden method, which finds their number.

    Each cluster is connected in the graph. Copies of a row count once, and share a cluster. A row
    that is equally far from all the others joins the largest cluster. A large graph is clustered
    on a sample of its edges.

    Args:
        resolution: The resolution of modularity: a higher one gives more clusters. With "auto",
            the most stable one is taken, and communities that no gap parts are then joined. So a
            long shape stays whole, and one blob is one cluster.
        perplexity: The effective number of neighbours. By default it is 15, or the one that was
            named for a fitted graph.
        n_neighbors: The number of neighbours, or "all". By default, three times the perplexity.
        metric: As in `EntropicAffinity`.
        search: As in `EntropicAffinity`.
        random_state: The seed of the order in which rows are visited, and of an approximate search.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.
        device: "cpu", or a PyTorch device such as "cuda" on which to build the graph.

    Attributes:
        labels_: Each row's cluster. The largest is 0.
        resolution_: The resolution that was given or chosen. Where communities were joined or
            parted, it is the one whose communities are most like the result.
        levels_: The clusters at each stable resolution, with a column for each, the coarsest
            first. One column is `labels_`, and for a given resolution it is the only one.
        level_resolutions_: The resolution of each column.
        graph_: The `Graph` that was clustered.
    """

    _defaults = COMMUNITIES

    resolution_: float
    levels_: Array
    level_resolutions_: Floats

    def __init__(
        self,
        resolution: float | str = "auto",
        *,
        perplexity: Any = None,
        n_neighbors: int | str | None = None,
        metric: str | Callable[..., float] = "euclidean",
        search: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
        device: Any = "cpu",
    ) -> None:
        self.resolution = resolution
        self.perplexity = perplexity
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.search = search
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster a fitted `EntropicAffinity`, or anything that one can be fitted on."""
        resolution = as_resolution(self.resolution)
        graph = self._build_graph(X)
        found = leiden_clusters(graph, resolution, self.random_state, self.n_jobs)
        return self._keep(found)._keep_graph(graph)

    @classmethod
    def from_clusters(cls, graph: Graph, found: Clustering, resolution: float | str) -> Self:
        """Give the fitted estimator for what `leiden_clusters` found."""
        model = cls._with_settings(graph.settings, resolution=resolution)
        return model._keep(found)._keep_graph(graph)

    def _keep(self, found: Clustering) -> Self:
        self.labels_, self.resolution_, self.levels_, self.level_resolutions_ = found
        return self

    def to_state(self) -> State:
        """Give what `save` writes."""
        return self._graph_state() | {
            "resolution": as_resolution(self.resolution),
            "labels": self.labels_,
            "chosen_resolution": self.resolution_,
            "levels": self.levels_,
            "level_resolutions": self.level_resolutions_,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a fitted estimator from what `load` read."""
        model = cls._from_graph_state(state, resolution=as_resolution(state["resolution"]))
        n = model.graph_.n_points
        resolutions = stored_array(state, "level_resolutions", "f", (None,), (0, math.inf))
        found = Clustering(
            stored_array(state, "labels", "i", (n,), (0, n - 1)),
            float(as_resolution(state["chosen_resolution"])),
            stored_array(state, "levels", "i", (n, len(resolutions)), (0, n - 1)),
            resolutions,
        )
        return model._keep(found)
