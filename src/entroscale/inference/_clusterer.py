"""What the estimators of clusters share."""

from typing import Any

import numpy as np
from sklearn.base import ClusterMixin

from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array
from entroscale.affinity import GraphEstimator
from entroscale.inference._plateaus import on_plateau
from entroscale.inference._radii import probabilities_in

_BLOCK_ENTRIES = 1 << 18


class Clusterer(ClusterMixin, GraphEstimator):  # type: ignore[misc]
    """An estimator whose `labels_` are clusters of its graph's points."""

    labels_: Array
    n_jobs: int | None

    def predict(self, X: Any) -> Array:
        """Give each new row the cluster that holds most of its probability over the fitted rows.

        A copy of a fitted row gets that row's cluster.

        Args:
            X: Rows, or distances to the fitted rows if the metric is "precomputed", or
                a `Neighbors`.
        """
        graph = self._graph_for(X)
        neighbors, dtype = graph.neighbors_of(X)
        probabilities = probabilities_in(graph, neighbors, dtype)
        weights = np.where(on_plateau(graph, neighbors, X), 0, probabilities)
        weights[neighbors.distances[:, 0] == 0, 0] = np.inf
        clusters, labels = np.unique(self.labels_, return_inverse=True)

        def vote(start: int, stop: int) -> Array:
            n_rows, n_clusters = stop - start, len(clusters)
            cells = labels[neighbors.indices[start:stop]] + n_clusters * np.arange(n_rows)[:, None]
            votes = np.bincount(cells.ravel(), weights[start:stop].ravel(), n_rows * n_clusters)
            winners: Array = clusters[votes.reshape(n_rows, n_clusters).argmax(axis=1)]
            return winners

        block = max(1, _BLOCK_ENTRIES // max(len(clusters), graph.n_neighbors))
        return np.concatenate(map_blocks(vote, len(weights), block, self.n_jobs))
