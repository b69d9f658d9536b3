"""Ten times the rows."""

from functools import partial

import entroscale as es
from benchmarks import datasets
from benchmarks.harness import Case, Growth


def graph(rows):
    return es.EntropicAffinity(30, search="approximate").fit(rows).affinity_.nnz


CASES = [
    Case(
        "graph, shifted Fashion 1,000,000×50, approximate search",
        partial(datasets.shifted_fashion, 1_000_000),
        graph,
        memory_limit_gib=4,
        growth=Growth("100,000 rows", partial(datasets.shifted_fashion, 100_000), 25),
    ),
]
