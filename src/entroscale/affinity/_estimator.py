"""The graph as a scikit-learn estimator."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from entroscale._core.state import State
from entroscale._core.typing import Array, Floats, Sparse
from entroscale.affinity._base import GraphEstimator
from entroscale.affinity._graph import Graph, symmetric_entropic
from entroscale.calibration import Calibration
from entroscale.neighbors import Neighbors


class EntropicAffinity(ClassNamePrefixFeaturesOutMixin, TransformerMixin, GraphEstimator):  # type: ignore[misc]
    """The neighbour graph in which every point has the same effective number of neighbours.

    Point i gives its neighbour j the probability Cᵢⱼ ∝ exp(−dᵢⱼ² / 2σᵢ²). Its bandwidth σᵢ is
    found so that the entropy of its row is log(perplexity), to 1e-10. Distances are given and
    kept unsquared, and are squared for the kernel, in every metric.

    A fitted point is not its own neighbour, so `fit_transform(X)` differs from
    `fit(X).transform(X)`, where each row finds its fitted copy.

    Args:
        perplexity: The effective number of neighbours: a number, or one for each point. By
            default it is 30, or a third of the neighbours to be had if that is less.
        perplexities: Several perplexities whose probabilities are averaged, such as [30, 300].
        n_neighbors: The number of neighbours of each point, or "all". By default it is three
            times the largest perplexity, or all that there are if that is less.
        metric: "euclidean", "cosine", "correlation", any other that scikit-learn has, or
            "precomputed" to fit on a dense or sparse matrix of distances.
        search: "exact", "approximate", or "auto" to choose by the size of the data.
        symmetric: Whether `affinity_` keeps each row's sum and perplexity, to 1e-8, which the mean
            of C and its transpose does not. `status_` names the rows that differ.
        random_state: The seed of an approximate search.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.
        device: "cpu", or a PyTorch device such as "cuda" on which to search and calibrate.
            "cuda+triton" does both in fused kernels.

    Attributes:
        graph_: The fitted `Graph`, from which the other attributes are read.
    """

    def __init__(
        self,
        perplexity: Any = None,
        *,
        perplexities: Sequence[float] | None = None,
        n_neighbors: int | str | None = None,
        metric: str | Callable[..., float] = "euclidean",
        search: str = "auto",
        symmetric: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = -1,
        device: Any = "cpu",
    ) -> None:
        self.perplexity = perplexity
        self.perplexities = perplexities
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.search = search
        self.symmetric = symmetric
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the graph of dense or sparse rows, of a `Neighbors`, or of precomputed distances.

        Warns:
            PerplexityWarning: Once, if some rows have too many ties or too few neighbours.
        """
        graph = self._build_graph(X)
        if graph.settings.symmetric:
            graph.weights(symmetric_entropic)
        return self._keep_graph(graph)

    def fit_transform(self, X: Any, y: Any = None) -> Sparse:
        """Build the graph, and give `conditional_`."""
        return self.fit(X).conditional_

    def transform(self, X: Any) -> Sparse:
        """Give new points' probabilities over the fitted ones, in CSR with rows that sum to 1.

        `X` is as in `fit`; precomputed distances have a column for each fitted point. Where each
        fitted point has its own perplexity, a new one takes that of its nearest neighbour.
        """
        return self._graph_for(X).transform(X)

    def with_perplexity(
        self, perplexity: Any = None, *, perplexities: Sequence[float] | None = None
    ) -> Self:
        """Give a new fitted graph on all the stored neighbours, with no search."""
        return self.from_graph(self._graph.with_perplexity(perplexity, perplexities=perplexities))

    @property
    def conditional_(self) -> Sparse:
        """C, in CSR. Its rows sum to 1."""
        return self._graph.conditional

    @property
    def affinity_(self) -> Sparse:
        """(C + Cᵀ)/2, in CSR and exactly symmetric. t-SNE's P is this over the number of points.

        With `symmetric=True` it is instead the symmetric entropic solution, in float64.
        """
        return self._graph.affinity

    @property
    def status_(self) -> Array:
        """Each point's `Status`: in `affinity_` with `symmetric=True`, and otherwise in C."""
        return self._graph.status

    @property
    def neighbors_(self) -> Neighbors:
        """Each point's neighbours and their distances, nearest first."""
        return self._graph.neighbors

    @property
    def calibration_(self) -> Calibration:
        """Each point's probabilities over `neighbors_`, with its precision and status."""
        return self._graph.calibration

    @property
    def bandwidth_(self) -> Floats:
        """The width σ of each point's kernel."""
        return self._graph.bandwidth

    @property
    def perplexity_(self) -> float | Floats | list[float]:
        """The perplexity that was aimed at, with the default worked out."""
        return self._graph.perplexity

    @property
    def n_neighbors_(self) -> int:
        """The number of neighbours of each point, with the default worked out."""
        return self._graph.n_neighbors

    @classmethod
    def from_graph(cls, graph: Graph) -> Self:
        """Give a fitted estimator around a `Graph`."""
        return cls._with_settings(graph.settings)._keep_graph(graph)

    def to_state(self) -> State:
        """Give what `save` writes."""
        return self._graph.to_state()

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a fitted estimator from what `load` read."""
        return cls.from_graph(Graph.from_state(state))

    @property
    def _n_features_out(self) -> int:
        return self._graph.n_points

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
