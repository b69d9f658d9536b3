"""Metrics that take parameters, as with scikit-learn's `metric_params`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from entroscale._core.messages import bad_parameter
from entroscale._core.typing import Array, Floats, Sparse
from entroscale.neighbors._metrics import Metric

_MINKOWSKI = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


@dataclass(frozen=True, eq=False)
class NamedMetric:
    """One of scikit-learn's metrics with its parameters, as a function of two rows."""

    name: str
    parameters: dict[str, Any]
    argument: str

    def __call__(self, first: Array, second: Array) -> float:
        return float(self.between(first.reshape(1, -1), second.reshape(1, -1))[0, 0])

    def between(self, queries: Array | Sparse, rows: Array | Sparse) -> Floats:
        """Give all the distances in one compiled call."""
        from sklearn.metrics import pairwise_distances

        try:
            return np.asarray(pairwise_distances(queries, rows, self.name, **self.parameters))
        except TypeError as error:
            if isinstance(error, ValueError):  # scikit-learn's own error for an unknown name.
                raise
            raise bad_parameter(
                self.argument,
                f"has {', '.join(self.parameters)}, which the metric {self.name!r} does not take "
                "for these rows",
            ) from error


def with_parameters(
    metric: Metric, parameters: Mapping[str, Any] | None, argument: str = "metric_params"
) -> Metric:
    """Give a metric with its parameters bound, or the name of a quicker one that is the same."""
    if parameters is not None and not isinstance(parameters, Mapping):
        raise bad_parameter(argument, f"must be a dictionary, or None; got {parameters!r}")
    if not parameters or metric == "precomputed":
        return metric
    if callable(metric):
        return partial(metric, **parameters)
    if metric == "minkowski" and set(parameters) == {"p"} and parameters["p"] in _MINKOWSKI:
        return _MINKOWSKI[parameters["p"]]
    return NamedMetric(metric, dict(parameters), argument)
