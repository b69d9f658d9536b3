"""Generalized divisive normalization (Ballé, Laparra and Simoncelli, 2016)."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn

from entroscale._core.messages import bad_parameter
from entroscale._core.validation import as_count
from entroscale.radial import as_positive
from entroscale.torch._gdn_steps import normalize
from entroscale.torch._inputs import as_floats, like

_PEDESTAL = 2.0**-36
_ENTRIES_AT_ONCE = 1 << 22
_MOST_NEWTON_STEPS = 50


class GDN(nn.Module):
    """Divide each channel by a learned pool of all of them: yᵢ = xᵢ/√(βᵢ + Σⱼ γᵢⱼ xⱼ²).

    It has the arguments, the parameters and the checkpoints of `compressai.layers.GDN`. The input
    has the shape (batch, channels, ...), with any further axes. The layer works in float32, or in
    float64 if its input is, under autocast too. The result has the input's float type.

    Args:
        channels: The number of channels.
        inverse: Multiply by the root instead, as a decoder does. That does not undo the division:
            `inverse_transform` does.
        beta_min: The least that β may become.
        gamma_init: γ starts as this multiple of the identity, and β as 1.

    Attributes:
        beta: The square root of β, which is what is trained. `coefficients()` gives β itself.
        gamma: The same for γ.
    """

    beta: nn.Parameter
    gamma: nn.Parameter
    beta_reparam: "_Square"
    gamma_reparam: "_Square"

    def __init__(
        self, channels: int, inverse: bool = False, beta_min: float = 1e-6, gamma_init: float = 0.1
    ) -> None:
        super().__init__()
        self.channels, self.inverse = as_count(channels, "channels"), bool(inverse)
        if not isinstance(gamma_init, Real) or not 0 <= gamma_init < math.inf:
            raise bad_parameter("gamma_init", f"must be a number of at least 0; got {gamma_init!r}")
        self.beta_reparam = _Square(as_positive(beta_min, "beta_min"))
        self.gamma_reparam = _Square(0.0)
        self.beta = nn.Parameter((torch.ones(channels) + _PEDESTAL).sqrt())
        self.gamma = nn.Parameter((gamma_init * torch.eye(channels) + _PEDESTAL).sqrt())

    def coefficients(self) -> tuple[Tensor, Tensor]:
        """Give β and γ, with a row of γ for each output channel."""
        return self.beta_reparam(self.beta), self.gamma_reparam(self.gamma)

    def forward(self, x: Tensor) -> Tensor:
        """Normalize the channels of `x`."""
        values, beta, gamma = self._operands(x, "x")
        with torch.autocast(x.device.type, enabled=False):
            return like(normalize(values, beta, gamma, self.inverse), x)

    def log_det_jacobian(self, x: Tensor) -> Tensor:
        """Give log |det ∂y/∂x| at each place, in the shape of `x` without its channels."""
        values, beta, gamma = self._operands(x, "x")
        sign = 1 if self.inverse else -1

        def log_det(vectors: Tensor) -> Tensor:
            squares = vectors.square()
            pools = beta + squares @ gamma.T
            coupling = _identity_plus(sign * gamma * squares[:, None] / pools[:, :, None])
            return sign / 2 * pools.log().sum(dim=1) + coupling.slogdet().logabsdet

        return _over_vectors(log_det, values).view(values.select(1, 0).shape)

    def inverse_transform(self, y: Tensor) -> Tensor:
        """Give back the `x` for which `forward` gives `y`, differentiably.

        Where no `x` does, or under half the digits of its type would be right, it gives NaN.
        """
        values, beta, gamma = self._operands(y, "y")
        undo = _undo_product if self.inverse else _undo_quotient
        x = _over_vectors(lambda vectors: undo(vectors, beta, gamma), values)
        return like(x.view(values.movedim(1, -1).shape).movedim(-1, 1), y)

    def extra_repr(self) -> str:
        """Describe the layer in a printed network."""
        return f"{self.channels}, inverse={self.inverse}"

    def _operands(self, given: Tensor, name: str) -> tuple[Tensor, Tensor, Tensor]:
        values = as_floats(given, name)
        if values.ndim < 2 or values.shape[1] != self.channels:
            raise ValueError(
                f"{name} must have the shape (batch, {self.channels}, ...), "
                f"but its shape is {tuple(values.shape)}"
            )
        beta, gamma = self.coefficients()
        if (beta.shape, gamma.shape) != ((self.channels,), (self.channels, self.channels)):
            raise ValueError(f"beta and gamma must be those of {self.channels} channels")
        return values, beta.to(values.dtype), gamma.to(values.dtype)


class _Square(nn.Module):
    """Keeps a parameter at or above `least`, in buffers named as CompressAI's checkpoints have it.

    The root rests on a pedestal, so that a value of 0 still has a gradient.
    """

    def __init__(self, least: float) -> None:
        super().__init__()
        self.pedestal = nn.Buffer(torch.tensor([_PEDESTAL]))
        self.lower_bound: Any = nn.Module()
        self.lower_bound.bound = nn.Buffer(torch.tensor([math.sqrt(least + _PEDESTAL)]))

    def forward(self, root: Tensor) -> Tensor:
        wide = as_floats(root, "a parameter")  # Small roots have no square in float16.
        bounded: Tensor = _AtLeast.apply(wide, self.lower_bound.bound)  # type: ignore[no-untyped-call]
        return bounded * bounded - self.pedestal


class _AtLeast(torch.autograd.Function):
    """A maximum whose gradient may still raise a value that has fallen below the bound."""

    generate_vmap_rule = True

    @staticmethod
    def forward(values: Tensor, bound: Tensor) -> Tensor:
        return torch.maximum(values, bound)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor, None]:
        values, bound = ctx.saved_tensors
        return slopes[0] * ((values >= bound) | (slopes[0] < 0)), None


def _over_vectors(function: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    """Apply a function that makes a matrix for each vector of channels, to a few at a time."""
    channels = values.shape[1]
    vectors = values.movedim(1, -1).reshape(-1, channels)
    with torch.autocast(values.device.type, enabled=False):
        parts = vectors.split(max(_ENTRIES_AT_ONCE // channels**2, 1))  # type: ignore[no-untyped-call]
        return torch.cat([function(part) for part in parts])


def _identity_plus(matrices: Tensor) -> Tensor:
    return matrices + torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)


def _solve(matrices: Tensor, vectors: Tensor) -> Tensor:
    solved: Tensor = torch.linalg.solve_ex(matrices, vectors[..., None]).result
    return solved[..., 0]


def _undo_quotient(y: Tensor, beta: Tensor, gamma: Tensor) -> Tensor:
    """Since x² = y²·s, the pools solve the linear system s = β + γ(y²·s)."""
    pools = _solve(_identity_plus(-gamma * y.square()[:, None]), beta.expand_as(y))
    # The same system for s in place of β gives the factor by which rounding error grows.
    with torch.no_grad():
        growth = _solve(_identity_plus(-gamma * y.square()[:, None]), pools) / pools
    is_sure = (pools > 0) & (growth < torch.finfo(y.dtype).eps ** -0.5)
    return y * pools.where(is_sure.all(dim=1, keepdim=True), torch.nan).sqrt()


def _undo_product(y: Tensor, beta: Tensor, gamma: Tensor) -> Tensor:
    """Since x² = y²/s, the pools solve log s = log(β + γ(y²/s)), by Newton's method."""

    def newton_step(logs: Tensor) -> Tensor:
        squares = y.square() * (-logs).exp()
        pools = beta + squares @ gamma.T
        slopes = _identity_plus(gamma * squares[:, None] / pools[:, :, None])
        return _solve(slopes, pools.log() - logs)

    with torch.no_grad():
        logs = (beta.square() + y.square() @ gamma.T).log() / 2
        for _ in range(_MOST_NEWTON_STEPS):
            logs += (step := newton_step(logs).clamp(-2, 2))
            is_open = (step.abs() > torch.finfo(y.dtype).eps ** 0.5).any(dim=1, keepdim=True)
            if not is_open.any():
                break
    # A last step from the root has the root's gradient.
    return y * (-(logs + newton_step(logs)) / 2).exp().masked_fill(is_open, torch.nan)
