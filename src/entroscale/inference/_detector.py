"""What the estimators of outliers share."""

import math
from abc import ABC, abstractmethod
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import OutlierMixin

from entroscale._core.typing import Array, Floats
from entroscale.affinity import GraphEstimator


class Detector(OutlierMixin, GraphEstimator, ABC):  # type: ignore[misc]
    """An estimator that flags the rows whose `score_samples` is below its `offset_`."""

    offset_: float

    @abstractmethod
    def score_samples(self, X: Any) -> Floats:
        """Score new rows: as in scikit-learn, lower is stranger."""

    def decision_function(self, X: Any) -> Floats:
        """Give `score_samples` less `offset_`, which is negative for an outlier."""
        return self.score_samples(X) - as_offset(self.offset_)

    def predict(self, X: Any) -> Array:
        """Give −1 for each new row that is an outlier, and 1 for each other."""
        return np.where(self.decision_function(X) < 0, -1, 1)


def as_offset(value: object) -> float:
    """Require a finite number."""
    if not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"offset_ must be a finite number; got {value!r}")
    return float(value)
