import csv

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from entroscale.io import Column, Table, write_rows
from entroscale.io.saved._graphs import write_matrix

TEXTS = ["=1+1", "@SUM(A1)", "-2+3", "+x", "-1", 'a,"b"\nc', "<script>", "007", "北京", ""]


def named_table(names):
    return Table(np.zeros((len(names), 1)), names=Column("=name", np.array(names, dtype=object)))


@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.tsv", "\t")])
def test_text_stays_text_in_a_spreadsheet(tmp_path, name, delimiter):
    write_rows(tmp_path / name, named_table(TEXTS), {"x": np.arange(len(TEXTS))})
    with (tmp_path / name).open(newline="", encoding="utf-8") as stream:
        cells = [row[0] for row in csv.reader(stream, delimiter=delimiter)]
    assert cells == ["'=name", *(f"'{text}" for text in TEXTS[:4]), *TEXTS[4:]]


def test_parquet_keeps_text_as_it_is(tmp_path):
    write_rows(tmp_path / "a.parquet", named_table(TEXTS), {"x": np.arange(len(TEXTS))})
    assert pd.read_parquet(tmp_path / "a.parquet")["=name"].tolist() == TEXTS


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet", "a.npy"])
def test_every_row_and_digit_arrives_in_order(tmp_path, monkeypatch, name):
    monkeypatch.setattr("entroscale.io.tables._columnar._CELLS_AT_ONCE", 14)
    values, path = np.random.default_rng(0).normal(size=(500, 2)), tmp_path / name
    write_rows(path, Table(values), {"x": values[:, 0], "y": values[:, 1]})
    readers = {".npy": np.load, ".parquet": pd.read_parquet}
    back = readers.get(path.suffix, lambda p: pd.read_csv(p, float_precision="round_trip"))(path)
    np.testing.assert_array_equal(back, values)


def test_result_never_replaces_a_column_of_the_input(tmp_path):
    table = Table(np.zeros((2, 1)), label=Column("cluster", np.array([7, 8])))
    with pytest.warns(UserWarning, match="cluster_2"):
        write_rows(tmp_path / "a.csv", table, {"cluster": np.array([0, 1])})
    assert (tmp_path / "a.csv").read_text() == "cluster,cluster_2\n7,0\n8,1\n"


def test_edges_cross_blocks_and_empty_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("entroscale.io.tables._columnar._CELLS_AT_ONCE", 14)
    matrix = sparse.random_array((60, 60), density=0.03, format="csr", rng=0)
    table = named_table([f"p{i}" for i in range(60)])
    write_matrix(tmp_path / "a.csv", matrix, table, table)
    edges, expected = pd.read_csv(tmp_path / "a.csv"), matrix.tocoo()
    assert edges.source.tolist() == [f"p{i}" for i in expected.row]
    assert edges.target.tolist() == [f"p{i}" for i in expected.col]
    np.testing.assert_allclose(edges.weight, expected.data)


def test_shared_names_would_merge_points_so_edges_give_numbers(tmp_path):
    table = named_table(["a", "a"])
    with pytest.warns(UserWarning, match="share a name"):
        write_matrix(tmp_path / "a.csv", sparse.csr_array([[0, 1.0], [1.0, 0]]), table, table)
    assert (tmp_path / "a.csv").read_text() == "source,target,weight\n0,1,1\n1,0,1\n"


def test_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"end its name in \.csv"):
        write_rows(tmp_path / "a.xlsx", named_table(["a"]), {"x": np.zeros(1)})
