"""`--save-model` and `--model`, and what `outliers` says of the rows that it flags."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine

import entroscale as es
from tests.io.examples import FOLDER, NEW_ROWS


@pytest.fixture
def wines(shell):
    """Columns in mixed units. The new rows have them in another order, and one mistyped value."""
    table = load_wine(as_frame=True).frame.rename(columns={"target": "grape"})
    table.index = [f"wine {row}" for row in table.index]
    table.assign(grape=table.grape.where(np.arange(len(table)) % 5 == 0, -1)).to_csv("fitted.csv")
    new = table.drop(columns="grape")[::9].copy()
    new.loc["wine 18", "hue"] *= 10
    new.iloc[:, ::-1].to_csv("new.csv")
    return new, table.grape[::9]


def written(name="out.csv"):
    return pd.read_csv(name, index_col=0, float_precision="round_trip")


def test_outliers_names_the_columns_that_set_a_row_apart(shell, wines):
    table = written("fitted.csv")
    table.loc["wine 5", "ash"] *= 100
    table.to_csv("typo.csv")
    summary = shell.summary("outliers typo.csv --label grape -o out.csv")
    assert (summary["outliers"], summary["strangest"]) == (1, ["wine 5 (ash)"])
    assert written().set_apart_by.dropna().to_dict() == {"wine 5": "ash"}
    assert written().outlier.equals(written().outlier_score > summary["threshold"])
    shell.summary("outliers typo.csv --label grape -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), written()[["outlier_score", "outlier"]])
    shell.summary("outliers typo.csv --label grape --normalize -o out.csv")
    assert list(written()) == ["grape", "outlier_score", "outlier"]


@pytest.mark.parametrize(("method", "columns"), [("radius", " (ash)"), ("sos", "")])
def test_a_name_that_repeats_comes_with_its_row(shell, wines, method, columns):
    table = written("fitted.csv").drop(columns="grape")
    table.loc["wine 5", "ash"] *= 100
    table.rename({"wine 5": "wine 9"}).to_csv("typo.csv")
    summary = shell.summary(f"outliers typo.csv --method {method} -o out.csv")
    assert summary["strangest"][0] == f"wine 9 in row 5{columns}"


@pytest.mark.parametrize(
    ("flags", "column"),
    [("", "outlier_score"), ("--pca 9", "outlier_score"), ("--method sos", "outlier_probability")],
)
def test_outliers_among_new_rows(shell, wines, flags, column):
    shell.summary(f"outliers fitted.csv --drop grape -o first.csv --save-model m.npz {flags}")
    shell.summary("outliers new.csv -o out.csv --model m.npz --jobs 1")
    scores = written()[column]
    np.testing.assert_array_equal(scores, -es.load("m.npz").score_samples(wines[0]))
    assert scores.idxmax() == "wine 18"
    assert written().outlier["wine 18"]
    unchanged = scores.drop("wine 18")
    np.testing.assert_allclose(unchanged, written("first.csv")[column][unchanged.index])


def test_labels_for_new_rows(shell, wines):
    new, grapes = wines
    shell.summary("spread fitted.csv --label grape -o first.csv --save-model m.npz --balance 1")
    model = es.load("m.npz")
    assert model.balance == 1
    np.testing.assert_array_equal(model.transduction_.astype(int), written("first.csv").predicted)
    assert shell.summary("spread new.csv -o out.csv --model m.npz")["warnings"] == []
    np.testing.assert_array_equal(written().confidence, model.predict_proba(new).max(axis=1))
    assert (written().predicted == grapes).mean() >= 0.9
    assert written().confidence["wine 18"] < 0.35


def test_minus_one_stays_a_class_in_a_model(shell, blobs):
    np.savez("a.npz", rows=blobs, y=np.r_[-1, 1, 2, [0] * 147])
    shell.summary("spread a.npz --label y --unlabelled 0 -o out.csv --save-model m.npz")
    shell.summary("spread a.npz --label y -o out.csv --model m.npz")
    assert written().predicted.tolist() == [-1, 1, 2] * 50


@pytest.mark.parametrize(
    "flags", ["--perplexity 5", "--seed 0", "--pca 2", "--method radius", "--save-model n.npz"]
)
def test_a_model_refuses_the_options_of_a_fit(shell, blobs, flags):
    es.save(es.RadiusOutliers().fit(blobs), "m.npz")
    error = shell.error(f"outliers blobs.csv -o out.csv --model m.npz {flags}")
    assert f"{flags.split()[0]} does not go with --model" in error


def test_a_model_must_be_of_the_right_kind_and_stays_as_it_is(shell, blobs):
    es.save(es.RadiusOutliers().fit(pd.DataFrame(blobs, columns=list("abcz"))), "m.npz")
    saved = Path("m.npz").read_bytes()
    error = shell.error("spread blobs.csv -o out.csv --model m.npz")
    assert "holds a saved RadiusOutliers, but spread takes a LabelSpreading" in error
    assert "no column 'z'" in shell.error("outliers blobs.csv -o out.csv --model m.npz")
    assert "blobs.csv" in shell.error("outliers blobs.csv -o out.csv --model blobs.csv")
    assert "blobs.csv" in shell.error("outliers blobs.csv -o out.csv --save-model blobs.csv")
    assert Path("m.npz").read_bytes() == saved
    assert not Path("out.csv").exists()


def test_new_distances_are_matched_to_the_fitted_points_by_name(shell, blobs):
    names = [f"p{row}" for row in range(150)]
    blobs[3] += 20
    distances = pd.DataFrame(cdist(blobs, blobs), names, names)
    distances.to_csv("fitted.csv")
    distances.iloc[:9, ::-1].to_csv("new.csv")
    shell.summary("outliers fitted.csv --metric precomputed -o first.csv --save-model m.npz")
    assert shell.summary("outliers new.csv -o out.csv --model m.npz")["strangest"] == ["p3"]
    pd.testing.assert_frame_equal(written(), written("first.csv")[:9])


def test_a_model_of_format_version_1_gives_its_results(shell):
    np.save("new.npy", NEW_ROWS)
    shutil.copy(FOLDER / "version-1" / "LabelSpreading.npz", "m.npz")
    shell.summary("spread new.npy -o out.npy --model m.npz")
    expected = np.load(FOLDER / "version-1" / "LabelSpreading.result.npy")
    np.testing.assert_allclose(np.load("out.npy").T, [expected.argmax(1), expected.max(1)])
