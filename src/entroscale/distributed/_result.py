"""The graph that stays on the cluster."""

from typing import NamedTuple

import dask.array as da

from entroscale._core.atomic import PathLike
from entroscale.distributed._edges import write_edges
from entroscale.distributed._folder import EDGES, replacing_folder
from entroscale.distributed._urls import StorageOptions, locate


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

    def to_parquet(self, path: PathLike, storage_options: StorageOptions = None) -> int:
        """Write the symmetric affinity (C + Cᵀ)/2 as an edge list, and count its edges.

        The columns are `source` and `target`, which are row numbers, and `weight`. Each edge is
        there in both directions, and the files in the order of their names are sorted by source
        and then by target.

        Args:
            path: A folder, on a file system that the client and every worker share. It appears
                only when it is complete. It may replace an empty folder or an earlier edge list.
                An fsspec URL will do too, if it holds nothing.
            storage_options: The arguments of a URL's file system, such as credentials.

        Raises:
            ValueError: If `path` holds anything else, or a worker cannot see it.
        """
        with replacing_folder(locate(path, storage_options), EDGES) as folder:
            return write_edges(self.indices, self.probabilities, folder)
