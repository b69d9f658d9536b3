"""The likelihood of `StudentMixture`, beside studenttmixture's, on real and on planted mixtures."""

import contextlib
import io
import warnings

import numpy as np
from sklearn import datasets

import entroscale as es

# The rows, the columns, the components, and the spread of their centres.
SHAPES = [(600, 2, 3, 3), (2000, 2, 6, 5), (3000, 5, 4, 1), (3000, 10, 8, 2), (20_000, 8, 5, 2)]
SEEDS = range(100, 106)


def planted(n, d, k, spread, seed, dfs=(2, 10)):
    """Give shuffled rows of k t models, each with a random weight, centre, shape and df."""
    rng, parts = np.random.default_rng(seed), []
    for count in rng.multinomial(n, rng.dirichlet(np.full(k, 4))):
        mixing = rng.uniform(0.5, 1.5) * (np.eye(d) + rng.normal(size=(d, d)) / (2 * np.sqrt(d)))
        df = rng.uniform(*dfs)
        rows = rng.normal(size=(count, d)) @ mixing / np.sqrt(rng.chisquare(df, (count, 1)) / df)
        parts.append(rows + spread * rng.normal(size=d))
    return rng.permutation(np.vstack(parts))


def peer_fit(k, rows):
    from studenttmixture import EMStudentMixture

    peer = EMStudentMixture(k, fixed_df=False)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        peer.fit(rows)
    return peer


def report():
    groups = {
        f"{n:,}×{d}, {k} components": [(planted(n, d, k, spread, seed), k) for seed in SEEDS]
        for n, d, k, spread in SHAPES
    }
    for name in "iris", "wine", "breast_cancer":
        groups[f"{name}, 2 and 3"] = [(getattr(datasets, f"load_{name}")().data, k) for k in (2, 3)]
    print("| Rows | Fits | Least gain, in nats a row | Mean gain |\n|---|---|---|---|")
    losses = []
    for name, jobs in groups.items():
        gains = [
            es.StudentMixture(k).fit(rows).score(rows) - peer_fit(k, rows).score(rows)
            for rows, k in jobs
        ]
        print(f"| {name} | {len(gains)} | {min(gains):.1e} | {np.mean(gains):.1e} |", flush=True)
        if min(gains) < 0:
            losses.append(name)
    print(f"\nBelow studenttmixture on: {'; '.join(losses) or 'none'}")
    return not losses
