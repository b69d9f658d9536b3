"""An `.h5ad` output keeps what its input had, and opens wherever that did."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scanpy.tools._utils import _choose_representation
from scipy import sparse

ROWS = np.random.default_rng(0).normal(size=(60, 55))


@pytest.fixture
def cells(shell):
    return anndata.AnnData(ROWS.copy())


def through(shell, cells, command="graph", **storage):
    cells.write_h5ad("in.h5ad", convert_strings_to_categoricals=False, **storage)
    shell.summary(f"{command} in.h5ad -o out.h5ad")
    return anndata.read_h5ad("out.h5ad")


@pytest.mark.parametrize(
    ("slots", "key"),
    [
        (["connectivities"], "neighbors_2"),
        (["distances"], "neighbors_2"),
        (["distances", "neighbors_2_connectivities"], "neighbors_3"),
        (["spatial_connectivities"], "neighbors"),
    ],
)
def test_users_own_graph_is_kept(shell, cells, slots, key):
    own = sparse.eye(60, k=1, format="csr")
    cells.obsp = dict.fromkeys(slots, own)
    after = through(shell, cells)
    assert all((after.obsp[slot] != own).nnz == 0 for slot in slots)
    assert after.obsp[after.uns[key]["connectivities_key"]].nnz > 1000


def test_result_takes_neither_a_columns_name_nor_the_indexs(shell, cells):
    cells.obs["outlier_score"], cells.obs_names.name = 7, "outlier"
    after = through(shell, cells, "outliers")
    assert list(after.obs) == ["outlier_score", "outlier_score_2", "outlier_2", "set_apart_by"]
    pd.testing.assert_frame_equal(after.obs.iloc[:, :1], cells.obs)


@pytest.mark.parametrize("command", ["graph", "outliers"])
def test_output_has_only_encodings_that_anndata_0_10_reads(shell, cells, command):
    cells.obs["donor"] = ["a", "b"] * 30
    through(shell, cells, command)
    found = set()
    with h5py.File("out.h5ad") as file:
        file.visititems(lambda _, item: found.add(item.attrs.get("encoding-type")))
    old = {"array", "csr_matrix", "dataframe", "dict", "numeric-scalar", "string", "string-array"}
    assert {"array"} < found <= old | {"categorical", None}


def test_string_column_and_raw_are_kept(shell, cells):
    cells.obs["note"], cells.raw = pd.array(["a", None] * 30, "string"), cells
    with anndata.settings.override(allow_write_nullable_strings=True):
        cells.write_h5ad("in.h5ad", convert_strings_to_categoricals=False)
    shell.summary("graph in.h5ad -o out.h5ad")
    after = anndata.read_h5ad("out.h5ad")
    pd.testing.assert_frame_equal(after.obs, cells.obs)
    np.testing.assert_array_equal(after.raw.X, ROWS)


@pytest.mark.parametrize(("compression", "level"), [(None, None), ("gzip", 2), ("lzf", None)])
def test_compression_is_kept(shell, cells, compression, level):
    cells.uns = {"note": "text", "count": 3, "nothing": None}
    assert through(shell, cells, compression=compression, compression_opts=level).uns["count"] == 3
    with h5py.File("out.h5ad") as file:
        for array in file["X"], file["obsp/distances/data"]:
            assert (array.compression, array.compression_opts) == (compression, level)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [("--use-rep logs", -ROWS), ("--use-rep X", ROWS), ("", ROWS[:, :5])],
)
def test_scanpys_umap_finds_the_rows_of_the_graph(shell, cells, flags, expected):
    cells.layers["logs"], cells.obsm["X_pca"] = -ROWS, ROWS[:, :5]
    after = through(shell, cells, f"graph {flags}")
    use_rep = after.uns["neighbors"]["params"].get("use_rep")
    np.testing.assert_array_equal(_choose_representation(after, use_rep=use_rep), expected)
    assert (use_rep is None) == (not flags)  # Only then does ingest project new cells.
