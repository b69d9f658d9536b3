"""Outliers by their entropic radius, as a scikit-learn estimator."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from entroscale._core.state import State, stored_array
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import as_count
from entroscale.inference._detector import Detector, as_offset
from entroscale.inference._differences import can_name_columns, columns_apart
from entroscale.inference._reference import MAX_SAMPLES, Radii, fit_radii, prepared_rows, radii_in
from entroscale.inference._threshold import as_share_or_auto, radius_threshold


class RadiusOutliers(Detector):
    """Rows whose neighbours are far away.

    A row's score is its entropic radius, √(Σⱼ pⱼ·dⱼ²), where p are its affinities to a fixed
    sample of the fitted rows. Fitted and new rows are scored alike, in time linear in their
    number. Copies of a row share a score.

    Distances and lists of neighbours have no rows to draw, so there the sample is every point.

    Args:
        perplexity: The effective number of neighbours in the sample. By default it is a
            fifteenth of the sample, so a separate group with fewer rows than that stands out.
        contamination: "auto" to flag the rows whose radius is far beyond the others', which may
            be none; or the share of the fitted rows to flag, up to 0.5.
        max_samples: The number of rows to draw.
        n_neighbors: The number of neighbours, or "all". By default, 1.5 times the perplexity.
        metric: As in `EntropicAffinity`.
        search: As in `EntropicAffinity`.
        random_state: The seed of the sample.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.
        device: "cpu", or a PyTorch device such as "cuda" on which to search and calibrate.

    Attributes:
        outlier_score_: Each fitted row's radius, in the units of the distances. Higher is stranger.
        offset_: Minus the radius above which a row is called an outlier.
        graph_: The `Graph` of the sample.
    """

    outlier_score_: Floats

    def __init__(
        self,
        *,
        perplexity: float | None = None,
        contamination: float | str = "auto",
        max_samples: int = MAX_SAMPLES,
        n_neighbors: int | str | None = None,
        metric: str | Callable[..., float] = "euclidean",
        search: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
        device: Any = "cpu",
    ) -> None:
        self.perplexity = perplexity
        self.contamination = contamination
        self.max_samples = max_samples
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.search = search
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score the rows of a fitted `EntropicAffinity`, or of anything one can be fitted on."""
        as_share_or_auto(self.contamination)
        return self._keep(fit_radii(X, self._settings(), self._names_in(X), self.max_samples))

    @classmethod
    def from_radii(cls, radii: Radii, contamination: float | str) -> Self:
        """Give a fitted estimator around what `fit_radii` gave."""
        settings = radii.reference.settings
        return cls._with_settings(settings, contamination=contamination)._keep(radii)

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """Fit, and give −1 for each outlier and 1 for each other row."""
        return np.where(-self.fit(X).outlier_score_ < self.offset_, -1, 1)

    def score_samples(self, X: Any) -> Floats:
        """Give minus the radius of new rows: as in scikit-learn, lower is stranger."""
        return -radii_in(self._graph_for(X), X).scores

    def columns_apart(self, X: Any) -> list[list[str]]:
        """Name for each row the columns in which it differs most from its neighbours' mean.

        There are up to three, the chief one first. Columns with no names are `x0`, `x1` and so on.
        """
        if not can_name_columns(graph := self._graph_for(X)):
            raise ValueError("columns are named only for rows, and not after their normalization")
        return columns_apart(graph, prepared_rows(graph, X), lambda n: [f"x{i}" for i in range(n)])

    def to_state(self) -> State:
        """Give what `save` writes."""
        return {
            **self._graph_state(),
            "contamination": as_share_or_auto(self.contamination),
            "max_samples": int(self.max_samples),
            "n_rows": len(self.outlier_score_),
            "outlier_score": self.outlier_score_,
            "offset": self.offset_,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a fitted estimator from what `load` read."""
        model = cls._from_graph_state(
            state,
            contamination=as_share_or_auto(state["contamination"]),
            max_samples=as_count(state["max_samples"], "max_samples", minimum=2),
        )
        if np.ndim(model.graph_.perplexity):
            raise ValueError("its perplexity is not one number")
        shape = (as_count(state["n_rows"], "n_rows"),)
        model.outlier_score_ = stored_array(state, "outlier_score", "f", shape, (0, math.inf))
        model.offset_ = as_offset(state.get("offset"))
        return model

    def _keep(self, radii: Radii) -> Self:
        self.offset_ = -radius_threshold(radii, self.contamination)
        self.outlier_score_ = radii.scores
        return self._keep_graph(radii.reference)
