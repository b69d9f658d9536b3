"""GDN's forward and backward passes.

Autograd would make ten tensors of the input's size. Written out, the two passes keep one and make
two, and on a CPU they go through the batch in pieces that stay in cache.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.grad import conv2d_weight

_VALUES_IN_CACHE = 1 << 17


def normalize(x: Tensor, beta: Tensor, gamma: Tensor, multiplies: bool) -> Tensor:
    """Divide or multiply the channels of `x`, its second axis, by √(β + γx²)."""
    if x.ndim == 2:  # Rows are an image one pixel wide, with its channels last.
        return normalize(x.T[None, :, :, None], beta, gamma, multiplies)[0, :, :, 0].T
    if x.ndim != 4:
        return normalize(x.flatten(2)[..., None], beta, gamma, multiplies).reshape(x.shape)
    operands = x, beta, gamma[:, :, None, None], multiplies
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or x.numel() <= _VALUES_IN_CACHE:  # type: ignore[attr-defined,no-untyped-call]
        return _plain(*operands)  # A compiler fuses these steps by itself.
    y: Tensor = _Passes.apply(*operands)[0]  # type: ignore[no-untyped-call]
    return y


def _plain(x: Tensor, beta: Tensor, gamma: Tensor, multiplies: bool) -> Tensor:
    pools = torch.conv2d(x * x, gamma, beta)
    return x * (pools.sqrt() if multiplies else pools.rsqrt())


def _pieces(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Cut batches of images alike, into some images or some rows of one."""
    batch, channels, height, width = tensors[0].shape
    most = _VALUES_IN_CACHE * torch.get_num_threads() if tensors[0].is_cpu else tensors[0].numel()
    n_rows = max(most // (channels * width), 1)
    n_images = max(n_rows // height, 1)
    for i in range(0, batch, n_images):
        for j in range(0, height, n_rows):
            yield tuple(each[i : i + n_images, :, j : j + n_rows] for each in tensors)


class _Passes(torch.autograd.Function):
    @staticmethod
    def forward(x: Tensor, beta: Tensor, gamma: Tensor, multiplies: bool) -> tuple[Tensor, Tensor]:
        y, all_gains = torch.empty_like(x), torch.empty_like(x)
        for part, gains, out in _pieces(x, all_gains, y):
            pools = torch.conv2d(part * part, gamma, beta)
            (torch.sqrt if multiplies else torch.rsqrt)(pools, out=gains)
            torch.mul(part, gains, out=out)
        return y, all_gains

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[:3], output[1])
        ctx.multiplies = inputs[3]

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        x, beta, gamma, all_gains = ctx.saved_tensors
        if slopes[0] is None:
            return None, None, None, None
        if torch.is_grad_enabled():  # Second derivatives need steps that autograd can follow.
            pull_back = torch.func.vjp(lambda *args: _plain(*args, ctx.multiplies), x, beta, gamma)
            return *pull_back[1](slopes[0]), None
        by_x, by_beta, by_gamma = torch.empty_like(x), 0 * beta, 0 * gamma
        sign, transposed = 1 if ctx.multiplies else -1, gamma.transpose(0, 1).contiguous()
        for part, gains, slope, out in _pieces(x, all_gains, slopes[0], by_x):
            direct = slope * gains
            by_pools = direct * part  # It lacks the factor ±1/2 until the end.
            squared = gains * gains
            by_pools = by_pools.div_(squared) if ctx.multiplies else by_pools.mul_(squared)
            by_beta += by_pools.sum((0, 2, 3))
            by_gamma += conv2d_weight(torch.mul(part, part, out=squared), gamma.shape, by_pools)
            by_squares = torch.conv2d(by_pools, transposed)
            torch.addcmul(direct, part, by_squares, value=sign, out=out)
        return by_x, sign / 2 * by_beta, sign / 2 * by_gamma, None

    @staticmethod
    def vmap(_: Any, dims: tuple[Any, ...], *inputs: Any) -> tuple[Any, Any]:
        return (torch.vmap(_plain, dims)(*inputs), inputs[0].new_empty(0)), (0, None)
