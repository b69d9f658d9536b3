"""Entropic affinities and divisive normalization: each point's own scale, found from the data."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Names load on first use, because Numba and scikit-learn take a second to import.
_EXPORTS = {
    "affinity": [
        "Calibration",
        "EntropicAffinity",
        "PerplexityWarning",
        "Status",
        "calibrate",
        "precision_bounds",
    ],
    "embedding": ["TSNE"],
    "inference": ["LabelSpreading", "SpectralClustering", "StochasticOutlierSelection"],
    "io": ["load", "save"],
    "neighbors": ["NeighborIndex", "Neighbors", "nearest_neighbors"],
    "radial": [
        "DivisiveNormalization",
        "MultivariateT",
        "RadialGaussianization",
        "Tau",
        "dependence_reduction",
        "multi_information",
    ],
}
_HOMES = {name: package for package, names in _EXPORTS.items() for name in names}
_SUBPACKAGES = ("distributed", "interop", "plot", "signals", "torch")

if TYPE_CHECKING:
    from entroscale.affinity import Calibration as Calibration
    from entroscale.affinity import EntropicAffinity as EntropicAffinity
    from entroscale.affinity import PerplexityWarning as PerplexityWarning
    from entroscale.affinity import Status as Status
    from entroscale.affinity import calibrate as calibrate
    from entroscale.affinity import precision_bounds as precision_bounds
    from entroscale.embedding import TSNE as TSNE
    from entroscale.inference import LabelSpreading as LabelSpreading
    from entroscale.inference import SpectralClustering as SpectralClustering
    from entroscale.inference import StochasticOutlierSelection as StochasticOutlierSelection
    from entroscale.io import load as load
    from entroscale.io import save as save
    from entroscale.neighbors import NeighborIndex as NeighborIndex
    from entroscale.neighbors import Neighbors as Neighbors
    from entroscale.neighbors import nearest_neighbors as nearest_neighbors
    from entroscale.radial import DivisiveNormalization as DivisiveNormalization
    from entroscale.radial import MultivariateT as MultivariateT
    from entroscale.radial import RadialGaussianization as RadialGaussianization
    from entroscale.radial import Tau as Tau
    from entroscale.radial import dependence_reduction as dependence_reduction
    from entroscale.radial import multi_information as multi_information
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        if name in _SUBPACKAGES:
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
