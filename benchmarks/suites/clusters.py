"""Leiden on a given graph, and from rows to clusters with the resolution chosen."""

import numpy as np
from scipy import sparse

import entroscale as es
from benchmarks import datasets
from benchmarks.harness import Case, Peer
from benchmarks.suites.umap import with_scanpys_neighbors
from entroscale.affinity import entropic_union
from entroscale.inference import leiden_communities


def fashion_graph():
    """scanpy's kind of graph: 15 neighbours with the point itself, and their fuzzy union."""
    graph = es.EntropicAffinity(10, n_neighbors=14).fit(datasets.fashion())
    return entropic_union(graph.graph_)


def corner(weights):
    return weights[:20_000, :20_000]


def communities(weights):
    return leiden_communities(weights)[0]


def in_networkit(weights):
    import networkit

    upper = sparse.triu(weights, format="coo")
    edges = upper.data.astype(float), (upper.row.astype(np.uint64), upper.col.astype(np.uint64))
    graph = networkit.GraphFromCoo(edges, n=weights.shape[0], weighted=True)
    return np.array(networkit.community.ParallelLeiden(graph).run().getPartition().getVector())


def in_igraph(weights):
    import igraph

    upper = sparse.triu(weights, format="coo")
    graph = igraph.Graph(weights.shape[0], np.column_stack([upper.row, upper.col]))
    return np.array(graph.community_leiden("modularity", upper.data.tolist()).membership)


def modularities_agree(weights, ours, theirs):
    edges = weights.tocoo()
    shares = edges.data / edges.data.sum(dtype=float)

    def modularity(labels):
        inside = shares[labels[edges.row] == labels[edges.col]].sum(dtype=float)
        return inside - (np.bincount(labels[edges.row], shares) ** 2).sum()

    description = f"modularity {modularity(ours):.4f} against {modularity(theirs):.4f}"
    assert modularity(ours) >= modularity(theirs) - 0.002, description
    return description


def clusters(rows):
    return es.Leiden().fit_predict(rows)


def in_scanpy(rows):
    import scanpy

    cells = with_scanpys_neighbors(rows)
    scanpy.tl.leiden(cells, flavor="igraph", n_iterations=2)
    return cells.obs["leiden"].cat.codes.to_numpy()


def classes_agree(rows, ours, theirs):
    from sklearn.metrics import adjusted_rand_score

    classes = datasets.fashion_labels()[: len(rows)]
    found = [adjusted_rand_score(classes, labels) for labels in (ours, theirs)]
    description = "adjusted Rand index {:.3f} against {:.3f}".format(*found)
    assert found[0] >= found[1] - 0.01, description
    return description


def enough_for_an_approximate_search(rows):
    return rows[:10_000]


CASES = [
    Case(
        "Leiden from CSR, Fashion's 15 neighbours",
        fashion_graph,
        communities,
        [Peer("NetworKit", in_networkit, 2), Peer("igraph", in_igraph, 2)],
        modularities_agree,
        corner,
    ),
    Case(
        "rows to clusters, resolution chosen, Fashion",
        datasets.fashion,
        clusters,
        [Peer("scanpy's approximate neighbours and one Leiden", in_scanpy, 2)],
        classes_agree,
        enough_for_an_approximate_search,
    ),
]
