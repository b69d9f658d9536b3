"""The affinities paper's claim: entropic widths beat one shared width, and the 7th neighbour's.

Vladymyrov and Carreira-Perpiñán (2013) make it for spectral methods. Here only the widths differ:
each rule puts a Gaussian on the same 30 neighbours, and the same methods read the result. There
is no floor, since this is a finding and not a target.
"""

import warnings

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

import entroscale as es
from benchmarks.accuracy._shapes import shapes
from benchmarks.accuracy.clusters import real_sets
from entroscale.inference import leiden_communities
from entroscale.spectral import leading_spectra

PERPLEXITY = 10
RULES = "Entropic", "Shared", "7th neighbour"


def affinities(rows):
    graph = es.EntropicAffinity(PERPLEXITY).fit(rows).graph_
    indices, distances = graph.neighbors.indices, graph.neighbors.distances.astype(np.float64)
    n, k = indices.shape

    def symmetric(exponents):
        # The floor keeps a far row in the graph, where its weights would all round to 0.
        weights = np.exp(-np.minimum(exponents, 50)).ravel()
        matrix = sparse.csr_matrix((weights, indices.flatten(), np.arange(n + 1) * k), (n, n))
        return (matrix + matrix.T) / 2

    # The shared width is the median of the entropic ones, so it is of the right size for the data.
    shared, seventh = np.median(graph.bandwidth), distances[:, 6]
    yield graph.new_affinity().astype(np.float64)
    yield symmetric(distances**2 / (2 * shared**2))
    # Zelnik-Manor and Perona's (2004) local scaling.
    yield symmetric(distances**2 / (seventh[:, None] * seventh[indices]))


def spectral_clusters(affinity, n_clusters):
    """Ng, Jordan and Weiss's (2002) method."""
    blocks = []
    for spectrum in leading_spectra(affinity, n_clusters, 1e-4, 0, -1):
        blocks.append(np.zeros((affinity.shape[0], len(spectrum.values))))
        blocks[-1][spectrum.rows] = spectrum.vectors
    return KMeans(n_clusters, n_init=3, random_state=0).fit_predict(normalize(np.hstack(blocks)))


def scores(rows, truth):
    """Give a row for spectral clustering and one for Leiden, with a column for each rule."""
    rows, firsts = np.unique(rows, axis=0, return_index=True)
    truth, found = np.asarray(truth)[firsts], []
    for affinity in affinities(rows):
        spectral = spectral_clusters(affinity, len(np.unique(truth)))
        leiden, _ = leiden_communities(affinity, "auto")
        found.append([adjusted_rand_score(truth, labels) for labels in (spectral, leiden)])
    return np.transpose(found)


def report():
    print("| Adjusted Rand index |", " | ".join(RULES), "| Won and lost against each |")
    print("|---" * 5 + "|")
    for name, sets in ("real sets", real_sets()), ("shapes", shapes(0)):
        with warnings.catch_warnings(action="ignore"):
            usable = [each[1:] for each in sets if len(np.unique(each[1], axis=0)) >= 100]
            found = np.array([scores(*each) for each in usable])
        for method, table in zip(("Spectral", "Leiden"), found.swapaxes(0, 1), strict=True):
            leads = table[:, :1] - table[:, 1:]
            tallies = "; ".join(f"{(by > 0.01).sum()}–{(by < -0.01).sum()}" for by in leads.T)
            means = " | ".join(f"{mean:.3f}" for mean in table.mean(axis=0))
            print(f"| {method}, {len(table)} {name} | {means} | {tallies} |", flush=True)
    return True
