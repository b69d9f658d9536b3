"""The graph in the forms that openTSNE and scanpy take."""

from typing import TYPE_CHECKING, Any

from entroscale.interop._scanpy import add_to_anndata, scanpy_neighbors

if TYPE_CHECKING:
    from entroscale.affinity import EntropicAffinity, Graph

__all__ = ["add_to_anndata", "scanpy_neighbors", "to_opentsne"]


def to_opentsne(graph: "EntropicAffinity | Graph") -> Any:
    """Give a fitted graph as the `affinities` of openTSNE.

    The map that openTSNE makes from it can `transform` new rows, and be pickled. The graph is
    not changed.

    Returns:
        An `openTSNE.affinity.Affinities`, with `P`, `to_new` and `set_perplexity`.
    """
    # openTSNE takes seconds to import, and a user of scanpy may not have it.
    from entroscale.interop._opentsne import GraphAffinities

    return GraphAffinities(graph)
