"""A fitted graph, and how it is built. Nothing here needs scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Self

import numpy as np

from entroscale._memory import require_memory
from entroscale._state import State
from entroscale._typing import Array, Floats, Sparse
from entroscale._validation import as_rows, as_sparse_rows, in_column_order, is_sparse
from entroscale.affinity import _storage
from entroscale.affinity._calibrate import solve_rows
from entroscale.affinity._checks import as_targets
from entroscale.affinity._matrices import conditional_matrix, symmetric_matrix
from entroscale.affinity._result import (
    Calibration,
    Status,
    average,
    count_rows,
    warn_of_missed_targets,
)
from entroscale.affinity._settings import Settings
from entroscale.neighbors import NeighborIndex, Neighbors
from entroscale.neighbors._given import given_neighbors


@dataclass(frozen=True, eq=False)
class Graph:
    """An entropic-affinity graph, as `build_graph` gives it and `EntropicAffinity` wraps it.

    Its arrays are read-only.

    Attributes:
        settings: What was asked for.
        neighbors: Each point's neighbours and their distances.
        calibration: Its probabilities over them, with its precision and status.
        index: The search over the rows; None if the neighbours or distances were given.
        feature_names: The names of the columns, if they had any.
    """

    settings: Settings
    neighbors: Neighbors
    calibration: Calibration
    index: NeighborIndex | None = None
    feature_names: Sequence[str] | None = None
    # Not `cached_property`, whose one lock in Python 3.11 would make all graphs take turns.
    _matrices: dict[str, Sparse] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        # Kernels trust these arrays, so an edit must fail.
        for value in (*vars(self.neighbors).values(), *vars(self.calibration).values()):
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @property
    def n_points(self) -> int:
        """The number of points."""
        return len(self.neighbors.indices)

    @property
    def n_neighbors(self) -> int:
        """The number of neighbours of each point, padding included."""
        return int(self.neighbors.indices.shape[1])

    @property
    def rows(self) -> Array | Sparse | None:
        """The points; None if their neighbours or distances were given."""
        return None if self.index is None else self.index.rows

    @property
    def n_features(self) -> int | None:
        """The number of columns that new rows must have; None if only `Neighbors` will do."""
        if self.index is not None:
            return int(self.index.rows.shape[1])
        return self.n_points if self.settings.metric == "precomputed" else None

    @property
    def perplexity(self) -> float | Floats | list[float]:
        """The target: a number, an array with one for each point, or a list that is averaged."""
        return self.settings.target(self.n_neighbors, self.n_points)

    @property
    def bandwidth(self) -> Floats:
        """The width of each point's Gaussian kernel."""
        return self.calibration.bandwidth

    @property
    def worst_error(self) -> float:
        """The largest relative error in the perplexity of a converged row."""
        errors = np.abs(self.calibration.perplexity / self.perplexity - 1)
        return float(errors.max(where=self.calibration.status == Status.CONVERGED, initial=0))

    def count(self, status: Status) -> int:
        """Count the points that have `status`."""
        return count_rows(self.calibration.status, status)

    @property
    def conditional(self) -> Sparse:
        """C, whose rows sum to 1, in CSR. It is made on first use."""
        if "conditional" not in self._matrices:
            self._matrices["conditional"] = self._matrix(self.neighbors, self.calibration)
        return self._matrices["conditional"]

    @property
    def affinity(self) -> Sparse:
        """(C + Cᵀ)/2, in CSR. It is made on first use, and is the caller's to change."""
        if "affinity" not in self._matrices:
            self._matrices["affinity"] = self.new_affinity()
        return self._matrices["affinity"]

    def new_affinity(self) -> Sparse:
        """Make `affinity` afresh. Kernels take this one, which no caller can have changed."""
        edges = self.neighbors.indices, self.calibration.probabilities
        return symmetric_matrix(*edges, self.settings.n_jobs)

    def query(self, X: Any, perplexity: Any = None) -> tuple[Neighbors, Calibration]:
        """Find new points' neighbours among the fitted ones, and calibrate them.

        Args:
            X: Rows, or distances to the fitted points if the metric is "precomputed", or
                a `Neighbors`.
            perplexity: A number, or one for each new point. By default it is the graph's; where
                each fitted point has its own, a new one takes that of its nearest neighbour.
        """
        k, settings = self.n_neighbors, self.settings
        if isinstance(X, Neighbors) or settings.metric == "precomputed":
            neighbors, dtype = given_neighbors(X, k, n_points=self.n_points, n_jobs=settings.n_jobs)
        elif self.index is None:
            raise ValueError(
                "this graph holds no rows to search. If it was fitted on neighbours, pass the new "
                "points' Neighbors among the fitted ones. If it was built under --normalize or "
                "--pca, use `entroscale graph --onto`, which prepares new rows alike"
            )
        else:
            X = in_column_order(X, self.feature_names)
            rows = as_sparse_rows(X) if is_sparse(X) else as_rows(X)
            neighbors, dtype = self.index.search(k, rows), rows.dtype
        target = self.perplexity
        if perplexity is not None:
            target = as_targets(perplexity, len(neighbors.indices), k)
        elif isinstance(target, np.ndarray):
            target = target[neighbors.indices[:, 0]]
        return neighbors, _calibrated(neighbors, target, dtype, settings)

    def transform(self, X: Any, perplexity: Any = None) -> Sparse:
        """Give the probabilities of `query` in CSR, with a column for each fitted point."""
        return self._matrix(*self.query(X, perplexity))

    def with_perplexity(
        self, perplexity: Any = None, *, perplexities: Sequence[float] | None = None
    ) -> Self:
        """Give a new graph on all the stored neighbours, with no search."""
        settings = replace(
            self.settings,
            perplexity=perplexity,
            perplexities=perplexities,
            n_neighbors=self.n_neighbors,
        )
        target = settings.target(self.n_neighbors, self.n_points)
        dtype = self.calibration.probabilities.dtype
        calibration = _calibrated(self.neighbors, target, dtype, settings)
        return replace(self, settings=settings, calibration=calibration)

    def to_state(self) -> State:
        """Give the arrays and settings from which `from_state` rebuilds the graph."""
        return {
            "settings": self.settings.to_state(),
            "neighbors": _storage.neighbors_state(self.neighbors),
            "calibration": _storage.calibration_state(self.calibration),
            "rows": _storage.rows_state(self.rows),
            "feature_names": None if self.feature_names is None else list(self.feature_names),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a graph, after checking that the parts of `state` fit one another."""
        settings = Settings.from_state(state.get("settings", {}))
        neighbors = _storage.stored_neighbors(state)
        n_points, k = neighbors.indices.shape
        settings.target(k, n_points)
        calibration = _storage.stored_calibration(state, neighbors, settings.perplexities)
        rows = _storage.stored_rows(state, n_points)
        index = None if rows is None else _new_index(rows, settings, copy=False)
        if index is not None:
            index.is_accepted = True
        graph = cls(settings, neighbors, calibration, index)
        return replace(graph, feature_names=_storage.stored_names(state, graph.n_features))

    def __getstate__(self) -> State:
        # The matrices are quicker to make again than to copy.
        return vars(self) | {"_matrices": {}}

    def __setstate__(self, state: State) -> None:
        vars(self).update(state)
        self.__post_init__()

    def _matrix(self, neighbors: Neighbors, calibration: Calibration) -> Sparse:
        weights = calibration.probabilities
        return conditional_matrix(neighbors.indices, weights, self.n_points, self.settings.n_jobs)


def build_graph(
    X: Any, settings: Settings | None = None, feature_names: Sequence[str] | None = None
) -> Graph:
    """Find each point's neighbours, and its probabilities over them at the chosen perplexity.

    This is `EntropicAffinity.fit` without scikit-learn, which is slow to import.

    Args:
        X: Dense or sparse rows, a `Neighbors`, or distances if the metric is "precomputed".
        settings: The parameters; by default those of `EntropicAffinity`.
        feature_names: The names of the columns, to keep with the graph.
    """
    settings = settings or Settings()
    index = None
    if isinstance(X, Neighbors) or settings.metric == "precomputed":
        neighbors, dtype = given_neighbors(X, settings.wanted_neighbors, n_jobs=settings.n_jobs)
        n_points, n_available = neighbors.indices.shape
        settings = settings.for_rows_of(np.count_nonzero(neighbors.indices >= 0, axis=1))
        target = _planned_target(settings, n_points, n_available, dtype)
    else:
        index = _new_index(X, settings, copy=True)
        n_points, dtype = index.rows.shape[0], index.rows.dtype
        if n_points < 2:
            raise ValueError("X has 1 sample, but a graph needs at least 2 rows")
        target = _planned_target(settings, n_points, n_points - 1, dtype)
        neighbors = index.search(settings.plan(n_points - 1))
    calibration = _calibrated(neighbors, target, dtype, settings)
    return Graph(settings, neighbors, calibration, index, feature_names)


def _planned_target(
    settings: Settings, n_points: int, n_available: int, dtype: np.dtype[Any]
) -> float | Floats | list[float]:
    """Give the perplexity, and refuse before any long work what cannot be done or cannot fit."""
    k = settings.plan(n_available)
    target = settings.target(k, n_points)
    # An edge has an index, a distance and a probability, and two entries in the symmetric matrix.
    require_memory(
        n_points * k * (22 + 3 * dtype.itemsize),
        f"a graph of {n_points:,} points with {k:,} neighbours each",
        "lower the perplexity or n_neighbors, or take fewer rows",
    )
    return target


def _new_index(X: Any, settings: Settings, copy: bool) -> NeighborIndex:
    if backend := _device_backend(settings):
        index: NeighborIndex = backend.neighbor_index(X, settings)
        return index
    return NeighborIndex(
        X,
        metric=settings.metric,
        method=settings.search,
        n_jobs=settings.n_jobs,
        random_state=settings.random_state,
        copy=copy,
    )


def _device_backend(settings: Settings) -> Any:
    """Give the module that searches and calibrates on the device; None for the CPU."""
    return None if str(settings.device) == "cpu" else import_module("entroscale.torch._backend")


def _calibrated(
    neighbors: Neighbors, target: float | Floats | list[float], dtype: Any, settings: Settings
) -> Calibration:
    distances, backend = neighbors.distances, _device_backend(settings)

    def solve(perplexity: float | Floats) -> Calibration:
        targets = np.full(len(distances), perplexity)
        if backend:
            solved: Calibration = backend.solve_distances(distances, targets, dtype, settings)
            return solved
        return solve_rows(distances, targets, squared=False, dtype=dtype, n_jobs=settings.n_jobs)

    calibration = average(map(solve, target)) if isinstance(target, list) else solve(target)
    warn_of_missed_targets(calibration.status, distances)
    return calibration
