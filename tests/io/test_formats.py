"""Every other format gives the same table as text, and a damaged or boastful file is refused."""

import gzip
import io
import zipfile
from pathlib import Path

import anndata
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
from PIL import Image
from pyarrow import parquet
from scipy import sparse

import entroscale as es
from entroscale.io import Choices, read_table
from entroscale.io.tables._parquet import sample_parquet
from entroscale.io.tables._parquet_ranges import ParquetTable

VALUES = np.random.default_rng(0).normal(size=(12, 3)).round(6)
NAMES = [f"cell {i}" for i in range(12)]
KINDS = ["a", "b", "c"] * 4
FRAME = pd.DataFrame(VALUES, pd.Index(NAMES, name="cell"), ["x", "y", "z"]).assign(kind=KINDS)
SPARSE = sparse.csr_array(VALUES * (VALUES > 0))


@pytest.fixture(autouse=True)
def _in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_anndata(path):
    anndata.AnnData(FRAME[["x", "y", "z"]], obs=FRAME[["kind"]]).write_h5ad(path)


WRITERS = {
    "a.parquet": FRAME.astype({"kind": "category"}).to_parquet,
    "a.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1),
    "a.h5ad": write_anndata,
}


@pytest.mark.parametrize("name", WRITERS)
def test_named_table(name):
    WRITERS[name](name)
    table = read_table(name, Choices(label="KIND", drop=["y"]))
    np.testing.assert_array_equal(table.rows, VALUES[:, [0, 2]])
    assert table.columns == ["x", "z"]
    assert (table.names.name, table.names.values.tolist()) == ("cell", NAMES)
    assert (table.label.name, table.label.values.tolist()) == ("kind", KINDS)


def test_parquet_keeps_float32_and_opens_vectors(tmp_path):
    vectors = VALUES.astype(np.float32)
    (tmp_path / "parts").mkdir()
    for number, rows in enumerate([slice(5), slice(5, 5), slice(5, 12)]):
        cells = {"embedding": pa.array(list(vectors), pa.list_(pa.float32())), "w": vectors[:, 0]}
        table = pa.table(cells | {"day": np.arange(12).astype("datetime64[D]")})
        parquet.write_table(table[rows], f"parts/{number}.parquet")
    table = read_table("parts")
    assert table.rows.dtype == np.float32
    np.testing.assert_array_equal(table.rows, vectors[:, [0, 1, 2, 0]])
    assert table.columns == ["embedding[0]", "embedding[1]", "embedding[2]", "w"]
    assert list(table.set_aside) == ["day"]


@pytest.mark.parametrize(
    "cells",
    [[1, 2, None], [1.0, 2.0, np.nan], ["1", "2", "x"], [[1], [2], [3, 4]], [[1], [2], [None]]],
)
def test_bad_parquet_cell_is_named(cells):
    parquet.write_table(pa.table({"x": [0.5, 0.25, 0.1], "y": cells}), "a.parquet")
    with pytest.raises(ValueError, match=r"row 2 \(counted from 0\), column 'y'"):
        read_table("a.parquet")


def test_sample_keeps_a_column_whose_numbers_start_late():
    cells = pa.table({"x": np.linspace(0, 1, 1500), "late": [None] * 1499 + [1.5]})
    parquet.write_table(cells, "a.parquet")
    assert sample_parquet(ParquetTable.open(Path("a.parquet")), Choices()).columns == ["x", "late"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.uint8, bool, np.float16])
def test_narrow_types_raise_no_warning(dtype):
    np.save("a.npy", np.random.default_rng(0).integers(0, 200, (20, 9)).astype(dtype))
    assert read_table("a.npy").rows.dtype == dtype


def test_sheets():
    workbook = openpyxl.Workbook()
    workbook.active.append(["About this file"])
    for title, cell in ("First", 2.5), ("Second", "#DIV/0!"):
        sheet = workbook.create_sheet(title)
        for row in ["x", "y"], [0.5, 1.5], [], [cell, 3.5], [4.5, 5.5]:
            sheet.append(row)
    workbook.save("a.xlsx")
    with pytest.warns(UserWarning, match="read the sheet 'First'"):
        assert read_table("a.xlsx").rows[1].tolist() == [2.5, 3.5]
    with pytest.raises(ValueError, match="line 4, column 'x' holds '#DIV/0!'"):
        read_table("a.xlsx", Choices(part="second"))


def test_npy_is_mapped_and_not_copied():
    np.save("a.npy", VALUES)
    rows = read_table("a.npy").rows
    np.testing.assert_array_equal(rows, VALUES)
    assert isinstance(rows.base, np.memmap)


def test_columns_of_an_array_are_numbered_from_one():
    np.save("a.npy", np.column_stack([VALUES, np.arange(12) % 3]))
    table = read_table("a.npy", Choices(label="4", drop=["1"]))
    np.testing.assert_array_equal(table.rows, VALUES[:, 1:])
    assert table.label.values.tolist() == [0, 1, 2] * 4


def test_record_array():
    np.save("a.npy", FRAME.to_records(index=False, column_dtypes={"kind": "U1"}))
    table = read_table("a.npy")
    np.testing.assert_array_equal(table.rows, VALUES)
    assert table.set_aside == {"kind": "text"}


def test_archive_of_arrays():
    np.savez("a.npz", X=VALUES, y=KINDS)
    assert read_table("a.npz", Choices(label="y")).label.values.tolist() == KINDS
    np.savez_compressed("a.npz", train=VALUES, test=VALUES[:2])
    with pytest.raises(ValueError, match="pick one with part"):
        read_table("a.npz")
    assert read_table("a.npz", Choices(part="test")).rows.shape == (2, 3)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_sparse_archive_stays_sparse(form):
    sparse.save_npz("a.npz", SPARSE.asformat(form))
    np.testing.assert_array_equal(read_table("a.npz").rows.toarray(), SPARSE.toarray())


def test_matrix_market(tmp_path):
    scipy.io.mmwrite("a.mtx", SPARSE)
    (tmp_path / "a.mtx.gz").write_bytes(gzip.compress((tmp_path / "a.mtx").read_bytes()))
    for name in "a.mtx", "a.mtx.gz":
        np.testing.assert_array_equal(read_table(name).rows.toarray(), SPARSE.toarray())
    scipy.io.mmwrite("a.mtx", VALUES)
    np.testing.assert_array_equal(read_table("a.mtx").rows, VALUES)


def test_anndata_representations():
    anndata.AnnData(SPARSE, obsm={"X_pca": VALUES[:, :2]}).write_h5ad("a.h5ad")
    np.testing.assert_array_equal(read_table("a.h5ad").rows, VALUES[:, :2])
    assert sparse.issparse(read_table("a.h5ad", Choices(part="X")).rows)
    with pytest.raises(ValueError, match="no representation 'X_scvi'"):
        read_table("a.h5ad", Choices(part="X_scvi"))


def test_image_is_rows_of_pixels():
    Image.new("RGB", (4, 3), "white").save("a.png")
    table = read_table("a.png")
    assert table.image_shape == (3, 4)
    np.testing.assert_allclose(table.rows[-1], [2, 3, 100, 0, 0], atol=0.05)


ALL_WRITERS = WRITERS | {
    "a.npy": lambda path: np.save(path, VALUES),
    "a.npz": lambda path: sparse.save_npz(path, SPARSE),
    "a.mtx": lambda path: scipy.io.mmwrite(path, SPARSE),
    "a.csv.gz": FRAME.to_csv,
}


@pytest.mark.parametrize("name", ALL_WRITERS)
@pytest.mark.parametrize("share_kept", [0, 0.1, 0.6])
def test_truncated_file_is_refused(tmp_path, name, share_kept):
    ALL_WRITERS[name](name)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(len(content) * share_kept)])
    with pytest.raises(ValueError, match=name):
        read_table(name)


@pytest.mark.parametrize("name", ALL_WRITERS)
def test_missing_file(name):
    with pytest.raises(FileNotFoundError):
        read_table(name)


def boastful_npy():
    stream = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**3)}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue()


def test_tiny_files_that_claim_huge_arrays_are_refused(tmp_path):
    (tmp_path / "a.npy").write_bytes(boastful_npy())
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("x.npy", boastful_npy())
    sparse.save_npz("b.npz", sparse.coo_array((10**12, 5)))
    banner = "%%MatrixMarket matrix coordinate real general\n"
    (tmp_path / "a.mtx").write_text(f"{banner}{10**12} 5 1\n1 1 1\n")
    (tmp_path / "b.mtx").write_text(f"{banner}{10**6} {10**6} {10**11}\n1 1 1\n")
    with h5py.File("a.h5ad", "w") as file:
        file.create_dataset("X", (10**9, 10**4), "f4", chunks=(10, 10))
    for path in sorted(tmp_path.iterdir()):
        with pytest.raises(ValueError, match=r"claims|needs about"):
            read_table(path)


def test_index_out_of_range_never_reaches_compiled_code():
    broken = SPARSE.copy()
    broken.indices[0] = 10**6
    sparse.save_npz("a.npz", broken)
    with pytest.raises(ValueError, match="damaged"):
        read_table("a.npz")


def test_pickle_is_never_loaded():
    np.save("a.npy", np.array([[{}]], dtype=object))
    with pytest.raises(ValueError, match="pickled"):
        read_table("a.npy")


def test_parquet_parts_keep_their_order_and_scraps_are_left():
    Path("parts/_temporary").mkdir(parents=True)
    for number in range(12):
        FRAME[number : number + 1].to_parquet(f"parts/part.{number}.parquet")
    FRAME.to_parquet("parts/_temporary/part.0.parquet")
    table = read_table("parts")
    np.testing.assert_array_equal(table.rows, VALUES)
    assert table.names.values.tolist() == NAMES


def test_no_level_of_a_parquet_index_is_a_feature():
    FRAME.set_index(pd.Index(range(12), name="run") % 5, append=True).to_parquet("a.parquet")
    np.testing.assert_array_equal(read_table("a.parquet").rows, VALUES)


def test_parquet_text_is_measured_with_its_repeats():
    n_rows = 1 << 18
    terabyte = pa.DictionaryArray.from_arrays(np.zeros(n_rows, np.int32), ["a" * (1 << 22)])
    cells = pa.table({"x": np.ones(n_rows), "text": terabyte})
    parquet.write_table(cells, "a.parquet", store_schema=False, write_statistics=False)
    with pytest.raises(ValueError, match="repeated text needs about"):
        read_table("a.parquet")


def test_sample_sets_aside_a_column_with_no_numbers_at_all():
    cells = pa.table({"x": np.linspace(0, 1, 1500), "none": pa.nulls(1500, pa.float64())})
    parquet.write_table(cells, "a.parquet")
    assert sample_parquet(ParquetTable.open(Path("a.parquet")), Choices()).columns == ["x"]


@pytest.mark.parametrize(("field", "entry"), [("real", "1,5"), ("integer", "1.5")])
def test_matrix_market_entry_is_never_cut_short(field, entry):
    head = f"%%MatrixMarket matrix coordinate {field} general\n% By hand, v1.0\n2 2 2\n1 1 3\n"
    Path("a.mtx").write_text(f"{head}2 2 {entry}\n")
    with pytest.raises(ValueError, match="line 5 has a"):
        read_table("a.mtx")


def test_label_that_cycles_is_pointed_out():
    np.save("a.npy", np.column_stack([np.linspace([0, 1], 2, 5000), np.arange(5000) % 10]))
    with pytest.warns(UserWarning, match="'3' is used as a feature"):
        read_table("a.npy")


def test_every_table_has_the_attributes_of_all_kinds():
    np.save("a.npy", VALUES)
    np.savez("a.npz", indices=np.zeros((12, 1), int), distances=np.ones((12, 1)))
    Image.new("RGB", (4, 3), "white").save("a.png")
    write_anndata("a.h5ad")
    es.save(es.EntropicAffinity().fit(VALUES), "graph.npz")
    attributes = "image_shape", "graph", "preparation", "neighbors", "anndata", "representation"
    expected = {
        "a.npy": [],
        "a.npz": ["neighbors"],
        "a.png": ["image_shape"],
        "a.h5ad": ["anndata", "representation"],
        "graph.npz": ["graph"],
    }
    for name, held in expected.items():
        table = read_table(name)
        assert [each for each in attributes if getattr(table, each) is not None] == held
