"""The graph that stays on the cluster."""

from typing import NamedTuple

import dask.array as da


class DistributedGraph(NamedTuple):
    """An entropic-affinity graph as Dask arrays, computed and held by the workers.

    Attributes:
        indices: The row numbers of each point's neighbours, of shape (n, k), nearest first.
        distances: Their distances, not squared, in float64.
        probabilities: The probability of each neighbour. Rows sum to 1.
        precision: The precision of each point's kernel.
        status: The `Status` of each point, as small integers.
    """

    indices: da.Array
    distances: da.Array
    probabilities: da.Array
    precision: da.Array
    status: da.Array
