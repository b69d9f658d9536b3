import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import entroscale as es
from entroscale.affinity import Settings

X = np.random.default_rng(0).normal(size=(60, 3))
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
FITS = {
    "rows": ({}, FRAME),
    "float32": ({"metric": "cosine", "n_neighbors": "all"}, X.astype(np.float32)),
    "sparse": ({"perplexity": np.linspace(2, 9, 60)}, sparse.csr_array(X)),
    "several": ({"perplexities": (3, 9), "random_state": np.random.RandomState(0)}, X),
    "precomputed": ({"metric": "precomputed"}, cdist(X, X)),
    "neighbours": ({}, es.Neighbors(np.argsort(cdist(X, X)), np.sort(cdist(X, X)), 0.5)),
}


def expected_failures(estimator):
    failures = dict.fromkeys(
        ["check_transformer_general", "check_transformer_data_not_an_array"],
        "a fitted row is not its own neighbour, so fit_transform differs from transform",
    )
    if estimator.metric == "precomputed":
        failures["check_estimators_nan_inf"] = "inf marks a missing distance"
    return failures


@pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")
@parametrize_with_checks(
    [es.EntropicAffinity(), es.EntropicAffinity(metric="precomputed")],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_contract(estimator, check):
    check(estimator)


def test_column_names_are_checked():
    check_dataframe_column_names_consistency("EntropicAffinity", es.EntropicAffinity())
    graph = es.EntropicAffinity().fit(FRAME)
    assert len(graph.get_feature_names_out()) == 60
    assert not hasattr(graph.fit(X), "feature_names_in_")


def test_an_unfitted_graph_says_so():
    assert not hasattr(es.EntropicAffinity(), "affinity_")
    with pytest.raises(NotFittedError):
        es.EntropicAffinity().with_perplexity(3)


def test_a_fitted_graph_is_reused_with_no_search(monkeypatch):
    fitted, narrower = es.EntropicAffinity(5).fit(FRAME), es.EntropicAffinity(3).fit(X)
    monkeypatch.setattr(es.NeighborIndex, "search", None)
    for same in es.EntropicAffinity().fit(fitted), es.TSNE(perplexity=5, max_iter=1).fit(fitted):
        assert same.graph_.calibration is fitted.calibration_
        assert list(same.feature_names_in_) == ["a", "b", "c"]
    assert (es.EntropicAffinity(3).fit(fitted).affinity_ != narrower.affinity_).nnz == 0


def test_each_kind_of_weights_is_solved_once_and_only_if_asked_for(monkeypatch):
    solved, solve = [], Settings.calibrate

    def counting(*arguments, squared=False):
        solved.append(squared)
        return solve(*arguments, squared=squared)

    monkeypatch.setattr(Settings, "calibrate", counting)
    graph = es.StochasticOutlierSelection().fit(X).graph_
    assert solved == [True]
    assert graph.calibration is graph.calibration
    assert solved == [True, False]


@pytest.mark.parametrize("name", FITS)
def test_a_graph_survives_pickling_and_saving(name, tmp_path):
    options, data = FITS[name]
    graph = es.EntropicAffinity(**options).fit(data)
    es.save(graph, tmp_path / "graph.npz")
    for copy in pickle.loads(pickle.dumps(graph)), es.load(tmp_path / "graph.npz"):
        assert type(copy) is es.EntropicAffinity
        assert (copy.affinity_ != graph.affinity_).nnz == 0
        assert (copy.transform(data) != graph.transform(data)).nnz == 0
        assert (clone(copy).fit(data).conditional_ != graph.conditional_).nnz == 0
        assert_array_equal(copy.bandwidth_, graph.bandwidth_, strict=True)
        assert copy.neighbors_.recall == graph.neighbors_.recall
        assert vars(copy).keys() == vars(graph).keys()


@pytest.mark.parametrize(
    ("fit", "part", "name", "damage", "message"),
    [
        ("rows", "neighbors", "indices", lambda a: a + 1, "'indices' names a row"),
        ("rows", "neighbors", "indices", lambda a: a - 1, "neighbour that it does not name"),
        ("rows", "neighbors", "indices", lambda a: a.astype(float), "'indices' is .* wrong type"),
        ("rows", "neighbors", "distances", lambda a: -a, "'distances' holds -"),
        ("rows", "neighbors", "distances", lambda a: a[:, 1:], "'distances' has shape"),
        ("rows", "calibration", "probabilities", lambda a: a * np.nan, "'probabilities' holds NaN"),
        ("rows", "calibration", "status", lambda a: a + 9, "unknown status"),
        ("rows", "calibration", "bandwidth", lambda a: None, "'bandwidth' is missing"),
        ("rows", "rows", "dense", lambda a: a[1:], "'dense' has shape"),
        ("rows", "rows", "dense", lambda a: a[:, 1:], "3 feature names for 2"),
        ("rows", "settings", "perplexity", lambda a: 1000, "perplexity 1000"),
        ("rows", "settings", "perplexities", lambda a: [2, 3], "'precision' has shape"),
        ("sparse", "rows", "indices", lambda a: a + 1, "index out of range"),
        ("sparse", "rows", "indptr", lambda a: a[::-1], "'indptr'"),
    ],
)
def test_a_damaged_state_is_refused(fit, part, name, damage, message):
    options, data = FITS[fit]
    state = es.EntropicAffinity(**options).fit(data).to_state()
    state[part][name] = damage(state[part][name])
    with pytest.raises(ValueError, match=message):
        es.EntropicAffinity.from_state(state)
