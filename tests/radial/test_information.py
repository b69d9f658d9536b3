import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from entroscale import (
    DivisiveNormalization,
    MultivariateT,
    RadialGaussianization,
    dependence_reduction,
    multi_information,
)
from entroscale.radial import FitWarning, compare_transforms, optimal_ratio, residual_dependence
from entroscale.radial._quantization import without_rounding
from entroscale.signals import image_blocks, sound_blocks
from tests.radial import oracle

pytestmark = pytest.mark.filterwarnings("error")

ROWS = stats.multivariate_t(np.zeros(8), df=4, seed=0).rvs(40_000)
TRUTH = float(oracle.t_information(2, 8))


@pytest.mark.parametrize("change", [np.asarray, np.arcsinh, lambda rows: np.round(10 * rows)])
def test_multi_information_of_a_t_under_any_marginals(change):
    assert multi_information(change(ROWS)) == pytest.approx(TRUTH, abs=0.02)


@pytest.mark.parametrize("df", [0.6, 30])
def test_multi_information_with_correlations(df):
    rows, loc, shape = oracle.sample_t(10_000, 5, df)
    expected = MultivariateT(loc, shape, df).multi_information()
    assert multi_information(rows) == pytest.approx(expected, rel=0.05)


def test_multi_information_of_a_lognormal():
    rows = np.random.default_rng(0).multivariate_normal(np.zeros(4), 0.7 + 0.3 * np.eye(4), 10_000)
    assert multi_information(np.exp(rows)) == pytest.approx(1.240, abs=0.04)


def test_independent_columns_are_not_credited_with_chance():
    rng = np.random.default_rng(0)
    assert np.mean([multi_information(rng.random((200, 50))) for _ in range(8)]) < 0.12
    assert multi_information(rng.integers(3, size=(5000, 6))) < 0.005
    assert multi_information(ROWS[:, :1]) == 0


def test_each_transform_removes_what_theory_says():
    found = compare_transforms(ROWS)
    assert found.whitening == pytest.approx(0, abs=0.03)
    assert found.paper == pytest.approx(TRUTH - float(oracle.tau_information(2, 8)), abs=0.03)
    assert found.optimal == pytest.approx(TRUTH - residual_dependence(2, 8, 4.1), abs=0.03)
    assert found.gaussianization == pytest.approx(TRUTH, abs=0.03)
    for transformer, removed in [
        (DivisiveNormalization("ml"), found.paper),
        (DivisiveNormalization("optimal"), found.optimal),
        (DivisiveNormalization(), found.auto),
        (RadialGaussianization(radii="data"), found.data_gaussianization),
        (RadialGaussianization(), found.gaussianization),
    ]:
        assert dependence_reduction(ROWS, transformer.fit(ROWS)) == pytest.approx(removed)


def test_the_papers_constant_adds_dependence_in_two_dimensions():
    rows = stats.multivariate_t(np.zeros(2), df=1, seed=0).rvs(50_000)
    found = compare_transforms(rows)
    assert found.paper < 0 < found.optimal
    left = residual_dependence(0.5, 2, optimal_ratio(0.5, 2))
    assert found.optimal == pytest.approx(float(oracle.t_information(0.5, 2)) - left, abs=0.01)


def with_a_stray_value(rows):
    rows = np.round(10 * rows)
    rows[0] += 1e-9
    return rows


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: np.round(10 * rows),
        with_a_stray_value,
        lambda rows: np.char.mod("%.2g", rows).astype(float),
        lambda rows: np.sign(rows) * np.expm1(np.round(20 * np.log1p(10 * abs(rows))) / 20),
        lambda rows: rows * 1e6,
        lambda rows: np.insert(rows, 3, 5.0, axis=1),
        lambda rows: pd.DataFrame(np.round(rows, 1), columns=list("abcdefgh")),
        lambda rows: np.vstack([rows, rows]),
        lambda rows: np.repeat(rows.round(5), 5, axis=0),
        lambda rows: np.vstack([rows, np.zeros((9, 8))]),
    ],
)
def test_changes_that_leave_the_reduction_alone(change):
    rows = change(ROWS)
    found = dependence_reduction(rows, RadialGaussianization().fit(rows))
    assert found == pytest.approx(TRUTH, abs=0.04)


@pytest.mark.parametrize("decimals", [3, 15])
@pytest.mark.parametrize("kind", ["zeros", "clipped"])
def test_a_value_that_stands_out_does_not_swamp_the_reduction(kind, decimals):
    is_zero = np.random.default_rng(1).random(ROWS.shape) < 0.02
    rows = (np.where(is_zero, 0, ROWS) if kind == "zeros" else ROWS.clip(-5, 5)).round(decimals)
    fitted = RadialGaussianization().fit(rows)
    few, all_rows = (dependence_reduction(part, fitted) for part in (rows[:10_000], rows))
    assert few == pytest.approx(all_rows, abs=0.05)
    assert TRUTH / 2 < all_rows < TRUTH


def test_infinite_dependence_is_an_error():
    rows = np.round(ROWS[:3000] * 10)
    rows -= rows.mean(axis=1, keepdims=True)
    with pytest.raises(ValueError, match="linearly dependent"):
        multi_information(rows)
    with pytest.raises(ValueError, match="linearly dependent"):
        dependence_reduction(rows, DivisiveNormalization().fit(rows))
    with pytest.raises(ValueError, match="ranks"):
        multi_information(np.column_stack([ROWS[:500], np.arcsinh(ROWS[:500, 0])]))


def test_a_transform_that_does_not_fit_the_rows():
    rows = np.insert(ROWS[:500], 0, 1.0, axis=1)
    with pytest.raises(ValueError, match="acts in 9 dimensions"):
        dependence_reduction(rows, DivisiveNormalization(whiten=False).fit(rows))
    with pytest.raises(ValueError, match="log_det_jacobian"):
        dependence_reduction(ROWS, object())


def figures(rows):
    return {name: nats for name, nats in vars(compare_transforms(rows)).items() if name != "model"}


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_values_that_differ_by_rounding_are_ties(dtype):
    rng = np.random.default_rng(0)
    a, b = rng.integers(256, size=(2, 5000, 3)).astype(dtype)
    assert figures(a / 255 - b / 255) == pytest.approx(figures((a - b) / 255), abs=0.02)
    cents = 10_000 + np.rint(10 * rng.standard_t(4, (2000, 3))).cumsum(axis=0)
    changes, exact = np.diff((cents / 100).astype(dtype), axis=0), np.diff(cents, axis=0) / 100
    assert figures(changes) == pytest.approx(figures(exact), abs=0.02)


def test_outliers_clusters_and_codes_are_not_rounding():
    rng = np.random.default_rng(0)
    days = pd.date_range("2001-01-01", periods=4000).strftime("%Y%m%d").astype(float)
    for column in (
        np.append(rng.integers(5, size=99) / 10, 99_999),
        np.append(rng.normal(size=500).round(2), 1e18),
        (np.arange(2000) % 3 + 1e-4 * rng.normal(size=2000)).round(7),
        rng.choice(days, 1000),
    ):
        rows = column[:, None]
        assert without_rounding(rows, 1) is rows


def test_a_fit_gets_no_credit_for_chance_correlations():
    rng = np.random.default_rng(0)
    tables = rng.normal(size=(6, 250, 100))  # Their sample correlations hold 11.7 nats.
    found = [dependence_reduction(X, DivisiveNormalization().fit(X)) for X in tables]
    assert np.mean(found) == pytest.approx(0, abs=0.6)
    assert compare_transforms(tables[0]).whitening == pytest.approx(0, abs=1.2)
    truth = -np.linalg.slogdet(0.8 + 0.2 * np.eye(100)).logabsdet / 2
    correlated = tables[0] + 2 * rng.normal(size=(250, 1))
    assert compare_transforms(correlated).whitening == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize("copies", [1, 3])
def test_independent_rectified_columns(copies):
    rows = np.random.default_rng(0).normal(size=(10_000, 2)).clip(0).repeat(copies, axis=0)
    assert multi_information(rows) < 0.005


def test_blocks_less_their_means_are_measured_where_they_vary():
    rng = np.random.default_rng(0)
    noise = figures(image_blocks(rng.normal(128, 30, (400, 400)).round(), 4).rows)
    assert noise == pytest.approx(dict.fromkeys(noise, 0) | {"ica": None}, abs=0.1)
    # Each block of this sound is an isotropic t, and so is its part of zero mean.
    sound = np.append((100 * ROWS).round(), np.zeros(8000))
    found = compare_transforms(sound_blocks(sound, 8).rows)
    assert found.gaussianization == pytest.approx(float(oracle.t_information(2, 7)), abs=0.03)


@pytest.fixture
def spikes_allowed():
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        yield


def gammatone_bands(silence):
    """Bursts of differently coloured noise, which like speech are loud in some bands at a time."""
    rng = np.random.default_rng(0)
    bursts = [
        signal.lfilter([1], [1, -1.99 * np.cos(angle), 0.99], rng.normal(0, np.exp(level), 1500))
        for angle, level in rng.uniform([0.05, -1], [1.5, 2], (60, 2))
    ]
    sound = np.concatenate([*bursts, np.zeros(silence)]).round()
    filters = [signal.gammatone(f, "fir", fs=16_000) for f in np.geomspace(150, 4000, 8)]
    return np.column_stack([signal.lfilter(*each, sound)[::5] for each in filters])


@pytest.mark.usefixtures("spikes_allowed")
@pytest.mark.parametrize("silence", [0, 10_000])
def test_the_default_removes_dependence_where_the_models_constant_adds_it(silence):
    found = compare_transforms(gammatone_bands(silence))
    assert found.optimal < 0 < found.auto
    assert found.gaussianization < found.data_gaussianization


@pytest.mark.usefixtures("spikes_allowed")
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, size: rng.standard_t(0.7, size),
        lambda rng, size: rng.laplace(size=size),
        lambda rng, size: rng.random(size),
        lambda rng, size: rng.lognormal(0, 2, size),
        lambda rng, size: rng.normal(size=size).clip(0),
        lambda rng, size: rng.poisson(2, size),
    ],
)
def test_the_default_adds_no_dependence_to_independent_columns(draw):
    rows = draw(np.random.default_rng(0), (10_000, 3))
    assert dependence_reduction(rows, DivisiveNormalization().fit(rows)) > -0.04


def test_the_measured_constant_is_near_the_best_on_a_true_t():
    assert compare_transforms(ROWS).auto == pytest.approx(
        TRUTH - residual_dependence(2, 8, optimal_ratio(2, 8)), abs=0.03
    )


@pytest.mark.parametrize(("df", "d"), [(0.5, 60), (2, 3), (6, 20), (3, 200)])
def test_the_measured_constant_is_near_the_models_in_any_dimension(df, d):
    model = MultivariateT(np.zeros(d), 1, df)
    measured = DivisiveNormalization().use_model(model, model.rvs(8000, 0)).alpha_
    assert 0.6 < measured / df / optimal_ratio(df / 2, d) < 1.7


def test_ica_unmixes_what_whitening_cannot():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(3, 3))
    rows = rng.random((10_000, 3)) @ mixing
    truth = sum(stats.differential_entropy(rows)) - np.linalg.slogdet(mixing).logabsdet
    found = compare_transforms(rows, ica=True)
    assert found.whitening < truth - 0.2
    assert found.ica == pytest.approx(truth, abs=0.08)


def test_the_datas_own_radii_become_gaussian():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(20_000, 4)) * rng.choice([1, 30], (20_000, 1))
    lengths = (RadialGaussianization(radii="data").fit_transform(rows) ** 2).sum(axis=1)
    assert stats.kstest(lengths, "chi2", (4,)).statistic < 0.03
