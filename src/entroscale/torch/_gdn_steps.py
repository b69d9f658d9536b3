"""GDN's forward and backward passes: PyTorch's operations, or fused kernels where they serve."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from entroscale.device import to_numpy
from entroscale.torch._gdn_kernels import fused_backward, fused_forward

# A smaller batch stays in the cache anyway, and its time goes to three matrix products.
_LEAST_VALUES = 1 << 21
_LEAST_CHANNELS, _LEAST_PLACES = 24, 128  # With fewer, the kernels' tiles are mostly padding.


def normalize(x: Tensor, beta: Tensor, gamma: Tensor, multiplies: bool) -> Tensor:
    """Divide or multiply the channels of `x`, its second axis, by √(β + γx²)."""
    if _suits_kernels(x):
        y: Tensor = _Fused.apply(x, beta, gamma, multiplies)[0]  # type: ignore[no-untyped-call]
        return y
    return _plain(x, beta, gamma, multiplies)


def _suits_kernels(x: Tensor) -> bool:
    if torch.compiler.is_compiling() or torch.jit.is_tracing():  # type: ignore[attr-defined,no-untyped-call]
        return False
    return (
        type(x) is Tensor
        and x.is_cpu
        and x.dtype == torch.float32
        and x.is_contiguous()
        and x.numel() >= _LEAST_VALUES
        and x.shape[1] >= _LEAST_CHANNELS
        and x.shape[2:].numel() >= _LEAST_PLACES
    )


def _plain(x: Tensor, beta: Tensor, gamma: Tensor, multiplies: bool) -> Tensor:
    if x.ndim == 4:
        pools = torch.conv2d(x * x, gamma[:, :, None, None], beta)
    else:
        pools = torch.nn.functional.linear((x * x).movedim(1, -1), gamma, beta).movedim(-1, 1)
    return x * (pools.sqrt() if multiplies else pools.rsqrt())


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(x: Tensor, beta: Tensor, gamma: Tensor, multiplies: bool) -> tuple[Tensor, ...]:
        arrays = to_numpy(x), to_numpy(beta), to_numpy(gamma)
        results = fused_forward(*arrays, multiplies, torch.get_num_threads())
        return tuple(map(torch.from_numpy, results))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[:3], output[1])
        ctx.multiplies = inputs[3]

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        x, beta, gamma, gains = ctx.saved_tensors
        if slopes[0] is None:
            return None, None, None, None
        if torch.is_grad_enabled():  # Second derivatives need steps that autograd can follow.
            pull_back = torch.func.vjp(partial(_plain, multiplies=ctx.multiplies), x, beta, gamma)
            return *pull_back[1](slopes[0]), None
        arrays = to_numpy(x), to_numpy(gains), to_numpy(slopes[0]), to_numpy(gamma)
        found = fused_backward(*arrays, ctx.multiplies, torch.get_num_threads())
        return *map(torch.from_numpy, found), None

    @staticmethod
    def vmap(_: Any, dims: tuple[Any, ...], *inputs: Any) -> tuple[Any, Any]:
        return (torch.vmap(_plain, dims)(*inputs), inputs[0].new_empty(0)), (0, None)
