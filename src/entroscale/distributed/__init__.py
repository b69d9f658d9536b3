"""Graphs and fitted models on rows that are spread over a Dask cluster."""

from entroscale._core.extras import needs_extra

with needs_extra("distributed"):
    from entroscale.distributed._affinity import entropic_affinity
    from entroscale.distributed._apply import apply
    from entroscale.distributed._apply_table import Applied, apply_to_parquet
    from entroscale.distributed._cluster import connected, local_cluster
    from entroscale.distributed._command import parquet_graph
    from entroscale.distributed._model import load
    from entroscale.distributed._result import DistributedGraph
    from entroscale.distributed._urls import local_copy, locate

__all__ = [
    "Applied",
    "DistributedGraph",
    "apply",
    "apply_to_parquet",
    "connected",
    "entropic_affinity",
    "load",
    "local_cluster",
    "local_copy",
    "locate",
    "parquet_graph",
]
