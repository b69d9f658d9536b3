"""UMAP as a scikit-learn estimator."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cached_property
from typing import Any, Self

from entroscale._core import progress
from entroscale._core.state import State, stored_array
from entroscale._core.typing import Array, Floats, Sparse
from entroscale._core.validation import check_shape
from entroscale._core.warnings import warn_caller
from entroscale.affinity import USUAL, Graph, Settings, borrowed_graph, fuzzy_by_class, graph_in
from entroscale.embedding._classes import as_classes
from entroscale.embedding._estimator import MapEstimator
from entroscale.embedding._umap_layout import place, umap_of_graph, weights_of
from entroscale.embedding._umap_learn import taking_umap_learns_keywords
from entroscale.embedding._umap_options import MOST_DIMS, UMAPOptions
from entroscale.neighbors import with_parameters


class UMAP(MapEstimator):
    """A map of the fuzzy graph of the rows' neighbours, with the parameters of umap-learn.

    It is seeded and threaded at once. Copies of a row count once, and share one spot. Of
    umap-learn's other parameters, those that steer its search, such as `low_memory`, are taken and
    have no effect. Those that ask for another map, such as `densmap`, are errors.

    Args:
        n_neighbors: The size of each row's neighbourhood, the row included. With fewer rows than
            this, it is all of them. A fitted graph keeps its own neighbours and weights.
        n_components: The map's dimensions, from 1 to 100.
        metric: As in `EntropicAffinity`. With "precomputed", `fit` takes distances.
        metric_kwds: The metric's own arguments, such as `{"p": 3}` for "minkowski".
        min_dist: How closely neighbours pack on the map. Take 0 for clustering.
        spread: The scale of the map. It is at least `min_dist`.
        n_epochs: The number of steps: by default 500 up to 10,000 rows, and 200 above.
        learning_rate: A factor on the length of the steps.
        init: "pca", "spectral", "random", or an array of positions, which is centred and scaled.
            "auto" is PCA where there are rows, and spectral where there are only distances.
        repulsion_strength: A factor on the push between all rows.
        negative_sample_rate: Another factor on that push. It does not change the time taken.
        a: With `b`, the kernel 1/(1 + a·d²ᵇ), in place of `min_dist` and `spread`.
        b: See `a`.
        target_weight: From 0 to 1, how far the classes `y` count.
        search: "exact", "approximate", or "auto" to choose by the size of the data.
        device: Where the neighbours are found, as in `EntropicAffinity`. The layout is on the CPU.
        random_state: The seed of the layout and of an approximate search.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.
        verbose: Whether to show progress on standard error.

    Attributes:
        embedding_: The map, of shape (n, n_components), centred.
        graph_: The symmetric weights of the rows, as a CSR matrix. It is made on first use.
        neighbor_graph_: The fitted `Graph`, with each row's neighbours and their distances.
    """

    _graph_attribute = "neighbor_graph_"

    neighbor_graph_: Graph

    @taking_umap_learns_keywords
    def __init__(
        self,
        n_neighbors: int = 15,
        n_components: int = 2,
        metric: str | Callable[..., float] = "euclidean",
        *,
        metric_kwds: Mapping[str, Any] | None = None,
        min_dist: float = 0.1,
        spread: float = 1.0,
        n_epochs: int | None = None,
        learning_rate: float = 1.0,
        init: Any = "auto",
        repulsion_strength: float = 1.0,
        negative_sample_rate: float = 5,
        a: float | None = None,
        b: float | None = None,
        target_weight: float = 0.5,
        search: str = "auto",
        device: Any = "cpu",
        random_state: Any = 0,
        n_jobs: int | None = -1,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.metric = metric
        self.metric_kwds = metric_kwds
        self.min_dist = min_dist
        self.spread = spread
        self.n_epochs = n_epochs
        self.learning_rate = learning_rate
        self.init = init
        self.repulsion_strength = repulsion_strength
        self.negative_sample_rate = negative_sample_rate
        self.a = a
        self.b = b
        self.target_weight = target_weight
        self.search = search
        self.device = device
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Make the map. After an error or Ctrl-C, the estimator is as it was before the call.

        Args:
            X: Dense or sparse rows, distances, a `Neighbors`, or a fitted `EntropicAffinity`.
            y: A class for each row, to keep apart on the map. −1, NaN and None are unknown.
        """
        options, is_entropic = self._options(), graph_in(X) is not None
        classes = None if y is None else as_classes(y, "y", unknown=[-1])
        if is_entropic and options.n_neighbors != UMAPOptions.n_neighbors:
            warn_caller(
                "n_neighbors has no effect on a fitted graph, which has its own weights: "
                "pass its neighbors_ for UMAP's weights on the nearest of them",
                UserWarning,
            )
        if hasattr(X, "shape"):
            check_shape(X.shape, "X", min_rows=2)
            _check_classes(classes, X.shape[0])
            options.check_size(X.shape[0], min(X.shape[0], options.n_neighbors) - 1)
        defaults = USUAL if is_entropic else options.graph_defaults
        with progress.shown(self.verbose):
            graph, to_keep = borrowed_graph(X, self._settings(), self._names_in(X), defaults)
            _check_classes(classes, graph.n_points)
            weights: dict[str, Any] = {"is_entropic": is_entropic, "classes": classes}
            embedding = umap_of_graph(graph, options, self.random_state, self.n_jobs, **weights)
        return self._keep_map(to_keep(), embedding, **weights)

    def transform(self, X: Any) -> Floats:
        """Place new rows on the map, which stays as it is.

        Each row settles by itself, and a copy of a fitted row lands on it. Precomputed distances
        have a column for each fitted row.
        """
        graph = self._graph_for(X)
        embedding = self._checked_embedding(MOST_DIMS)
        with progress.shown(self.verbose):
            return place(graph, embedding, X, self._options(), self.n_jobs)

    @cached_property
    def graph_(self) -> Sparse:  # type: ignore[override]
        """The symmetric weights of the rows, as a CSR matrix."""
        weights, classes = weights_of(self._graph, self._is_entropic), self._classes
        return (
            weights if classes is None else fuzzy_by_class(weights, classes, self._class_distance)
        )

    def to_state(self) -> State:
        """Give what `save` writes: the map, its parameters and its graph."""
        state = self._map_state(self._options().to_state())
        return state | {"is_entropic": self._is_entropic, "classes": self._classes}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a fitted estimator from what `load` read."""
        model = cls._from_map_state(state, UMAPOptions(**state["options"]).to_state())
        graph, classes = model.neighbor_graph_, state["classes"]
        if classes is not None:
            classes = stored_array(state, "classes", "i", (graph.n_points,))
        return model._keep_map(graph, model.embedding_, bool(state["is_entropic"]), classes)

    def _keep_map(
        self, graph: Graph, embedding: Floats, is_entropic: bool, classes: Array | None
    ) -> Self:
        self.__dict__.pop("graph_", None)
        self._class_distance = self._options().class_distance
        self.embedding_, self._is_entropic, self._classes = embedding, is_entropic, classes
        return self._keep_graph(graph)

    def _settings(self) -> Settings:
        # `n_neighbors` counts the row here, and reaches the graph through `graph_defaults`.
        names = "search", "device", "random_state", "n_jobs"
        metric = with_parameters(self.metric, self.metric_kwds, "metric_kwds")
        return Settings(metric=metric, **{name: getattr(self, name) for name in names})

    def _options(self) -> UMAPOptions:
        return UMAPOptions(**{each.name: getattr(self, each.name) for each in fields(UMAPOptions)})


def _check_classes(classes: Array | None, n_rows: int) -> None:
    if classes is not None and len(classes) != n_rows:
        raise ValueError(f"y has {len(classes)} labels, but X has {n_rows} rows")
