"""t-SNE as a scikit-learn estimator."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any, Self

from entroscale._core import progress
from entroscale._core.state import State
from entroscale._core.typing import Floats
from entroscale._core.validation import as_count, check_shape
from entroscale.affinity import Settings, borrowed_graph
from entroscale.embedding._estimator import MapEstimator
from entroscale.embedding._tsne_layout import embed, place
from entroscale.embedding._tsne_monitor import Callback, Monitor
from entroscale.embedding._tsne_options import Options
from entroscale.neighbors import with_parameters


class TSNE(MapEstimator):
    """A map on which each row lies near its neighbours.

    It minimises KL(P‖Q), where P is the entropic-affinity graph over the number of rows and
    Qᵢⱼ ∝ (1 + |yᵢ − yⱼ|²/dof)^−dof. Copies of a row count once, and share one spot.

    Args:
        n_components: The map's dimensions: 1, 2 or 3, or up to 100 with `method="exact"`.
        perplexity: The effective number of neighbours. By default it is that of a fitted graph;
            for rows it is 30, or a third of the neighbours to be had if that is less.
        dof: From 0.1 to 100. Below 1 the kernel's tail is heavier, and finer clusters come apart.
            Above 1 it is lighter, and they merge.
        early_exaggeration: The factor on the attraction during the early steps.
        exaggeration: That factor afterwards. Try 2 to 4 past a few hundred thousand rows, where
            the clusters otherwise grow until they touch. Both factors are held below what would
            shrink the map to a point, as on a few rows or rows with little structure.
        learning_rate: In scikit-learn's units. "auto" is n / (4 × the exaggeration in force),
            and at most n / 4.
        max_iter: The number of steps, with the early ones: 250, or a third if that is less.
        n_iter_without_progress: Stop once the KL divergence has not fallen for more steps than so.
        min_grad_norm: Stop once the gradient is no longer than this. Both rules are off by
            default, and are checked every 50 steps after the early ones.
        callback: Called as `callback(step, kl_divergence, embedding)` with a copy of the map so
            far. If it returns a true value, the fit ends there. It is not saved by `save`.
        callback_every: The steps between calls. The last step has one too.
        init: "pca", "spectral", "random", or an array of positions up to 1,000 wide, used as it is.
            "auto" is PCA where there are rows, and spectral where there are only distances.
        metric: As in `EntropicAffinity`. With "precomputed", `fit` takes distances.
        metric_params: The metric's own arguments, such as `{"p": 3}` for "minkowski".
        method: "exact" takes all pairs, both in the graph and on the map, in quadratic time and
            memory. "auto", and scikit-learn's "barnes_hut", take the nearest neighbours and a mesh.
        angle: Taken for scikit-learn's sake, and with no effect: there is no tree to tune.
        search: "exact", "approximate", or "auto" to choose by the size of the data.
        device: Where the graph is built, as in `EntropicAffinity`. The layout runs on the CPU.
        random_state: The seed of the start's jitter and of an approximate search.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.
        verbose: Whether to show progress on standard error.

    Attributes:
        embedding_: The map, of shape (n, n_components), centred.
        kl_divergence_: KL(P‖Q) over the distinct rows, with no exaggeration.
        n_iter_: The number of steps taken.
        learning_rate_: That of the last step.
        graph_: The fitted `Graph`, with each row's neighbours and bandwidth.
    """

    kl_divergence_: float
    n_iter_: int
    learning_rate_: float

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: Any = None,
        dof: float = 1.0,
        early_exaggeration: float = 12.0,
        exaggeration: float = 1.0,
        learning_rate: float | str = "auto",
        max_iter: int = 750,
        n_iter_without_progress: int | None = None,
        min_grad_norm: float = 0.0,
        callback: Callback | None = None,
        callback_every: int = 25,
        init: Any = "auto",
        metric: str | Callable[..., float] = "euclidean",
        metric_params: Mapping[str, Any] | None = None,
        method: str = "auto",
        angle: float = 0.5,
        search: str = "auto",
        device: Any = "cpu",
        random_state: Any = 0,
        n_jobs: int | None = -1,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.dof = dof
        self.early_exaggeration = early_exaggeration
        self.exaggeration = exaggeration
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.n_iter_without_progress = n_iter_without_progress
        self.min_grad_norm = min_grad_norm
        self.callback = callback
        self.callback_every = callback_every
        self.init = init
        self.metric = metric
        self.metric_params = metric_params
        self.method = method
        self.angle = angle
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
        monitor = Monitor(options, self.callback)
        if hasattr(X, "shape"):
            check_shape(X.shape, "X", min_rows=2)
            options.check_size(X.shape[0], self._settings().plan(X.shape[0] - 1))
        with progress.shown(self.verbose):
            defaults = options.graph_defaults
            graph, to_keep = borrowed_graph(X, self._settings(), self._names_in(X), defaults)
            embedding, divergence = embed(graph, options, self.random_state, self.n_jobs, monitor)
        graph = to_keep()
        self.embedding_, self.kl_divergence_ = embedding, divergence
        self.n_iter_, self.learning_rate_ = monitor.n_steps, monitor.learning_rate
        return self._keep_graph(graph)

    def transform(self, X: Any) -> Floats:
        """Place new rows on the map, which stays as it is.

        Each row settles by itself, and a copy of a fitted row lands on it. Precomputed distances
        have a column for each fitted row.
        """
        graph, options = self._graph_for(X), self._options()
        embedding = self._checked_embedding(options.most_dims)
        with progress.shown(self.verbose):
            return place(graph, embedding, X, options, self.n_jobs)

    def to_state(self) -> State:
        """Give what `save` writes: the map, its parameters and its graph."""
        state = self._map_state(self._options().to_state())
        return state | {
            "kl_divergence": self.kl_divergence_,
            "n_iter": self.n_iter_,
            "learning_rate": self.learning_rate_,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a fitted estimator from what `load` read."""
        model = cls._from_map_state(state, Options(**state["options"]).to_state())
        model.kl_divergence_ = float(state["kl_divergence"])
        model.n_iter_ = as_count(state["n_iter"], "n_iter", minimum=0)
        usual = model.graph_.n_points / 4 / max(1.0, model.exaggeration)  # Version 1 kept none.
        named = usual if isinstance(model.learning_rate, str) else model.learning_rate
        model.learning_rate_ = float(state.get("learning_rate", named))
        return model

    def _settings(self) -> Settings:
        settings = super()._settings()
        n_neighbors = "all" if self.method == "exact" else None
        metric = with_parameters(settings.metric, self.metric_params)
        return replace(settings, metric=metric, n_neighbors=n_neighbors)

    def _options(self) -> Options:
        given = Options(**{field.name: getattr(self, field.name) for field in fields(Options)})
        return Options(**given.to_state())  # NumPy's narrow numbers would spread their types.
