import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from entroscale._core.extras import needs_extra
from entroscale._core.validation import (
    as_rows,
    as_sparse_rows,
    check_sparse,
    column_names,
    in_column_order,
)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.ma.masked_equal([[1, 2], [3, 4]], 4), "masked"),
        (np.ones((2, 2), complex), "Complex"),
        (np.ones((2, 2), "datetime64[s]"), "datetime64"),
        ([[1, 2], [3]], "table of real numbers"),
        ([[1, 2], [None, 4]], "NaN at row 1, column 0"),
        (pd.DataFrame({"a": [1.0, 2], "b": pd.array([1, None], "Int64")}), "row 1, column 1"),
        (pd.DataFrame({"size": [1.0, 2], "kind": ["x", "y"]}), "column 'kind'"),
        (pd.DataFrame({"size": [1.0, 2], "day": pd.date_range("2020", periods=2)}), "column 'day'"),
        (sparse.eye_array(2), "toarray"),
    ],
)
def test_what_is_no_table_of_numbers_is_named(values, message):
    with pytest.raises(ValueError, match=message):
        as_rows(values)


def test_a_frame_of_mixed_numbers_is_taken_whole():
    frame = pd.DataFrame({"a": [True, False], "b": pd.array([1, 2], "Int64"), "c": [0.5, 1.5]})
    assert as_rows(frame).tolist() == [[1, 1, 0.5], [0, 2, 1.5]]


def test_sparse_rows_are_tidied_in_a_copy():
    given = sparse.csr_array(([1, 2, 0, 4], [2, 2, 1, 0], [0, 4]), shape=(1, 3))
    rows = as_sparse_rows(given)
    assert (rows.indices.tolist(), rows.data.tolist()) == ([0, 2], [4.0, 3.0])
    assert given.indices.tolist() == [2, 2, 1, 0]
    with pytest.raises(ValueError, match="inf at row 1, column 2"):
        as_sparse_rows(sparse.csr_array([[0, 0, 0], [1, 0, np.inf]]))


TABLE = np.arange(24.0).reshape(4, 6) % 5
DAMAGE = {
    "last pointer 0": lambda m: m.indptr.put(-1, 0),
    "first pointer 1": lambda m: m.indptr.put(0, 1),
    "falling pointers": lambda m: m.indptr.put(1, 10**9),
    "pointer past the end": lambda m: m.indptr.put(-1, 10**9),
    "few pointers": lambda m: setattr(m, "indptr", m.indptr[:-1]),
    "large index": lambda m: m.indices.put(0, 6),
    "negative index": lambda m: m.indices.put(0, -1),
    "few values": lambda m: setattr(m, "data", m.data[:-1]),
}


@pytest.mark.parametrize("form", ["csr", "csc", "bsr"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_compressed_matrix_is_refused(form, damage):
    matrix = sparse.bsr_array(TABLE, blocksize=(2, 2)).asformat(form)
    DAMAGE[damage](matrix)
    with pytest.raises(ValueError, match="X is a damaged sparse matrix"):
        as_sparse_rows(matrix)


@pytest.mark.parametrize(
    ("form", "damage"),
    [
        ("coo", lambda m: m.row.put(0, 4)),
        ("coo", lambda m: m.col.put(0, -1)),
        ("coo", DAMAGE["few values"]),
        ("dia", DAMAGE["few values"]),
        ("lil", lambda m: m.rows[0].append(5)),
        ("lil", lambda m: m.rows[0].__setitem__(0, 6)),
    ],
)
def test_a_damaged_matrix_of_another_format_is_refused(form, damage):
    matrix = sparse.csr_array(TABLE).asformat(form)
    damage(matrix)
    with pytest.raises(ValueError, match="counts is a damaged sparse matrix"):
        check_sparse(matrix, "counts")


@pytest.mark.parametrize("form", ["csr", "csc", "bsr", "coo", "dia", "lil", "dok"])
@pytest.mark.parametrize("table", [TABLE, TABLE.T, 0 * TABLE])
def test_a_sound_matrix_of_any_format_is_read(form, table):
    rows = as_sparse_rows(sparse.csr_array(table).asformat(form))
    np.testing.assert_array_equal(rows.toarray(), table)


@pytest.mark.parametrize("form", [pd.DataFrame, pa.table])
def test_columns_are_matched_by_name(form):
    frame = form({"b": [2], "c": [3], "a": [1]})
    assert column_names(frame) == ["b", "c", "a"]
    assert as_rows(in_column_order(frame, ["a", "b", "c"])).tolist() == [[1, 2, 3]]
    with pytest.raises(ValueError, match=r"new must .* lacks 'd' and has the unknown 'c'"):
        in_column_order(frame, ["a", "b", "d"], "new")


def test_columns_without_names_go_by_position():
    named = pd.DataFrame({2020: [2], 2019: [1]})
    assert as_rows(in_column_order(named, ["2019", "2020"])).tolist() == [[1, 2]]
    assert in_column_order(named, None) is named
    for unnamed in TABLE, pd.DataFrame(TABLE):
        assert column_names(unnamed) is None
        assert in_column_order(unnamed, ["a", "b"]) is unnamed


def test_repeated_names_must_come_in_the_fitted_order():
    frame = pd.DataFrame([[1, 2, 3]], columns=["a", "a", "b"])
    assert in_column_order(frame, ["a", "a", "b"]) is frame
    with pytest.raises(ValueError, match="a name is repeated"):
        in_column_order(frame, ["a", "b", "a"])


def test_a_missing_extra_gives_its_install_command():
    with pytest.raises(ModuleNotFoundError, match=r'pip install ".\[plot\]"'), needs_extra("plot"):
        __import__("a_library_that_is_not_there")


def test_numbered_columns_out_of_order_are_refused():
    with pytest.raises(ValueError, match="numbered out of order"):
        in_column_order(pd.DataFrame(TABLE)[[1, 0]], None)
