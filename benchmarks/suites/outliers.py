"""Outlier scores beside an isolation forest."""

import numpy as np

import entroscale as es
from benchmarks import datasets
from benchmarks.harness import Case, Peer

N_STRANGERS = 700


def fashion_with_strangers():
    """In the first rows, each column is shuffled, so they are no garment."""
    rows = datasets.fashion().copy()
    rows[:N_STRANGERS] = np.random.default_rng(0).permuted(rows[:N_STRANGERS], axis=0)
    return rows


def score(rows):
    return es.RadiusOutliers().fit(rows).outlier_score_


def score_in_a_forest(rows):
    from sklearn.ensemble import IsolationForest

    return -IsolationForest(n_jobs=-1, random_state=0).fit(rows).score_samples(rows)


def strangers_come_first(rows, *scores):
    from sklearn.metrics import roc_auc_score

    ours, theirs = (roc_auc_score(np.arange(len(rows)) < N_STRANGERS, each) for each in scores)
    description = f"area under ROC {ours:.3f} against {theirs:.3f}"
    assert ours >= theirs, description
    return description


CASES = [
    Case(
        f"outlier scores, Fashion with {N_STRANGERS} shuffled rows",
        fashion_with_strangers,
        score,
        [Peer("isolation forest", score_in_a_forest, 1)],
        strangers_come_first,
    ),
]
