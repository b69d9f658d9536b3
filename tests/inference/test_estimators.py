"""What the three estimators have in common."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

import entroscale as es

ROWS, _TRUTH = make_blobs(400, 3, centers=3, cluster_std=2.5, random_state=0)
LABELS = np.where(np.arange(400) < 20, _TRUTH, -1)
RESULTS = {
    es.SpectralClustering: "labels_",
    es.LabelSpreading: "label_distributions_",
    es.StochasticOutlierSelection: "outlier_probability_",
}


@pytest.fixture(params=RESULTS, ids=lambda kind: kind.__name__)
def model(request):
    return request.param(2) if request.param is es.SpectralClustering else request.param()


def result(fitted):
    return getattr(fitted, RESULTS[type(fitted)])


def fitted(model, given=ROWS, labels=LABELS, **parameters):
    return clone(model).set_params(**parameters).fit(given, labels)


@pytest.mark.filterwarnings("ignore")
def test_keeps_scikit_learns_contract(model):
    assert len(check_estimator(model)) > 40


@pytest.mark.parametrize(
    ("make", "metric"),
    [
        (lambda: es.EntropicAffinity().fit(ROWS), "euclidean"),
        (lambda: es.nearest_neighbors(ROWS, 60), "euclidean"),
        (lambda: csr_array(ROWS), "euclidean"),
        (lambda: cdist(ROWS, ROWS), "precomputed"),
    ],
    ids=["graph", "neighbors", "sparse", "distances"],
)
def test_every_kind_of_input_gives_the_result_of_the_rows(model, make, metric):
    expected = result(fitted(model))
    np.testing.assert_allclose(result(fitted(model, make(), metric=metric)), expected, atol=1e-7)


def test_a_fitted_graph_is_neither_searched_again_nor_changed(model, monkeypatch):
    graph = es.EntropicAffinity().fit(ROWS)
    before = graph.affinity_.copy()
    monkeypatch.delattr(es.NeighborIndex, "search")
    assert fitted(model, graph, perplexity=9).graph_.perplexity == 9
    assert (graph.graph_.new_affinity() != before).nnz == 0
    assert graph.perplexity_ == 30


@pytest.mark.parametrize("kind", [es.SpectralClustering, es.LabelSpreading])
def test_a_perplexity_named_for_the_graph_goes_before_the_default(kind):
    graph = es.EntropicAffinity(12).fit(ROWS)
    assert kind().fit(graph, LABELS).graph_.calibration is graph.calibration_
    narrowed = kind(n_neighbors=20).fit(graph, LABELS).graph_
    assert (narrowed.perplexity, narrowed.n_neighbors) == (12, 20)


def test_an_unfitted_graph_is_refused(model):
    with pytest.raises(NotFittedError):
        fitted(model, es.EntropicAffinity())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n", [2, 3, 10])
def test_tiny_data_work_by_default(model, n):
    values = result(fitted(model, ROWS[:n], np.r_[0, 1, [-1] * (n - 2)]))
    assert len(values) == n
    assert np.isfinite(values).all()
    assert n == 2 or len(np.unique(values, axis=0)) > 1


def test_too_high_a_perplexity_names_the_largest_allowed(model):
    with pytest.raises(ValueError, match=r"largest value allowed here is 9$"):
        fitted(model, ROWS[:10], LABELS[:10], perplexity=30)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_equal_rows_get_equal_results(model):
    values = result(fitted(model, np.ones((400, 3))))
    assert np.isfinite(values).all()
    assert (values == values[0]).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_row_with_no_neighbour_stands_alone(model):
    found = es.nearest_neighbors(ROWS, 30)
    indices = np.where(found.indices == 399, -1, found.indices)
    indices[399] = -1
    values = result(fitted(model, es.Neighbors(indices, found.distances)))
    assert np.isfinite(values).all()
    assert (values[-1] == (1 / 3 if isinstance(model, es.LabelSpreading) else 1)).all()


def test_same_bits_for_any_n_jobs_and_from_many_threads(model):
    rows, truth = make_blobs(4000, 3, cluster_std=3, random_state=0)
    labels = np.where(np.arange(4000) < 20, truth, -1)
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda n: fitted(model, rows, labels, n_jobs=n), [1, 2, 3, -1])
    for other in others:
        np.testing.assert_array_equal(result(other), result(first))


def test_survives_pickling_and_saving(model, tmp_path):
    table = pd.DataFrame(ROWS, columns=["a", "b", "c"])
    original = fitted(model, table, perplexity=6.0)
    es.save(original, tmp_path / "model.npz")
    for twin in pickle.loads(pickle.dumps(original)), es.load(tmp_path / "model.npz"):
        assert twin.get_params() == original.get_params()
        assert twin.feature_names_in_.tolist() == ["a", "b", "c"]
        np.testing.assert_array_equal(result(twin), result(original))
        for method in {"predict_proba", "decision_function"} & set(dir(original)):
            expected = getattr(original, method)(table + 0.3)
            np.testing.assert_array_equal(getattr(twin, method)(table + 0.3), expected)


@pytest.mark.parametrize(
    "spoil",
    [lambda a: a[:-1], lambda a: a - 1, lambda a: a + 400, lambda a: a * np.nan],
    ids=["short", "negative", "large", "NaN"],
)
def test_a_state_whose_result_does_not_fit_is_refused(model, spoil):
    state = fitted(model).to_state()
    name = RESULTS[type(model)].rstrip("_")
    with pytest.raises(ValueError, match=name):
        type(model).from_state(state | {name: spoil(state[name])})


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (es.LabelSpreading, "classes", np.array([0, 1, np.nan])),
        (es.LabelSpreading, "classes", np.array([0, 1, 1])),
        (es.LabelSpreading, "label_distributions", np.zeros((400, 3))),
        (es.LabelSpreading, "alpha", np.nan),
        (es.LabelSpreading, "unlabelled", []),
        (es.StochasticOutlierSelection, "offset", np.nan),
        (es.StochasticOutlierSelection, "offset", "-1"),
    ],
)
def test_a_state_with_an_impossible_value_is_refused(kind, name, value):
    with pytest.raises(ValueError, match=name):
        kind.from_state(fitted(kind()).to_state() | {name: value})


@pytest.mark.parametrize("name", ["peak", "precision", "nearest"])
@pytest.mark.parametrize("value", [-1.0, np.nan])
def test_impossible_binding_kernels_are_refused(name, value):
    state = fitted(es.StochasticOutlierSelection()).to_state()
    state["kernels"][name] = np.full(400, value)
    with pytest.raises(ValueError, match=name):
        es.StochasticOutlierSelection.from_state(state)


def test_the_infinite_precision_of_copies_is_saved():
    with pytest.warns(es.PerplexityWarning):
        model = es.StochasticOutlierSelection().fit(np.repeat(ROWS[:20], 9, axis=0))
    twin = type(model).from_state(model.to_state())
    assert np.isinf(twin._kernels.precision).all()
    np.testing.assert_array_equal(twin.outlier_probability_, model.outlier_probability_)


def test_an_edited_affinity_does_not_reach_the_fit(model):
    graph = es.EntropicAffinity(6).fit(ROWS)
    expected = result(fitted(model, graph))
    graph.affinity_.indices[:] += 10**9
    np.testing.assert_array_equal(result(fitted(model, graph)), expected)


@pytest.mark.parametrize(
    ("kind", "name", "edit", "message"),
    [
        (es.LabelSpreading, "label_distributions_", lambda a: a[:9], "dimension mismatch"),
        (es.LabelSpreading, "label_distributions_", lambda a: a * np.nan, "holds NaN"),
        (es.StochasticOutlierSelection, "outlier_probability_", lambda a: a * np.nan, "holds NaN"),
        (es.StochasticOutlierSelection, "offset_", lambda a: np.nan, "offset_"),
    ],
)
def test_an_edited_attribute_gives_an_error_and_no_answer(kind, name, edit, message):
    model = fitted(kind())
    setattr(model, name, edit(getattr(model, name)))
    with pytest.raises(ValueError, match=message):
        model.predict(ROWS)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [es.Leiden(), es.SpectralClustering(2), es.LabelSpreading()])
def test_copies_get_no_warning_but_other_ties_do(model):
    rows, labels = np.repeat(ROWS[:60], 30, axis=0), np.r_[0, [-1] * 1798, 1]
    clone(model).fit(rows, labels).predict(rows[:99])
    with pytest.warns(es.PerplexityWarning, match=r"\(raise the perplexity\)"):
        clone(model).fit(np.repeat(np.eye(60), 30, axis=0), np.arange(1800) % 2)
