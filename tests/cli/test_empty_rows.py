"""Empty rows at either end of a table shift no result and no label."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from entroscale.io import Choices, read_table

KINDS = np.array(["oak", "elm", "ash"] * 50)


def holed(rows, empty):
    frame = pd.DataFrame(rows, columns=list("abcd"))
    frame.loc[empty] = np.nan
    return frame


def labels_from(metadata):
    return read_table("holed.csv", Choices(metadata=metadata)).label.values


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("empty", [[149], [0], [0, 70, 147, 148, 149]])
def test_results_and_labels_keep_the_frames_rows(shell, blobs, empty, header):
    holed(blobs, empty).to_csv("holed.csv", index=False, header=header)
    pd.DataFrame({"kind": KINDS}).to_csv("kinds.csv", index=False, header=header)
    np.testing.assert_array_equal(labels_from("kinds.csv"), np.delete(KINDS, empty))
    shell.summary("graph holed.csv --metadata kinds.csv -o g.npz")
    assert sparse.load_npz("g.npz").shape == (150, 150)
    for source in "holed.csv", "g.npz":
        shell.summary(f"cluster {source} -n 3 -o out.npy")
        found = np.load("out.npy")
        assert (len(found), np.flatnonzero(np.isnan(found)).tolist()) == (150, empty)
        assert adjusted_rand_score(np.delete(KINDS, empty), np.delete(found, empty)) == 1


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("n_padded", [1, 2, 9])
def test_a_padded_sheet_takes_metadata_of_its_filled_rows(blobs, n_padded, header):
    frame = holed(blobs, []).reindex(range(150 + n_padded))
    frame.to_csv("holed.csv", index=False)
    pd.DataFrame({"kind": KINDS}).to_csv("kinds.csv", index=False, header=header)
    np.testing.assert_array_equal(labels_from("kinds.csv"), KINDS)
    assert read_table("holed.csv").names is None


@pytest.mark.parametrize(
    "column", [pd.Series(np.arange(149) % 3), pd.Series(range(149), name="who").map("p{}".format)]
)
def test_a_header_in_doubt_is_not_taken_for_a_row(shell, blobs, column):
    holed(blobs, [149]).to_csv("holed.csv", index=False)
    column.to_csv("more.csv", index=False)
    line = "cluster holed.csv --metadata more.csv -n 3 -o out.csv"
    assert "may or may not start with a header" in " ".join(shell.error(line).split())
    title = str(column.name or 0)
    table = read_table("holed.csv", Choices(metadata="more.csv", label=title))
    np.testing.assert_array_equal(table.label.values, column.astype(str))


@pytest.mark.parametrize("empty", [[0], [0, 70, 149]])
def test_a_workbook_keeps_the_frames_rows(blobs, empty):
    holed(blobs, empty).to_excel("holed.xlsx", index=False)
    places, n_rows = read_table("holed.xlsx").places()
    np.testing.assert_array_equal(places, np.delete(np.arange(150), empty))
    assert n_rows == len(pd.read_excel("holed.xlsx"))
