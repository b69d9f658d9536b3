"""Tensors on their way in: their checks, their back end, and the blocks that bound memory."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from entroscale._core.memory import require_memory
from entroscale._core.typing import Array
from entroscale._core.validation import check_choice, check_finite, check_shape

F = TypeVar("F", bound=Callable[..., Any])

BACKENDS = ("auto", "numba", "torch", "triton")
# A CPU wants a block to stay in its cache, and a GPU wants few launches.
_CPU_BLOCK_BYTES = 1 << 22
_GPU_BLOCK_BYTES = 1 << 27


def not_traced(function: F) -> F:
    """Have `torch.compile` call a function as it is. Tracing into NumPy and Numba code fails."""
    return cast(F, torch.compiler.disable(function))  # type: ignore[no-untyped-call]


def as_floats(values: Any, name: str) -> Tensor:
    """Give a dense tensor in float32, if its floats are no wider, or else in float64."""
    if not isinstance(values, Tensor):
        kind = type(values).__name__
        raise ValueError(f"{name} must be a tensor, not a {kind}: pass torch.as_tensor({name})")
    if values.layout != torch.strided:
        raise ValueError(f"{name} is sparse, but this needs dense data: pass {name}.to_dense()")
    if values.is_complex():
        raise ValueError(f"{name} must hold real numbers, but its type is {values.dtype}")
    is_narrow = values.is_floating_point() and values.dtype != torch.float64
    return values.to(torch.float32 if is_narrow else torch.float64)


def as_table(values: Any, name: str, min_rows: int = 1) -> Tensor:
    """Give `values` as `as_floats` does, in two dimensions and in C order."""
    table = as_floats(values, name)
    check_shape(tuple(table.shape), name, min_rows)
    return table.contiguous()


def as_points(values: Any, name: str, min_rows: int = 1) -> Tensor:
    """Give a table of finite floats. It leaves its device only for a fault to be named."""
    points = as_table(values, name, min_rows)
    if not torch.stack(points.detach().aminmax()).isfinite().all():
        check_finite(to_numpy(points), name)
    return points


def to_numpy(values: Tensor) -> Array:
    """Give a tensor's values. On the CPU they share its memory."""
    return values.numpy(force=True)


def from_numpy(values: Array, device: torch.device) -> Tensor:
    """Give an array's values on `device`. PyTorch has no read-only tensors, so those are copied."""
    return torch.from_numpy(values if values.flags.writeable else values.copy()).to(device)


def choose_backend(backend: str, device: torch.device) -> str:
    """Resolve "auto", and refuse a back end that cannot run on `device`."""
    check_choice(backend, "backend", BACKENDS)
    if backend == "auto":
        return "numba" if device.type == "cpu" else "torch"
    if backend == "numba" and device.type != "cpu":
        raise ValueError(f"backend='numba' needs tensors on the CPU, but these are on {device}")
    if backend == "triton":
        if find_spec("triton") is None:
            raise ModuleNotFoundError(
                "backend='triton' needs Triton, which comes with PyTorch's CUDA builds for Linux",
                name="triton",
            )
        from entroscale.device._triton import INTERPRETED

        if device.type != "cuda" and not INTERPRETED:
            raise ValueError(f"backend='triton' needs tensors on a GPU, but these are on {device}")
    return backend


def require_device_memory(n_bytes: float, device: torch.device, job: str, remedy: str) -> None:
    """Refuse a job that cannot fit. A GPU's allocator does so at once, without our help."""
    if device.type == "cpu":
        require_memory(n_bytes, job, remedy)


def blocks(n_rows: int, row_bytes: int, device: torch.device, least: int = 1) -> Iterator[slice]:
    """Cut rows into blocks of bounded size, and of at least `least` rows."""
    budget = _CPU_BLOCK_BYTES if device.type == "cpu" else _GPU_BLOCK_BYTES
    step = max(least, budget // row_bytes)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
