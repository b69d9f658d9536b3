"""A format is known by its content, and one that is not read comes with a line that converts it."""

import gzip
import lzma
import shlex
import sqlite3
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from PIL import Image

from entroscale.io import Choices, read_table

VALUES = np.random.default_rng(0).normal(size=(12, 3)).round(6)
FRAME = pd.DataFrame(VALUES, columns=["x", "y", "z"])
CSV = FRAME.to_csv(index=False).encode()


@pytest.fixture(autouse=True)
def _in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


READ = {
    "a.csv": FRAME.to_csv,
    "a.csv.gz": FRAME.to_csv,
    "a.csv.bz2": FRAME.to_csv,
    "a.parquet": FRAME.to_parquet,
    "a.xlsx": FRAME.to_excel,
    "a.npy": lambda path: np.save(path, VALUES),
    "a.npz": lambda path: np.savez(path, VALUES),
    "a.mtx": lambda path: scipy.io.mmwrite(path, VALUES),
    "a.h5ad": anndata.AnnData(VALUES).write_h5ad,
    "a.png": Image.new("RGB", (4, 3), "red").save,
}


@pytest.mark.parametrize("name", READ)
def test_any_suffix(name):
    READ[name](name)
    expected = read_table(name).rows
    for other in "b", "b.csv", "b.h5", "b.xls", "b.npy", "b.gz", "b.parquet":
        Path(other).write_bytes(Path(name).read_bytes())
        np.testing.assert_array_equal(read_table(other).rows, expected)


@pytest.mark.parametrize("name", ["PAR1", "BMI", "ID3", "BZh", "MM", "FCS3.0", "fLaC", "{a}"])
def test_header_is_no_signature(name):
    FRAME.rename(columns={"x": name}).to_csv("a.csv", index=False)
    assert read_table("a.csv").columns == [name, "y", "z"]


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["run/values"], file["note"] = VALUES, "text"


def write_sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        FRAME.to_sql("my table", connection, index=False)


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.csv", CSV)


def write_packed_npy(path):
    with gzip.open(path, "wb") as stream:
        np.save(stream, VALUES)


ARFF = b"%% 12 rows\n@RELATION r\n%b@DATA\n%b" % (
    b"@ATTRIBUTE x real\n@ATTRIBUTE y real\n@ATTRIBUTE z real\n",
    CSV.partition(b"\n")[2],
)
CONVERTED = {
    "a.arff": ("ARFF", lambda path: path.write_bytes(ARFF)),
    "a.mat": ("MATLAB", lambda path: scipy.io.savemat(path, {"X": VALUES})),
    "a.dta": ("Stata", lambda path: FRAME.to_stata(path, write_index=False)),
    "a.feather": ("Feather", FRAME.to_feather),
    "a.json": ("JSON", FRAME.to_json),
    "b.json": ("JSON", lambda path: FRAME.to_json(path, orient="records", indent=2)),
    "a.jsonl": ("JSON Lines", lambda path: FRAME.to_json(path, orient="records", lines=True)),
    "a.pkl": ("pickle", FRAME.to_pickle),
    "a.h5": ("HDF5", write_hdf5),
    "a.db": ("SQLite", write_sqlite),
    "a.zip": ("zip", write_zip),
    "a.csv.tar.gz": ("tar", FRAME.to_csv),
    "a.csv.xz": ("xz", lambda path: path.write_bytes(lzma.compress(CSV))),
    "a.npy.gz": ("compressed", write_packed_npy),
    "a.zarr": ("Zarr", anndata.AnnData(VALUES).write_zarr),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CONVERTED)
def test_line_converts(tmp_path, monkeypatch, name):
    noun, write = CONVERTED[name]
    write(path := Path(f"Ann's {name}"))
    with pytest.raises(ValueError, match=noun) as refusal:
        read_table(path)
    _, _, code, *arguments = shlex.split(str(refusal.value).splitlines()[-1])
    monkeypatch.setattr(sys, "argv", ["-c", *arguments])
    exec(code, {})
    (made,) = tmp_path.glob(f"{path}.*")
    made = next(made.iterdir()) if made.is_dir() else made
    np.testing.assert_allclose(read_table(made).rows, VALUES, rtol=1e-15)


@pytest.mark.parametrize(
    ("content", "noun"),
    [
        (b"FCS3.1         256", "FCS"),
        (gzip.compress(b"X\n\0\0\0\3\0\4"), "R object"),
        (gzip.compress(b"RDX3\nX\n\0\0\0\3"), "R workspace"),
        (b"12 3\nthe " + VALUES.astype("f4").tobytes(), "word2vec's binary"),
        (b"\1\2\3\4" + VALUES.tobytes() + bytes(4), "neither text"),
    ],
)
def test_binary_file_is_not_taken_for_text(content, noun):
    Path("a.dat").write_bytes(content)
    for choices in Choices(), Choices(encoding="cp1252"):
        with pytest.raises(ValueError, match=noun):
            read_table("a.dat", choices)
