"""Repeat Vladymyrov and Carreira-Perpiñán's comparison of solvers and starts (ICML 2013).

Perplexity 30, 250 neighbours, tolerance 1e-10. An iteration is an evaluation of the entropy after
a row's first, averaged over the rows that have a root. Seconds include making the order.
"""

import argparse
import time
import warnings

import numpy as np

import entroscale as es
from benchmarks import datasets
from entroscale.signals import zigzag_order

PERPLEXITY, K = 30, 250
DATA = {
    "pixels": datasets.photograph_pixels,
    "fashion": datasets.fashion,
    "counts": datasets.word_counts,
}
PAPERS_ITERATIONS = {
    "euler": "2.09 (density), 2.22 (tree)",
    "halley": "",
    "newton": "about 3",
    "ridders": "5–6",
    "brent": "10–13",
    "bisection": "55–80",
}


def starts(name, neighbors):
    ways = {
        "default": {},
        "bounds": {"start": "bounds"},
        "density": {"order": "density"},
        "tree": {"order": "mst", "indices": neighbors.indices},
        "random": {"order": "random"},
    }
    return ways | {"zigzag": {"order": zigzag_order(512, 512)}} if name == "pixels" else ways


def measure(sq_distances, solver, options):
    began = time.perf_counter()
    result = es.calibrate(sq_distances, PERPLEXITY, solver=solver, **options)
    seconds = time.perf_counter() - began
    solved = result.n_evaluations > 0
    assert np.abs(np.log(result.perplexity[solved] / PERPLEXITY)).max() <= 1e-10
    return f"{result.n_evaluations[solved].mean() - 1:.2f} ({seconds:.2f} s)"


def describe_bounds(sq_distances):
    root = es.calibrate(sq_distances, PERPLEXITY).precision
    solved = np.isfinite(root)
    print(f"\n{np.sum(~solved):,} rows are tied, and need no iteration.")
    for method in "tight", "paper":
        lower, upper = es.precision_bounds(sq_distances[solved], PERPLEXITY, method=method)
        excess, span = np.median(upper / root[solved]), np.log(upper / lower).mean()
        print(f"{method} bounds: median upper/root {excess:.1f}, mean log(upper/lower) {span:.1f}")


def compare(name):
    neighbors = es.nearest_neighbors(DATA[name](), K, method="exact")
    sq_distances, ways = neighbors.distances**2, starts(name, neighbors)
    for solver in "halley", "brent":  # Between them these compile every kernel.
        measure(sq_distances, solver, ways["tree"])
    print(f"\n## {name}: {len(sq_distances):,} rows\n")
    print("| Solver |", " | ".join(ways), "| The paper |\n" + "|---" * (len(ways) + 2) + "|")
    for solver, published in PAPERS_ITERATIONS.items():
        cells = (measure(sq_distances, solver, options) for options in ways.values())
        print(f"| {solver} |", " | ".join(cells), f"| {published} |", flush=True)
    describe_bounds(sq_distances)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.solvers", description=__doc__)
    parser.add_argument("data", nargs="*", help=f"any of {', '.join(DATA)}; all by default")
    warnings.simplefilter("ignore", es.PerplexityWarning)
    for name in parser.parse_args().data or DATA:
        compare(name)


if __name__ == "__main__":
    main()
