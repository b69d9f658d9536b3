"""Labelled rows that entroscale and its peers get alike, and a table of their mean scores."""

import numpy as np
from sklearn.datasets import load_digits

import entroscale as es
from benchmarks import datasets
from benchmarks.accuracy._tables import tables

OURS = "entroscale"


def prepared(frame):
    words = list(frame.select_dtypes(exclude="number"))
    return es.Preparation(categories=words).fit_transform(frame)


def blood_cells():
    """The principal components of scanpy's 700 blood cells (10x Genomics), and their types."""
    import scanpy

    cells = scanpy.datasets.pbmc68k_reduced()
    return cells.obsm["X_pca"], cells.obs["bulk_labels"].cat.codes.to_numpy(np.intp)


def images_and_cells():
    return {
        "digits": load_digits(return_X_y=True),
        "Fashion-MNIST": (datasets.fashion(5000), datasets.fashion_labels()[:5000]),
        "blood cells": blood_cells(),
    }


def prepared_tables(kind, tuning):
    return {table.name: (prepared(table.frame), table.y) for table in tables(kind, tuning=tuning)}


def print_header(*names):
    print("|", " | ".join(names), "|\n" + "|---" * len(names) + "|")


def compare(job, scores, margin):
    """Print the means of `scores[set][method]`, and give our lead over the best peer.

    The row also names the sets on which that peer is more than `margin` ahead.
    """
    methods = next(iter(scores.values()))
    means = {method: np.mean([row[method] for row in scores.values()]) for method in methods}
    best = max((method for method in methods if not method.startswith(OURS)), key=means.get)
    lost = [name for name, row in scores.items() if row[best] > row[OURS] + margin]
    figures = " | ".join(f"{mean:.3f}" for mean in means.values())
    print(f"| {job} | {len(scores)} | {figures} | {', '.join(lost)} |", flush=True)
    return means[OURS] - means[best]
