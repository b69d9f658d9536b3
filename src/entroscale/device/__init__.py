"""The search and the calibration in PyTorch and Triton, for `device=` and for tensors."""

from entroscale._core.extras import needs_extra

with needs_extra("torch"):
    from entroscale.device._backend import DeviceIndex, solve_distances
    from entroscale.device._roots import solve_rows
    from entroscale.device._search import search
    from entroscale.device._tensors import (
        as_floats,
        as_points,
        as_table,
        blocks,
        choose_backend,
        not_traced,
        require_device_memory,
        to_numpy,
    )

__all__ = [
    "DeviceIndex",
    "as_floats",
    "as_points",
    "as_table",
    "blocks",
    "choose_backend",
    "not_traced",
    "require_device_memory",
    "search",
    "solve_distances",
    "solve_rows",
    "to_numpy",
]
