"""The search and the calibration in PyTorch and Triton, for `device=` and for tensors."""

from entroscale._core.extras import needs_extra

with needs_extra("torch"):
    from entroscale.device._arrays import DeviceIndex, solve_distances
    from entroscale.device._backends import Backend, choose_backend
    from entroscale.device._tensors import blocks, to_numpy

__all__ = ["Backend", "DeviceIndex", "blocks", "choose_backend", "solve_distances", "to_numpy"]
