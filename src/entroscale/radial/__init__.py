"""The multivariate t model, divisive normalization, and the dependence that it removes."""

from importlib import import_module
from typing import TYPE_CHECKING

from entroscale.radial._fit import FitReport, FitWarning
from entroscale.radial._optimal import optimal_ratio, residual_dependence
from entroscale.radial._student import MultivariateT
from entroscale.radial._tau import Tau

__all__ = [
    "Comparison",
    "DivisiveNormalization",
    "FitReport",
    "FitWarning",
    "MultivariateT",
    "RadialGaussianization",
    "Tau",
    "compare_transforms",
    "dependence_reduction",
    "multi_information",
    "optimal_ratio",
    "residual_dependence",
]

if TYPE_CHECKING:
    from entroscale.radial._estimators import DivisiveNormalization, RadialGaussianization
    from entroscale.radial._information import (
        Comparison,
        compare_transforms,
        dependence_reduction,
        multi_information,
    )
else:
    # The models alone need no scikit-learn, whose import takes longer than most fits.
    _HOMES = {"DivisiveNormalization": "_estimators", "RadialGaussianization": "_estimators"}

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES.get(name, '_information')}"), name)
