import mpmath
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.linalg import solveh_banded
from sklearn import semi_supervised
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import pairwise_distances

import entroscale as es
from entroscale import LabelSpreading
from entroscale.inference import _diffusion


def hide(truth, per_class):
    labels = np.full(len(truth), -1)
    for label in np.unique(truth):
        labels[np.flatnonzero(truth == label)[:per_class]] = label
    return labels


def normalized_affinity(model):
    weights = model.graph_.affinity.toarray()
    roots = np.sqrt(weights.sum(axis=1))
    return weights / roots / roots[:, None]


@pytest.mark.parametrize("alpha", [0.2, 0.95, 0.99, 0.999])
@pytest.mark.parametrize(("n_classes", "balance"), [(2, 0), (2, 1), (20, 0.5)])
def test_matches_the_closed_form(alpha, n_classes, balance):
    rows = np.random.default_rng(0).normal(size=(400, 2))
    labels = hide(np.arange(400) % n_classes, 2)
    labels[-7:] = 0
    model = LabelSpreading(alpha=alpha, balance=balance, discount_unlike=False).fit(rows, labels)
    seeds = np.equal.outer(labels, np.arange(n_classes)) * 1.0
    weighed = seeds / seeds.sum(axis=0) ** balance
    scores = np.linalg.solve(np.eye(400) - alpha * normalized_affinity(model), weighed)
    expected = np.where(labels[:, None] < 0, scores / scores.sum(axis=1, keepdims=True), seeds)
    np.testing.assert_allclose(model.label_distributions_, expected, atol=model.tol)


def test_rows_whose_scores_underflow_take_the_nearer_label():
    n = 601
    labels = np.r_[0, [-1] * (n - 2), 1]
    model = LabelSpreading(perplexity=2, n_neighbors=2, alpha=0.05)
    model.fit(np.arange(n)[:, None], labels)
    # On a path, scores fall by the smaller root of α/2·r² − r + α/2 with each step.
    ratio = (1 - mpmath.sqrt(1 - 0.05**2)) / 0.05
    assert float(ratio**300) == 0
    expected = [float(1 / (1 + ratio ** (n - 1 - 2 * row))) for row in range(n)]
    np.testing.assert_allclose(model.label_distributions_[:, 0], expected, atol=model.tol)


@pytest.mark.parametrize("alpha", [0.5, 0.95])
def test_a_long_uneven_curve_matches_a_direct_solver(alpha):
    rows = np.random.default_rng(0).uniform(0.5, 1.5, (3000, 1)).cumsum(axis=0)
    labels = np.full(len(rows), -1)
    labels[[0, 1000, -1]] = 0, 1, 2
    model = LabelSpreading(alpha=alpha).fit(rows, labels)
    # Cholesky's factors of this matrix subtract nothing, so even the least scores are right.
    system = np.eye(len(rows)) - alpha * normalized_affinity(model)
    bands = [np.pad(system.diagonal(at), (at, 0)) for at in range(15, -1, -1)]
    scores = solveh_banded(bands, np.equal.outer(labels, range(3)) * 1e300)
    assert 0 < scores.sum(axis=1).min() < 1e250
    expected = scores / scores.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.label_distributions_, expected, atol=model.tol)


def test_work_grows_in_step_with_the_length_of_a_curve(monkeypatch):
    solve, work = _diffusion._solve, []

    def counted(adjacency, *arguments):
        scores, error, n_steps = solve(adjacency, *arguments)
        work[-1] += adjacency.nnz * n_steps
        return scores, error, n_steps

    monkeypatch.setattr(_diffusion, "_solve", counted)
    for n in 5_000, 20_000:
        work.append(0)
        model = LabelSpreading().fit(np.arange(n)[:, None], np.r_[0, [-1] * (n - 2), 1])
        np.testing.assert_array_equal(model.transduction_, np.arange(n) >= n / 2)
    assert work[1] < 6 * work[0]


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning:sklearn")
@pytest.mark.parametrize("per_class", [2, 10])
def test_at_least_as_accurate_as_scikit_learn_on_digits(per_class):
    rows, truth = load_digits(return_X_y=True)
    labels = hide(truth[:1500], per_class)
    ours = LabelSpreading().fit(rows[:1500], labels)
    theirs = semi_supervised.LabelSpreading(kernel="knn").fit(rows[:1500], labels)
    assert (ours.transduction_ == truth[:1500]).sum() >= (
        theirs.transduction_ == truth[:1500]
    ).sum()
    assert ours.score(rows[1500:], truth[1500:]) >= theirs.score(rows[1500:], truth[1500:])


def test_a_component_with_no_label_takes_the_nearest():
    rows, truth = make_blobs(300, centers=[[0, 0], [100, 0], [130, 0]], random_state=0)
    labels = np.where(truth == 2, -1, hide(truth, 1))
    model = LabelSpreading().fit(rows, labels)
    np.testing.assert_array_equal(model.transduction_, np.minimum(truth, 1))


def test_with_only_distances_it_stays_unlabelled(tmp_path):
    rows, truth = make_blobs(300, centers=[[0, 0], [100, 0], [130, 0]], random_state=0)
    labels = np.where(truth == 2, -1, hide(truth, 1))
    with pytest.warns(UserWarning, match="100 of 300 rows have no path"):
        model = LabelSpreading(metric="precomputed").fit(pairwise_distances(rows), labels)
    es.save(model, tmp_path / "model.npz")
    for fitted in model, es.load(tmp_path / "model.npz"):
        np.testing.assert_array_equal(fitted.transduction_, np.where(truth == 2, -1, truth))
        assert (fitted.label_distributions_[truth == 2] == 0.5).all()
        np.testing.assert_array_equal(
            fitted.predict(pairwise_distances(rows + 0.1, rows)), fitted.transduction_
        )


def test_copies_share_the_label_of_one_that_is_nobodys_neighbour():
    rows, truth = make_blobs(200, centers=[[0, 0], [5, 0]], random_state=0)
    labels = np.r_[hide(truth, 3), [-1] * 299, 9]
    model = LabelSpreading().fit(np.vstack([rows, [rows[-1]] * 300]), labels)
    assert (model.transduction_[199:] == 9).all()


def test_copies_change_nothing_for_the_other_rows():
    rows, truth = make_blobs(300, centers=[[0, 0], [3, 0]], random_state=0)
    picks = np.r_[np.arange(300), np.random.default_rng(0).integers(20, size=600)]
    labels = hide(truth, 3)
    expected = LabelSpreading().fit(rows, labels).label_distributions_[picks]
    model = LabelSpreading().fit(rows[picks], labels[picks])
    np.testing.assert_allclose(model.label_distributions_, expected, atol=1e-12)


def test_copies_with_conflicting_labels_share_the_commoner():
    model = LabelSpreading().fit(np.ones((50, 2)), [3, 5, 5] + [-1] * 47)
    assert (model.transduction_ == 5).all()


@pytest.mark.parametrize(
    "labels",
    [
        ["cat", -1, "dog", -1],
        ["cat", None, "dog", np.nan],
        np.array(["cat", "-1", "dog", "-1"]),
        np.array(["cat", -1.0, "dog", -1.0]),
        np.array([b"cat", b"", b"dog", b"-1"]),
        ["cat", "", "dog", ""],
        pd.Series(["cat", None, "dog", None], dtype="string"),
        pd.Categorical(["cat", None, "dog", None]),
        np.array(["cat", np.nan, "dog", -1]),
        pa.array(["cat", None, "dog", None]),
    ],
)
def test_text_labels(labels, tmp_path):
    model = LabelSpreading().fit([[0], [1], [10], [11]], labels)
    es.save(model, tmp_path / "model.npz")
    for fitted in model, es.load(tmp_path / "model.npz"):
        assert fitted.transduction_.tolist() == ["cat", "cat", "dog", "dog"]
        assert fitted.predict([[12], [-1]]).tolist() == ["dog", "cat"]


CONTAINERS = {
    "list": list,
    "object": lambda labels: np.array(labels, object),
    "str": np.array,
    "bytes": lambda labels: np.array(labels, "S"),
    "NumPy string": lambda labels: np.array(labels, "T"),
    "pandas string": lambda labels: pd.Series(labels, dtype="string"),
    "categorical": pd.Categorical,
    "Arrow": pa.array,
    "Arrow dictionary": lambda labels: pa.chunked_array([pa.array(labels).dictionary_encode()]),
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
class TestMarksForNoLabel:
    def spread(self, labels, **parameters):
        return LabelSpreading(**parameters).fit([[0], [1], [10], [11]], labels)

    @pytest.mark.parametrize("mark", ["", " ", "NA", "na", "N/A", "?", "nan", "<NA>", "-1", "-1.0"])
    def test_each_usual_mark_is_none(self, container, mark):
        model = self.spread(container(["cat", mark, "dog", mark]))
        assert model.transduction_.tolist() == ["cat", "cat", "dog", "dog"]

    @pytest.mark.parametrize("other", ["", "-1", "?"])
    def test_a_mark_that_may_be_a_class_must_be_explained(self, container, other, tmp_path):
        labels = container(["NA", other, "EU", other])
        with pytest.raises(ValueError, match=r"both .* and 'NA': say with unlabelled"):
            self.spread(labels)
        es.save(self.spread(labels, unlabelled=other), tmp_path / "model.npz")
        model = es.load(tmp_path / "model.npz")
        assert (model.unlabelled, model.transduction_.tolist()) == (other, ["NA", "NA", "EU", "EU"])


def test_any_number_can_stand_for_none():
    model = LabelSpreading(unlabelled=0).fit([[0], [1], [10], [11]], [4.0, 0.0, 7.0, -1.0])
    assert model.transduction_.tolist() == [4, 4, 7, 7]


@pytest.mark.parametrize(
    "labels",
    [
        np.array([4, np.nan, 7, -1]),
        [4, "NA", 7, "NA"],
        np.ma.masked_equal([4, 0, 7, 0], 0),
        pd.Series([4, None, 7, None], dtype="Int64"),
        pd.Categorical([4, None, 7, None]),
        pa.array([4, None, 7, None]),
    ],
)
def test_gaps_among_numbers_are_unlabelled(labels):
    model = LabelSpreading().fit([[0], [1], [10], [11]], labels)
    assert model.transduction_.tolist() == [4, 4, 7, 7]


@pytest.mark.parametrize(
    ("parameters", "labels", "message"),
    [
        ({}, [-1, -1, -1], "label at least one"),
        ({}, [0, 1], "2 labels, but X has 3 rows"),
        ({}, [0.5, 1.2, -1], "continuous"),
        ({}, ["a", 1, -1], "mixes text and numbers"),
        ({}, [0, np.inf, -1], "infinity"),
        ({}, [0, pd.Timestamp(0), -1], "whole number or text"),
        ({"alpha": 1}, [0, 1, -1], "alpha"),
        ({"balance": 2}, [0, 1, -1], "balance"),
        ({"discount_unlike": "no"}, [0, 1, -1], "discount_unlike"),
        ({"tol": 0}, [0, 1, -1], "tol"),
    ],
)
def test_refuses_bad_input(parameters, labels, message):
    with pytest.raises(ValueError, match=message):
        LabelSpreading(**parameters).fit([[0], [1], [3]], labels)


def test_sodium_is_a_class():
    X = np.random.default_rng(0).normal(size=(40, 2))
    assert list(es.LabelSpreading().fit(X, ["Na", "K", "NA", "K"] * 10).classes_) == ["K", "Na"]
