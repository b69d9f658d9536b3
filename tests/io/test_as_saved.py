"""Folders, indexes, workbooks, header lines and photographs give what their owners see."""

from pathlib import Path
from uuid import UUID

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image, ImageOps
from pyarrow import parquet

from entroscale.io import Choices, ParquetTable, read_table, sample_parquet

VALUES = np.random.default_rng(0).normal(size=(12, 3)).round(6)
FRAME = pd.DataFrame(VALUES, columns=["x", "y", "z"])


@pytest.fixture(autouse=True)
def _in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, frame=FRAME):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    frame.to_parquet(path, index=False)


def test_every_parquet_file_of_a_folder():
    names = ["0.parquet", "1.parq", "2.PARQUET", "3.pq", "4_0", "5.parquet.gzip"]
    for i, name in enumerate(names):
        write(f"t/{name}", FRAME[2 * i : 2 * i + 2])
    write("t/0.parquet.bak")
    Path("t/README").write_text("About this table")
    np.testing.assert_array_equal(read_table("t").rows, VALUES)
    np.testing.assert_array_equal(ParquetTable.open(Path("t")).rows(list("xyz"), 0, 12), VALUES)


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
@pytest.mark.parametrize("folder", ["lake", "lake/t", "lake/t/data"])
def test_table_with_a_log_is_refused(log, name, folder):
    write("lake/t/data/0.parquet")
    Path("lake/t", log).parent.mkdir()
    Path("lake/t", log).touch()
    for read in read_table, ParquetTable.open:
        with pytest.raises(ValueError, match=rf"(?s){name}.*converts it.*lake/t"):
            read(Path(folder))


def test_partitions_are_columns():
    sites, doses = np.repeat(["a b/c", "d=e"], 6), np.tile(np.repeat([0.5, 2.0], 3), 2)
    FRAME.assign(site=sites, dose=doses).to_parquet("t", partition_cols=["site", "dose"])
    choices, expected = Choices(label="site"), np.column_stack([VALUES, doses])
    table = read_table("t", choices)
    np.testing.assert_array_equal(table.rows, expected)
    assert table.label.values.tolist() == sites.tolist()
    ranges = ParquetTable.open(Path("t"))
    columns = sample_parquet(ranges, choices).columns
    np.testing.assert_array_equal(ranges.rows(columns, 2, 11), expected[2:11])
    assert ranges.cells(["site"], 5, 7)["site"].to_pylist() == ["a b/c", "d=e"]


@pytest.mark.parametrize(
    "index",
    [
        pd.period_range("2020-01", periods=12, freq="M"),
        pd.period_range("2020", periods=12, freq="Q-MAR"),
        pd.interval_range(0, 12, closed="left"),
        pd.interval_range(0.0, 3.0, 12),
        pd.interval_range(pd.Timestamp("2020"), periods=12),
    ],
)
def test_index_gives_the_names(index):
    FRAME.set_axis(index).to_parquet("a.parquet")
    table = read_table("a.parquet")
    np.testing.assert_array_equal(table.rows, VALUES)
    assert table.names.values.tolist() == list(map(str, index))


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16)])
def test_uuids_give_the_names(kind):
    names = [UUID(int=2**127 + i) for i in range(12)]
    cells = pa.Table.from_pandas(FRAME.set_axis(list(map(str, names))))
    index = pa.array([name.bytes for name in names], kind)
    parquet.write_table(cells.set_column(3, "__index_level_0__", index), "a.parquet")
    assert read_table("a.parquet").names.values.tolist() == list(map(str, names))


@pytest.mark.parametrize("decimal", [None, ","])
def test_stored_numbers_ignore_the_decimal_mark(decimal):
    frame = pd.DataFrame({"x": [1.234, -2.5e-7, 3.125], "y": ["0,5", "1,25", "7,75"]})
    frame.assign(dose=[0.5, 1.5, 0.5]).to_excel("a.xlsx", index=False)
    table = read_table("a.xlsx", Choices(decimal=decimal, label="dose"))
    assert table.rows.tolist() == [[1.234, 0.5], [-2.5e-7, 1.25], [3.125, 7.75]]
    assert table.label.values.tolist() == ["0.5", "1.5", "0.5"]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_hidden_sheet_is_read_only_by_name(state):
    with pd.ExcelWriter("a.xlsx") as writer:
        (FRAME + 1).to_excel(writer, sheet_name="Old")
        FRAME.to_excel(writer, sheet_name="New")
    workbook = openpyxl.load_workbook("a.xlsx")
    workbook["Old"].sheet_state, workbook.active = state, 1
    workbook.save("a.xlsx")
    np.testing.assert_array_equal(read_table("a.xlsx").rows, VALUES)
    np.testing.assert_allclose(read_table("a.xlsx", Choices(part="Old")).rows, VALUES + 1)


@pytest.mark.parametrize("mark", ["%", "!", "//", ";", "@", "*", "--", "'"])
@pytest.mark.parametrize("separator", [",", " ", "\t"])
@pytest.mark.parametrize("header", [False, True])
def test_marked_lines_above_the_table(mark, separator, header):
    above = [f"{mark} gain {i} 0.5 1 2, 3" for i in range(40)] + [
        f'{mark} 5" disk',
        f"{mark} 1 2 3",
    ]
    body = FRAME.to_csv(sep=separator, header=header, index=False)
    Path("a.txt").write_text("\n".join([*above, body]))
    table = read_table("a.txt")
    np.testing.assert_array_equal(table.rows, VALUES)
    assert table.columns == list("xyz" if header else "123")


def test_series_matrix_from_geo():
    body = FRAME.rename(index="probe{}".format).to_csv(sep="\t", index_label="ID_REF")
    above = '!Series_title\t"A"\n!Sample_channel_count\t1\t1\t1\n!series_matrix_table_begin\n'
    Path("a.txt").write_text(f"{above}{body}!series_matrix_table_end\n")
    np.testing.assert_array_equal(read_table("a.txt").rows, VALUES)


def test_marks_that_belong_to_the_table():
    Path("a.txt").write_text(
        "% Model: 3\n% x y z\n" + FRAME.to_csv(sep=" ", header=False, index=False)
    )
    assert read_table("a.txt").columns == ["x", "y", "z"]
    FRAME.add_prefix("% ").to_csv("a.csv", index=False)
    assert read_table("a.csv").columns == ["% x", "% y", "% z"]
    FRAME.set_axis(["@a", "@b", *"cdefghijkl"]).to_csv("a.csv", header=False)
    np.testing.assert_array_equal(read_table("a.csv").rows, VALUES)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_photograph_is_read_as_it_is_shown(name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    pixels = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
    Image.fromarray(pixels).save(name, exif=exif)
    with Image.open(name) as picture:
        ImageOps.exif_transpose(picture).save("shown.png")
    np.testing.assert_array_equal(read_table(name).rows, read_table("shown.png").rows)
