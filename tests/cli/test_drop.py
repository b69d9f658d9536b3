"""A dropped column is in no output."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet
from scipy import sparse

SECRET = 987_654_321
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)).round(2), columns=list("abc"))
NUMBERS = SECRET + 7 * np.arange(60)
TEXTS = [f"id{number}" for number in NUMBERS]


def holds_secret(name):
    content = Path(name).read_bytes()
    if name.endswith(".parquet"):
        content = str(parquet.read_table(name).to_pydict()).encode()
    forms = str(SECRET).encode(), np.int64(SECRET).tobytes(), np.float64(SECRET).tobytes()
    return any(form in content for form in forms)


@pytest.fixture(params=["numbers", "first text", "index", "second index", "obs", "obs names"])
def source(request, shell):
    if request.param.startswith("obs"):
        cells = anndata.AnnData(FRAME.rename(index=str))
        if request.param == "obs":
            cells.obs["ssn"] = TEXTS
        else:
            cells.obs_names = pd.Index(TEXTS, name="ssn")
        cells.write_h5ad("in.h5ad")
        return "in.h5ad"
    frame = FRAME.assign(ssn=NUMBERS if request.param == "numbers" else TEXTS)[["ssn", *"abc"]]
    if request.param.endswith("index"):
        frame.set_index("ssn", append=request.param != "index").to_parquet("in.parquet")
        return "in.parquet"
    frame.to_csv("in.csv", index=False)
    return "in.csv"


@pytest.mark.parametrize(
    ("command", "outputs"),
    [
        ("normalize", ["o.csv", "o.parquet", "o.npz", "o.h5ad", "o.npy"]),
        ("graph", ["o.csv", "o.npz", "o.h5ad"]),
        ("outliers", ["o.csv", "o.h5ad"]),
    ],
)
def test_dropped_column_is_in_no_output(shell, source, command, outputs):
    assert holds_secret(source)
    for output in outputs:
        summary = shell.summary(f"{command} {source} --drop SSN -o {output}")
        assert summary["columns_set_aside"]["ssn"] == "dropped"
        assert not holds_secret(output), output


def test_dropped_index_is_not_in_a_report(shell):
    FRAME.set_axis(pd.Index(TEXTS, name="ssn")).to_parquet("in.parquet")
    for flags, is_held in ("", True), ("--drop ssn", False):
        shell.summary(f"embed in.parquet -o o.csv --max-iter 5 --report o.html {flags}")
        assert holds_secret("o.html") == is_held


@pytest.mark.parametrize("coded", ["o.npz", "o.csv"])
def test_other_columns_keep_their_order(shell, coded):
    frame = FRAME.assign(ssn=NUMBERS, note="x")[["ssn", "a", "note", "b", "c"]]
    frame.to_csv("in.csv", index=False)
    shell.summary(f"normalize in.csv --drop ssn -o {coded} --save-model m.npz")
    shell.summary(f"denormalize {coded} --model m.npz -o back.csv")
    pd.testing.assert_frame_equal(pd.read_csv("back.csv"), frame.drop(columns="ssn"))


def test_levels_of_an_index_that_are_not_dropped_are_carried(shell):
    FRAME.assign(site="x", visit=3).set_index(["site", "visit"]).to_parquet("in.parquet")
    shell.summary("normalize in.parquet -o o.csv")
    assert pd.read_csv("o.csv").columns.tolist() == [*"abc", "site", "visit"]


def test_dropped_gene_leaves_the_layers_and_raw(shell):
    cells = anndata.AnnData(FRAME.assign(ssn=NUMBERS * 1.0).rename(index=str))
    cells.layers["counts"], cells.raw = sparse.csr_matrix(cells.X), cells
    cells.write_h5ad("in.h5ad")
    shell.summary("graph in.h5ad --drop ssn -o o.h5ad")
    assert not holds_secret("o.h5ad")
    after = anndata.read_h5ad("o.h5ad")
    for kept in after.X, after.layers["counts"].toarray(), after.raw.X:
        np.testing.assert_array_equal(kept, FRAME)


def test_dropped_column_leaves_its_entry_of_obsm(shell):
    anndata.AnnData(FRAME.to_numpy(), obsm={"mine": np.c_[NUMBERS, FRAME]}).write_h5ad("in.h5ad")
    shell.summary("graph in.h5ad --use-rep mine --drop 1 -o o.h5ad")
    np.testing.assert_array_equal(anndata.read_h5ad("o.h5ad").obsm["mine"], FRAME)


@pytest.mark.parametrize("source", ["numbers", "obs"], indirect=True)
@pytest.mark.parametrize("option", ["--label", "--names"])
def test_column_cannot_be_both_dropped_and_carried(shell, source, option):
    assert f"{option} would put" in shell.error(f"graph {source} --drop ssn {option} ssn -o o.csv")


def test_drop_is_refused_where_it_would_be_ignored(shell):
    FRAME.assign(ssn=TEXTS).to_csv("in.csv", index=False)
    shell.summary("normalize in.csv -o coded.npz")
    assert "--drop" in shell.error("denormalize coded.npz --drop ssn -o o.csv")
