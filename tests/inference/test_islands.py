"""Far groups with fewer rows than the perplexity."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import entroscale as es
from entroscale._core.threads import Workers
from entroscale.inference.communities._islands import islands


def islands_of(rows):
    with Workers(1) as workers:
        return islands(es.nearest_neighbors(rows, 45), workers)


@pytest.mark.parametrize("n_columns", [2, 10])
@pytest.mark.parametrize("sizes", [[3000, 30, 30, 10], [1000, 5], [500, 500, 8]], ids=str)
def test_a_small_far_group_is_its_own_cluster(sizes, n_columns):
    centres = np.zeros((len(sizes), n_columns))
    centres[:, 0] = 40 * np.arange(len(sizes))
    rows, truth = make_blobs(sizes, centers=centres, random_state=0)
    model = es.Leiden().fit(rows)
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert (model.levels_ == model.labels_[:, None]).all(axis=0).any()


@pytest.mark.parametrize("n_columns", [1, 2, 10])
def test_chance_and_replicates_make_no_islands(n_columns):
    random = np.random.default_rng(0)
    assert islands_of(random.normal(size=(5000, n_columns))).max() == -1
    replicates = random.normal(size=(100, n_columns + 2)).repeat(6, axis=0)
    assert islands_of(random.normal(replicates, 1e-3)).max() == -1
