"""Nearest neighbours of tensors, with distances that carry gradients."""

from typing import Any

import torch
from torch import Tensor

from entroscale._core.memory import require_memory
from entroscale.device import Backend, choose_backend
from entroscale.neighbors import Neighbors, as_neighbor_count
from entroscale.torch._distance_gradients import distance_gradients
from entroscale.torch._inputs import as_points, not_traced


@not_traced
def nearest_neighbors(
    x: Tensor, k: int, *, queries: Tensor | None = None, backend: str = "auto"
) -> Neighbors:
    """Find each point's k nearest rows of `x`, by Euclidean distance, on the device of `x`.

    The result is that of a float64 brute force, under TF32 and autocast too, and ties go to the
    lower row. Memory grows with the rows and the result, never with the number of pairs.

    Args:
        x: One point a row.
        k: The number of neighbours.
        queries: The points to answer. Without them each row of `x` is answered, and is not its own
            neighbour, though its duplicates are.
        backend: "numba" (CPU only), "torch" (any device) or "triton" (fused kernels for a GPU).
            "auto" is "numba" on the CPU and "torch" elsewhere.

    Returns:
        Tensors of int64 `indices` and float64 `distances`, nearest first. The distances are
        differentiable in `x` and `queries`; one that is 0 has no gradient.
    """
    rows = as_points(x, "x")
    if queries is not None:
        queries = as_points(queries, "queries")
        if queries.device != rows.device:
            raise ValueError(f"queries is on {queries.device}, but x is on {rows.device}")
    k = as_neighbor_count(k, rows, queries)
    found = find_neighbors(rows, queries, k, choose_backend(backend, rows.device))
    return Neighbors(found[0], found[1], 1.0, method="exact")


def find_neighbors(
    rows: Tensor, queries: Tensor | None, k: int, backend: Backend
) -> tuple[Any, Any]:
    """Give the indices and the differentiable distances, for checked arguments."""
    n_queries = len(rows if queries is None else queries)
    job = f"finding {k:,} neighbours for each of {n_queries:,} rows"
    if rows.device.type == "cpu":  # A GPU's allocator refuses at once, without our help.
        require_memory(20 * n_queries * k, job, "ask for fewer neighbours")
    indices, distances = _Search.apply(rows, queries, k, backend)  # type: ignore[no-untyped-call]
    return indices, distances


class _Search(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, queries: Tensor | None, k: int, backend: Backend
    ) -> tuple[Tensor, Tensor]:
        indices, distances = backend.search(rows, queries, k)
        ctx.mark_non_differentiable(indices)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(rows, queries, indices, distances)
        ctx.backend = backend
        return indices, distances

    @staticmethod
    def backward(ctx: Any, _: None, upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        if upstream is None:
            return None, None, None, None
        rows, queries, indices, distances = ctx.saved_tensors
        # Gradients are on in a backward pass only if it is to be differentiated in turn.
        compiled = ctx.backend.name == "numba" and not torch.is_grad_enabled()
        asked, edges = rows if queries is None else queries, (indices, distances)
        of_rows, of_asked = distance_gradients(rows, asked, edges, upstream, compiled)
        if queries is None:
            return of_rows + of_asked, None, None, None
        return of_rows, of_asked, None, None
