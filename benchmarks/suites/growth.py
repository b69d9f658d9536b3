"""A million rows of shifted Fashion: the memory, and the time beside that of a tenth of them."""

from functools import partial

import numpy as np

import entroscale as es
from benchmarks import datasets
from benchmarks.harness import Case, Growth
from benchmarks.suites import clusters, maps, outliers, scores, umap


def graph(rows):
    return es.EntropicAffinity(30, search="approximate").fit(rows).affinity_.nnz


def spread(rows):
    """Ten classes, by the largest of the first ten columns, are known for one row in fifty."""
    known = np.where(np.arange(len(rows)) % 50 == 0, rows[:, :10].argmax(axis=1), -1)
    return es.LabelSpreading().fit(rows, known).transduction_


def some_rows(rows):
    return rows[:30_000]


def case(job, run, gib, at_most=None, runs=1):
    smaller = Growth("100,000 rows", partial(datasets.shifted_fashion, 100_000), at_most)
    return Case(
        f"{job}, 1,000,000×50",
        partial(datasets.shifted_fashion, 1_000_000),
        run,
        warm_up=some_rows,
        memory_limit_gib=gib,
        growth=smaller if at_most else None,
        runs=runs,
    )


CASES = [
    case("graph by approximate search", graph, gib=4, at_most=25, runs=2),
    case("t-SNE by approximate search", partial(maps.ours, search="approximate"), 2.5, at_most=20),
    case("UMAP", umap.ours, gib=2, at_most=20),
    case("rows to clusters, resolution chosen", clusters.clusters, gib=4, at_most=25),
    case("outlier scores", outliers.score, gib=4, at_most=12),
    case("label spreading", spread, gib=4),
    case("scores of a map", scores.our_trust, gib=2),
]
