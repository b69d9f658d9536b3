"""Names, sums of columns and cumulative probabilities."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from entroscale import MultivariateT
from examples import value_at_risk
from tests.radial import oracle

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ["AAPL", "KO", "XOM"]
ROWS, LOC, SHAPE = oracle.sample_t(200_000, 3, 4)
MODEL = MultivariateT(LOC, SHAPE, 4).with_names(NAMES)


def test_columns_are_chosen_by_name():
    assert_allclose(MODEL.marginal(["XOM", "AAPL"]).loc, LOC[[2, 0]])
    assert MODEL.marginal("KO").feature_names == ["KO"]
    assert_allclose(MODEL.conditional(["KO"], [1.0]).loc, MODEL.conditional([1], [1.0]).loc)
    assert MODEL.conditional_variance(ROWS[0], "KO") == MODEL.conditional_variance(ROWS[0], 1)
    with pytest.raises(ValueError, match="no columns named 'IBM'"):
        MODEL.marginal(["IBM"])
    with pytest.raises(ValueError, match="have no names"):
        MODEL.with_names(None).marginal(["KO"])


def test_a_portfolio_has_the_samples_value_at_risk_and_shortfall():
    weights = [0.7, 0, -0.3]
    law, sums = MODEL.project(weights), ROWS @ weights
    assert np.mean(sums < law.ppf(0.01)) == pytest.approx(0.01, rel=0.06)
    shortfall = law.expect(ub=law.ppf(0.01), conditional=True)
    assert shortfall == pytest.approx(sums[sums < law.ppf(0.01)].mean(), rel=0.03)
    named = {"XOM": -0.3, "AAPL": 0.7}
    for same in named, pd.Series(named), pd.Series(weights):
        assert MODEL.project(same).ppf(0.01) == law.ppf(0.01)


@pytest.mark.parametrize(
    ("weights", "cause"), [([1, 2], "3 finite"), ([0, 0, 0], "constant"), ({"IBM": 1}, "'IBM'")]
)
def test_bad_weights(weights, cause):
    with pytest.raises(ValueError, match=cause):
        MODEL.project(weights)


@pytest.mark.parametrize("df", [0.5, 4, 1e9, np.inf])
def test_the_cdf_is_the_share_of_a_sample(df):
    rows = oracle.sample_t(200_000, 3, min(df, 1e9))[0]
    model = MultivariateT(LOC, SHAPE, df)
    points = LOC + np.array([[0.5, -0.3, 1], [1, np.inf, 0], [np.nan, -1, np.nan], [0, -np.inf, 0]])
    shares = [np.mean(~(rows > point).any(axis=1)) for point in points]
    assert_allclose(model.cdf(points), shares, atol=0.003)
    assert model.cdf(points[1]) == model.cdf(points)[1]
    scales = np.sqrt(SHAPE.diagonal())
    angles = np.arcsin(
        SHAPE / scales / scales[:, None], where=~np.eye(3, dtype=bool), out=0 * SHAPE
    )
    assert model.cdf(LOC) == pytest.approx(1 / 8 + angles.sum() / (8 * np.pi), abs=1e-4)


def test_the_cdf_of_one_column_or_of_a_singular_model():
    assert_allclose(MultivariateT(1, 4, 3).cdf([0, 5]), stats.t(3, 1, 2).cdf([0, 5]))
    model = MultivariateT([0, 0, 7], [[1, 1, 0], [1, 1, 0], [0, 0, 0]], 3)
    assert_allclose(model.cdf([[1, 2, 7], [1, 2, 6]]), [stats.t(3).cdf(1), 0], atol=1e-4)


def test_a_gaussians_hidden_scale_says_that_it_is_constant():
    law = MultivariateT(np.zeros(2), 3.0, np.inf).mixing_distribution()
    assert (law.mean(), law.std(), law.ppf(0.3), *law.cdf([2.9, 3])) == (3, 0, 3, 0, 1)
    with pytest.raises(ValueError, match="hidden scale is constant"):
        law.pdf(3)
    for unit in 0.25, 3.0:
        assert_allclose(MultivariateT(0, unit, np.inf).mixing_distribution().rvs(3), unit)


def test_the_example_tests_its_value_at_risk_out_of_sample(tmp_path, monkeypatch, capsys):
    days = pd.date_range("2000-01-01", periods=3000)
    prices = pd.DataFrame(np.cumprod(1 + (ROWS[:3000] - LOC) / 100, axis=0), days, NAMES)
    prices.to_csv(tmp_path / "prices.csv")
    monkeypatch.setattr(value_at_risk, "DAYS_BETWEEN_FITS", 250)
    monkeypatch.setattr("sys.argv", ["", str(tmp_path / "prices.csv"), "--output", str(tmp_path)])
    value_at_risk.main()
    value_at_risk.plt.close("all")
    assert value_at_risk.plt.imread(tmp_path / "value-at-risk.png").std() > 0.05
    line = next(line for line in capsys.readouterr().out.splitlines() if "| t, 500 days |" in line)
    assert 0.5 < float(line.split("|")[2].strip(" %")) < 1.5
