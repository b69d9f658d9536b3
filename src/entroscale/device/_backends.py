"""The back ends that search and calibrate tensors, and the one place that chooses among them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from entroscale import calibration
from entroscale._core.typing import Floats
from entroscale._core.validation import check_choice
from entroscale.calibration import Calibration
from entroscale.device import _triton
from entroscale.device._roots import solve_rows
from entroscale.device._search import search
from entroscale.device._tensors import to_numpy
from entroscale.neighbors import nearest_neighbors


@dataclass(frozen=True)
class Backend:
    """Two functions with the arguments and results of `_search.search` and `_roots.solve_rows`."""

    name: str
    search: Callable[[Tensor, Tensor | None, int], tuple[Tensor, Tensor]]
    solve: Callable[..., Calibration]
    """Numba's results are arrays."""


def choose_backend(name: str, device: torch.device) -> Backend:
    """Resolve "auto", and refuse a back end that cannot run on `device`."""
    check_choice(name, "backend", ("auto", "numba", "torch", "triton"))
    if name == "triton":
        _check_triton(device)
        return _with_triton()
    if name != "torch" and device.type == "cpu":
        return Backend("numba", _search_with_numba, _solve_with_numba)
    if name == "numba":
        raise ValueError(f"backend='numba' needs tensors on the CPU, but these are on {device}")
    return Backend("torch", search, solve_rows)


def _check_triton(device: torch.device) -> None:
    if find_spec("triton") is None:
        raise ModuleNotFoundError(
            "the 'triton' back end needs Triton, which comes with PyTorch's CUDA builds for Linux",
            name="triton",
        )
    if device.type != "cuda":
        if _triton.INTERPRETED:
            return
        raise ValueError(f"the 'triton' back end needs tensors on a GPU, but these are on {device}")
    if torch.version.hip:
        found = "this PyTorch is built for AMD's ROCm"
    elif (capability := torch.cuda.get_device_capability(device)) < _triton.LEAST_CAPABILITY:
        found = "{} has {}.{}".format(torch.cuda.get_device_name(device), *capability)
    else:
        return
    needed = "an NVIDIA GPU of compute capability {}.{} or more".format(*_triton.LEAST_CAPABILITY)
    raise ValueError(f"the 'triton' back end needs {needed}, but {found}: leave 'triton' out")


def _with_triton() -> Backend:
    from entroscale.device._triton._roots import fused_roots
    from entroscale.device._triton._search import fused_round

    fused_search = partial(search, first_round=fused_round)
    return Backend("triton", fused_search, partial(solve_rows, inner_loop=fused_roots))


def _search_with_numba(rows: Tensor, queries: Tensor | None, k: int) -> tuple[Tensor, Tensor]:
    asked, n_jobs = None if queries is None else to_numpy(queries), torch.get_num_threads()
    found = nearest_neighbors(to_numpy(rows), k, queries=asked, method="exact", n_jobs=n_jobs)
    return torch.from_numpy(found.indices.astype("int64")), torch.from_numpy(found.distances)


def _solve_with_numba(
    values: Tensor, targets: Floats, *, dtype: torch.dtype, **options: Any
) -> Calibration:
    kind, n_jobs = "float32" if dtype == torch.float32 else "float64", torch.get_num_threads()
    return calibration.solve_rows(to_numpy(values), targets, dtype=kind, n_jobs=n_jobs, **options)
