"""Text as people really save it gives the clean table, or an error that names the place."""

import bz2
import gzip
import io
import sys

import numpy as np
import pandas as pd
import pytest

from entroscale.io import Choices, read_table

pytestmark = pytest.mark.filterwarnings("error")

VALUES = np.random.default_rng(0).normal(0, 900, (30, 3)).round(2)
HEADER = ["x", "y", "z"]


def lines(separator=",", number=str, header=HEADER, values=VALUES):
    rows = [separator.join(map(number, row)) for row in values.tolist()]
    return [separator.join(header), *rows] if header else rows


def text(*arguments, **options):
    return "\n".join(lines(*arguments, **options)) + "\n"


def inserted(position, line):
    clean = lines()
    return "\n".join([*clean[:position], line, *clean[position:]])


def with_comma(value):
    return str(value).replace(".", ",")


def with_names(name=lambda i: f"r{i}", first="", separator=","):
    header, *rows = lines(separator)
    named = [f"{name(i)}{separator}{row}" for i, row in enumerate(rows)]
    return "\n".join([header if first is None else f"{first}{separator}{header}", *named])


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **choices):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, Choices(**choices))

    return read


CLEAN = {
    "commas": text(),
    "tabs": text("\t"),
    "semicolons": text(";"),
    "bars": text("|"),
    "spaces": text(" "),
    "aligned": text(" ", lambda value: f"{value:12}"),
    "aligned to the left, with tabs and CRLF": text("\t ", lambda v: f"{v:<12}").replace(
        "\n", "\r\n"
    ),
    "space after commas": text(", "),
    "quoted": text(number=lambda value: f'"{value}"'),
    "quoted after a space": text(", ", lambda value: f'"{value}"'),
    "decimal commas": text(";", with_comma),
    "decimal commas and tabs": text("\t", with_comma),
    "decimal commas and spaces": text(" ", with_comma),
    "quoted decimal commas": text(number=lambda value: f'"{with_comma(value)}"'),
    "thousands commas": text(number=lambda value: f'"{value:,}"'),
    "thousands points": text(";", lambda v: f"{v:,}".translate(str.maketrans(",.", ".,"))),
    "thousands spaces": text(";", lambda v: with_comma(f"{v:_}").replace("_", "\u00a0")),
    "minus signs": text().replace("-", "−"),
    "exponents": text(number=lambda value: f"{value:+.8E}"),
    "byte-order mark": text().encode("utf-8-sig"),
    "UTF-16": text("\t").encode("utf-16"),
    "CRLF": text().replace("\n", "\r\n"),
    "CR": text().replace("\n", "\r"),
    "title": "Results, final\n\n" + text(),
    "padded title": "Results,,\nExported,2024,\n,,\n" + text(),
    "group names": "place,,height\n" + text(),
    "separator hint": "sep=;\n" + text(";"),
    "comments above": "# made on Jan 2, 2027, 10\n# a, b, c\n" + text(),
    "long preamble": "!series\tsome words\n" * 300 + text("\t"),
    "comment inside": inserted(5, "# second day"),
    "comment as wide as the table": inserted(5, "# second day, new probe, rain"),
    "padded comment": inserted(25, "# second day,,"),
    "numpy's header": "# " + text(),
    "numpy's header with spaces": "# " + text(" "),
    "empty row of the table's width": inserted(5, ",,"),
    "aligned with a comment": text(" ", lambda value: f"{value:12}") + "# that is all\n",
    "empty rows": inserted(5, "\n  \n,,") + "\n\n,,\n",
    "separator ends each row": "x,y,z\n" + text(header=None).replace("\n", ",\n"),
    "separator ends the header": text().replace("z", "z,"),
    "separator ends every line": text().replace("\n", ",\n"),
}


@pytest.mark.parametrize("kind", CLEAN)
def test_gives_the_clean_table(read, kind):
    table = read(CLEAN[kind])
    np.testing.assert_array_equal(table.rows, VALUES)
    assert table.columns == HEADER


def test_gzip_and_standard_input(read, monkeypatch):
    np.testing.assert_array_equal(read(gzip.compress(text().encode()), "a.csv.gz").rows, VALUES)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text("\t").encode())))
    np.testing.assert_array_equal(read_table("-").rows, VALUES)


@pytest.mark.parametrize("untidy", ["", "# the end\n,,\n", "# the, very, end\n"])
def test_long_file_keeps_every_digit_and_row(read, monkeypatch, untidy):
    monkeypatch.setattr("entroscale.io.tables._stacking._CELLS_AT_ONCE", 20_000)
    values = np.random.default_rng(1).normal(size=(25_000, 3))
    np.testing.assert_array_equal(read(text(values=values) + untidy).rows, values)


@pytest.mark.parametrize("above", ["", "My data\n\n", "# comment\n"])
def test_first_row_is_data_without_a_header(read, above):
    table = read(above + text(header=None))
    np.testing.assert_array_equal(table.rows, VALUES)
    assert table.columns == ["1", "2", "3"]
    assert "no header" in table.notes[-1]


@pytest.mark.parametrize("seed", range(30))
def test_ordinary_first_rows_are_not_doubted(read, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(40, 2 + seed % 4)) if seed % 2 else rng.integers(0, 50, (40, 3))
    np.testing.assert_array_equal(read(text(header=None, values=values)).rows, values)


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("n_columns", [1, 3])
def test_pandas_default_header(read, index, n_columns):
    content = pd.DataFrame(VALUES[:, :n_columns]).to_csv(index=index)
    with pytest.warns(UserWarning, match=r"taken as the header.*header=False"):
        np.testing.assert_array_equal(read(content).rows, VALUES[:, :n_columns])


@pytest.mark.parametrize(
    ("header", "values"),
    [
        (["400", "410", "420"], VALUES),
        (["7", "3", "12"], VALUES),
        (["9000.5", "9100.5", "9200.5"], VALUES / 1000),
        (["0", "1", "2"], VALUES.astype(int) % 5),
        (["-1.5", "0.5", "2.5", "4.5"], np.column_stack([VALUES, VALUES[::-1, 0]])),
        (["2019", "2020", "2021"], VALUES.astype(int) * 10),
    ],
)
def test_header_of_numbers_must_be_settled(read, header, values):
    content = text(header=header, values=values)
    with pytest.raises(ValueError, match=r"line 1 .* header=True or header=False"):
        read(content)
    assert read(content, header=True).columns == header
    assert len(read(content, header=False).rows) == len(VALUES) + 1


@pytest.mark.parametrize(
    ("content", "last"),
    [
        (with_names(), "r29"),
        (with_names(str), "29"),
        (with_names(str, "Unnamed: 0"), "29"),
        (with_names(lambda i: f'"{i + 1}"', None, " "), "30"),
        (with_names(first=None, separator="\t"), "r29"),
        (with_names(first="cell"), "r29"),
        (with_names(lambda i: f"Sample {i}", "cell", "\t"), "Sample 29"),
        (with_names(lambda i: f"Sample {i}", "cell"), "Sample 29"),
        (with_names(lambda i: f"#{i}", "cell"), "#29"),
        (with_names(lambda i: f'"a\n""{i}"""', "cell"), 'a\n"29"'),
        (with_names(lambda i: f"{i:03}"), "029"),
    ],
)
def test_row_names_are_never_a_feature(read, content, last):
    table = read(content)
    np.testing.assert_array_equal(table.rows, VALUES)
    assert table.names.values[-1] == last
    assert list(table.set_aside.values()) == ["row names"]


def test_text_column_is_set_aside_or_picked_in_any_case(read):
    content = with_names(lambda i: ["oak", "", "1984", "NA", "elm"][i % 5], "Kind")
    assert read(content).set_aside == {"Kind": "text"}
    assert read(content, label="kind").label.values[:4].tolist() == ["oak", "", "1984", "NA"]
    with pytest.raises(ValueError, match=r"no column 'Kinds'. Did you mean 'Kind'"):
        read(content, label="Kinds")
    with pytest.raises(ValueError, match="'Kind' is text"):
        read(content, columns=["Kind,x"])


def test_transposed_table_swaps_its_names(read):
    table = read(with_names(), transpose=True, drop=["y"])
    np.testing.assert_array_equal(table.rows, VALUES.T[[0, 2]])
    assert (table.names.values.tolist(), table.columns[:2]) == (["x", "z"], ["r0", "r1"])


def test_other_columns_are_kept_on_request(read):
    others = read(with_names(lambda i: f"{i:03}"), columns=["x", "z"], keep_others=True).others
    assert {i: each.values[7] for i, each in others.items()} == {0: "007", 2: str(VALUES[7, 1])}
    others = read(with_names(), columns=["z"], drop=["x"], keep_others=True).others
    assert others[1].name == "y"
    assert len(others) == 2


def test_columns_are_picked_and_dropped(read):
    np.testing.assert_array_equal(read(text(), columns=["z,X"]).rows, VALUES[:, [2, 0]])
    assert read(text(), columns=["x:z"], drop=["y"]).columns == ["x", "z"]
    assert read(text(header=["a,b", "c:d", "e"], separator=";"), drop=["a,b", "c:d"]).columns == [
        "e"
    ]
    assert read(text(header=["x", "x", "y"])).columns == ["x #1", "x #2", "y"]


@pytest.mark.parametrize("cell", ["n/a", "#DIV/0!", "", "NaN", "-inf", "1e999", "about 3", "0x10"])
@pytest.mark.parametrize(("row", "column"), [(0, 0), (3, 1), (29, 2)])
def test_bad_cell_is_named_and_its_column_never_dropped(read, cell, row, column):
    values = VALUES.astype(object)
    values[row, column] = cell
    content = "Title\n\n" + text(values=values)
    with pytest.raises(ValueError, match=f"data.csv: line {row + 4}, column '{HEADER[column]}'"):
        read(content)
    assert read(content, drop=[HEADER[column]]).rows.shape == (30, 2)


@pytest.mark.parametrize("cell", ["NaN", "?", ""])
def test_bad_cell_far_down_is_named_by_its_line(read, cell):
    content = text(values=np.tile(VALUES, (200, 1))) + f"# note\n,,\n1,{cell},3\n"
    with pytest.raises(ValueError, match="line 6004, column 'y'"):
        read(content)


def test_column_that_is_mostly_missing_is_not_dropped(read):
    with pytest.raises(ValueError, match="line 2, column 'w'"):
        read(with_names(lambda i: "7" if i == 20 else "NA", "w"))


REFUSED = {
    "units": (inserted(1, "m,kg,s"), "line 2 holds no numbers"),
    "short row": (inserted(7, "1,2"), "line 8 has 2 field"),
    "short first row": (inserted(1, "1,2"), "line 2 has 2 field"),
    "short first row and no header": ("1,2\n" + text(header=None), "line 1 has 2 field"),
    "long row": (inserted(7, "1,2,3,4"), "line 8 has 4 field"),
    "header again": (inserted(9, "x,y,z"), "line 10, column 'x'"),
    "a name is missing": (text(header=["x", "y"]), "line 1 has 2 name"),
    "bad first cell and no header": ("abc,2,3\n" + text(header=None), "line 1"),
    "mixed decimal marks": (text(";") + "1,5;2;3", "line 32, column 'x'"),
    "stray quote": ('x,y\n1,a\n2,"b\n3,c\n4,d\n', "line 3 has a quote"),
    "one column of decimal commas": ("x\n1,5\n2,25\n3,5\n", "decimal=','"),
    "two stray quotes": ('x,y\n1,a\n2,"\n3,c\n4,"\n5,e\n', "line 3 has a stray quote.* line 5"),
    "cells too narrow for Excel": (inserted(7, "####,####,####"), "line 8, column 'x'"),
    "Excel's error in German": (inserted(7, "#ÜBERLAUF!,,"), "line 8, column 'x'"),
    "units under unnamed row names": (
        with_names().replace("\n", "\nunit,m,kg,s\n", 1),
        "line 2 holds no numbers",
    ),
    "thousands commas without quotes": ("x,y\n" + "1,234,5,678\n7,100,2,500\n" * 3, "line 1 has 2"),
    "thousands points alone": ("x;y\n950;1.234\n12.500;7\n", "line 2: the point .* decimal="),
    "empty": ("", "it is empty"),
    "header alone": ("x,y\n", "no rows"),
    "words alone": ("x,y\na,b\n", "no rows of numbers"),
    "binary": (bytes(range(256)) * 9, "not .* text"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_is_refused_with_the_cause(read, kind):
    content, message = REFUSED[kind]
    with pytest.raises(ValueError, match=message):
        read(content)


def test_comma_that_could_be_either_must_be_settled(read):
    content = "x;y\n1,234;5\n7,500;6\n"
    with pytest.raises(ValueError, match=r"line 2, column 'x'.*decimal="):
        read(content)
    assert read(content, decimal=",").rows[0, 0] == 1.234
    assert read(content, decimal=".").rows[0, 0] == 1234
    assert read("x\n1,5\n2,25\n", decimal=",").rows.tolist() == [[1.5], [2.25]]


def test_other_encoding_must_be_named(read):
    content = with_names(lambda i: f"José {i}").encode("cp1252")
    with pytest.raises(ValueError, match="encoding='cp1252'"):
        read(content)
    assert read(content, encoding="cp1252").names.values[0] == "José 0"


def test_archive_that_unpacks_beyond_reason_is_refused(read):
    with pytest.raises(ValueError, match="unpacks to over"):
        read(bz2.compress(b"0" * 2**20) * 2000, "bomb.csv.bz2")


def test_header_of_numbers_over_row_names_must_be_settled(read):
    with pytest.raises(ValueError, match="header=True or header=False"):
        read(with_names().replace("x,y,z", "4.5,1.5,7.5"))


def test_every_level_of_an_unnamed_index_is_set_aside(read):
    frame = pd.DataFrame(VALUES, pd.MultiIndex.from_product([range(5), range(6)]), HEADER)
    np.testing.assert_array_equal(read(frame.to_csv()).rows, VALUES)


@pytest.mark.parametrize("number", [str, "{:,}".format], ids=["plain", "grouped"])
@pytest.mark.parametrize("position", [1, 9])
def test_skipped_rows_are_counted(read, number, position):
    content = lines(";", number)
    content[position:position] = [";;", "# note", ";;"]
    assert read("\n".join(content)).notes[:2] == [
        "skipped 1 line(s) that start with #",
        "skipped 2 row(s) of empty cells",
    ]


@pytest.mark.parametrize("kinds", [list("abcabcab"), [3, 5, 9, 3, 5, 9, 9, 3]])
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("separator", ",\t ")
def test_true_and_false_are_one_and_zero(read, kinds, index, separator):
    alone = pd.get_dummies(pd.Series(kinds, [f"r{i}" for i in range(8)]))
    for frame in alone, alone.add_prefix("kind_").assign(x=VALUES[:8, 0]):
        if index and separator == " ":
            frame = frame.rename_axis("name")
        table = read(frame.to_csv(index=index, sep=separator))
        np.testing.assert_array_equal(table.rows, frame.to_numpy(float))
        assert table.columns == list(map(str, frame.columns))


def test_booleans_need_no_header_but_may_have_no_gaps(read):
    assert read("TRUE,FALSE\nFALSE,FALSE\ntrue,true\n").rows.tolist() == [[1, 0], [0, 0], [1, 1]]
    with pytest.raises(ValueError, match="line 3, column 'b' is empty"):
        read("a,b\n1.5,True\n2.5,\n3.5,False\n")
    assert read("a,b\n1.5,True\n2.5,Maybe\n3.5,False\n").set_aside == {"b": "text"}
    assert read("a,b\n1.5,True\n2.5,False\n", label="b").label.values.tolist() == ["True", "False"]


def test_cells_of_several_lines_may_cross_the_parsers_blocks(read):
    values = np.tile(VALUES, (400, 1))
    frame = pd.DataFrame(values, [f"{i}" + "\nsome, more" * 20 for i in range(len(values))], HEADER)
    table = read(frame.to_csv())
    np.testing.assert_array_equal(table.rows, values)
    assert table.names.values.tolist() == frame.index.tolist()


@pytest.mark.parametrize(("separator", "last"), [(" ", '  "a  b"   1 2'), (",", '"a  b", "1", 2')])
def test_padding_may_start_far_down(read, separator, last):
    rows = [separator.join([f"r{i}", "0.5", "1.5"]) for i in range(9000)]
    table = read("\n".join([separator.join("nxy"), *rows, last]))
    assert (table.names.values[-1], table.rows[-1].tolist()) == ("a  b", [1, 2])


def test_comma_and_space_between_whole_numbers_is_one_separator(read):
    rows = "".join(f"r{i}, {i * i}, {7 - i * 3}, 4\n" for i in range(4))
    table = read("name, x, y, z\n" + rows)
    assert (table.columns, table.names.values[-1]) == (HEADER, "r3")
