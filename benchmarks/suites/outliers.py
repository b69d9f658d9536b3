"""Outlier scores beside an isolation forest, and the memory of a million rows."""

from functools import partial

import numpy as np

import entroscale as es
from benchmarks import datasets
from benchmarks.harness import Case, Growth, Peer

N_STRANGERS = 700
MILLION = 1_000_000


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


def spread(rows):
    """Ten classes, by the largest of the first ten columns, are known for one row in fifty."""
    known = np.where(np.arange(len(rows)) % 50 == 0, rows[:, :10].argmax(axis=1), -1)
    return es.LabelSpreading().fit(rows, known).transduction_


CASES = [
    Case(
        "outlier scores, Fashion",
        fashion_with_strangers,
        score,
        [Peer("isolation forest", score_in_a_forest, 1)],
        strangers_come_first,
    ),
    Case(
        "outlier scores, 1,000,000×50",
        partial(datasets.shifted_fashion, MILLION),
        score,
        memory_limit_gib=4,
        growth=Growth("a tenth of the rows", partial(datasets.shifted_fashion, MILLION // 10), 12),
    ),
    Case(
        "label spreading, 1,000,000×50",
        partial(datasets.shifted_fashion, MILLION),
        spread,
        memory_limit_gib=4,
    ),
]
