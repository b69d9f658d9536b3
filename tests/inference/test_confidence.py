"""Small classes survive, and rows unlike the labelled ones get low confidence."""

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path
from sklearn.datasets import load_digits, make_blobs
from sklearn.neighbors import kneighbors_graph

import entroscale as es
from entroscale.inference import _familiarity
from entroscale.inference._tails import Tail


def hidden(truth, share):
    known = np.full(len(truth), -1)
    for label in np.unique(truth):
        rows = np.flatnonzero(truth == label)
        known[rows[: max(1, round(share * len(rows)))]] = label
    return known


@pytest.mark.parametrize("share", [0.02, 0.1, 0.5])
def test_a_small_class_survives_beside_a_large_one(share):
    rows, truth = make_blobs([2000, 100], centers=3.5 * np.eye(2, 20, -1), random_state=0)
    known = hidden(truth, share)

    def recalls(**parameters):
        found = es.LabelSpreading(**parameters).fit(rows, known).transduction_
        return [(found[(truth == each) & (known < 0)] == each).mean() for each in (0, 1)]

    (large, small), (_, unweighted) = recalls(), recalls(alpha=0.95, balance=0)
    assert large > 0.95
    assert small > max(0.5, unweighted + 0.2)


@pytest.mark.parametrize("share", [0.02, 0.3, 1])
def test_a_new_row_of_an_unseen_class_has_low_confidence(share):
    rows, truth = load_digits(return_X_y=True)
    is_fitted, is_new = (np.arange(len(rows)) % 3 > 0) & (truth != 4), np.arange(len(rows)) % 3 == 0
    model = es.LabelSpreading().fit(rows[is_fitted], hidden(truth[is_fitted], share))
    labels, confidence = model.predict_with_confidence(rows[is_new])
    np.testing.assert_array_equal(confidence, model.predict_proba(rows[is_new]).max(axis=1))
    np.testing.assert_array_equal(labels, model.predict(rows[is_new]))
    assert confidence[truth[is_new] == 4].mean() < 0.25
    assert confidence[truth[is_new] != 4].mean() > 0.75


def test_so_have_fitted_rows_of_a_class_with_no_label_and_new_rows_among_them():
    rows, truth = load_digits(return_X_y=True)
    known = np.where((np.arange(1500) % 2 == 0) | (truth[:1500] == 4), -1, truth[:1500])
    model = es.LabelSpreading().fit(rows[:1500], known)
    confidence = np.vstack([model.label_distributions_, model.predict_proba(rows[1500:])]).max(1)
    assert confidence[:1500][truth[:1500] == 4].mean() < 0.25
    assert confidence[1500:][truth[1500:] == 4].mean() < 0.25
    assert confidence[:1500][(truth[:1500] != 4) & (known < 0)].mean() > 0.85
    plain = es.LabelSpreading(discount_unlike=False).fit(rows[:1500], known)
    np.testing.assert_array_equal(model.transduction_, plain.transduction_)


@pytest.mark.filterwarnings("error", "ignore::entroscale.PerplexityWarning")
@pytest.mark.parametrize("copies", [1, 30])
def test_a_far_row_keeps_the_nearest_class_and_near_rows_their_confidence(copies):
    rows, truth = make_blobs(200, centers=[[0, 0], [20, 0]], random_state=0)
    model = es.LabelSpreading().fit(rows.repeat(copies, 0), hidden(truth, 0.01).repeat(copies))
    labels, confidence = model.predict_with_confidence([[0, 0], [20, 0], [-1e3, 0], [1e3, 0]])
    assert labels.tolist() == [0, 1, 0, 1]
    np.testing.assert_allclose(confidence, [1, 1, 0.5, 0.5], atol=1e-3)


def test_a_sparse_class_keeps_its_confidence():
    options = {"centers": [[0, 0], [50, 0]], "cluster_std": [1, 2], "random_state": 0}
    rows, truth = make_blobs([2000, 400], **options)
    model = es.LabelSpreading().fit(rows[:1500], truth[:1500])
    assert np.median(model.predict_proba(rows[1500:][truth[1500:] == 1])[:, 1]) > 0.8


def test_paths_match_those_between_all_pairs(monkeypatch):
    monkeypatch.setattr(_familiarity, "_BLOCK_EDGES", 500)
    rows, labelled = np.random.default_rng(0).standard_t(3, (300, 2)), np.arange(0, 300, 4)
    graph = es.EntropicAffinity(2).fit(rows).graph_
    paths = shortest_path(kneighbors_graph(rows, 6, mode="distance"), directed=False)[:, labelled]
    steps = Tail.of(np.sort(paths[labelled])[:, 1]).excess(paths.min(axis=1))
    found = _familiarity.of_fitted(graph, np.zeros((300, 6), bool), labelled)
    assert found.min() < 0.1
    np.testing.assert_allclose(found, np.maximum(np.exp(-(steps**2) / 2), 1e-3))
