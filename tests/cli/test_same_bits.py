"""Each command gives the same bits as its Python call."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone

import entroscale as es
from entroscale.preparation import prepare
from entroscale.radial import compare_transforms

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.standard_t(4, size=(150, 4)) + 4 * np.eye(4)[np.arange(150) % 3]
NEW = RANDOM.standard_t(4, size=(9, 4))
KNOWN = np.where(np.arange(150) < 12, np.arange(150) % 3, -1)
COLUMNS = list("abcd")


def assert_same_bits(found, expected):
    if sparse.issparse(expected):
        found, expected = found.toarray(), expected.toarray()
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.fixture(autouse=True)
def _tables(shell):
    pd.DataFrame(ROWS, columns=COLUMNS).assign(known=KNOWN).to_csv("rows.csv", index=False)
    np.save("new.npy", NEW)


@pytest.fixture(params=["table", "saved graph", "distances", "prepared"])
def case(request, shell):
    """Give a command's input, the same for an estimator, and that estimator's parameters."""
    table = "rows.csv --label known"
    if request.param == "table":
        return table, ROWS, {}
    if request.param == "prepared":
        return f"{table} --normalize --pca 3", prepare(ROWS, normalize=True, n_components=3), {}
    if request.param == "distances":
        np.savez("d.npz", matrix=cdist(ROWS, ROWS), known=KNOWN)
        flags = "d.npz --label known --metric precomputed"
        return flags, cdist(ROWS, ROWS), {"metric": "precomputed"}
    shell.summary(f"graph {table} -o saved.npz")
    return "saved.npz", es.EntropicAffinity().fit(ROWS), {}


def test_graph(shell, case):
    source, X, parameters = case
    shell.summary(f"graph {source} -o out.npz")
    assert_same_bits(sparse.load_npz("out.npz"), es.EntropicAffinity(**parameters).fit(X).affinity_)


def test_new_points(shell, case):
    source, X, parameters = case
    new = cdist(NEW, ROWS) if parameters else NEW
    np.save("new.npy", new)
    shell.summary(f"graph {source} -o fitted.npz")
    shell.summary("graph new.npy --onto fitted.npz -o out.npz")
    expected = es.EntropicAffinity(**parameters).fit(X).transform(new)
    assert_same_bits(sparse.load_npz("out.npz"), expected)


def test_embed(shell, case):
    source, X, parameters = case
    shell.summary(f"embed {source} -o out.npy --max-iter 60")
    assert_same_bits(np.load("out.npy"), es.TSNE(max_iter=60, **parameters).fit_transform(X))


def test_embed_by_umap(shell, case):
    source, X, parameters = case
    shell.summary(f"embed {source} -o out.npy --method umap --min-dist 0.3 --spread 2")
    expected = es.UMAP(min_dist=0.3, spread=2, **parameters).fit_transform(X)
    assert_same_bits(np.load("out.npy"), expected)


@pytest.mark.parametrize(
    ("flags", "model"),
    [("--dof 0.7", es.TSNE(dof=0.7, max_iter=60)), ("--method umap", es.UMAP(n_epochs=60))],
)
def test_new_rows_on_a_saved_map(shell, case, flags, model):
    source, X, parameters = case
    new = cdist(NEW, ROWS) if parameters else NEW
    np.save("new.npy", new)
    shell.summary(f"embed {source} -o out.npy --max-iter 60 --save-model map.npz {flags}")
    model = clone(model).set_params(**parameters)
    assert_same_bits(np.load("out.npy"), model.fit_transform(X))
    shell.summary("embed new.npy -o out.npy --model map.npz")
    assert_same_bits(np.load("out.npy"), model.transform(new))


def test_cluster(shell, case):
    source, X, parameters = case
    shell.summary(f"cluster {source} -o out.npy -n 5")
    assert_same_bits(np.load("out.npy"), es.SpectralClustering(5, **parameters).fit_predict(X))


@pytest.mark.parametrize(("flags", "resolution"), [("", "auto"), ("--resolution 2", 2)])
def test_leiden(shell, case, flags, resolution):
    source, X, parameters = case
    shell.summary(f"cluster {source} -o out.npy {flags}")
    assert_same_bits(np.load("out.npy"), es.Leiden(resolution, **parameters).fit_predict(X))


def test_spread(shell, case):
    source, X, parameters = case
    shell.summary(f"spread {source} -o out.parquet")
    found, model = pd.read_parquet("out.parquet"), es.LabelSpreading(**parameters).fit(X, KNOWN)
    assert_same_bits(found.predicted.to_numpy(np.int64), model.transduction_)
    assert_same_bits(found.confidence.to_numpy(), model.label_distributions_.max(axis=1))


def test_outliers(shell, case):
    source, X, parameters = case
    shell.summary(f"outliers {source} -o out.parquet")
    found, model = pd.read_parquet("out.parquet"), es.RadiusOutliers(**parameters)
    assert_same_bits(found.outlier.to_numpy(), model.fit_predict(X) == -1)
    assert_same_bits(found.outlier_score.to_numpy(), model.outlier_score_)


def test_outlier_selection(shell, case):
    source, X, parameters = case
    shell.summary(f"outliers {source} -o out.parquet --method sos")
    found, model = pd.read_parquet("out.parquet"), es.StochasticOutlierSelection(**parameters)
    assert_same_bits(found.outlier.to_numpy(), model.fit_predict(X) == -1)
    assert_same_bits(found.outlier_probability.to_numpy(), model.outlier_probability_)


@pytest.fixture(params=["table", "saved graph"])
def rows(request, shell):
    """Give an input that holds `ROWS`. Distances have no rows to normalize."""
    if request.param == "table":
        return "rows.csv --drop known"
    shell.summary("graph rows.csv --drop known -o saved.npz")
    return "saved.npz"


@pytest.mark.parametrize(
    ("method", "estimator"), [("dn", "DivisiveNormalization"), ("rg", "RadialGaussianization")]
)
def test_fit_normalize_and_denormalize(shell, rows, method, estimator):
    model = getattr(es, estimator)().fit(ROWS)
    summary = shell.summary(f"fit {rows} --method {method} -o model.npz")
    assert summary["df"] == model.model_.df
    shell.summary(f"normalize {rows} --method {method} -o out.npy")
    assert_same_bits(np.load("out.npy"), model.transform(ROWS))
    shell.summary("normalize new.npy --model model.npz -o out.npy")
    assert_same_bits(np.load("out.npy"), model.transform(NEW))
    shell.summary("denormalize out.npy --model model.npz -o back.npy")
    assert_same_bits(np.load("back.npy"), model.inverse_transform(model.transform(NEW)))


def test_dependence(shell, rows):
    found = compare_transforms(ROWS)
    removed = list(shell.summary(f"dependence {rows}")["nats_removed"].values())
    names = "whitening", "paper", "optimal", "gaussianization", "auto", "data_gaussianization"
    assert removed == [getattr(found, name) for name in names]
