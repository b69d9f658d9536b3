"""Tensors to and from arrays, and the blocks that bound memory."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from entroscale._core.typing import Array

# A CPU wants a block to stay in its cache, and a GPU wants few launches.
_CPU_BLOCK_BYTES = 1 << 22
_GPU_BLOCK_BYTES = 1 << 27


def to_numpy(values: Tensor) -> Array:
    """Give a tensor's values in C order. They share the memory of a contiguous CPU tensor."""
    return values.detach().contiguous().numpy(force=True)


def from_numpy(values: Array, device: torch.device) -> Tensor:
    """Give an array's values on `device`, in the C order that Triton's kernels assume.

    PyTorch has no read-only tensors, so those are copied.
    """
    return torch.from_numpy(np.require(values, requirements=("C", "W"))).to(device)


def blocks(n_rows: int, row_bytes: int, device: torch.device, least: int = 1) -> Iterator[slice]:
    """Cut rows into blocks of bounded size, and of at least `least` rows."""
    budget = _CPU_BLOCK_BYTES if device.type == "cpu" else _GPU_BLOCK_BYTES
    step = max(least, budget // row_bytes)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
