"""Each analysis gives the estimator's result, one row for each row of the input."""

import anndata
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import entroscale as es
from tests.affinity.test_groups import DISTANCES, PICKS, TRUTH

NAMES = [f"p{i}" for i in range(150)]


def written(name="out.csv"):
    return pd.read_csv(name, float_precision="round_trip")


def test_embed(shell, blobs, tmp_path):
    summary = shell.summary("embed blobs.csv -o out.csv --label kind --plot a.png --report a.html")
    model = es.TSNE().fit(blobs)
    assert written().columns.tolist() == ["name", "kind", "tsne_1", "tsne_2"]
    assert written()["name"].tolist() == NAMES
    assert written()["kind"].tolist() == ["oak", "elm", "'=1+1"] * 50
    np.testing.assert_array_equal(written().iloc[:, 2:], model.embedding_)
    assert summary["kl_divergence"] == model.kl_divergence_
    assert Image.open("a.png").width > 500
    assert "p149" in (tmp_path / "a.html").read_text("utf-8")


@pytest.mark.parametrize("source", ["blobs.csv --label kind", "g.npz"])
def test_cluster(shell, blobs, source):
    shell.summary("graph blobs.csv --label kind -o g.npz")
    assert shell.summary(f"cluster {source} -o out.csv -n 3")["cluster_sizes"] == [50, 50, 50]
    assert written().groupby("kind").cluster.nunique().tolist() == [1, 1, 1]
    assert written()["name"].tolist() == NAMES


def test_normalize_comes_first(shell, blobs):
    shell.summary("cluster blobs.csv -o out.npy -n 4 --normalize")
    expected = es.SpectralClustering(4).fit_predict(es.DivisiveNormalization().fit_transform(blobs))
    np.testing.assert_array_equal(np.load("out.npy"), expected)


def test_image_gives_its_segmentation(shell):
    is_right = np.tile(np.arange(16) >= 10, (12, 1))
    noise = np.random.default_rng(0).integers(0, 9, (12, 16), np.uint8)
    Image.fromarray(is_right * np.uint8(200) + noise).save("a.png")
    shell.summary("cluster a.png -o segments.png -n 2 --plot overlay.png")
    np.testing.assert_array_equal(Image.open("segments.png"), is_right)


@pytest.mark.parametrize(
    ("none", "flags"), [("", ""), ("NA", ""), ("-1", ""), ("x", "--unlabelled x")]
)
def test_spread(shell, blobs, none, flags):
    frame = pd.DataFrame(blobs, columns=list("abcd"))
    frame.assign(kind=["oak", "elm", "7"] + [none] * 147).to_csv("a.csv", index=False)
    assert shell.summary(f"spread a.csv -o out.csv --label kind {flags}")["labelled_rows"] == 3
    assert written().predicted.tolist() == ["oak", "elm", "7"] * 50


def test_spread_leaves_unreached_rows_without_a_label(shell, blobs):
    near = es.nearest_neighbors(blobs, 20)
    np.savez("a.npz", indices=near.indices, distances=near.distances, y=[5, 6] + [-1] * 148)
    assert (
        "50 rows have no path" in shell.summary("spread a.npz -o out.csv --label y")["warnings"][0]
    )
    np.testing.assert_array_equal(written().predicted, [5, 6, np.nan] * 50)


def test_minus_one_beside_empty_cells_may_be_a_class(shell, blobs):
    pd.DataFrame(blobs).add_prefix("x").assign(y=[-1, 1, 1] + [""] * 147).to_csv("a.csv")
    assert "--unlabelled" in shell.error("spread a.csv -o out.csv --label y")
    shell.summary("spread a.csv -o out.csv --label y --unlabelled=")
    assert written().predicted.tolist() == [-1, 1, 1] * 50


def test_spread_needs_labels(shell, blobs):
    assert "--label" in shell.error("spread blobs.csv -o out.csv")


def test_outliers(shell, blobs):
    assert (
        shell.summary("outliers blobs.csv -o out.csv --method sos --contamination 0.02")["outliers"]
        == 3
    )
    model = es.StochasticOutlierSelection(contamination=0.02)
    np.testing.assert_array_equal(written().outlier, model.fit_predict(blobs) == -1)
    np.testing.assert_array_equal(written().outlier_probability, model.outlier_probability_)


def test_results_join_an_anndata(shell, blobs):
    shell.summary("embed blobs.csv -o a.h5ad --label kind --max-iter 30")
    shell.summary("cluster a.h5ad -o b.h5ad -n 3 --label kind --plot a.svg")
    cells = anndata.read_h5ad("b.h5ad")
    np.testing.assert_array_equal(cells.X, blobs)
    assert cells.obs_names.tolist() == NAMES
    assert cells.obsm["X_tsne"].shape == (150, 2)
    assert cells.obs.groupby("kind").cluster.nunique().tolist() == [1, 1, 1]


@pytest.mark.parametrize("method", ["tsne", "umap"])
def test_too_large_a_map_is_refused_before_the_search(shell, monkeypatch, method):
    monkeypatch.setattr("entroscale._core.memory.memory_limit", lambda: 2**26)
    monkeypatch.setattr("entroscale.affinity.build_graph", None)
    np.save("a.npy", np.random.default_rng(0).normal(size=(200_000, 2)))
    assert "a map of 200,000 points" in shell.error(f"embed a.npy -o map.csv --method {method}")


def test_label_called_name_does_not_replace_the_row_names(shell, blobs):
    pd.read_csv("blobs.csv", index_col=0).rename(columns={"kind": "name"}).to_csv("a.csv")
    shell.summary("cluster a.csv --label name -n 3 -o out.csv")
    assert pd.read_csv("out.csv").iloc[1, :2].tolist() == ["p1", "elm"]


@pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")
def test_matrix_of_repeated_rows_gives_the_estimators_results(shell):
    known = np.where(np.arange(len(PICKS)) < 6, TRUTH[PICKS], -1)
    np.savez("a.npz", matrix=DISTANCES, known=known)
    options, flags = {"metric": "precomputed", "perplexity": 5}, "--metric precomputed -p 5"
    shell.summary(f"cluster a.npz -o out.npy -n 2 {flags}")
    clusters = es.SpectralClustering(2, **options).fit_predict(DISTANCES)
    np.testing.assert_array_equal(np.load("out.npy"), clusters)
    shell.summary(f"spread a.npz -o out.csv --label known {flags}")
    spread = es.LabelSpreading(**options).fit(DISTANCES, known)
    np.testing.assert_array_equal(written().predicted, spread.transduction_)
    shell.summary(f"embed a.npz -o out.npy {flags}")
    np.testing.assert_array_equal(np.load("out.npy"), es.TSNE(**options).fit_transform(DISTANCES))


@pytest.mark.parametrize(
    ("flags", "parameters"),
    [
        ("--dimensions 1", {"n_components": 1}),
        ("--exaggeration 2", {"exaggeration": 2}),
        ("--init random --seed 3", {"init": "random", "random_state": 3}),
    ],
)
def test_options_of_a_map_reach_the_library(shell, blobs, flags, parameters):
    shell.summary(f"embed blobs.csv -o out.npy --max-iter 300 {flags}")
    expected = es.TSNE(max_iter=300, **parameters).fit_transform(blobs)
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(np.load("out.npy"), expected)


def test_alpha_reaches_the_library(shell):
    rows, known = np.random.default_rng(0).normal(size=(80, 2)), np.r_[0, 1, [-1] * 78]
    np.savez("a.npz", rows=rows, known=known)
    shell.summary("spread a.npz -o out.csv --label known --alpha 0.5")
    shares = es.LabelSpreading(alpha=0.5).fit(rows, known).label_distributions_
    np.testing.assert_allclose(written().confidence, shares.max(axis=1))
