"""What `device=` means to the estimators: arrays go to the device, and results come back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import numpy as np
import torch

from entroscale._core.messages import bad_parameter
from entroscale._core.typing import Array, Floats
from entroscale._core.validation import is_sparse
from entroscale.calibration import TOLERANCE, Calibration
from entroscale.device._backends import Backend, choose_backend
from entroscale.device._tensors import from_numpy, to_numpy
from entroscale.neighbors import NeighborIndex, Request, Search

_WITH_TRITON = "+triton"


def device_and_backend(name: Any) -> tuple[torch.device, Backend]:
    """Resolve a name such as "cuda" or "cuda:1+triton", or refuse what cannot run here."""
    if isinstance(name, str) and name.endswith(_WITH_TRITON):
        device, backend = as_device(name.removesuffix(_WITH_TRITON)), "triton"
    else:
        device, backend = as_device(name), "torch"
    return device, choose_backend(backend, device)


def as_device(name: Any) -> torch.device:
    """Give the device that `name` means, if this machine has it."""
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise bad_parameter(
            "device",
            f"must be 'cpu', 'cuda', or one such as 'cuda:1' or 'cuda+triton'; got {name!r}",
        )
    if device.type == "cpu":
        return device
    # The count alone includes GPUs whose driver is too old to use.
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if (device.index or 0) >= count:
        found = f"finds {count} GPU(s)" if torch.backends.cuda.is_built() else "has no CUDA support"  # type: ignore[no-untyped-call]
        raise bad_parameter(
            "device",
            f"is {str(device)!r}, but there is no such GPU: PyTorch {torch.__version__} "
            f"{found}. Use the device 'cpu'",
        )
    return device


@contextmanager
def _as_memory_error() -> Iterator[None]:
    """Callers that hold arrays, such as the command line, know nothing of PyTorch's errors."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise MemoryError(
            f"The job does not fit on the GPU: use the device 'cpu'. {error}"
        ) from None


class DeviceIndex(NeighborIndex):
    """An index whose searches are exact and run on a device. Between them it holds none of it."""

    def __init__(self, X: Any, device: Any, *, metric: Any, n_jobs: int | None) -> None:
        device_and_backend(device)
        self.device = device
        super().__init__(X, metric=metric, method="exact", n_jobs=n_jobs)
        if is_sparse(self.rows) or self.metric not in ("euclidean", "cosine", "correlation"):
            raise ValueError(
                f"a search on {self.device} needs dense rows, and the Euclidean, cosine or "
                "correlation metric: use the device 'cpu'"
            )

    def _euclidean_search(self, rows: Array, n_queries: int | None) -> Search:
        return _DeviceSearch(rows, self.device)


class _DeviceSearch(Search):
    def __init__(self, rows: Array, device: Any) -> None:
        self._rows, self._device = rows, device

    @_as_memory_error()
    def fill(self, request: Request) -> None:
        device, backend = device_and_backend(self._device)
        asked = None if request.queries is None else from_numpy(request.queries, device)
        found = backend.search(from_numpy(self._rows, device), asked, request.out.indices.shape[1])
        for array, tensor in zip(request.out, found, strict=True):
            torch.from_numpy(array).copy_(tensor)


@_as_memory_error()
def solve_distances(distances: Floats, targets: Floats, dtype: Any, device: Any) -> Calibration:
    """Calibrate sorted, unsquared distances on a device."""
    device, backend = device_and_backend(device)
    solved = backend.solve(
        from_numpy(distances, device),
        targets,
        squared=False,
        dtype=torch.float32 if dtype == np.float32 else torch.float64,
        tol=TOLERANCE,
    )
    return Calibration(**{f.name: to_numpy(getattr(solved, f.name)) for f in fields(solved)})
