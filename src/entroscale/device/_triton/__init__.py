"""Fused kernels for the inner loops. Only the "triton" back end imports their files."""

import os

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
"""Whether Triton runs kernels in Python, on any tensors. It decides when it is first imported."""

LEAST_CAPABILITY = 8, 0
"""Ampere's. The products are tiled for its tensor cores, and for 99 KiB of shared memory."""

TILE = 1024
"""About how many entries one program of a kernel that is no matrix product holds."""
