"""Fits and densities with missing cells, weights, a fixed df and few rows."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import entroscale as es
from entroscale import MultivariateT
from entroscale.radial import FitWarning
from tests.awkward import AWKWARD
from tests.radial import oracle

pytestmark = pytest.mark.filterwarnings("error")

ROWS, LOC, SHAPE = oracle.sample_t(600, 4, 4)


def with_gaps(rows, share, seed=1):
    return np.where(np.random.default_rng(seed).random(rows.shape) < share, np.nan, rows)


def observed_logpdf(rows, loc, shape, df):
    """Give each row's log density by SciPy, on the columns that it has."""
    densities = np.zeros(len(rows))
    patterns, numbers = np.unique(~np.isnan(rows), axis=0, return_inverse=True)
    for k, seen in enumerate(patterns):
        if seen.any():
            law = stats.multivariate_t(loc[seen], shape[np.ix_(seen, seen)], df)
            densities[numbers == k] = law.logpdf(rows[numbers == k][:, seen])
    return densities


def assert_same(found, expected, rtol=1e-4):
    assert found.df == pytest.approx(expected.df, rel=rtol)
    assert_allclose(found.loc, expected.loc, atol=rtol)
    assert_allclose(found.shape, expected.shape, atol=rtol)


def error(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("df", [1, 4, 12])
def test_the_fit_with_three_tenths_missing_recovers_the_truth(df):
    rows, loc, shape = oracle.sample_t(10_000, 10, df)
    rows = with_gaps(rows, 0.3)
    model = MultivariateT.fit(rows)
    assert model.report.n_missing == np.isnan(rows).sum()
    assert abs(model.df - df) < 3 * model.report.df_standard_error < 0.15 * df
    assert_allclose(model.loc, loc, atol=0.05)
    assert error(model.shape, shape) < 0.06
    assert_array_equal(MultivariateT.fit(rows, n_jobs=3).shape, model.shape)


@pytest.mark.parametrize("df", [None, 7])
def test_a_general_optimizer_finds_nothing_better_with_gaps_and_weights(df):
    rows, weights = with_gaps(ROWS[:300, :2], 0.3), np.random.default_rng(2).random(300)
    model = MultivariateT.fit(rows, df=df, sample_weight=weights)

    def cost(p):
        shape = np.array([[p[2], p[3]], [p[3], p[4]]])
        return -np.average(observed_logpdf(rows, p[:2], shape, df or p[5]), weights=weights)

    found = np.array([*model.loc, *model.shape[np.triu_indices(2)], model.df])
    assert cost(found) < optimize.minimize(cost, found, tol=1e-7).fun + 1e-9
    assert (model.report.df_standard_error is None) == (model.df == 7)


def test_columns_that_start_late_keep_the_rows_before():
    rows, _, shape = oracle.sample_t(3000, 8, 5)
    rows[:2850, :4] = np.nan
    model = MultivariateT.fit(rows)
    assert model.report.n_iterations < 100
    assert error(model.shape[4:, 4:], shape[4:, 4:]) < 0.08
    assert error(model.shape, shape) < error(MultivariateT.fit(rows[2850:]).shape, shape)


def test_a_column_with_fewer_values_than_there_are_columns_does_not_collapse():
    rows, _, shape = oracle.sample_t(1000, 20, 4)
    rows[12:, 0] = np.nan
    model = MultivariateT.fit(rows)
    assert 1 / np.linalg.inv(model.shape)[0, 0] > 0.1 * shape[0, 0]


def test_holidays_are_found_among_gaps():
    rows = with_gaps(np.vstack([oracle.sample_t(500, 8, 6)[0], np.zeros((12, 8))]), 0.1)
    with pytest.warns(FitWarning, match="left out 12 of 512"):
        assert_same(MultivariateT.fit(rows), MultivariateT.fit(rows[:500]))


@pytest.mark.parametrize("shape", [SHAPE, 2 * np.eye(4)], ids=["general", "isotropic"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_points_with_gaps_are_judged_by_their_other_cells(shape, dtype):
    model, rows = MultivariateT(LOC, shape, 3), with_gaps(ROWS[:200], 0.4).astype(dtype)
    assert_allclose(model.logpdf(rows), observed_logpdf(rows, LOC, shape, 3), atol=1e-10)
    found = zip(rows, model.impute(rows), model.mahalanobis(rows), strict=True)
    for row, filled, radius in found:
        seen = ~np.isnan(row)
        solved = np.linalg.solve(shape[np.ix_(seen, seen)], row[seen] - LOC[seen])
        assert_array_equal(filled[seen], row[seen])
        assert_allclose(filled, LOC + shape[:, seen] @ solved)
        assert radius == pytest.approx((row[seen] - LOC[seen]) @ solved)
    point, part = [0.5, np.nan, 2, np.nan], model.marginal([0, 2])
    assert model.latent_scale(point) == pytest.approx(part.latent_scale([0.5, 2]))
    assert model.scale_posterior(point).mean() == pytest.approx(part.latent_scale([0.5, 2], "mean"))


def test_a_singular_model_fills_what_the_other_cells_determine():
    rows = np.column_stack([ROWS[:, :2], ROWS[:, :2].sum(axis=1), np.full(600, 7.0)])
    model = MultivariateT.fit(rows)
    points = np.array([[1, np.nan, 3, np.nan], [1, np.nan, np.nan, 7], [1, 2, np.nan, 8]])
    assert_allclose(model.impute(points)[0], [1, 2, 3, 7])
    expected = [model.marginal([0, 2]).logpdf([1, 3]), model.marginal([0]).logpdf(1), -np.inf]
    assert_allclose(model.logpdf(points), expected)


def test_impute_gives_a_frame_back_in_its_own_order():
    frame = pd.DataFrame(with_gaps(ROWS, 0.1), range(5, 605), list("abcd"))
    model, shuffled = MultivariateT.fit(frame), frame[list("cadb")]
    expected = pd.DataFrame(model.impute(frame.to_numpy()), frame.index, frame.columns)
    pd.testing.assert_frame_equal(model.impute(shuffled), expected[list("cadb")])
    pd.testing.assert_series_equal(model.impute(shuffled.loc[9]), expected[list("cadb")].loc[9])
    assert shuffled.isna().any(axis=None)


@pytest.mark.parametrize(("n", "share"), [(20, 0), (600, 0), (600, 0.2), (9000, 0)])
def test_whole_weights_count_copies(n, share):
    rows = with_gaps(oracle.sample_t(n, 6, 4)[0], share)
    weights = np.random.default_rng(3).integers(0, 4, n)
    weighted = MultivariateT.fit(rows, sample_weight=weights)
    repeated = MultivariateT.fit(np.repeat(rows, weights, axis=0))
    assert_same(weighted, repeated, 1e-3)
    assert weighted.report.df_standard_error == pytest.approx(
        repeated.report.df_standard_error, rel=1e-3
    )


def test_other_weights_are_relative():
    weights = 0.995 ** np.arange(600)
    small, large = (MultivariateT.fit(ROWS, sample_weight=k * weights) for k in (1e-200, 1000))
    assert_same(small, large, 1e-9)
    assert small.report.df_standard_error == pytest.approx(large.report.df_standard_error)


def test_a_df_of_inf_gives_the_gaussian_fit():
    model = MultivariateT.fit(ROWS, df=np.inf)
    assert_allclose(model.shape, np.cov(ROWS.T, bias=True))


@pytest.mark.parametrize("share", [0, 0.3])
def test_the_standard_error_is_the_spread_of_df(share):
    fits = [
        MultivariateT.fit(with_gaps(oracle.sample_t(1000, 3, 3, seed)[0], share, seed))
        for seed in range(100)
    ]
    stated = np.mean([fit.report.df_standard_error for fit in fits])
    assert np.std([fit.df for fit in fits]) == pytest.approx(stated, rel=0.2)


@pytest.mark.parametrize(("n", "d"), [(25, 20), (20, 60)])
def test_few_rows_show_their_tails_and_predict_new_ones(n, d):
    dfs, sizes = [], []
    for seed in range(20):
        rows, _, shape = oracle.sample_t(n + 200, d, 4, seed)
        model = MultivariateT.fit(rows[:n])
        dfs.append(model.df)
        assert model.rank == d
        sizes.append(np.trace(model.shape) / np.trace(shape))
        if n > d:
            plain = MultivariateT.fit(rows[:n], shrinkage=0)
            assert model.logpdf(rows[n:]).mean() > plain.logpdf(rows[n:]).mean()
    assert np.median(sizes) == pytest.approx(1, abs=0.15)
    assert np.isfinite(dfs).all()
    assert 3 < np.median(dfs) < 5.5


def test_shrinkage_follows_the_correlations_and_spares_many_rows():
    def chosen(correlation):
        shape = correlation ** abs(np.subtract.outer(range(20), range(20)))
        return MultivariateT.fit(MultivariateT(np.zeros(20), shape, 5).rvs(40, 0)).report.shrinkage

    assert chosen(0.95) < 0.2 < chosen(0.5) < 0.8 < chosen(0)
    assert_array_equal(
        MultivariateT.fit(ROWS[:40]).shape, MultivariateT.fit(ROWS[:40], shrinkage=0).shape
    )
    assert np.count_nonzero(MultivariateT.fit(ROWS, shrinkage=1).shape) == 4


def test_a_short_window_does_not_understate_a_portfolios_risk():
    loadings = np.linspace(0.4, 0.8, 20)
    truth = MultivariateT(np.zeros(20), np.outer(loadings, loadings) + np.diag(1 - loadings**2), 5)
    laws = [MultivariateT.fit(truth.rvs(30, seed)).project(np.ones(20)) for seed in range(40)]
    assert 0.007 < truth.project(np.ones(20)).cdf([law.ppf(0.01) for law in laws]).mean() < 0.018


def test_the_report_is_saved(tmp_path):
    model = MultivariateT.fit(with_gaps(ROWS[:30], 0.1))
    es.save(model, tmp_path / "t.npz")
    assert model.report.shrinkage > 0
    assert es.load(tmp_path / "t.npz").report == model.report


@pytest.mark.parametrize("share", [0, 0.1])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_rows_get_a_fit_that_has_not_collapsed(name, share):
    rows = with_gaps(AWKWARD[name]()[0][:1000], share)
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        model = MultivariateT.fit(rows)
    assert np.isfinite(model.logpdf(rows)).all()
    assert (model.shape.diagonal() >= np.nanvar(rows, axis=0) / 100).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"df": 0}, "df must be"),
        ({"df": np.nan}, "df must be"),
        ({"shrinkage": 1.5}, "shrinkage must be"),
        ({"shrinkage": "none"}, "shrinkage must be"),
        ({"sample_weight": [1, 2]}, "one number for each"),
        ({"sample_weight": np.arange(-1, 599)}, "not negative"),
        ({"sample_weight": 0.5 + 1e5 * np.eye(600)[0]}, "row with the most sample_weight"),
        ({"sample_weight": np.zeros(600)}, "not all zero"),
        ({"sample_weight": np.full(600, np.nan)}, "finite"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        MultivariateT.fit(ROWS, **options)


def test_a_tally_of_holidays_is_a_spike_as_their_rows_are_but_a_population_is_not():
    rows = stats.multivariate_t(np.zeros(20), df=8).rvs(250, random_state=1)
    rows[:9] = 0
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    with pytest.warns(FitWarning, match="spike"):
        tallied = MultivariateT.fit(distinct, sample_weight=counts)
    assert_allclose(tallied.df, MultivariateT.fit(rows[9:]).df, rtol=1e-4)
    people = np.random.default_rng(0).lognormal(10, 1.5, len(ROWS)).round()
    assert MultivariateT.fit(ROWS, sample_weight=people).report.n_left_out == 0
