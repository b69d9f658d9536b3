"""The checks on tensors that users pass."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from entroscale._core.validation import check_finite, check_shape
from entroscale.device import to_numpy

F = TypeVar("F", bound=Callable[..., Any])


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


def like(result: Tensor, given: Tensor) -> Tensor:
    """Give a result the type of its input, if that held floats."""
    return result.to(given.dtype) if given.is_floating_point() else result
