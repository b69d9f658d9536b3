"""t-SNE as a scikit-learn estimator."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, Self

from entroscale._core import progress
from entroscale._core.state import State
from entroscale._core.typing import Floats
from entroscale._core.validation import as_count, check_shape
from entroscale.embedding._estimator import MapEstimator
from entroscale.embedding._tsne_layout import embed, place
from entroscale.embedding._tsne_options import MOST_DIMS, Options


class TSNE(MapEstimator):
    """A map on which each row lies near its neighbours.

    It minimises KL(P‖Q), where P is the entropic-affinity graph over the number of rows and
    Qᵢⱼ ∝ 1/(1 + |yᵢ − yⱼ|²). Copies of a row count once, and share one spot.

    Args:
        n_components: The map's dimensions. Two take any number of rows; one and three sum the
            repulsion over all pairs, and take up to 50,000 rows.
        perplexity: The effective number of neighbours. By default it is that of a fitted graph;
            for rows it is 30, or a third of the neighbours to be had if that is less.
        early_exaggeration: The factor on the attraction during the early steps.
        exaggeration: That factor afterwards. Try 2 to 4 past a few hundred thousand rows, where
            the clusters otherwise grow until they touch. Both factors are held below what would
            shrink the map to a point, as on a few rows or rows with little structure.
        learning_rate: In scikit-learn's units. "auto" is n / (4 × the exaggeration in force),
            and at most n / 4.
        max_iter: The number of steps, with the early ones: 250, or a third if that is less.
        init: "pca", "spectral", "random", or an array of positions up to 1,000 wide, used as it is.
            "auto" is PCA where there are rows, and spectral where there are only distances.
        metric: As in `EntropicAffinity`. With "precomputed", `fit` takes distances.
        search: "exact", "approximate", or "auto" to choose by the size of the data.
        device: Where the graph is built, as in `EntropicAffinity`. The layout runs on the CPU.
        random_state: The seed of the start's jitter and of an approximate search.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.
        verbose: Whether to show progress on standard error.

    Attributes:
        embedding_: The map, of shape (n, n_components), centred.
        kl_divergence_: KL(P‖Q) over the distinct rows, with no exaggeration.
        n_iter_: The number of steps taken.
        graph_: The fitted `Graph`, with each row's neighbours and bandwidth.
    """

    kl_divergence_: float
    n_iter_: int

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: Any = None,
        early_exaggeration: float = 12.0,
        exaggeration: float = 1.0,
        learning_rate: float | str = "auto",
        max_iter: int = 750,
        init: Any = "auto",
        metric: str | Callable[..., float] = "euclidean",
        search: str = "auto",
        device: Any = "cpu",
        random_state: Any = 0,
        n_jobs: int | None = -1,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.early_exaggeration = early_exaggeration
        self.exaggeration = exaggeration
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.init = init
        self.metric = metric
        self.search = search
        self.device = device
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Make the map of dense or sparse rows, of distances, or of a fitted `EntropicAffinity`.

        After an error or Ctrl-C, the estimator is as it was before the call.
        """
        options = self._options()
        if hasattr(X, "shape"):
            check_shape(X.shape, "X", min_rows=2)
            options.check_size(X.shape[0], self._settings().plan(X.shape[0] - 1))
        with progress.shown(self.verbose):
            graph = self._build_graph(X)
            embedding, divergence = embed(graph, options, self.random_state, self.n_jobs)
        self.embedding_, self.kl_divergence_, self.n_iter_ = embedding, divergence, options.max_iter
        return self._keep_graph(graph)

    def transform(self, X: Any) -> Floats:
        """Place new rows on the map, which stays as it is.

        Each row settles by itself, and a copy of a fitted row lands on it. Precomputed distances
        have a column for each fitted row.
        """
        graph = self._graph_for(X)
        embedding = self._checked_embedding(MOST_DIMS)
        with progress.shown(self.verbose):
            return place(graph, embedding, X, self._options(), self.n_jobs)

    def to_state(self) -> State:
        """Give what `save` writes: the map, its parameters and its graph."""
        state = self._map_state(self._options().to_state())
        return state | {"kl_divergence": self.kl_divergence_, "n_iter": self.n_iter_}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a fitted estimator from what `load` read."""
        model = cls._from_map_state(state, Options(**state["options"]).to_state())
        model.kl_divergence_ = float(state["kl_divergence"])
        model.n_iter_ = as_count(state["n_iter"], "n_iter")
        return model

    def _options(self) -> Options:
        given = Options(**{field.name: getattr(self, field.name) for field in fields(Options)})
        return Options(**given.to_state())  # NumPy's narrow numbers would spread their types.
