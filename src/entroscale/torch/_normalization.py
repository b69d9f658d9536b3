"""Divisive normalization, as a layer of a network."""

import math
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual

from entroscale.radial import as_positive
from entroscale.torch._inputs import as_floats, like

if TYPE_CHECKING:
    from entroscale import radial

_FRAME = ("mean", "whitening", "colouring", "whitening_log_det")


class DivisiveNormalization(nn.Module):
    """Divide each vector by its own hidden scale: y = x/√(α + x′x).

    The layer works in float32, or in float64 if its input is, under autocast too. The result has
    the input's float type. A vector whose square overflows gives NaN. A checkpoint of a layer
    that whitens loads into any layer, and brings its whitening along.

    Args:
        alpha: The constant α, in the squared units of the input.
        learn_alpha: Whether α is trained. It is kept as its logarithm, so it stays positive.
        dim: The axis that holds a vector: −1 for rows, or 1 for the channels of (N, C, H, W).

    Attributes:
        log_alpha: A parameter if α is learned, and a buffer if not.
        mean: The centre that a layer made by `from_estimator` subtracts first, or None.
        whitening: The matrix that it then multiplies by, or None.
    """

    log_alpha: Tensor
    mean: Tensor | None
    whitening: Tensor | None
    colouring: Tensor | None
    whitening_log_det: Tensor | None

    def __init__(self, alpha: float = 1.0, *, learn_alpha: bool = False, dim: int = -1) -> None:
        super().__init__()
        self.dim = dim
        self._n_features: int | None = None
        self._rank: int | None = None
        log_alpha = torch.tensor(math.log(as_positive(alpha, "alpha")), dtype=torch.float64)
        self.log_alpha = nn.Parameter(log_alpha) if learn_alpha else nn.Buffer(log_alpha)
        for name in _FRAME:
            self.register_buffer(name, None)

    @classmethod
    def from_estimator(
        cls, fitted: "radial.DivisiveNormalization", *, learn_alpha: bool = False, dim: int = -1
    ) -> Self:
        """Make the layer that computes a fitted estimator's transform, its whitening included."""
        if not hasattr(fitted, "alpha_") or not hasattr(fitted, "whitening_"):
            raise ValueError(f"fitted must be a fitted DivisiveNormalization; got {fitted!r}")
        layer = cls(fitted.alpha_, learn_alpha=learn_alpha, dim=dim)
        layer._n_features, layer._rank = fitted.n_features_in_, fitted.rank_
        if fitted.whitening_ is not None:
            for name in _FRAME:
                setattr(layer, name, torch.tensor(getattr(fitted, f"{name}_"), dtype=torch.float64))
        return layer

    @property
    def alpha(self) -> Tensor:
        """The constant in use."""
        return self.log_alpha.exp()

    def forward(self, x: Tensor) -> Tensor:
        """Normalize the vectors of `x`."""
        white = self._whiten(x)
        return like(white * self._squared_divisors(white).rsqrt_(), x)

    def divisors(self, x: Tensor) -> Tensor:
        """Give each vector's √(α + x′x), with which `inverse` keeps every digit."""
        return self._squared_divisors(self._whiten(x)).sqrt().squeeze(self.dim)

    def log_det_jacobian(self, x: Tensor) -> Tensor:
        """Give log |det ∂y/∂x| for each vector, in the shape of `x` without the axis `dim`."""
        squares = self._squared_divisors(self._whiten(x)).squeeze(self.dim)
        rank, constant = x.shape[self.dim], self.log_alpha
        if self.whitening_log_det is not None:
            if self._rank is None:
                raise ValueError(
                    "the checkpoint does not say in how many dimensions its whitening acts: "
                    "load it into a layer that from_estimator made, and save it again"
                )
            rank, constant = self._rank, constant + self.whitening_log_det
        return constant.to(squares.dtype) - (rank / 2 + 1) * squares.log()

    def inverse(self, y: Tensor, divisors: Tensor | None = None) -> Tensor:
        """Give back the vectors that were normalized.

        Raises:
            ValueError: No divisors are given, and a vector is outside the unit ball, or so near
                the sphere that under half the digits of its type would be right.
        """
        unit = self._checked(y, "y")
        if divisors is None:
            room = 1 - self._squared_lengths(unit)
            least = math.sqrt(torch.finfo(y.dtype if y.is_floating_point() else unit.dtype).eps)
            if (is_lost := room.squeeze(self.dim) < least).any():
                raise ValueError(
                    f"the vector at {is_lost.nonzero()[0].tolist()} of y is not far enough inside "
                    f"the unit ball to be inverted in {y.dtype}: pass divisors(x) as well"
                )
            gains = (self._alpha_like(room) / room).sqrt()
        elif divisors.shape != (shape := unit.select(self.dim, 0).shape):
            raise ValueError(f"divisors must have the shape {shape}; got {divisors.shape}")
        else:
            gains = divisors.unsqueeze(self.dim).to(unit.dtype)
        white = unit * gains
        if self.mean is None or self.colouring is None:
            return like(white, y)
        x = _product(white.movedim(self.dim, -1), self.colouring) + self.mean.to(white.dtype)
        return like(x.movedim(-1, self.dim), y)

    def extra_repr(self) -> str:
        """Describe the layer in a printed network."""
        learned = isinstance(self.log_alpha, nn.Parameter)
        return f"learn_alpha={learned}, dim={self.dim}, whiten={self.whitening is not None}"

    def _save_to_state_dict(self, state: dict[str, Any], prefix: str, *options: Any) -> None:
        super()._save_to_state_dict(state, prefix, *options)
        if self.whitening is not None and self._rank is not None:
            state[f"{prefix}_rank"] = torch.tensor(self._rank, device=self.whitening.device)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *options: Any) -> None:
        """Make room for a checkpoint's whitening, since PyTorch fills only buffers that exist."""
        if all(prefix + name in state for name in _FRAME):
            if self.whitening is None:
                self._n_features = n = state[f"{prefix}mean"].numel()
                for name, shape in zip(_FRAME, [(n,), (n, n), (n, n), ()], strict=True):
                    setattr(self, name, self.log_alpha.new_full(shape, math.nan))
                self._rank = None
            if (rank := state.pop(f"{prefix}_rank", None)) is not None:
                self._rank = int(rank)
            elif _has_full_rank(state[f"{prefix}whitening"], state[f"{prefix}whitening_log_det"]):
                self._rank = self._n_features
        super()._load_from_state_dict(state, prefix, *options)

    def _checked(self, values: Tensor, name: str) -> Tensor:
        values, shape = as_floats(values, name), tuple(values.shape)
        if not -len(shape) <= self.dim < len(shape):
            raise ValueError(f"{name} has no axis {self.dim}: its shape is {shape}")
        if self._n_features is not None and shape[self.dim] != self._n_features:
            raise ValueError(
                f"{name} must have {self._n_features} features on axis {self.dim}, "
                f"but its shape is {shape}"
            )
        return values

    def _whiten(self, x: Tensor) -> Tensor:
        x = self._checked(x, "x")
        if self.mean is None or self.whitening is None:
            return x
        centred = x.movedim(self.dim, -1) - self.mean.to(x.dtype)
        return _product(centred, self.whitening).movedim(-1, self.dim)

    def _squared_lengths(self, vectors: Tensor) -> Tensor:
        # The norm makes no temporary, but is slow across strides and has a corner at 0.
        is_plain = not torch.compiler.is_compiling() and not _is_differentiated(vectors)
        if is_plain and vectors.stride(self.dim) == 1:
            lengths: Tensor = torch.linalg.vector_norm(vectors, dim=self.dim, keepdim=True)
            return lengths.square()
        return (vectors * vectors).sum(self.dim, keepdim=True)

    def _squared_divisors(self, white: Tensor) -> Tensor:
        squares = self._squared_lengths(white) + self._alpha_like(white)
        # An overflow would give zeros that look like an answer, and raising would stall a GPU.
        return squares.nan_to_num_(nan=torch.nan, posinf=torch.nan)

    def _alpha_like(self, values: Tensor) -> Tensor:
        wider = torch.promote_types(self.log_alpha.dtype, values.dtype)
        return self.log_alpha.to(wider).exp().to(values.dtype)


def _has_full_rank(whitening: Tensor, log_det: Tensor) -> bool:
    """Tell whether a whitening surely acts in every dimension, for a checkpoint with no rank.

    The log determinant is that within the span. So a smaller span makes it differ from the
    matrix's own, unless the columns outside are constant and have a gain of 1.
    """
    tolerance = 1e-6 + 100 * torch.finfo(whitening.dtype).eps
    matrix, expected = whitening.cpu().double(), float(log_det)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        return False
    error = abs(float(matrix.slogdet().logabsdet) - expected)
    return error < tolerance * (1 + abs(expected)) and bool(
        ((matrix.diagonal() - 1).abs() > tolerance).all()
    )


def _is_differentiated(values: Tensor) -> bool:
    return values.requires_grad or unpack_dual(values).tangent is not None  # type: ignore[no-untyped-call]


def _product(vectors: Tensor, matrix: Tensor) -> Tensor:
    with torch.autocast(vectors.device.type, enabled=False):
        return vectors @ matrix.to(vectors.dtype)
