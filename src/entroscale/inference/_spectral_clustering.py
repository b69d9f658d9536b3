"""Spectral clustering as a scikit-learn estimator."""

from collections.abc import Callable
from typing import Any, Self

from entroscale._core.state import State, stored_array
from entroscale._core.typing import Array
from entroscale._core.validation import as_count
from entroscale.affinity import Graph
from entroscale.inference._clusterer import Clusterer
from entroscale.inference._clusters import spectral_clusters
from entroscale.inference._defaults import CLUSTERING


class SpectralClustering(Clusterer):
    """Clusters that cut few edges of the entropic-affinity graph.

    The points are placed by the leading eigenvectors of the graph's random walk, scaled to unit
    length and grouped by k-means. Copies of a row are one heavy point, so they share a cluster.

    A disconnected graph's components are clustered apart. If there are more of them than
    `n_clusters`, none is split, and near ones are joined. Where there are only distances, the
    smallest are joined. A row that is equally far from all the others joins the largest cluster.

    Args:
        n_clusters: The number of clusters.
        perplexity: The effective number of neighbours. By default it is 7, or the one that was
            named for a fitted graph.
        n_neighbors: The number of neighbours, or "all". By default, three times the perplexity.
        metric: As in `EntropicAffinity`.
        search: As in `EntropicAffinity`.
        random_state: The seed of the eigensolver and of an approximate search.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.
        device: "cpu", or a PyTorch device such as "cuda" on which to build the graph.

    Attributes:
        labels_: Each row's cluster. The largest is 0.
        graph_: The `Graph` that was clustered.
    """

    _defaults = CLUSTERING

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        perplexity: Any = None,
        n_neighbors: int | str | None = None,
        metric: str | Callable[..., float] = "euclidean",
        search: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
        device: Any = "cpu",
    ) -> None:
        self.n_clusters = n_clusters
        self.perplexity = perplexity
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.search = search
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster a fitted `EntropicAffinity`, or anything that one can be fitted on."""
        n_clusters = as_count(self.n_clusters, "n_clusters")
        graph = self._build_graph(X)
        self.labels_ = spectral_clusters(graph, n_clusters, self.random_state, self.n_jobs)
        return self._keep_graph(graph)

    @classmethod
    def from_clusters(cls, graph: Graph, labels: Array, n_clusters: int) -> Self:
        """Give the fitted estimator for what `spectral_clusters` found."""
        model = cls._with_settings(graph.settings, n_clusters=n_clusters)
        model.labels_ = labels
        return model._keep_graph(graph)

    def to_state(self) -> State:
        """Give what `save` writes."""
        return {**self._graph_state(), "n_clusters": int(self.n_clusters), "labels": self.labels_}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a fitted estimator from what `load` read."""
        model = cls._from_graph_state(state, n_clusters=as_count(state["n_clusters"], "n_clusters"))
        n = model.graph_.n_points
        model.labels_ = stored_array(state, "labels", "i", (n,), (0, n - 1))
        return model
