"""The backward pass of the distances: each edge pulls its two ends apart, along their difference.

Autograd's own would keep every difference, which is k times the size of the data.
"""

import torch
from torch import Tensor

from entroscale._core.compile import strict_kernel
from entroscale._core.typing import Array, Floats
from entroscale.device import blocks, to_numpy
from entroscale.torch._inputs import not_traced


@not_traced
def distance_gradients(
    rows: Tensor, queries: Tensor, edges: tuple[Tensor, Tensor], upstream: Tensor, compiled: bool
) -> tuple[Tensor, Tensor]:
    """Give the gradients of the rows and the queries. If `compiled`, they have no gradients."""
    dtype = torch.promote_types(rows.dtype, queries.dtype)
    rows, queries, (indices, distances) = rows.to(dtype), queries.to(dtype), edges
    of_rows, of_queries = torch.zeros_like(rows), torch.zeros_like(queries)
    for block in blocks(len(queries), indices.shape[1] * rows[0].nbytes, rows.device):
        if compiled:
            given = queries, indices, distances, upstream, of_queries
            parts = (to_numpy(whole[block]) for whole in given)
            _add_pulls(to_numpy(rows), to_numpy(of_rows), *parts)
            continue
        chosen, apart = indices[block].flatten(), distances[block, :, None].to(dtype)
        near = rows.index_select(0, chosen).view(*apart.shape[:2], -1)
        directions = (near - queries[block, None]) / apart.masked_fill(apart == 0, torch.inf)
        pulls = directions * upstream[block, :, None].to(dtype)
        of_rows.index_add_(0, chosen, pulls.flatten(0, 1))
        of_queries[block] = -pulls.sum(dim=1)
    return of_rows, of_queries


@strict_kernel
def _add_pulls(
    rows: Array,
    of_rows: Array,
    queries: Array,
    indices: Array,
    distances: Floats,
    upstream: Floats,
    of_queries: Array,
) -> None:
    for query in range(len(queries)):
        for slot in range(indices.shape[1]):
            if distances[query, slot] == 0:
                continue
            row, inverse = indices[query, slot], 1 / distances[query, slot]
            strength = upstream[query, slot]
            for column in range(rows.shape[1]):
                pull = (rows[row, column] - queries[query, column]) * inverse * strength
                of_rows[row, column] += pull
                of_queries[query, column] -= pull
