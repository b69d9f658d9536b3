"""Sizes, widths, types and perplexities that nothing was tuned on."""

import subprocess
import sys
from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.harness import Case, Growth, Peer
from benchmarks.suites.graph import graph, graphs_agree, scikit_learn_graph
from benchmarks.suites.search import exact, same_distances, scikit_learn

FOLDER = datasets.CACHE / "shapes"


def clusters(n, d, dtype=np.float64, copies=1):
    """Twenty overlapping heavy-tailed clusters, whose spread falls from column to column."""
    random, n_distinct = np.random.default_rng(1), n // copies
    labels = random.integers(20, size=n_distinct)
    rows = 2 * random.normal(size=(20, d))[labels] + random.standard_t(5, (n_distinct, d))
    rows = (rows / np.sqrt(1 + np.arange(d))).astype(dtype)
    return np.tile(rows, (copies, 1)), np.tile(labels, copies)


def rows_of(*shape):
    return clusters(*shape)[0]


def graph_case(n, d, perplexity, dtype, copies=1):
    name = f"graph, {n:,}×{d:,} {dtype}, perplexity {perplexity}"
    name += f", {copies} copies of each row" * (copies > 1)
    peer = Peer("scikit-learn", partial(scikit_learn_graph, perplexity=perplexity))
    ours = partial(graph, perplexity=perplexity)
    return Case(name, partial(rows_of, n, d, dtype, copies), ours, [peer], graphs_agree)


def words_and_years():
    from scipy import sparse

    words = sparse.random_array((3000, 5000), density=0.01, rng=0)
    years = np.random.default_rng(0).integers(1990, 2020, (3000, 1))
    return sparse.hstack([words, years], format="csr")


def with_fill_value(step):
    rows = rows_of(30_000, 10)
    rows[::step, 1] = 9.97e36
    return rows


def with_zero_rows():
    return rows_of(30_000, 5) * (np.random.default_rng(0).random((30_000, 1)) > 0.3)


def awkward_case(name, load, metric="euclidean"):
    peer = Peer("scikit-learn", partial(scikit_learn, metric=metric))
    return Case(f"search, {name}", load, partial(exact, metric=metric), [peer], same_distances)


def table(n):
    """A CSV file in which one row in fifty has a label."""
    import pandas as pd

    if not (path := FOLDER / f"{n}.csv").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        rows, labels = clusters(n, 10, np.float32)
        known = np.where(np.arange(n) % 50, -1, labels)
        pd.DataFrame(rows).add_prefix("x").assign(label=known).to_csv(path, index=False)
    return path


def run_command(words, path):
    command = [sys.executable, "-m", "entroscale", *words.split(), path, "--label", "label", "-q"]
    subprocess.run(command, cwd=FOLDER, check=True)


def small_table(_):
    """A command compiles in a process of its own, so its warm-up must reach every kernel."""
    return table(100_000)


def command_case(words):
    name = f"entroscale {words.split()[0]}, 1,000,000×10"
    smaller = Growth("100,000 rows", partial(table, 100_000), 25)
    run = partial(run_command, words)
    return Case(name, partial(table, 1_000_000), run, warm_up=small_table, growth=smaller)


CASES = [
    graph_case(100, 2, 5, "float64"),
    graph_case(100, 2000, 30, "float32"),
    graph_case(1000, 20, 300, "float64"),
    graph_case(3000, 2000, 5, "float64"),
    graph_case(10_000, 200, 300, "float32"),
    graph_case(30_000, 15, 5, "float32"),
    graph_case(30_000, 30, 30, "float64", copies=10),
    graph_case(1_000_000, 2, 5, "float32"),
    awkward_case("3,000 sparse rows with a column of years", words_and_years),
    awkward_case("30,000×10 with one cell of 9.97e36", partial(with_fill_value, 30_000)),
    awkward_case("30,000×10 with 9.97e36 in every third row", partial(with_fill_value, 3)),
    awkward_case("30,000×5 with 30% zero rows, Manhattan", with_zero_rows, "manhattan"),
    command_case("graph -o graph.npz"),
    command_case("cluster --clusters 20 -o clusters.csv"),
    command_case("spread -o labels.csv"),
    command_case("outliers --method sos -o scores.csv"),
    command_case("fit -o model.npz"),
    command_case("normalize -o coded.npz"),
    command_case("dependence"),
]
