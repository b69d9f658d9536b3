"""Balanced accuracy on the unlabelled rows, and the confidence given to classes never seen."""

import warnings

import numpy as np
from sklearn import semi_supervised
from sklearn.metrics import accuracy_score, balanced_accuracy_score

import entroscale as es
from benchmarks.accuracy import _labelled
from benchmarks.accuracy._labelled import OURS, compare, print_header

MODELS = {
    OURS: es.LabelSpreading(),
    f"{OURS}, balance=0": es.LabelSpreading(balance=0),
    "scikit-learn": semi_supervised.LabelSpreading(kernel="knn"),
    "scikit-learn, α = 0.8": semi_supervised.LabelSpreading(kernel="knn", alpha=0.8),
}
MEASURES = {"balanced accuracy": balanced_accuracy_score, "accuracy": accuracy_score}
SEEDS = range(3)
FLOOR = 0.01


def hidden(truth, share, seed):
    """Keep this share of each class's labels, and at least one."""
    random, known = np.random.default_rng(seed), np.full(len(truth), -1)
    for label in np.unique(truth):
        rows = random.permutation(np.flatnonzero(truth == label))
        known[rows[: max(1, round(share * len(rows)))]] = label
    return known


def mean_scores(model, rows, truth, share):
    scores = []
    for seed in SEEDS:
        is_hidden = (known := hidden(truth, share, seed)) < 0
        found = model.fit(rows, known).transduction_
        scores.append([score(truth[is_hidden], found[is_hidden]) for score in MEASURES.values()])
    return dict(zip(MEASURES, np.mean(scores, axis=0), strict=True))


def accuracies(job, sets, share):
    """Print a row for each measure, and give our lead in balanced accuracy."""
    found = {
        name: {method: mean_scores(model, *data, share) for method, model in MODELS.items()}
        for name, data in sets.items()
    }
    leads = []
    for title in MEASURES:
        scores = {name: {m: each[title] for m, each in row.items()} for name, row in found.items()}
        leads.append(compare(f"{job}, {share:.0%} known: {title}", scores, 0.03))
    return leads[0]


def confidences(model, rows, truth):
    """Leave out each class in turn. Give the mean confidence of its new rows, and the others'."""
    is_new, means = np.arange(len(rows)) % 3 == 0, []
    for unseen in np.unique(truth):
        is_fitted = ~is_new & (truth != unseen)
        model.fit(rows[is_fitted], hidden(truth[is_fitted], 0.5, 0))
        confidence, is_unseen = model.predict_proba(rows[is_new]).max(1), truth[is_new] == unseen
        means.append([np.nanmean(confidence[is_unseen]), np.nanmean(confidence[~is_unseen])])
    return np.mean(means, axis=0)


def report(tuning=False):
    warnings.simplefilter("ignore")
    others = _labelled.images_and_cells()
    groups = {
        "Tables, images and cells": _labelled.prepared_tables("balanced", tuning) | others,
        "Imbalanced tables": _labelled.prepared_tables("imbalanced", tuning),
    }
    print_header("Job", "Sets", *MODELS, "Over 0.03 behind the best peer on")
    leads = [accuracies(*group, share) for group in groups.items() for share in (0.02, 0.5)]
    print()
    print_header("Confidence of new rows: unseen class; known classes", OURS, "scikit-learn")
    for name, data in others.items():
        pairs = (confidences(MODELS[method], *data) for method in (OURS, "scikit-learn"))
        print(f"| {name} |", " | ".join(f"{low:.2f}; {high:.2f}" for low, high in pairs), "|")
    return min(leads) >= FLOOR
