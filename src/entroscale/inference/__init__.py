"""Clusters, labels and outlier scores, read from the entropic-affinity graph."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["LabelSpreading", "SpectralClustering", "StochasticOutlierSelection"]

if TYPE_CHECKING:
    from entroscale.inference._label_spreading import LabelSpreading
    from entroscale.inference._outlier_selection import StochasticOutlierSelection
    from entroscale.inference._spectral_clustering import SpectralClustering
else:
    _HOMES = {
        "LabelSpreading": "_label_spreading",
        "SpectralClustering": "_spectral_clustering",
        "StochasticOutlierSelection": "_outlier_selection",
    }

    # The commands call the functions under the estimators, and need not wait for scikit-learn.
    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
