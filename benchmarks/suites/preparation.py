"""From a table or from raw counts to prepared rows."""

import numpy as np

import entroscale as es
from benchmarks import datasets
from benchmarks.accuracy.preparation import scanpys_recipe, simulated_cells, vote
from benchmarks.harness import Case, Peer

N_CELLS = 20_000


def table():
    """Give a million rows in mixed units with 1% gaps, and the same rows as they were."""
    rows, rng = datasets.shifted_fashion(1_000_000), np.random.default_rng(0)
    holed = rows * rng.lognormal(0, 3, rows.shape[1]).astype(rows.dtype)
    holed.ravel()[rng.integers(0, holed.size, holed.size // 100)] = np.nan
    return holed, rows


def prepare_table(data):
    return es.Preparation().fit_transform(data[0]).shape


def its_graph(data):
    return es.EntropicAffinity().fit(data[1]).n_neighbors_


def cells():
    return simulated_cells(N_CELLS)


def prepare_counts(data):
    return es.Preparation(counts=True).fit_transform(data[0])


def scanpy(data):
    return scanpys_recipe(data[0])


def as_good(data, ours, theirs):
    ours, theirs = vote(ours, data[1]), vote(theirs, data[1])
    assert ours > theirs - 0.01, f"the neighbours' vote is {ours:.3f} against {theirs:.3f}"
    return f"neighbours' vote {ours:.3f} against {theirs:.3f}"


def first_rows(data):
    return [each[:1000] for each in data]


CASES = [
    Case(
        "preparation, 1,000,000×50 in mixed units with 1% gaps",
        table,
        prepare_table,
        [Peer("our graph of those rows", its_graph)],
        warm_up=first_rows,
    ),
    Case(
        f"counts to 50 components, {N_CELLS:,} simulated cells × 15,000 genes",
        cells,
        prepare_counts,
        [Peer("scanpy's recipe", scanpy)],
        as_good,
        warm_up=first_rows,
    ),
]
