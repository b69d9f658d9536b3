"""The check on the graph that an adapter is given."""

from entroscale.affinity import Graph


def as_graph(fitted: object) -> Graph:
    """Give a `Graph`, or the one inside a fitted estimator."""
    graph = getattr(fitted, "graph_", fitted)
    if not isinstance(graph, Graph):
        raise ValueError(
            "graph must be a fitted graph, such as EntropicAffinity().fit(X); "
            f"got a {type(fitted).__name__} that holds none"
        )
    return graph
