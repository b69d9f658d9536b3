"""What in a table is no feature and no point, and the cells that are gaps or carry units."""

import numpy as np
import pandas as pd
import pytest

from entroscale.io import Choices, read_table

pytestmark = pytest.mark.filterwarnings("error")

N = 60
RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.normal(size=(N, 3)).round(3), columns=["a", "b", "c"])
COUNTING, SHUFFLED = np.arange(N), RANDOM.permutation(N)
LARGE = RANDOM.integers(10_000, 10_000_000, N)


@pytest.fixture
def read(tmp_path):
    def read(content, suffix=".csv", **choices):
        path = tmp_path / f"table{suffix}"
        if isinstance(content, str):
            path.write_text(content)
        elif suffix == ".npy":
            np.save(path, content)
        else:
            write = {".csv": "to_csv", ".parquet": "to_parquet", ".xlsx": "to_excel"}[suffix]
            getattr(content, write)(path, index=False)
        return read_table(path, Choices(**choices))

    return read


def with_first(title, values):
    return pd.concat([pd.Series(values, name=title), FRAME], axis=1)


ROLES = [
    ("id", LARGE, "row names"),
    ("customer_id", LARGE // 10**6, "row names"),
    ("PatientID", LARGE, "row names"),
    ("userid", LARGE, "row names"),
    ("Sample Number", LARGE, "row names"),
    ("No.", LARGE, "row names"),
    ("n", COUNTING + 1, "row names"),
    ("whatever", SHUFFLED + 1000, "row names"),
    ("class", COUNTING % 3, "class"),
    ("cell_type", COUNTING % 7, "class"),
    ("y", COUNTING % 2, "class"),
    ("target", FRAME.a * 3, "class"),
    ("Sorte", COUNTING // 20 + 1, "class"),
    ("date", 45_000 + LARGE % 300, "dates"),
    ("OrderDate", 20240101 + COUNTING % 28, "dates"),
    ("created_at", 1_700_000_000 + LARGE, "dates"),
    ("year", 2007 + COUNTING % 3, "dates"),
]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize(("title", "values", "role"), ROLES, ids=[each[0] for each in ROLES])
def test_column_with_a_role_is_no_feature_unless_it_is_picked(read, title, values, role, suffix):
    frame = with_first(title, values)
    table = read(frame, suffix)
    np.testing.assert_array_equal(table.rows, FRAME)
    assert table.set_aside == {title: role}
    assert (table.names is not None) == (role == "row names")
    np.testing.assert_allclose(read(frame, suffix, columns=[f"{title}:c"]).rows, frame)


@pytest.mark.parametrize(
    ("title", "values"),
    [
        ("lipid", LARGE),
        ("ID", FRAME.a + 9),  # An inner diameter.
        ("refractive index", LARGE),
        ("NO", LARGE % 40),  # Nitric oxide.
        ("copy number", LARGE % 5),
        ("children", LARGE % 4),
        ("days since date", LARGE % 400),
        ("time", LARGE % 900),
        ("update", LARGE),
        ("year built", 1900 + LARGE % 100),
        ("age", np.sort(LARGE % 70)),
    ],
)
def test_measurement_with_a_like_name_stays(read, title, values):
    assert read(with_first(title, values)).columns == [title, "a", "b", "c"]


def test_coordinate_is_no_class(read):
    assert read(pd.DataFrame({"x": LARGE % 9, "y": LARGE % 7})).columns == ["x", "y"]


def test_identifier_may_hold_a_word_or_a_gap(read):
    table = read(with_first("id", ["007", "A12", "", *LARGE[3:]]))
    assert table.names.values[:3].tolist() == ["007", "A12", ""]


def test_bare_matrix_has_roles_by_its_numbers(read):
    table = read(np.column_stack([COUNTING, FRAME, COUNTING // 20]), ".npy", keep_others=True)
    np.testing.assert_array_equal(table.rows, FRAME)
    assert table.set_aside == {"1": "row names", "5": "class"}
    assert list(table.others) == [0, 4]
    with pytest.warns(UserWarning, match="'4' is used as a feature. If it is the class"):
        read(np.column_stack([FRAME, COUNTING % 3]), ".npy")


def test_roles_hold_on_both_sides_of_a_transposed_table(read):
    genes = with_first("entrez_id", LARGE).assign(Mean=FRAME.mean(axis=1))
    table = read(genes, transpose=True)
    np.testing.assert_array_equal(table.rows, FRAME.T)
    assert table.columns == list(map(str, LARGE))
    table = read(",p,q,r\nclass,0,1,0\nu,0.5,1.5,2.5\nv,3.5,1.5,0.5\n", transpose=True)
    assert (table.columns, table.set_aside["class"]) == (["u", "v"], "class")


@pytest.mark.parametrize("names", [["Mean"], ["Total"], ["Grand total:"], ["Average", "SD", "Max"]])
@pytest.mark.parametrize("first", [[f"r{i}" for i in range(N)], COUNTING], ids=["text", "numbers"])
def test_statistics_at_the_foot_are_no_points(read, names, first):
    footer = "".join(f"{name},1.5,,3\n" for name in names)
    table = read(with_first("name", first).to_csv(index=False) + footer)
    np.testing.assert_array_equal(table.rows, FRAME)
    assert table.notes == [f"skipped the row(s) {str(names)[1:-1]}, from line {N + 2} on"]


def test_totals_need_no_name(read):
    np.testing.assert_array_equal(read(pd.concat([FRAME, FRAME.sum().to_frame().T])).rows, FRAME)


@pytest.mark.parametrize(
    "first", [["good", "average"] * (N // 2), [*map(hex, range(N - 1)), "Max"]]
)
def test_last_row_with_a_like_word_stays(read, first):
    assert len(read(with_first("word", first)).rows) == N


@pytest.mark.parametrize("dress", ["{} kg", "{}kg", "{}%", "{} %", "${}", "{} €", "{} mg/dL"])
def test_unit_that_all_cells_share_is_taken_off(read, dress):
    table = read(FRAME.assign(a=["NA", *map(dress.format, FRAME.a[1:])]), gaps=True)
    np.testing.assert_array_equal(table.rows[1:], FRAME[1:])
    assert table.notes[0].startswith("read numbers without their units: a (")


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (["ND"] * 59 + ["0.3"], "'ND'"),
        (["low"] * 50 + list(LARGE[:10]), "'low'"),
        (["<0.01"] * N, "'<0.01'"),
        (["12 kg"] * 59 + ["300 g"], "'300 g'"),
        (["(7)"] * N, r"'\(7\)'"),
        (["#DIV/0!", *FRAME.a[1:]], "'#DIV/0!'"),
        (["-", *FRAME.a[1:]], "'-'"),
        (["inf", *FRAME.a[1:]], "'inf'"),
    ],
)
def test_other_word_among_numbers_is_named(read, cells, named):
    with pytest.raises(ValueError, match=rf"line \d+, column 'b' holds {named}"):
        read(FRAME.assign(b=cells), gaps=True)


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "NaN", "#N/A", "?", "null", " na "])
@pytest.mark.parametrize("row", [0, 5, 40])
def test_gap_is_nan_only_if_it_is_allowed(read, gap, row):
    frame, expected = FRAME.astype(object), FRAME.to_numpy(copy=True)
    frame.loc[row, "b"], expected[row, 1] = gap, np.nan
    np.testing.assert_array_equal(read(frame, gaps=True).rows, expected)
    with pytest.raises(ValueError, match=f"line {row + 2}, column 'b'"):
        read(frame)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
@pytest.mark.parametrize("row", [0, 30, N - 1])
def test_named_row_with_no_numbers_is_kept(read, row, suffix):
    frame = with_first("name", [f"r{i}" for i in range(N)])
    frame.loc[row, "a":] = np.nan
    np.testing.assert_array_equal(read(frame, suffix, gaps=True).rows, frame.loc[:, "a":])


def test_row_of_na_is_not_an_empty_row(read):
    frame = FRAME.mask(FRAME.a == FRAME.a[30])
    table = read(frame.to_csv(index=False, na_rep="NA"), gaps=True)
    np.testing.assert_array_equal(table.rows, frame)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_rows_keep_their_numbers_when_an_empty_one_is_skipped(read, suffix):
    frame = FRAME.copy()
    frame.loc[[7, 30]] = np.nan
    table = read(frame, suffix, gaps=True)
    assert table.names.name == "row"
    np.testing.assert_array_equal(table.rows, frame.loc[table.names.values])
    assert len(table.rows) == N - 2


def test_vectors_may_be_missing(read):
    table = read(pd.DataFrame({"v": [[1.0, 2.0], None, [None, 4.0]]}), ".parquet", gaps=True)
    np.testing.assert_array_equal(table.rows, [[1, 2], [np.nan] * 2, [np.nan, 4]])


@pytest.mark.parametrize(
    ("title", "values"),
    [
        ("age", COUNTING + 18),
        ("rank", COUNTING + 1),
        ("Temperature (C)", COUNTING),
        ("dose_mg", COUNTING),
        ("test score", SHUFFLED),
        ("bedrooms", COUNTING // 20 + 1),
        ("n_visits", COUNTING // 20),
        ("ID_mm", LARGE % 90),
        ("sales_to_date", LARGE),
        ("exudate", LARGE),
        ("steps_per_day", 30_000 + LARGE % 9000),
        ("time_ms", 30_000 + LARGE % 9000),
        ("units per sku", LARGE),
        ("has phone", LARGE % 2),
    ],
)
def test_quantity_stays_whatever_its_numbers_look_like(read, title, values):
    assert read(with_first(title, values)).columns == [title, "a", "b", "c"]


@pytest.mark.parametrize(
    ("title", "values", "role"),
    [
        *((title, LARGE, "codes") for title in ("Zip", "postal_code", "Home Phone", "SSN", "sku")),
        ("valid_to_date", 45_000 + LARGE % 300, "dates"),
        ("time_ms", 1_700_000_000_000 + LARGE, "dates"),
    ],
)
def test_code_or_date_is_neither_feature_nor_name(read, title, values, role):
    table = read(with_first(title, values))
    assert (table.set_aside, table.names) == ({title: role}, None)


@pytest.mark.parametrize("share_in_debt", [0.1, 0.9])
@pytest.mark.parametrize(
    ("credit", "debt"),
    [
        ("${}", "-${}"),
        ("${}", "(${})"),
        (" $   {} ", " $   ({})"),
        ("₹{}", "-₹{}"),
        ("R$ {}", "-R$ {}"),
        ("USD {}", "USD -{}"),
        ("{} CHF", "-{} CHF"),
        ("${}K", "-${}K"),
        ("{}mmHg", "-{}mmHg"),
    ],
)
def test_money_keeps_its_sign(read, credit, debt, share_in_debt):
    amounts = np.where(share_in_debt * N > SHUFFLED, -LARGE, LARGE) / 100
    cells = [(credit if each > 0 else debt).format(f"{abs(each):,.2f}") for each in amounts]
    np.testing.assert_array_equal(read(FRAME.assign(b=cells)).rows[:, 1], amounts)


@pytest.mark.parametrize("space", [" ", "\u00a0", "\u202f"])
def test_money_may_have_spaces_between_thousands(read, space):
    cells = [f"{each:,},€".replace(",", space) for each in LARGE]
    np.testing.assert_array_equal(read(FRAME.assign(b=cells)).rows[:, 1], LARGE)


@pytest.mark.parametrize(
    "cells",
    [
        pd.date_range("2024", periods=N).strftime("%d.%m.%Y"),
        [f"1.{i % 3}.0" for i in range(N)],
        ["<30", "30-40", ">40"] * 20,
        ["<=50K", ">50K"] * 30,
        [f"{i}B" for i in range(N)],
    ],
)
def test_text_with_digits_is_no_measurement(read, cells):
    assert read(FRAME.assign(b=cells)).set_aside == {"b": "text"}


@pytest.mark.parametrize(
    ("name", "cells", "is_point"),
    [
        ("Total sales", FRAME.sum() * [1, np.nan, np.nan], False),
        ("", FRAME.sum() * [1, np.nan, 1], False),
        ("Overall", FRAME.mean().round(2), False),
        ("Sum of Sales", FRAME.sum(), False),
        ("centre", FRAME.mean(), True),
        ("Total Wine", FRAME.max(), True),
        ("Total Wine", FRAME.max() * np.nan, True),
        ("Sum of All Fears", FRAME.max(), True),
    ],
)
def test_doubtful_last_row_is_judged_by_its_numbers(read, name, cells, is_point):
    frame = with_first("name", [f"r{i}" for i in range(N)])
    frame.loc[N] = [name, *cells]
    assert len(read(frame, gaps=True).rows) == N + is_point


def test_row_among_gaps_is_no_total_by_chance(read):
    ratings = "a,b,c\n" + "1,NA,NA\n" * 9 + "2,5,4\nNA,5,4\n"
    assert len(read(ratings, gaps=True).rows) == 11


@pytest.mark.parametrize("last", ["Grand Total", "West Total"])
def test_subtotals_are_refused(read, last):
    frame = with_first("region", ["East"] * 20 + ["East Total"] + ["West"] * 38 + [last])
    assert len(read(frame).rows) == N - (last == "Grand Total")
    frame.loc[20, "a":] = FRAME[:20].sum()
    with pytest.raises(ValueError, match="line 22 is a subtotal"):
        read(frame)


def test_numbers_with_units_show_the_decimal_mark(read):
    table = read("Datum;Umsatz;Alter\n01.03.2024;7.672,50 €;31\n02.03.2024;12,00 €;45\n")
    np.testing.assert_array_equal(table.rows, [[7672.5, 31], [12, 45]])
    with pytest.raises(ValueError, match="may be a decimal mark or a thousands separator"):
        read("Umsatz;Alter\n7.672 €;31\n1.200 €;45\n")


@pytest.mark.parametrize("header", ["", "name,price,discount\n"])
def test_first_row_of_numbers_with_units_is_data(read, header):
    table = read(header + "A,$4.50,5%\nB,$7.25,9%\nC,$1.75,2%\n", categories=())
    np.testing.assert_array_equal(table.rows, [[4.5, 5], [7.25, 9], [1.75, 2]])


def test_metadata_is_known_by_its_content(read, tmp_path):
    pd.DataFrame({"site": list("uv") * 30}).to_parquet(tmp_path / "about.parq")
    table = read(FRAME, metadata=tmp_path / "about.parq")
    assert table.label.values.tolist() == list("uv") * 30


@pytest.mark.parametrize(
    ("title", "texts"),
    [
        ("customer_id", [str(1234567890123456789 + 7 * i) for i in range(N)]),
        ("id", [str(i * 10**10) for i in range(N)]),
        ("zip", [f"{501 + 40 * i:05}" for i in range(N)]),
        ("date", [f"{i % 12 + 1:02}012020" for i in range(N)]),
        ("tag", [f"{i:04}" for i in SHUFFLED]),
    ],
)
@pytest.mark.parametrize("gaps", [False, True])
def test_a_column_with_a_role_is_carried_as_it_was_written(read, title, texts, gaps):
    table = read(with_first(title, texts), keep_others=True, gaps=gaps)
    assert table.columns == ["a", "b", "c"]
    assert table.others[0].values.tolist() == texts


def test_names_that_are_stored_as_floats_have_no_exponent(read):
    table = read(with_first("id", COUNTING * 1e10), ".parquet")
    assert table.names.values.tolist() == [str(i * 10**10) for i in range(N)]


@pytest.mark.parametrize("gap", ["", "NA", "nan"])
def test_gaps_in_the_first_rows_of_every_column(read, gap):
    frame = FRAME.mask(COUNTING[:, None] % 4 == np.arange(3))
    table = read(frame.to_csv(index=False, na_rep=gap), gaps=True)
    np.testing.assert_array_equal(table.rows, frame)
