"""What scanpy's own tools make of our graph and of theirs."""

import warnings

import numpy as np
import scanpy
from anndata import AnnData
from sklearn.datasets import load_digits
from sklearn.metrics import normalized_mutual_info_score
from sklearn.neighbors import KNeighborsClassifier

import entroscale as es
from benchmarks.accuracy._labelled import OURS, blood_cells, print_header

GRAPHS = {OURS: es.interop.scanpy_neighbors, "scanpy": scanpy.pp.neighbors}
SEEDS = range(5)


def vote(points, truth):
    """Give the share of points whose 10 nearest others vote for their class."""
    return KNeighborsClassifier(10).fit(points, truth).score(None, truth)


def mean_scores(connect, rows, truth):
    adata, scores = AnnData(rows), []
    connect(adata, use_rep="X")
    scanpy.tl.diffmap(adata)
    for seed in SEEDS:
        scanpy.tl.leiden(adata, flavor="igraph", n_iterations=2, random_state=seed)
        scanpy.tl.umap(adata, random_state=seed)
        votes = (vote(adata.obsm[key], truth) for key in ("X_umap", "X_diffmap"))
        scores.append([normalized_mutual_info_score(truth, adata.obs["leiden"]), *votes])
    return np.mean(scores, axis=0)


def report():
    warnings.simplefilter("ignore")
    print_header("Data", "Graph", "Leiden", "UMAP", "Diffusion map")
    leads = []
    for name, data in ("700 blood cells", blood_cells()), ("Digits", load_digits(return_X_y=True)):
        found = {graph: mean_scores(connect, *data) for graph, connect in GRAPHS.items()}
        for graph, scores in found.items():
            print(f"| {name} | {graph} |", " | ".join(f"{each:.3f}" for each in scores), "|")
        leads.extend(found[OURS] - found["scanpy"])
    return min(leads) > -0.02
