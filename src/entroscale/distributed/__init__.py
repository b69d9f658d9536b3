"""The exact graph of rows that are spread over a Dask cluster."""

from entroscale._core.extras import needs_extra

with needs_extra("distributed"):
    from entroscale.distributed._affinity import entropic_affinity
    from entroscale.distributed._cluster import local_cluster
    from entroscale.distributed._command import parquet_graph
    from entroscale.distributed._result import DistributedGraph

__all__ = [
    "DistributedGraph",
    "entropic_affinity",
    "local_cluster",
    "parquet_graph",
]
