"""The multivariate t model, divisive normalization, and the dependence that it removes."""

from entroscale.radial._divisive import DivisiveNormalization
from entroscale.radial._fit import FitReport, FitWarning
from entroscale.radial._gaussianization import RadialGaussianization
from entroscale.radial._information import (
    Comparison,
    compare_transforms,
    dependence_reduction,
    multi_information,
)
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
