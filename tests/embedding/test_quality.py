import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr
from sklearn.manifold import trustworthiness

import entroscale as es
from tests.awkward import AWKWARD
from tests.embedding import oracle

X = np.random.default_rng(0).normal(size=(700, 6)) * [5, 4, 3, 2, 1, 1]
MAP = X[:, :2]
BATCH = np.random.default_rng(1).choice(["a", "b", "c"], 700, p=[0.6, 0.3, 0.1])


@pytest.mark.parametrize(
    ("form", "metric"),
    [
        (np.asarray, "euclidean"),
        (lambda X: X * 1e-160, "euclidean"),
        (lambda X: X + 1e7, "euclidean"),
        (np.asarray, "cosine"),
        (np.asarray, "mahalanobis"),
        (np.asarray, "cityblock"),
        (sparse.csr_array, "cosine"),
        (sparse.csr_array, "correlation"),
    ],
)
def test_the_scores_are_scikit_learns_and_scipys(form, metric):
    distances = cdist(X, X, metric)
    found = es.map_quality(form(X), MAP, 7, metric=metric)
    expected = trustworthiness(distances.clip(0), MAP, n_neighbors=7, metric="precomputed")
    assert found.trustworthiness == pytest.approx(expected, abs=1e-7)
    assert found.trustworthiness_error == 0
    correlation = spearmanr(pdist(X, metric), pdist(MAP)).statistic
    assert found.distance_correlation == pytest.approx(correlation, abs=1e-7)
    lists = zip(distances.argsort()[:, 1:8], oracle.nearest(MAP, 7), strict=True)
    kept = [len(set(true) & set(shown)) / 7 for true, shown in lists]
    np.testing.assert_allclose(found.row_scores, kept)
    assert found.neighbors_kept == pytest.approx(np.mean(kept))


def test_every_form_of_the_data_gives_the_same_scores():
    expected = vars(es.map_quality(X, MAP))
    for found in (
        es.map_quality(es.EntropicAffinity().fit(X), MAP, n_jobs=1),
        es.map_quality(es.EntropicAffinity(2).fit(X), MAP),
        es.map_quality(cdist(X, X), MAP, metric="precomputed"),
    ):
        for name, value in vars(found).items():
            np.testing.assert_allclose(value, expected[name])
    lists = es.map_quality(es.nearest_neighbors(X, 10), MAP)
    assert (lists.neighbors_kept, lists.trustworthiness) == (expected["neighbors_kept"], None)


def test_a_sample_is_within_its_error(monkeypatch):
    exact = es.map_quality(X, MAP).trustworthiness
    monkeypatch.setattr("entroscale.embedding._quality._ALL_RANKED_UP_TO", 0)
    monkeypatch.setattr("entroscale.embedding._quality._N_RANKED", 100)
    found = [es.map_quality(X, MAP, random_state=seed) for seed in range(12)]
    misses = [(each.trustworthiness - exact) / each.trustworthiness_error for each in found]
    assert 0.5 < np.sqrt(np.mean(np.square(misses))) < 1.6


@pytest.mark.parametrize("name", AWKWARD)
def test_the_rows_themselves_are_a_perfect_map(name):
    rows = AWKWARD[name]()[0][:400]
    found = es.map_quality(rows, rows)
    assert (found.neighbors_kept, found.trustworthiness) == (1, 1)
    assert found.distance_correlation == pytest.approx(float(name != "identity"))


def test_a_map_of_other_rows_is_refused():
    with pytest.raises(ValueError, match="embedding has 699 rows, but X has 700"):
        es.map_quality(X, MAP[1:])


@pytest.mark.parametrize("perplexity", [5, 30])
def test_lisi_is_harmonypys(perplexity):
    from harmonypy import compute_lisi

    expected = compute_lisi(X, pd.DataFrame({"batch": BATCH}), ["batch"], perplexity)[:, 0]
    for data in X, es.EntropicAffinity(40).fit(X), es.EntropicAffinity(2).fit(X):
        np.testing.assert_allclose(es.lisi(data, BATCH, perplexity), expected, rtol=1e-4)


def test_lisi_is_one_where_the_labels_are_apart():
    rows, groups = AWKWARD["unit vectors"]()
    np.testing.assert_allclose(es.lisi(rows, pd.Categorical(groups), metric="cosine"), 1)


@pytest.mark.parametrize(
    ("labels", "message"), [(BATCH[1:], "699 entries"), ([1.0, np.nan] * 350, "gap at row 1")]
)
def test_lisi_needs_a_label_for_each_row(labels, message):
    with pytest.raises(ValueError, match=message):
        es.lisi(X, labels)
