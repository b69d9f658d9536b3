"""`UMAP` as users call it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import entroscale as es
from tests.embedding import oracle

DIGITS, LABELS = load_digits(return_X_y=True)
FEW = DIGITS[:300]


@pytest.fixture(scope="module")
def fitted():
    return es.UMAP().fit(DIGITS[:1500])


@parametrize_with_checks([es.UMAP(n_epochs=10)])
def test_scikit_learns_contract(estimator, check):
    check(estimator)


def test_the_digits_get_a_good_map(fitted):
    assert trustworthiness(DIGITS[:1500], fitted.embedding_) > 0.985
    assert oracle.purity(fitted.embedding_, LABELS[:1500]) > 0.97


@pytest.mark.parametrize("n_components", [1, 5, 100])
def test_any_number_of_components(n_components):
    model = es.UMAP(n_components=n_components).fit(FEW)
    assert model.embedding_.shape == (300, n_components)
    assert trustworthiness(FEW, model.embedding_) > (0.95 if n_components == 1 else 0.98)
    assert model.transform(DIGITS[300:310]).shape == (10, n_components)


def test_the_seed_alone_decides_the_bits():
    rows = np.random.default_rng(0).normal(size=(20_000, 4))
    one, three = (es.UMAP(n_epochs=25, n_jobs=n_jobs).fit(rows) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.embedding_, three.embedding_)
    np.testing.assert_array_equal(
        one.transform(rows[:5000] + 0.1), three.transform(rows[:5000] + 0.1)
    )
    assert (es.UMAP(n_epochs=25, random_state=1).fit_transform(rows) != one.embedding_).all()


def test_new_rows_land_among_their_class_whatever_their_batch(fitted):
    places = fitted.transform(DIGITS[1500:])
    voters = KNeighborsClassifier().fit(fitted.embedding_, LABELS[:1500])
    assert voters.score(places, LABELS[1500:]) > 0.92
    np.testing.assert_array_equal(fitted.transform(DIGITS[:1499:-1]), places[::-1])
    np.testing.assert_array_equal(fitted.transform(DIGITS[1607:1608]), places[107:108])
    np.testing.assert_array_equal(fitted.transform(DIGITS[:1500]), fitted.embedding_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_every_form_of_the_rows_gives_one_graph(metric):
    rows = FEW + np.random.default_rng(0).random(FEW.shape) * (FEW > 0)  # No ties.
    distances = cdist(rows, rows, {"manhattan": "cityblock"}.get(metric, metric))
    expected = es.UMAP(metric="precomputed").fit(distances)
    assert trustworthiness(rows, expected.embedding_, metric=metric) > 0.97
    for X in rows, sparse.csr_matrix(rows), es.nearest_neighbors(rows, 40, metric=metric):
        assert abs(es.UMAP(metric=metric, n_epochs=0).fit(X).graph_ - expected.graph_).max() < 1e-5


def test_a_metric_takes_its_arguments():
    rows = np.random.default_rng(0).normal(size=(100, 4))
    model = es.UMAP(metric="minkowski", metric_kwds={"p": 3}).fit(rows[:80])
    distances = cdist(rows, rows[:80], "minkowski", p=3)
    expected = es.UMAP(metric="precomputed").fit(distances[:80])
    assert abs(model.graph_ - expected.graph_).max() < 1e-5
    assert model.transform(rows[80:]).shape == (20, 2)


@pytest.mark.parametrize(
    ("metric", "shape", "form"),
    [
        ("cosine", (300, 1), np.asarray),
        ("cosine", (300, 1), sparse.csr_matrix),
        ("correlation", (300, 1), np.asarray),
        ("correlation", (300, 1), sparse.csr_matrix),
        ("seuclidean", (64,), np.asarray),
    ],
)
def test_the_start_ignores_the_scales_that_the_metric_ignores(metric, shape, form):
    scaled = FEW * np.random.default_rng(0).lognormal(0, 2, shape)
    plain, found = (es.UMAP(metric=metric, n_epochs=0).fit(form(X)) for X in (FEW, scaled))
    np.testing.assert_allclose(found.embedding_, plain.embedding_, atol=1e-3)


def test_a_fitted_graph_is_laid_out_as_it_is():
    graph = es.EntropicAffinity(10).fit(FEW)
    model = es.UMAP().fit(graph)
    assert (model.graph_ != graph.affinity_).nnz == 0
    assert trustworthiness(FEW, model.embedding_) > 0.97
    assert np.isfinite(model.transform(DIGITS[300:310])).all()
    with pytest.warns(UserWarning, match="n_neighbors has no effect"):
        es.UMAP(5, n_epochs=1).fit(graph)


def test_other_estimators_take_a_fitted_umap_for_its_neighbours(fitted):
    graph = es.EntropicAffinity(4).fit(fitted)
    np.testing.assert_array_equal(
        graph.neighbors_.indices, fitted.neighbor_graph_.neighbors.indices
    )


@pytest.mark.parametrize(
    "spell",
    [
        lambda y: np.where(np.arange(600) % 9, y, -1),
        lambda y: np.where(np.arange(600) % 9, y, np.nan),
        lambda y: pd.Series(y.astype(str), dtype="string").where(np.arange(600) % 9 > 0),
    ],
)
def test_classes_part_rows_that_are_mixed(spell):
    rows, y = np.random.default_rng(0).normal(size=(600, 5)), np.arange(600) % 2
    is_known = np.arange(600) % 9 > 0
    model = es.UMAP().fit(rows, spell(y))
    assert oracle.purity(model.embedding_[is_known], y[is_known]) > 0.9
    expected = es.UMAP(n_epochs=0).fit(rows, np.where(is_known, y, -1)).graph_
    assert (model.graph_ != expected).nnz == 0


def test_each_parameter_moves_the_map_its_way():
    def gap(**parameters):
        points = es.UMAP(**parameters).fit_transform(FEW)
        return np.median(np.linalg.norm(points - points[oracle.nearest(points, 1)[:, 0]], axis=1))

    usual = gap()
    assert gap(min_dist=0) < 0.9 * usual < usual * 2 < gap(min_dist=0.8)
    assert gap(min_dist=10, spread=100) == pytest.approx(100 * usual, rel=0.2)
    assert gap(a=1.577e-2, b=0.895) == pytest.approx(13.1 * usual, rel=0.2)
    assert gap(repulsion_strength=0.2) < 0.8 * usual < usual * 1.2 < gap(negative_sample_rate=25)


def test_an_array_is_the_start():
    start = np.random.default_rng(0).normal(size=(300, 2)) * 1e4
    points = es.UMAP(init=start, learning_rate=1e-5).fit_transform(FEW)
    assert np.corrcoef(points.ravel(), start.ravel())[0, 1] > 0.99


def test_umap_learns_other_keywords_are_dropped_or_refused():
    harmless = {
        "low_memory": False,
        "transform_seed": 1,
        "densmap": False,
        "output_metric_kwds": {},
    }
    assert clone(es.UMAP(10, **harmless)).get_params() == es.UMAP(10).get_params()
    for name, value in {
        "densmap": True,
        "output_metric": "haversine",
        "precomputed_knn": (np.zeros((3, 2)), np.zeros((3, 2))),
    }.items():
        with pytest.raises(ValueError, match=f"{name} is not supported"):
            es.UMAP(**{name: value})


@pytest.mark.parametrize(
    ("parameters", "y", "complaint"),
    [
        ({"n_neighbors": 1}, None, "n_neighbors must be"),
        ({"n_components": 101}, None, "take 1 to 100"),
        ({"min_dist": 2}, None, "above spread"),
        ({"min_dist": np.nan}, None, "min_dist must be"),
        ({"n_epochs": [10, 20]}, None, "n_epochs must be"),
        ({"a": 1e-9, "b": 1}, None, "wide"),
        ({"a": 1}, None, "both a and b"),
        ({"init": "tswspectral"}, None, "init must be one of"),
        ({"init": np.ones((4, 2))}, None, "init has shape"),
        ({"metric": "minkowski", "metric_kwds": {"q": 3}}, None, "metric_kwds has q"),
        ({}, LABELS, "y has 1797 labels"),
        ({}, FEW, "one label for each row"),
    ],
)
def test_bad_input_is_named(parameters, y, complaint):
    with pytest.raises(ValueError, match=complaint):
        es.UMAP(**parameters).fit(FEW, y)


def test_a_model_comes_back_whole(fitted, tmp_path):
    es.save(fitted, tmp_path / "map.npz")
    for back in es.load(tmp_path / "map.npz"), pickle.loads(pickle.dumps(fitted)):
        assert back.get_params() == fitted.get_params()
        assert (back.graph_ != fitted.graph_).nnz == 0
        np.testing.assert_array_equal(
            back.transform(DIGITS[1500:]), fitted.transform(DIGITS[1500:])
        )
