import numpy as np
import pandas as pd
import pytest
from scipy import stats

from entroscale import (
    DivisiveNormalization,
    MultivariateT,
    RadialGaussianization,
    dependence_reduction,
    multi_information,
)
from entroscale.radial import compare_transforms, optimal_ratio, residual_dependence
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
        (DivisiveNormalization(), found.optimal),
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
