import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from sklearn.datasets import load_digits
from studenttmixture import EMStudentMixture

from entroscale import MultivariateT
from entroscale.radial import FitWarning
from tests.radial import oracle

pytestmark = pytest.mark.filterwarnings("error")

ROWS, LOC, SHAPE = oracle.sample_t(4000, 6, 4)
CLEAN = MultivariateT.fit(ROWS)


@pytest.mark.parametrize("d", [1, 2, 10, 200])
@pytest.mark.parametrize("df", [0.5, 3, 30])
def test_the_fit_beats_the_truth_and_its_peer(d, df):
    rows, loc, shape = oracle.sample_t(3000 if d == 200 else 10_000, d, df)
    model = MultivariateT.fit(rows)
    assert 1 / model.df == pytest.approx(1 / df, rel=0.08, abs=0.03 / d)
    likelihood = model.logpdf(rows).mean()
    assert likelihood >= stats.multivariate_t(loc, shape, df).logpdf(rows).mean()
    if df >= 1:  # The peer holds df at 1 or more.
        peer = EMStudentMixture(1, fixed_df=False, df=df, tol=1e-4)
        with warnings.catch_warnings(action="ignore"):
            peer.fit(rows)
        assert likelihood >= peer.score(rows)


@pytest.mark.parametrize("n", [300, 9000])
def test_a_general_optimizer_finds_nothing_better(n):
    rows = oracle.sample_t(n, 1, 0.8)[0].ravel()
    model = MultivariateT.fit(rows)
    found = [model.df, model.loc[0], np.sqrt(model.shape[0, 0])]
    best = optimize.minimize(lambda p: -stats.t.logpdf(rows, *p).mean(), found, tol=1e-9)
    assert_allclose(found, best.x, atol=1e-4)
    assert model.logpdf(rows).mean() > -best.fun - 1e-9


def test_light_tails_give_the_gaussian_fit():
    rows = np.random.default_rng(0).random((2000, 3))
    model = MultivariateT.fit(rows)
    assert model.df == np.inf
    assert_allclose(model.loc, rows.mean(axis=0))
    assert_allclose(model.shape, np.cov(rows.T, bias=True))
    assert MultivariateT.fit(np.random.default_rng(0).normal(size=(9000, 5))).df > 100


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: np.vstack([rows, rows]),
        lambda rows: np.repeat(rows, 12, axis=0),
        lambda rows: rows * np.geomspace(1e-6, 1e6, 6),
        lambda rows: rows * 1e-20,
        lambda rows: (rows * 1e20).astype(np.float32),
        lambda rows: rows + 1e8,
        lambda rows: np.insert(rows, 2, 1e9 + 0.1, axis=1),
        lambda rows: np.column_stack([rows, -rows.sum(axis=1), rows[:, 0]]),
        lambda rows: np.column_stack([rows, 100 - rows.sum(axis=1)]).astype(np.float32),
        lambda rows: np.asfortranarray(rows),
    ],
)
def test_changes_that_leave_df_alone(change):
    rows = change(ROWS)
    model = MultivariateT.fit(rows)
    assert model.df == pytest.approx(CLEAN.df, rel=1e-4)
    assert model.rank == 6
    assert np.isfinite(model.logpdf(rows)).all()


@pytest.mark.parametrize("d", [1, 2, 6])
def test_rounded_and_bootstrapped_rows(d):
    rows = oracle.sample_t(20_000, d, 4)[0]
    df = MultivariateT.fit(rows).df
    resampled = rows[np.random.default_rng(1).integers(len(rows), size=len(rows))]
    for changed in np.round(3 * rows), np.round(rows, 1), resampled:
        assert MultivariateT.fit(changed).df == pytest.approx(df, rel=0.08)


@pytest.mark.parametrize("spikes", [[0.0], [-0.0, 0.0], [0.0, 7.0]])
def test_spikes_are_left_out_and_counted(spikes):
    copies = np.repeat(spikes, 400 // len(spikes))[:, None] * np.ones(6)
    with pytest.warns(FitWarning, match="left out 400 of 4,400"):
        model = MultivariateT.fit(np.vstack([copies, ROWS]))
    assert (model.df, model.report.n_left_out) == (CLEAN.df, 400)


@pytest.mark.parametrize(("n_holidays", "noise"), [(2, 0), (5, 0), (9, 0), (9, 1e-17)])
def test_holidays_give_the_fit_without_them(n_holidays, noise):
    rows, loc, _ = oracle.sample_t(250 - n_holidays, 20, 8)
    returns = (rows - loc) / 100
    holidays = noise * np.random.default_rng(0).integers(-1, 2, (n_holidays, 20))
    with pytest.warns(FitWarning, match=f"left out {n_holidays} of 250"):
        model = MultivariateT.fit(np.vstack([holidays, returns]))
    assert model.df == pytest.approx(MultivariateT.fit(returns).df)


@pytest.mark.parametrize("d", [1, 2, 3, 6, 20])
def test_ordinary_copies_are_no_spike(d):
    for n in 100, 1000:
        rows = oracle.sample_t(n, d, 2, seed=n)[0]
        resampled = rows[np.random.default_rng(1).integers(n, size=n)]
        for changed in np.round(rows), np.round(rows, 1), resampled, np.vstack([rows, rows[:3]]):
            assert MultivariateT.fit(changed).report.n_left_out == 0


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("flat_share", [0.3, 0.7])
def test_values_that_differ_by_rounding_fit_as_ties_do(dtype, flat_share):
    rng = np.random.default_rng(0)
    a, b = rng.integers(60, 190, (2, 4000, 4))
    steps = np.round(3 * rng.standard_t(3, a.shape)).clip(-60, 60)
    steps[rng.random(a.shape) < flat_share] = 0
    steps[:300] = 0
    a, b, c = (each.astype(dtype) for each in (a, b, a + b + steps))
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        exact = MultivariateT.fit((c - a - b) / 255)
        rounded = MultivariateT.fit(c / 255 - a / 255 - b / 255)
    assert rounded.report.n_left_out == exact.report.n_left_out
    assert rounded.df == pytest.approx(exact.df, rel=1e-3)
    assert_allclose(rounded.shape.diagonal(), exact.shape.diagonal(), rtol=1e-3)


def test_one_wild_row_is_only_a_tail():
    model = MultivariateT.fit(np.vstack([ROWS, np.full(6, 1e12)]))
    assert model.rank == 6
    assert_allclose(model.loc, CLEAN.loc, atol=0.02)


def test_digits_are_dithered_and_do_not_collapse():
    digits = load_digits().data
    with pytest.warns(FitWarning, match="dithered 61"):
        model = MultivariateT.fit(digits)
    assert 5 < model.df < 30
    assert model.shape.diagonal()[digits.any(axis=0)].min() > 0.05
    assert np.isfinite(model.logpdf(digits)).all()


@pytest.mark.parametrize(("n", "d"), [(3, 1), (3, 2), (4, 2), (7, 5), (12, 5), (22, 20)])
def test_a_handful_of_rows_gets_a_fit_that_has_not_collapsed(n, d):
    reports = []
    for seed in range(12):
        with warnings.catch_warnings(record=True, action="always") as caught:
            model = MultivariateT.fit(oracle.sample_t(n, d, 0.7, seed)[0], shrinkage=0)
        assert len(caught) == model.report.is_df_held
        assert model.df > d / (n - 1)
        assert model.rank == d
        reports.append(model.report)
    assert any(report.is_df_held for report in reports)


def test_a_plane_that_dither_cannot_mend_is_an_error():
    rows = ROWS.copy()
    rows[200:, 0] = 0
    with pytest.raises(ValueError, match="collapses"):
        MultivariateT.fit(rows)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (ROWS[:1], "only 1 sample"),
        (np.ones((50, 3)), "are equal"),
        (np.vstack([ROWS, [0, np.nan, np.inf, 0, 0, 0]]), "inf at row 4000, column 2"),
        (ROWS * [1, 1, np.nan, 1, 1, 1], "column 2 .* only NaN"),
        (ROWS * np.nan, "only NaN"),
        (ROWS * 1e200, "too large"),
        (ROWS * 1e-200, "too small"),
    ],
)
def test_rows_that_admit_no_fit(rows, cause):
    with pytest.raises(ValueError, match=cause):
        MultivariateT.fit(rows)


@pytest.mark.parametrize("df", [2.5, 8, 100])
def test_the_papers_tied_fit(df):
    rows = stats.multivariate_t(np.zeros(5), (df - 2) / df, df, seed=0).rvs(5000)

    def cost(beta):
        return -stats.multivariate_t(np.zeros(5), 1 - 1 / beta, 2 * beta).logpdf(rows).mean()

    model = MultivariateT.fit_isotropic(rows)
    best = optimize.minimize_scalar(cost, bounds=(1.001, 500), options={"xatol": 1e-7})
    assert model.beta == pytest.approx(best.x, rel=1e-4)
    assert model.alpha == pytest.approx(2 * (model.beta - 1))


def test_the_tied_fit_of_light_tails_is_gaussian():
    rows = np.random.default_rng(0).uniform(-(3**0.5), 3**0.5, (2000, 4))
    assert MultivariateT.fit_isotropic(rows).df == np.inf


def test_the_free_isotropic_fit_ignores_silence():
    rows = MultivariateT.isotropic(50, 0.3, 8).rvs(20_000, 0)
    rows[::5] = 0
    with pytest.warns(FitWarning, match="left out 4,000"):
        model = MultivariateT.fit_isotropic(rows, tied=False)
    assert_allclose([model.alpha, model.beta], [50, 0.3], rtol=0.06)


def test_threads_change_no_bit_and_the_work_space_is_small():
    rows = oracle.sample_t(40_000, 40, 2)[0]
    rows.setflags(write=False)
    tracemalloc.start()
    one, many = (MultivariateT.fit(rows, n_jobs=n_jobs) for n_jobs in (1, 3))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 2
    assert one.df == many.df
    assert_array_equal(one.shape, many.shape)


def test_a_collapse_names_the_column_that_is_nearly_always_zero():
    rng = np.random.default_rng(0)
    rows = rng.standard_t(4, (3000, 5))
    rows[:, 0] = 1
    rows[100:, 3] = 0
    with pytest.raises(ValueError, match=r"column\(s\) 3 of X .* 97%"):
        MultivariateT.fit(rows)
