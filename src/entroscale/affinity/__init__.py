"""Entropic affinities: a graph whose points have the same effective number of neighbours."""

from importlib import import_module
from typing import TYPE_CHECKING

from entroscale.affinity._bounds import precision_bounds
from entroscale.affinity._calibrate import calibrate
from entroscale.affinity._graph import Graph, build_graph
from entroscale.affinity._matrices import conditional_matrix, symmetric_matrix
from entroscale.affinity._result import Calibration, PerplexityWarning, Status
from entroscale.affinity._settings import Settings

__all__ = [
    "Calibration",
    "EntropicAffinity",
    "Graph",
    "PerplexityWarning",
    "Settings",
    "Status",
    "adopt_features",
    "build_graph",
    "calibrate",
    "check_features",
    "conditional_matrix",
    "fit_graph",
    "graph_tags",
    "precision_bounds",
    "settings_of",
    "symmetric_matrix",
]

if TYPE_CHECKING:
    from entroscale.affinity._estimator import (
        EntropicAffinity,
        adopt_features,
        check_features,
        fit_graph,
        graph_tags,
        settings_of,
    )
else:
    # Importing scikit-learn takes longer than building a small graph, so it waits until needed.
    def __getattr__(name: str) -> object:
        if name in __all__:
            return getattr(import_module(f"{__name__}._estimator"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
