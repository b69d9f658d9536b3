"""Entropic affinities and divisive normalization on PyTorch tensors, with gradients."""

from entroscale._core.extras import needs_extra

with needs_extra("torch"):
    from entroscale.torch._affinity import Affinity, entropic_affinity
    from entroscale.torch._calibrate import calibrate
    from entroscale.torch._gdn import GDN
    from entroscale.torch._neighbors import nearest_neighbors
    from entroscale.torch._normalization import DivisiveNormalization

__all__ = [
    "GDN",
    "Affinity",
    "DivisiveNormalization",
    "calibrate",
    "entropic_affinity",
    "nearest_neighbors",
]
