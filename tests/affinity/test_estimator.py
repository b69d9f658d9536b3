import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import entroscale as es
from entroscale.affinity import fit_graph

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


class Consumer(BaseEstimator):
    def __init__(self, perplexity=None):
        self.perplexity = perplexity


def test_other_estimators_reuse_a_fitted_graph():
    fitted = es.EntropicAffinity(5).fit(FRAME)
    consumer = Consumer()
    assert fit_graph(consumer, fitted) is fit_graph(Consumer(5), fitted) is fitted.graph_
    assert list(consumer.feature_names_in_) == ["a", "b", "c"]
    other = fit_graph(Consumer(3), fitted)
    assert (other.perplexity, other.neighbors) == (3, fitted.neighbors_)
    assert fit_graph(Consumer(3), X, n_neighbors=20).neighbors.indices.shape == (60, 20)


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
