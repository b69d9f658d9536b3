"""A graph: each point's neighbours, and the kinds of weights that have been solved on them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar, cast

import numpy as np

from entroscale._core import progress
from entroscale._core.state import State, stored_names
from entroscale._core.threads import Workers
from entroscale._core.typing import Array, Floats, Sparse
from entroscale._core.validation import in_column_order, is_sparse
from entroscale.affinity import _storage
from entroscale.affinity._matrices import (
    CompressedRows,
    batches_of,
    conditional_matrix,
    is_small,
    symmetric_matrix,
    symmetric_rows,
)
from entroscale.affinity._settings import Settings
from entroscale.affinity._sources import Source, stored_source
from entroscale.affinity._symmetric import SymmetricWeights, symmetric_weights
from entroscale.calibration import (
    Calibration,
    Status,
    Target,
    as_perplexities,
    count_rows,
    warn_of_missed_targets,
)
from entroscale.neighbors import NeighborIndex, Neighbors, given_neighbors

W = TypeVar("W")

_LARGE = 1 << 25  # Edges. From here on memory counts for more than the time to calibrate again.


def entropic(graph: "Graph") -> Calibration:
    """The kind of weights ∝ exp(−β·d²), with each row's β chosen for its perplexity."""
    return graph.settings.calibrate(graph.neighbors.distances, graph.target, graph.dtype)


def symmetric_entropic(graph: "Graph") -> SymmetricWeights:
    """The kind that is symmetric, and still keeps each row's sum and perplexity."""
    perplexities = np.full(graph.n_points, graph.target.perplexities)
    solved = symmetric_weights(
        graph.neighbors, graph.calibration, perplexities, graph.settings.n_jobs
    )
    warn_of_missed_targets(solved.status)
    return solved


@dataclass(frozen=True, eq=False)
class Graph:
    """An entropic-affinity graph, as `build_graph` gives it and `EntropicAffinity` wraps it.

    Its arrays are read-only.

    Attributes:
        settings: What was asked for.
        neighbors: Each point's neighbours and their distances.
        source: What it was built from.
        dtype: The float type of its probabilities.
        feature_names: The names of the columns, if they had any.
    """

    settings: Settings
    neighbors: Neighbors
    source: Source
    dtype: np.dtype[Any]
    feature_names: Sequence[str] | None = None
    # Not `cached_property`, whose one lock in Python 3.11 would make all graphs take turns.
    _solved: dict[Callable[..., Any], Any] = field(default_factory=dict, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        for record in self.neighbors, *self._solved.values():
            _protect(record)

    def weights(self, kind: Callable[["Graph"], W]) -> W:
        """Give a kind of weights, which is any function of a graph. It is solved on first use."""
        if kind not in self._solved:
            self._solved[kind] = _protect(kind(self))
        return cast(W, self._solved[kind])

    def release(self, kind: Callable[["Graph"], W]) -> W:
        """Give a kind of weights that the graph does not keep, so that they are the caller's."""
        weights = self._solved.pop(kind, None)
        return kind(self) if weights is None else cast(W, weights)

    def solved(self, kind: Callable[["Graph"], object]) -> Self:
        """Solve a kind now if that is still to do, and warn of rows that miss their target."""
        if kind not in self._solved and isinstance(weights := self.weights(kind), Calibration):
            warn_of_missed_targets(weights.status, self.neighbors.distances)
        return self

    @property
    def n_points(self) -> int:
        """The number of points."""
        return len(self.neighbors.indices)

    @property
    def n_neighbors(self) -> int:
        """The number of neighbours of each point, padding included."""
        return int(self.neighbors.indices.shape[1])

    @property
    def index(self) -> NeighborIndex | None:
        """The search over the rows; None if the neighbours or distances were given."""
        return self.source.index

    @property
    def rows(self) -> Array | Sparse | None:
        """The points, as they were searched; None if their neighbours or distances were given."""
        return None if self.index is None else self.index.rows

    @property
    def n_features(self) -> int | None:
        """The number of columns that new rows must have; None if only `Neighbors` will do."""
        return self.source.n_features

    @property
    def target(self) -> Target:
        """The perplexity, as a record."""
        return self.settings.target(self.n_neighbors, self.n_points)

    @property
    def perplexity(self) -> float | Floats | list[float]:
        """The target: a number, an array with one for each point, or a list that is averaged."""
        return cast(float | Floats | list[float], self.target.value)

    @property
    def calibration(self) -> Calibration:
        """Each point's probabilities over its neighbours, with its precision and status."""
        return self.weights(entropic)

    @property
    def bandwidth(self) -> Floats:
        """The width of each point's Gaussian kernel."""
        return self.calibration.bandwidth

    @property
    def worst_error(self) -> float:
        """The largest relative error in the perplexity of a converged row."""
        return self.target.worst_error(self.calibration)

    @property
    def status(self) -> Array:
        """Each point's `Status` in `affinity` if that is `symmetric`, and otherwise in C."""
        solved = self.weights(symmetric_entropic) if self.settings.symmetric else self.calibration
        return solved.status

    def count(self, status: Status) -> int:
        """Count the points that have `status`."""
        return count_rows(self.status, status)

    @property
    def conditional(self) -> Sparse:
        """C, whose rows sum to 1, in CSR. It is made on first use, and yours to change."""
        return self.weights(Graph._new_conditional)

    @property
    def affinity(self) -> Sparse:
        """(C + Cᵀ)/2 or the `symmetric` P, in CSR. It is made on first use, and yours to change."""
        return self.weights(Graph.new_affinity)

    def new_affinity(self) -> Sparse:
        """Make `affinity` afresh. Kernels take this one, which no caller can have changed."""
        if self.settings.symmetric:
            return self.weights(symmetric_entropic).matrix.copy()
        edges = self.neighbors.indices, self.calibration.probabilities
        return symmetric_matrix(*edges, self.settings.n_jobs)

    def affinity_rows(self, workers: Workers) -> Iterator[list[CompressedRows]]:
        """Give the rows of `new_affinity` in batches, each of which overwrites the last.

        A large graph lets go of its probabilities, and solves them again on their next use.
        """
        indices = self.neighbors.indices
        if self.settings.symmetric or is_small(indices):
            return batches_of(self.new_affinity())
        if indices.size < _LARGE or self.settings.is_on_device:
            return symmetric_rows(indices, self.calibration.probabilities.__getitem__, workers)
        self._solved.pop(entropic, None)
        solve = self.block_solver()
        return symmetric_rows(indices, lambda rows: solve(rows).probabilities, workers, n_passes=2)

    def block_solver(self) -> Callable[[slice], Calibration]:
        """Give what calibrates a few rows, so that a large graph need not hold them all."""
        serial, target = replace(self.settings, n_jobs=1), self.target

        def solve(rows: slice) -> Calibration:
            with progress.reporting_to(progress.Reporter()):
                distances = self.neighbors.distances[rows]
                return serial.calibrate(distances, target.of_rows(rows), self.dtype)

        return solve

    def neighbors_of(self, X: Any) -> tuple[Neighbors, np.dtype[Any]]:
        """Give new points' neighbours among the fitted ones, and the float type they came in."""
        k, n_jobs = self.n_neighbors, self.settings.n_jobs
        if isinstance(X, Neighbors):
            return given_neighbors(X, k, n_points=self.n_points, n_jobs=n_jobs)
        return self.source.neighbors_of(in_column_order(X, self.feature_names), k, n_jobs)

    def query(self, X: Any, perplexity: Any = None) -> tuple[Neighbors, Calibration]:
        """Find new points' neighbours among the fitted ones, and calibrate them.

        Args:
            X: Rows, or distances to the fitted points if the metric is "precomputed", or
                a `Neighbors`.
            perplexity: A number, or one for each new point. By default it is the graph's; where
                each fitted point has its own, a new one takes that of its nearest neighbour.
        """
        neighbors, dtype = self.neighbors_of(X)
        if perplexity is None:
            target = self.target.of_rows(neighbors.indices[:, 0])
        else:
            target = Target(as_perplexities(perplexity))
            target.check(len(neighbors.indices), self.n_neighbors)
        calibration = self.settings.calibrate(neighbors.distances, target, dtype)
        warn_of_missed_targets(calibration.status, neighbors.distances)
        return neighbors, calibration

    def transform(self, X: Any, perplexity: Any = None) -> Sparse:
        """Give the probabilities of `query` in CSR, with a column for each fitted point."""
        return self.matrix_of(*self.query(X, perplexity))

    def matrix_of(self, neighbors: Neighbors, calibration: Calibration) -> Sparse:
        """Give what `query` found as the matrix of `transform`."""
        weights = calibration.probabilities
        return conditional_matrix(neighbors.indices, weights, self.n_points, self.settings.n_jobs)

    def with_perplexity(
        self, perplexity: Any = None, *, perplexities: Sequence[float] | None = None
    ) -> Self:
        """Give a new graph on all the stored neighbours, with no search."""
        target = Settings(perplexity=perplexity, perplexities=perplexities).named_target()
        settings = self.settings.aiming_at(target, n_neighbors=self.n_neighbors)
        return self.with_settings(settings).solved(entropic)

    def with_settings(self, settings: Settings) -> Self:
        """Give the graph on the nearest of the stored neighbours. It keeps weights that hold."""
        k, neighbors = settings.plan(self.n_neighbors), self.neighbors
        if k < self.n_neighbors:
            indices, distances = neighbors.indices[:, :k].copy(), neighbors.distances[:, :k].copy()
            neighbors = replace(neighbors, indices=indices, distances=distances)
        has_target = settings.target(k, self.n_points).matches(self.target)
        holds = has_target and (k, settings.solver) == (self.n_neighbors, self.settings.solver)
        # Matrices are not shared, since their owner may change them.
        solved = {f: w for f, w in self._solved.items() if holds and not is_sparse(w)}
        source = self.source.with_threads(settings.n_jobs)
        return replace(self, settings=settings, neighbors=neighbors, source=source, _solved=solved)

    def to_state(self) -> State:
        """Give the arrays and settings from which `from_state` rebuilds the graph."""
        return {
            "settings": self.settings.to_state(),
            "neighbors": _storage.neighbors_state(self.neighbors),
            "calibration": _storage.calibration_state(self.calibration),
            "feature_names": None if self.feature_names is None else list(self.feature_names),
            **self.source.to_state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a graph, after checking that the parts of `state` fit one another."""
        settings = Settings.from_state(state.get("settings", {}))
        neighbors = _storage.stored_neighbors(state)
        n_points, k = neighbors.indices.shape
        calibration = _storage.stored_calibration(state, neighbors, settings.target(k, n_points))
        source, dtype = stored_source(state, n_points, settings), calibration.probabilities.dtype
        names = stored_names(state, source.n_features)
        return cls(settings, neighbors, source, dtype, names, _solved={entropic: calibration})

    def __reduce__(self) -> tuple[Any, ...]:
        # Other weights are quicker to make again than to copy.
        solved = {kind: self._solved[kind] for kind in self._solved.keys() & {entropic}}
        return _restored, (vars(self) | {"_solved": solved},)

    def _new_conditional(self) -> Sparse:
        return self.matrix_of(self.neighbors, self.calibration)


def _restored(fields: State) -> Graph:
    return Graph(**fields)


def _protect(record: W) -> W:
    """Make the arrays that kernels trust read-only."""
    if isinstance(record, Neighbors | Calibration):
        for value in vars(record).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
    return record
