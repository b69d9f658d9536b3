import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from entroscale._extras import needs_extra
from entroscale._validation import as_rows, as_sparse_rows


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


def test_a_missing_extra_gives_its_install_command():
    with pytest.raises(ModuleNotFoundError, match=r'pip install ".\[plot\]"'), needs_extra("plot"):
        __import__("a_library_that_is_not_there")
