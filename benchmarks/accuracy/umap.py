"""UMAP's maps beside umap-learn's, each at its defaults."""

import warnings
from itertools import chain

import numpy as np
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

import entroscale as es
from benchmarks import datasets
from benchmarks.accuracy._labelled import blood_cells, print_header
from benchmarks.accuracy._tables import tables

MARGIN = 0.01
SEEDS = range(5)
HELD_OUT = "letter", "magic", "phoneme", "texture"  # The largest numeric tables with few copies.


def ours(rows, seed, **parameters):
    return es.UMAP(random_state=seed, **parameters).fit_transform(rows)


def umap_learn(rows, seed, **parameters):
    import umap

    return umap.UMAP(random_state=seed, **parameters).fit_transform(rows)


def usual_cases():
    """Give each case's name, rows, classes, parameters and umap-learn's seeds, which are slow."""
    fashion = datasets.fashion(), datasets.fashion_labels()
    sentences = datasets.sentence_embeddings()[-4000:], None
    topics = {"metric": "cosine", "n_components": 5, "min_dist": 0}
    yield "Fashion-MNIST", *fashion, {}, [0]
    yield "The same in 5 dimensions", *fashion, {"n_components": 5}, [0]
    yield "Digits", *load_digits(return_X_y=True), {}, SEEDS
    yield "700 blood cells", *blood_cells(), {}, SEEDS
    yield "4,000 sentences", *sentences, {"metric": "cosine"}, SEEDS
    yield "The same with BERTopic's settings", *sentences, topics, SEEDS


def held_out_cases():
    """Give the same for standardized tables that had no part in choosing the schedule."""
    for table in tables("balanced", most_rows=3000):
        if table.name in HELD_OUT:
            yield table.name, scale(table.frame), table.y, {}, range(3)


def scores(graph, points, classes):
    """Give the neighbours kept, their vote, the trustworthiness and the distances' correlation."""
    found = es.map_quality(graph, points)
    vote = np.nan
    if classes is not None:
        vote = KNeighborsClassifier(10).fit(points, classes).score(None, classes)
    return found.neighbors_kept, vote, found.trustworthiness, found.distance_correlation


def report():
    return compare(chain(usual_cases(), held_out_cases()))


def compare(cases):
    warnings.simplefilter("ignore")
    names = "Neighbours kept", "Their vote", "Trustworthiness", "Distance correlation"
    print_header("Data", *names)
    leads = {}
    for name, rows, classes, parameters, their_seeds in cases:
        graph = es.EntropicAffinity(5, metric=parameters.get("metric", "euclidean")).fit(rows)
        we, they = (
            np.mean([scores(graph, run(rows, seed, **parameters), classes) for seed in seeds], 0)
            for run, seeds in ((ours, SEEDS), (umap_learn, their_seeds))
        )
        cells = ("" if np.isnan(a) else f"{a:.3f} ({b:.3f})" for a, b in zip(we, they, strict=True))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        leads[name] = we - they
    print("\numap-learn's figures are in brackets. Ours are lower in:")
    for name, lead in leads.items():
        if lower := [names[at].lower() for at in np.flatnonzero(lead < 0)]:
            print(f"- {name}: {', '.join(lower)}")
    return not any((lead[:2] < -MARGIN).any() for lead in leads.values())
