"""What a graph was built from: rows that can be searched again, or distances from elsewhere."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from entroscale._core.state import State, stored_array
from entroscale._core.threads import map_blocks
from entroscale._core.typing import Array, Floats, Sparse
from entroscale._core.validation import as_floats, as_rows, as_sparse_rows, is_sparse
from entroscale.affinity._copies import copy_groups, first_points
from entroscale.affinity._settings import Settings
from entroscale.affinity._storage import rows_state, stored_rows
from entroscale.neighbors import NeighborIndex, Neighbors, given_neighbors, least_in_rows
from entroscale.preparation import Steps

_BLOCK_ENTRIES = 1 << 20


@dataclass(frozen=True, eq=False)
class RowSource:
    """Rows in a search index, and the `steps` that prepared them, which new rows take too."""

    index: NeighborIndex
    steps: Steps | None = None

    @classmethod
    def of(cls, rows: Any, settings: Settings, steps: Steps | None, copy: bool) -> Self:
        """Index rows for the search that the settings ask for."""
        options: dict[str, Any] = {"metric": settings.metric, "n_jobs": settings.n_jobs}
        if settings.is_on_device:
            from entroscale.device import DeviceIndex

            return cls(DeviceIndex(rows, settings.device, **options), steps)
        options |= {"method": settings.search, "random_state": settings.random_state}
        return cls(NeighborIndex(rows, copy=copy, **options), steps)

    @property
    def n_features(self) -> int:
        """The number of columns that new rows must have."""
        return self.steps.n_columns if self.steps else int(self.index.rows.shape[1])

    def prepared(self, X: Any) -> Array | Sparse:
        """Give new rows in the form of the indexed ones."""
        if self.steps:
            return self.steps.transform(X)
        return as_sparse_rows(X) if is_sparse(X) else as_rows(X)

    def neighbors_of(self, X: Any, k: int, n_jobs: int | None) -> tuple[Neighbors, np.dtype[Any]]:
        """Give new points' nearest among these, and the float type that they came in."""
        rows = self.prepared(X)
        return self.index.search(k, rows), rows.dtype

    def among(self, points: Array) -> Self:
        """Give the source of some of the points."""
        return replace(self, index=self.index.among(points))

    def search_again(self, points: Array, k: int) -> Neighbors | None:
        """Give some points' nearest, themselves included."""
        return self.index.search(k, self.index.rows[points])

    def with_threads(self, n_jobs: int | None) -> Self:
        """Give the same source, searched on another number of threads."""
        return replace(self, index=self.index.with_threads(n_jobs))

    def to_state(self) -> State:
        """Give the entries that `stored_source` reads."""
        return {"rows": rows_state(self.index.rows), "steps": self.steps and self.steps.to_state()}


@dataclass(frozen=True, eq=False)
class DistanceSource:
    """Lists of neighbours or a matrix of distances. Of a full matrix, two summaries are kept.

    Attributes:
        n_features: The number of points, if new ones can come as their distances to those.
        distinct: Where some points are copies, each distinct one's nearest among the distinct.
        farthest: Each point's largest distance if its list ends in a tie, and otherwise inf.
    """

    n_features: int | None
    distinct: Neighbors | None = None
    farthest: Floats | None = None
    index = None
    steps = None

    @classmethod
    def of(cls, X: Any, neighbors: Neighbors, settings: Settings) -> Self:
        """Keep what later steps cannot tell from the `neighbors` that were taken from `X`."""
        n, k = neighbors.indices.shape
        if isinstance(X, Neighbors) or is_sparse(X):
            return cls(n if settings.metric == "precomputed" else None)
        matrix, firsts = as_floats(X, "X"), first_points(copy_groups(neighbors))
        farthest, ends = np.full(n, np.inf), neighbors.distances[:, -2:]
        for point in np.flatnonzero(np.isclose(ends[:, 0], ends[:, -1], atol=0)):
            farthest[point] = max(0, matrix[point].max())
        if len(firsts) == n:
            return cls(n, None, farthest)

        def nearest(start: int, stop: int) -> tuple[Array, Array]:
            block = matrix[np.ix_(firsts[start:stop], firsts)].clip(0)
            return least_in_rows(block, min(k + 1, len(firsts)))

        parts = map_blocks(nearest, len(firsts), 1 + _BLOCK_ENTRIES // n, settings.n_jobs)
        indices, distances = map(np.concatenate, zip(*parts, strict=True))
        return cls(n, Neighbors(indices, distances), farthest)

    def neighbors_of(self, X: Any, k: int, n_jobs: int | None) -> tuple[Neighbors, np.dtype[Any]]:
        """Give new points' nearest among these, and the float type that they came in."""
        if self.n_features is None:
            raise ValueError(
                "this graph was fitted on neighbours, and holds no rows to search: "
                "pass the new points' Neighbors among the fitted ones"
            )
        return given_neighbors(X, k, n_points=self.n_features, n_jobs=n_jobs)

    def among(self, points: Array) -> Self:
        """Give the source of some of the points."""
        are_distinct = self.distinct is not None and len(points) == len(self.distinct.indices)
        return type(self)(
            self.n_features and len(points),
            self.distinct if are_distinct else None,
            None if self.farthest is None else self.farthest[points],
        )

    def search_again(self, points: Array, k: int) -> Neighbors | None:
        """Give some points' nearest, themselves included, if those are known."""
        known = self.distinct
        return known and Neighbors(known.indices[points], known.distances[points])

    def with_threads(self, n_jobs: int | None) -> Self:
        """Give the same source, which has no search of its own."""
        return self

    def to_state(self) -> State:
        """Give the entries that `stored_source` reads."""
        known = self.distinct
        distinct = known and {"indices": known.indices, "distances": known.distances}
        return {"rows": None, "distinct": distinct, "farthest": self.farthest}


Source: TypeAlias = RowSource | DistanceSource


def stored_source(state: State, n_points: int, settings: Settings) -> Source:
    """Rebuild the source of a saved graph."""
    if (rows := stored_rows(state, n_points)) is not None:
        steps = None if state.get("steps") is None else Steps.from_state(state["steps"])
        source = RowSource.of(rows, settings, steps, copy=False)
        source.index.is_accepted = True
        return source
    distinct = farthest = None
    if (part := state.get("distinct")) is not None:
        indices = stored_array(part, "indices", "i", (None, None))
        distinct = Neighbors(indices, stored_array(part, "distances", "f", indices.shape))
    if state.get("farthest") is not None:
        farthest = stored_array(state, "farthest", "f", (n_points,))
    return DistanceSource(
        n_points if settings.metric == "precomputed" else None, distinct, farthest
    )
