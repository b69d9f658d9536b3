"""10x data gives the cells that scanpy's readers give."""

import gzip
import io

import anndata
import h5py
import numpy as np
import pytest
import scanpy
import scipy.io
from scipy import sparse

from entroscale.io import Choices, read_table

pytestmark = pytest.mark.filterwarnings("ignore:Variable names", "ignore:Suffix used")

COUNTS = sparse.csr_array(np.random.default_rng(0).poisson(0.8, (9, 7)).astype(np.int32))
BARCODES = [f"AAAC{i}-1" for i in range(9)]
SYMBOLS = ["CD3E", "TBCE", "TBCE", "TBCE-1", "MS4A1", "CD3", "CD19"]
KINDS = ["Gene Expression"] * 5 + ["Antibody Capture"] * 2
IDS = [f"ENSG{i}" for i in range(7)]


def write_folder(folder, is_old=False, prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    matrix = io.BytesIO()
    scipy.io.mmwrite(matrix, COUNTS.T, 'metadata_json: {"software_version": "cellranger-7.1.0"}')
    rows = zip(IDS, SYMBOLS, *([] if is_old else [KINDS]), strict=True)
    files = {
        "matrix.mtx": matrix.getvalue(),
        "barcodes.tsv": "\n".join(BARCODES).encode(),
        "genes.tsv" if is_old else "features.tsv": "\n".join(map("\t".join, rows)).encode(),
    }
    for name, content in files.items():
        path = folder / f"{prefix}{name}{'' if is_old else '.gz'}"
        path.write_bytes(content if is_old else gzip.compress(content))
    return next(folder.glob(f"{prefix}matrix.mtx*"))


def write_h5(path, groups):
    with h5py.File(path, "w") as file:
        for name in groups:
            texts = {"barcodes": BARCODES, "genes": IDS, "gene_names": SYMBOLS}
            if name == "matrix":
                features = {"id": IDS, "name": SYMBOLS, "feature_type": KINDS}
                texts = {"barcodes": BARCODES} | {f"features/{k}": v for k, v in features.items()}
            for key, values in texts.items():
                file[f"{name}/{key}"] = np.array(values, "S")
            file[f"{name}/shape"] = COUNTS.shape[::-1]
            packing = {"chunks": (4,), "compression": "gzip", "shuffle": name != "mm10"}
            for key, kind in ("data", "i4"), ("indices", "i8"), ("indptr", "i8"):
                file.create_dataset(f"{name}/{key}", None, kind, getattr(COUNTS, key), **packing)


def assert_same(table, data):
    data.var_names_make_unique()
    np.testing.assert_array_equal(table.rows.toarray(), data.X.toarray(), strict=True)
    assert table.names.values.tolist() == data.obs_names.tolist() == BARCODES
    assert table.columns == data.var_names.tolist()
    assert table.holds_counts


@pytest.mark.parametrize("prefix", ["", "GSM1_"])
@pytest.mark.parametrize("is_old", [False, True])
def test_folder_and_its_matrix(tmp_path, is_old, prefix):
    matrix = write_folder(tmp_path / "hg19", is_old, prefix)
    expected = scanpy.read_10x_mtx(matrix.parent, prefix=prefix)
    for path in tmp_path, matrix.parent, matrix:
        assert_same(read_table(path), expected)
    assert_same(read_table(matrix, Choices(transpose=True)), expected)


@pytest.mark.parametrize("group", ["matrix", "GRCh38"])
def test_h5(tmp_path, group):
    write_h5(tmp_path / "a.h5", [group])
    assert_same(read_table(tmp_path / "a.h5"), scanpy.read_10x_h5(tmp_path / "a.h5"))


def test_antibodies_are_left_out_unless_picked(tmp_path):
    write_folder(tmp_path)
    assert read_table(tmp_path).notes == ["left out 2 feature(s) of Antibody Capture"]
    picked = read_table(tmp_path, Choices(columns=["CD3:CD19"]))
    np.testing.assert_array_equal(picked.rows.toarray(), COUNTS[:, 5:].toarray())


def test_several_matrices_need_a_choice(tmp_path):
    write_folder(tmp_path / "raw")
    write_folder(tmp_path / "filtered")
    with pytest.raises(ValueError, match="several matrices"):
        read_table(tmp_path)
    write_h5(tmp_path / "a.h5", ["hg19", "mm10"])
    with pytest.raises(ValueError, match="genomes hg19, mm10"):
        read_table(tmp_path / "a.h5")
    assert read_table(tmp_path / "a.h5", Choices(part="mm10")).rows.shape == (9, 7)


def test_lists_that_are_wrong_or_missing(tmp_path):
    matrix = write_folder(tmp_path, is_old=True)
    (tmp_path / "barcodes.tsv").write_text("A\nB\n")
    with pytest.raises(ValueError, match=r"barcodes\.tsv has 2"):
        read_table(tmp_path)
    (tmp_path / "barcodes.tsv").unlink()
    with pytest.raises(ValueError, match="its rows are genes"):
        read_table(matrix)
    assert read_table(matrix, Choices(transpose=True)).rows.shape == (9, 7)


def test_only_raw_counts_in_an_anndata_are_counts(tmp_path):
    raw = COUNTS.astype(np.float32)
    layers = {"raw": raw, "dense": raw.toarray(), "signed": -raw}
    data = anndata.AnnData(raw.log1p(), layers=layers, obsm={"grid": raw.toarray()})
    data.write_h5ad(path := tmp_path / "a.h5ad")
    parts = ["X", *layers, "grid"]
    assert [p for p in parts if read_table(path, Choices(part=p)).holds_counts] == ["raw", "dense"]
