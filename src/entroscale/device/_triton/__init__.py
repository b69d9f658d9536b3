"""Fused kernels for the inner loops. Only `backend="triton"` imports their files."""

import os

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
"""Whether Triton runs kernels in Python, on any tensors. It decides when it is first imported."""

TILE = 1024
"""About how many entries one program of a kernel that is no matrix product holds."""
