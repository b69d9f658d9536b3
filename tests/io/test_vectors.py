"""Embeddings as they are saved: word vectors, cells of CSV, and Arrow's kinds of list."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from entroscale.io import ParquetTable, read_table

WORDS = ["the", ",", '"', "#", "1990", "nan", '"a', "%", "#b", 'c"', "naïve", '""', "total"]
VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 12)).round(5)


@pytest.fixture(autouse=True)
def _in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_words(words, vectors, first="", end="\n"):
    rows = (" ".join([word, *map(str, row)]) for word, row in zip(words, vectors, strict=True))
    Path("a.txt").write_bytes((first + end.join(rows) + end).encode())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("end", ["\n", " \n", "\r\n"])
@pytest.mark.parametrize("first", ["", "13 12\n"])
@pytest.mark.parametrize("odd_word", ["plain", ". . ."])
def test_word_vectors(first, end, odd_word):
    words, vectors = WORDS * 2 + [odd_word, "mean"], np.resize(VECTORS, (28, 12))
    words[13:26] = [f"{word}_" for word in WORDS]
    write_words(words, vectors, first.replace("13", "28"), end)
    table = read_table("a.txt")
    np.testing.assert_array_equal(table.rows, vectors)
    assert table.names.values.tolist() == words


def test_word_vectors_that_are_cut_short():
    write_words(WORDS, VECTORS, "20 12\n")
    with pytest.warns(UserWarning, match="announces 20 words, but 13 follow"):
        assert len(read_table("a.txt").rows) == 13
    Path("a.txt").write_bytes(Path("a.txt").read_bytes()[:-30])
    with pytest.raises(ValueError, match="line 14 is not a word and 12 numbers"):
        read_table("a.txt")


@pytest.mark.parametrize("header", ["", "word x y\n"])
@pytest.mark.parametrize(("opens", "closes"), [(1, 4), (0, 29), (9000, 9003), (5, None)])
def test_stray_quotes_among_spaces(header, opens, closes):
    words = [f"w{i}" for i in range(9010)]
    words[opens] = f'"{words[opens]}'
    if closes:
        words[closes] += '"'
    vectors = np.resize(VECTORS, (len(words), 2))
    write_words([*words[:-1], '"two words"'], vectors, header)
    table = read_table("a.txt")
    np.testing.assert_array_equal(table.rows, vectors)
    assert table.names.values.tolist() == [*words[:-1], "two words"]


@pytest.mark.parametrize("separator", [",", "\t", ";"])
@pytest.mark.parametrize("form", [np.ndarray.tolist, list, np.asarray])
@pytest.mark.parametrize("dim", [2, 12])
@pytest.mark.parametrize("is_alone", [False, True])
def test_vectors_in_cells(separator, form, dim, is_alone):
    frame = pd.DataFrame({"text": [f"it is {i}" for i in range(13)], "w": VECTORS[:, -1]})
    frame["v"] = [form(row) for row in VECTORS[:, :dim]]
    frame[["v"] if is_alone else list(frame)].to_csv("a.csv", sep=separator, index=False)
    table = read_table("a.csv")
    np.testing.assert_array_equal(table.rows, VECTORS[:, range(0 if is_alone else -1, dim)])
    assert table.columns[-1] == f"v[{dim - 1}]"


def test_long_vectors_in_cells():
    vectors = np.random.default_rng(0).normal(size=(40, 1536))
    pd.DataFrame({"v": vectors.tolist()}).to_csv("a.csv")
    np.testing.assert_array_equal(read_table("a.csv").rows, vectors)
    pd.DataFrame({"v": list(vectors)}).to_csv("a.csv")
    with pytest.raises(ValueError, match=r"line 2, column 'v' has \.\.\. in place"):
        read_table("a.csv")


@pytest.mark.parametrize(("cell", "fault"), [("[1, x]", "not a vector"), ("[1]", "has 1 numbers")])
def test_bad_vector_is_named(cell, fault):
    pd.DataFrame({"v": [*VECTORS[:, :2].tolist(), cell]}).to_csv("a.csv")
    with pytest.raises(ValueError, match=f"line 15, column 'v' .*{fault}"):
        read_table("a.csv")


def test_lists_of_many_lengths_are_text():
    tokens = [list(range(1 + i % 5)) for i in range(13)]
    pd.DataFrame({"w": VECTORS[:, 0], "tokens": tokens}).to_csv("a.csv")
    assert read_table("a.csv").columns == ["w"]


@pytest.mark.parametrize("kind", [None, pa.list_view, pa.large_list_view])
def test_tensors_and_list_views(kind):
    if kind:
        cells = pa.array(VECTORS.tolist(), kind(pa.float64()))
    else:
        storage = pa.FixedSizeListArray.from_arrays(VECTORS.ravel(), 12)
        cells = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.float64(), [3, 4]), storage)
    try:
        parquet.write_table(pa.table({"v": cells}), "a.parquet")
    except pa.ArrowNotImplementedError:
        pytest.skip("this Arrow cannot write list views")
    np.testing.assert_array_equal(read_table("a.parquet").rows, VECTORS)
    np.testing.assert_array_equal(
        ParquetTable.open(Path("a.parquet")).rows(["v"], 2, 9), VECTORS[2:9]
    )
