"""Each estimator on awkward data, and at the ends of each parameter's range."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from entroscale import LabelSpreading, SpectralClustering, StochasticOutlierSelection
from tests.awkward import AWKWARD, blobs

pytestmark = pytest.mark.filterwarnings("error", "ignore::entroscale.PerplexityWarning")
# In the identity no row is nearer than another, which `test_plateaus.py` covers.
NAMES = [name for name in AWKWARD if name != "identity"]
FEW = ["4 rows", "300 bits", "noisy bits", "line", "many copies"]
METRICS = ["manhattan", "sqeuclidean", "seuclidean"]
GRAPHS = [
    {"perplexity": 1},
    {"perplexity": 1 + 1e-9},
    {"n_neighbors": 1},
    {"n_neighbors": 3, "perplexity": 3},
    {"n_neighbors": "all"},
    *({"metric": metric} for metric in METRICS),
]


def jittered(X):
    return (X + np.random.default_rng(0).normal(0, 0.01, X.shape)).astype(X.dtype)[:200]


def assert_near_rows_agree(X, labels):
    """A row's nearest distinct row must share its label far more often than a random one."""
    X, firsts = np.unique(X, axis=0, return_index=True)
    labels, distances = labels[firsts], cdist(X[:: 1 + len(X) // 300], X)
    own = labels[:: 1 + len(X) // 300]
    nearest = np.where(distances > 0, distances, np.inf).argmin(axis=1)
    chance = ((np.bincount(labels) / len(labels)) ** 2).sum()
    assert len(X) < 10 or (own == labels[nearest]).mean() > chance + 0.2 * (1 - chance)


def clustered(X, n_clusters, **parameters):
    labels = SpectralClustering(n_clusters, **parameters).fit_predict(X)
    assert np.unique(labels).tolist() == list(range(n_clusters))
    copies = np.unique(X, axis=0, return_index=True, return_inverse=True)
    np.testing.assert_array_equal(labels, labels[copies[1]][copies[2]])
    return labels


def spread(X, groups, **parameters):
    """Label three rows of each group, or else the first row and the one farthest from it."""
    known = np.full(len(X), -1)
    if groups is None:
        known[[0, cdist(X[:1], X).argmax()]] = 0, 1
    else:
        for group in np.unique(groups):
            known[np.flatnonzero(groups == group)[:3]] = group
    model = LabelSpreading(**parameters).fit(X, known)
    np.testing.assert_array_equal(model.transduction_[known >= 0], known[known >= 0])
    assert model.transduction_.min() == 0
    for shares in model.label_distributions_, model.predict_proba(jittered(X)):
        assert shares.min() >= 0
        np.testing.assert_allclose(shares.sum(axis=1), 1)
    return model


def scored(X, **parameters):
    model = StochasticOutlierSelection(**parameters).fit(X)
    for probabilities in model.outlier_probability_, -model.score_samples(jittered(X)):
        assert 0 <= probabilities.min() <= probabilities.max() <= 1
    assert model.outlier_probability_.min() < 0.5
    np.testing.assert_array_equal(-model.score_samples(X[:200]), model.outlier_probability_[:200])
    return model


@pytest.mark.parametrize("name", NAMES)
class TestDefaults:
    def test_clusters(self, name):
        X, groups = AWKWARD[name]()
        labels = clustered(X, 3 if groups is None else groups.max() + 1)
        assert_near_rows_agree(X, labels)
        assert groups is None or adjusted_rand_score(groups, labels) > 0.99

    def test_labels(self, name):
        X, groups = AWKWARD[name]()
        model = spread(X, groups)
        assert_near_rows_agree(X, model.transduction_)
        assert groups is None or (model.transduction_ == groups).mean() > 0.99
        assert (model.predict(jittered(X)) == model.transduction_[:200]).mean() > 0.9

    def test_outliers(self, name):
        X, _ = AWKWARD[name]()
        stranger = X.max(axis=0, keepdims=True) + 100 * np.ptp(X)
        assert scored(X).predict(stranger) == -1
        assert scored(np.vstack([X, stranger])).outlier_probability_[-1] > 0.99


@pytest.mark.parametrize("name", FEW)
@pytest.mark.parametrize("graph", GRAPHS, ids=str)
def test_the_ends_of_the_graphs_parameters(name, graph):
    X, groups = AWKWARD[name]()
    clustered(X, 2, **graph)
    spread(X, groups, **graph)
    scored(X, **graph)


@pytest.mark.parametrize("metric", ["jaccard", "hamming", "cosine", "correlation"])
def test_the_metrics_of_bits(metric):
    X, groups = AWKWARD["noisy bits"]()
    known = np.where(np.arange(500) < 9, groups[:500], -1)
    assert adjusted_rand_score(groups, clustered(X, 3, metric=metric)) > 0.99
    assert LabelSpreading(metric=metric).fit(X[:500], known).score(X[500:], groups[500:]) > 0.98
    assert StochasticOutlierSelection(metric=metric).fit(X).predict([np.arange(48) % 2]) == -1


@pytest.mark.parametrize("name", FEW)
def test_one_cluster_and_one_for_each_distinct_row(name):
    X, _ = AWKWARD[name]()
    clustered(X, 1)
    clustered(X, len(np.unique(X, axis=0)))


@pytest.mark.parametrize("name", [*FEW, "square lattice"])
@pytest.mark.parametrize(
    "ends",
    [{"alpha": 5e-324}, {"alpha": 1e-300}, {"alpha": 1e-9}, {"tol": 5e-324}, {"tol": 1 - 1e-16}],
    ids=str,
)
def test_the_ends_of_alpha_and_tol(name, ends):
    X, groups = AWKWARD[name]()
    model = spread(X, groups, **ends)
    assert_near_rows_agree(X, model.transduction_)
    assert groups is None or (model.transduction_ == groups).mean() > 0.95


@pytest.mark.parametrize("name", [*FEW, "square lattice"])
@pytest.mark.parametrize("alpha", [1 - 1e-6, 1 - 1e-12, 1 - 1e-16])
def test_alpha_near_one(name, alpha):
    spread(*AWKWARD[name](), alpha=alpha)


@pytest.mark.parametrize(("contamination", "n_flagged"), [(1e-9, 1), (0.5, 50)])
def test_the_ends_of_contamination(contamination, n_flagged):
    X, _ = blobs(100)
    assert (scored(X, contamination=contamination).predict(X) == -1).sum() == n_flagged


@pytest.mark.parametrize(
    ("dtype", "unit"),
    [(np.float32, 1e-38), (np.float32, 1e36), (np.float64, 1e-300), (np.float64, 1e290)],
)
def test_the_ends_of_the_floats_change_nothing(dtype, unit):
    X, groups = blobs(600)
    X, known = X / 4 + np.random.default_rng(0).normal(size=X.shape), np.r_[groups[:9], [-1] * 591]

    def results(rows):
        labels = LabelSpreading().fit(rows[:500], known[:500])
        outliers = StochasticOutlierSelection().fit(rows[:500])
        fitted = labels.label_distributions_, outliers.outlier_probability_
        new = labels.predict_proba(rows[500:]), outliers.score_samples(rows[500:])
        return SpectralClustering(3).fit_predict(rows), *fitted, *new

    for scaled, plain in zip(results((X * unit).astype(dtype)), results(X), strict=True):
        np.testing.assert_allclose(scaled, plain, atol=1e-3)
