from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import entroscale as es

DAYS = pd.date_range("2021-01-01", periods=400, name="Date")
RETURNS = es.MultivariateT(np.zeros(3), 1e-4 * (np.eye(3) + 1), 4).rvs(400, 0)
PRICES = pd.DataFrame(100 * np.cumprod(1 + RETURNS, axis=0), DAYS, ["A", "B", "C"])
PRICES.iloc[:150, 2] = np.nan
EXPECTED = (PRICES / PRICES.shift() - 1)[1:]


FORMS = ["%Y-%m-%d", "%m/%d/%Y", "%Y%m%d", "%m/%d/%y", "%d-%m-%Y", "%d %b %Y", "%d.%m.%Y %H:%M"]


@pytest.mark.parametrize(("order", "form"), [(1, FORMS[0]), *((-1, form) for form in FORMS)])
def test_prices_with_gaps_give_the_fit_of_their_returns_by_date(shell, order, form):
    PRICES[::order].to_csv("prices.csv", date_format=form)
    summary = shell.summary("fit prices.csv --returns --scales scales.csv -o model.npz")
    model = es.MultivariateT.fit(EXPECTED)
    assert (summary["df"], summary["missing_cells"]) == (model.df, 150)
    assert summary["df_standard_error"] == model.report.df_standard_error
    assert summary["centre"]["B"] == model.loc[1]
    assert_array_equal(es.load("model.npz").model_.marginal(["C"]).shape, model.shape[2, 2])
    scales = pd.read_csv("scales.csv", dtype={"Date": str}).set_index("Date")["scale"]
    assert list(scales.index) == list(DAYS[1:].strftime(form))
    assert_allclose(scales, model.latent_scale(EXPECTED))
    assert next(iter(summary["largest_hidden_scales"])) == scales.idxmax()


def test_dates_count_in_any_column_and_as_a_spreadsheets_numbers(shell):
    PRICES.reset_index()[::-1][["A", "B", "C", "Date"]].to_csv("last.csv", index=False)
    PRICES.reset_index()[::-1].to_csv("numbered.csv")
    PRICES.set_axis(pd.RangeIndex(44197, 44597, name="Date"))[::-1].to_csv("serial.csv")
    for name in "last", "numbered", "serial":
        assert shell.summary(f"fit {name}.csv --returns")["df"] == es.MultivariateT.fit(EXPECTED).df


def test_prices_stacked_by_asset_are_not_taken_for_one_history(shell):
    PRICES[["A", "B"]].melt(ignore_index=False).to_csv("stacked.csv")
    assert "'Date' turns back at '2021-01-01'" in shell.error("fit stacked.csv --returns")
    PRICES[["A", "B"]].stack().rename("price").to_csv("mixed.csv")
    with pytest.warns(UserWarning, match="'Date' repeats '2021-01-01'"):
        es.io.as_returns(es.io.read_table(Path("mixed.csv"), es.io.Choices(keep_others=True)))


def test_a_day_with_no_prices_loses_no_return(shell):
    PRICES.drop(DAYS[200]).to_csv("without.csv")
    PRICES.drop(DAYS[200]).reindex(DAYS).to_csv("empty.csv")
    without, empty = (shell.summary(f"fit {name}.csv --returns") for name in ("without", "empty"))
    assert empty["df"] == without["df"]


def test_a_mixture_has_the_estimators_bits(shell, blobs):
    summary = shell.summary("fit blobs.csv --components 3 --label kind --scales s.csv -o m.npz")
    mixture, written = es.StudentMixture(3).fit(blobs), pd.read_csv("s.csv")
    assert summary["bic"] == mixture.bic(blobs)
    assert_array_equal(es.load("m.npz").shapes_, mixture.shapes_)
    assert_array_equal(written["component"], mixture.predict(blobs))
    assert_allclose(written["scale"], mixture.latent_scale(blobs))
    assert written.groupby("kind")["component"].nunique().tolist() == [1, 1, 1]
    assert "holds a mixture" in shell.error("normalize blobs.csv --model m.npz -o n.csv")


def test_more_columns_than_rows_and_a_fixed_df(shell):
    np.save("wide.npy", rows := np.random.default_rng(0).standard_t(4, (12, 30)))
    summary = shell.summary("fit wide.npy --df 5 --shrinkage 0.2 -o model.npz")
    assert (summary["df"], summary["shrinkage"]) == (5, 0.2)
    expected = es.MultivariateT.fit(rows, df=5, shrinkage=0.2)
    assert_array_equal(es.load("model.npz").model_.shape, expected.shape)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--returns", "--returns needs prices above 0, but column 'A' has -"),
        ("--components 500", "--components is 500"),
        ("--components 2 --method rg", "a mixture takes neither"),
        ("--df -1", "--df must be"),
        ("--shrinkage 2", "--shrinkage must be"),
        ("--scales scales.doc", "cannot tell how to write"),
    ],
)
def test_refusals(shell, options, cause):
    EXPECTED[["A"]].to_csv("returns.csv")
    assert cause in shell.error(f"fit returns.csv {options} -o model.npz")
    assert not Path("model.npz").exists()
