import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import entroscale as es
from entroscale import DivisiveNormalization, MultivariateT, RadialGaussianization, Tau
from entroscale.radial import optimal_ratio, residual_dependence, spread_sample
from tests.radial import oracle

ROWS = oracle.sample_t(3000, 5, 3)[0]
ALL = [
    DivisiveNormalization(),
    DivisiveNormalization("ml", whiten=False),
    DivisiveNormalization(2.0, whiten=False),
    RadialGaussianization(),
    RadialGaussianization(whiten=False),
    RadialGaussianization(radii="data"),
    RadialGaussianization(radii="data", whiten=False),
]
every_transformer = pytest.mark.parametrize("transformer", ALL, ids=repr)
both_whitening = pytest.mark.parametrize("kind", [DivisiveNormalization, RadialGaussianization])


@every_transformer
def test_scikit_learns_checks(transformer):
    check_estimator(transformer, on_skip=None)


@every_transformer
@pytest.mark.parametrize("rows", [ROWS, np.random.default_rng(0).random((500, 5)) * 9])
def test_inverse_and_jacobian(transformer, rows):
    fitted = clone(transformer).fit(rows)
    assert_allclose(fitted.inverse_transform(fitted.transform(rows)), rows, rtol=1e-9, atol=1e-11)
    expected = [oracle.numerical_log_det(fitted.transform, row) for row in rows[:5]]
    assert_allclose(fitted.log_det_jacobian(rows[:5]), expected, atol=1e-6)


def test_equation_1_and_lemma_5():
    rows = ROWS.astype(np.float32)
    dn = DivisiveNormalization(2.5, whiten=False).fit(rows)
    wide = rows.astype(float)
    normalized = dn.transform(rows)
    assert_allclose(normalized, wide / np.sqrt(2.5 + (wide**2).sum(1, keepdims=True)), rtol=1e-15)
    carried = MultivariateT.isotropic(2.5, 1.5, 5).logpdf(rows) - dn.log_det_jacobian(rows)
    assert_allclose(Tau(1.5, 5).logpdf(normalized), carried, atol=1e-10)


@pytest.mark.parametrize("rows", [np.zeros((3, 2)), [[3.0, 4.0]]])
def test_equation_1_needs_no_model(rows):
    found = DivisiveNormalization(75, whiten=False).fit_transform(rows)
    assert_allclose(found, np.divide(rows, 10))


def test_whitening_is_symmetric_and_ml_is_df():
    dn = DivisiveNormalization("ml").fit(ROWS)
    assert dn.alpha_ == dn.model_.df
    assert_allclose(dn.whitening_, linalg.inv(linalg.sqrtm(dn.model_.shape)), atol=1e-12)


@both_whitening
def test_columns_of_very_different_scales(kind):
    scales = np.random.default_rng(0).permutation(np.geomspace(1e-6, 1e6, 40))
    rows = oracle.sample_t(2000, 40, 4)[0]
    fitted = kind().fit(rows * scales)
    sizes = fitted.whitening_.diagonal()
    assert (abs(fitted.whitening_ - fitted.whitening_.T) < 1e-13 * (sizes + sizes[:, None])).all()
    back = fitted.inverse_transform(fitted.transform(rows * scales))
    assert_allclose(back / scales, rows, atol=1e-9)


@both_whitening
def test_rows_in_a_span_and_later_rows_outside_it(kind):
    rows = np.insert(ROWS - ROWS.mean(axis=1, keepdims=True), 1, 7.0, axis=1)
    fitted = kind().fit(rows)
    out = fitted.transform(rows)
    assert fitted.rank_ == 4
    assert not out[:, 1].any()
    assert_allclose(out.sum(axis=1), 0, atol=1e-11)
    span = linalg.orth((rows - rows[0]).T, rcond=1e-9).T
    expected = oracle.numerical_log_det(fitted.transform, rows[0], span)
    assert fitted.log_det_jacobian(rows[:1]) == pytest.approx(expected, abs=1e-6)
    outside = rows[:6] + np.eye(6)
    assert_allclose(fitted.inverse_transform(fitted.transform(outside)), outside, atol=1e-11)
    assert not fitted.model_.pdf(outside).any()


def test_far_rows_need_their_divisors():
    rows = np.vstack([ROWS[:2], ROWS[2] * 1e12])
    dn = DivisiveNormalization().fit(ROWS)
    normalized, divisors = dn.transform(rows, return_divisors=True)
    assert_allclose(dn.inverse_transform(normalized, divisors), rows, rtol=1e-12)
    with pytest.raises(ValueError, match=r"row 2 .*return_divisors"):
        dn.inverse_transform(normalized)
    with pytest.raises(ValueError, match="too near 1"):
        dn.inverse_transform(dn.transform(ROWS[:1] * 2e3).astype(np.float32))
    with pytest.raises(ValueError, match=r"row 1 .*shorter than 1"):
        dn.inverse_transform([np.zeros(5), np.ones(5)])
    with pytest.raises(ValueError, match="one for each row"):
        dn.inverse_transform(normalized, divisors[:2])
    with pytest.raises(ValueError, match="inverse that is too large"):
        DivisiveNormalization().fit(ROWS * 1e9).inverse_transform(normalized, [1, 1, 1e308])
    with pytest.raises(ValueError, match="row 0 of X is too large"):
        dn.transform(rows * 1e200)


@pytest.mark.parametrize(
    ("d", "ratio", "left"), [(2, 4.4, 0.0056), (10, 4.7, 0.0469), (100, 8.25, 0.1476)]
)
def test_the_best_constant(d, ratio, left):
    dn = DivisiveNormalization(whiten=False).use_model(MultivariateT.isotropic(3, 1.5, d))
    assert dn.alpha_ / 3 == pytest.approx(ratio, abs=0.05)
    assert residual_dependence(1.5, d, dn.alpha_ / 3) == pytest.approx(left, abs=5e-5)


@pytest.mark.parametrize("beta", [0.3, 2, 30])
@pytest.mark.parametrize("d", [2, 3, 16, 1000])
def test_residual_dependence_meets_lemma_6_and_is_least_at_the_optimum(beta, d):
    assert residual_dependence(beta, d) == pytest.approx(float(oracle.tau_information(beta, d)))
    best = optimal_ratio(beta, d)
    others = [residual_dependence(beta, d, best * factor) for factor in (0.01, 0.9, 1.1, 100)]
    assert residual_dependence(beta, d, best) < min(others)


@pytest.mark.parametrize(("beta", "d"), [(0.2, 2), (0.1, 3), (0.05, 5), (0.05, 8), (0.1, 1000)])
def test_the_best_constant_does_no_harm_at_extreme_tails(beta, d):
    assert residual_dependence(beta, d) == pytest.approx(float(oracle.tau_information(beta, d)))
    before = float(oracle.t_information(beta, d))
    assert residual_dependence(beta, d, optimal_ratio(beta, d)) < before + 0.005


def test_the_best_constant_at_the_limits():
    assert optimal_ratio(3.0, 1) == 1
    assert optimal_ratio(1e6, 8) == pytest.approx(2, abs=1e-4)
    gaussian = MultivariateT(np.zeros(4), 1, np.inf)
    assert DivisiveNormalization("ml").use_model(gaussian).alpha_ == 4e6


@pytest.mark.parametrize(("df", "d"), [(0.1, 1), (0.5, 2), (4, 63), (30, 2000), (2e3, 8)])
def test_gaussianized_radii_have_the_same_tails_however_far_out(df, d):
    mp = oracle.mp
    rg = RadialGaussianization(whiten=False).use_model(MultivariateT(np.zeros(d), 1, df))
    rows = np.zeros((9, d))
    rows[:, 0] = np.sqrt(d) * np.array([1e-100, 1e-9, 0.03, 0.7, 1.1, 3, 40, 1e9, 1e100])
    out = rg.transform(rows)
    for before, after in zip(rows[:, 0], out[:, 0], strict=True):
        square, half = mp.mpf(before) ** 2, mp.mpf(after) ** 2 / 2
        if before**2 < d:
            expected = mp.betainc(d / 2, df / 2, 0, square / (df + square), regularized=True)
            found = mp.gammainc(d / 2, 0, half, regularized=True)
        else:
            expected = mp.betainc(df / 2, d / 2, 0, df / (df + square), regularized=True)
            found = mp.gammainc(d / 2, half, mp.inf, regularized=True)
        assert float(mp.log(found)) == pytest.approx(float(mp.log(expected)), rel=1e-9, abs=1e-9)
    assert_allclose(rg.inverse_transform(out), rows, rtol=1e-9)
    assert not rg.inverse_transform(rg.transform(np.zeros((1, d)))).any()
    with pytest.raises(ValueError, match="row 0 of Y is so long"):
        rg.inverse_transform(np.full((1, d), 1e5))


def test_gaussianized_rows_are_gaussian():
    out = RadialGaussianization().fit_transform(oracle.sample_t(20_000, 4, 0.6)[0])
    assert stats.kstest(out.ravel(), "norm").pvalue > 0.01


@every_transformer
def test_frames_pipelines_pickles_and_files(transformer, tmp_path):
    frame = pd.DataFrame(ROWS, columns=list("abcde"))
    pipeline = make_pipeline(StandardScaler(), clone(transformer)).set_output(transform="pandas")
    assert list(pipeline.fit_transform(frame).columns) == list("abcde")
    assert_allclose(pipeline.inverse_transform(pipeline.transform(frame)), ROWS, atol=1e-9)
    fitted = clone(transformer).fit(frame)
    es.save(fitted, tmp_path / "model.npz")
    for copy in es.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(fitted)):
        assert copy.get_params() == fitted.get_params()
        assert_array_equal(copy.transform(frame), fitted.transform(frame))
        assert_array_equal(copy.log_det_jacobian(frame), fitted.log_det_jacobian(frame))
        with pytest.raises(ValueError, match="same order"):
            copy.transform(frame[list("edcba")])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"whitening": np.eye(4)}, "'whitening' has shape"),
        ({"colouring": np.full((5, 5), np.nan)}, "'colouring' holds NaN"),
        ({"colouring": np.eye(5)}, "does not undo"),
        ({"n_features": 6}, "model does not fit"),
        ({"constant": -1.0}, "constant must be"),
        ({"model": 3}, "model is missing"),
        ({"whiten": False}, "model does not fit"),
    ],
)
def test_a_damaged_state_is_refused(damage, cause):
    state = DivisiveNormalization().fit(ROWS).to_state()
    with pytest.raises(ValueError, match=cause):
        DivisiveNormalization.from_state(state | damage)


@both_whitening
@pytest.mark.parametrize("whiten", [True, False])
def test_no_edit_of_an_attribute_reaches_a_kernel(kind, whiten):
    fitted = kind(whiten=whiten).fit(ROWS)
    expected = fitted.transform(ROWS)
    for copy in fitted, pickle.loads(pickle.dumps(fitted)):
        for name in "model_", "mean_", "rank_", "whitening_", "colouring_", "whitening_log_det_":
            with pytest.raises(AttributeError, match="use_model"):
                setattr(copy, name, np.zeros(2))
        arrays = copy.mean_, copy.whitening_, copy.colouring_, copy.model_.loc, copy.model_.shape
        assert not any(array.flags.writeable for array in arrays if array is not None)
        assert_array_equal(copy.transform(ROWS), expected)
    fitted.n_features_in_ = 500
    with pytest.raises(ValueError, match="columns"):
        fitted.log_det_jacobian(np.zeros((3, 500)))
    if whiten:
        for method in fitted.transform, fitted.inverse_transform:
            with pytest.raises(ValueError, match="columns"):
                method(np.zeros((3, 500)))


@pytest.mark.parametrize("whiten", [True, False])
def test_an_edited_constant_is_used_or_refused(whiten):
    dn = DivisiveNormalization(whiten=whiten).fit(ROWS)
    dn.alpha_ = 7
    expected = DivisiveNormalization(7, whiten=whiten).fit_transform(ROWS)
    assert_array_equal(dn.transform(ROWS), expected)
    for dn.alpha_ in -1, 0, np.nan, np.ones(5):
        for method in dn.transform, dn.inverse_transform, dn.log_det_jacobian:
            with pytest.raises(ValueError, match="alpha_ must be"):
                method(expected)


@both_whitening
def test_eight_callers_at_once_get_the_same_bits(kind):
    rows = oracle.sample_t(20_000, 30, 3)[0]
    expected = kind(n_jobs=1).fit_transform(rows)
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(lambda _: kind(n_jobs=2).fit_transform(rows), range(8)):
            assert_array_equal(found, expected)


@pytest.mark.parametrize("alpha", [0, -1, np.nan, np.inf, "best", None, True])
def test_a_bad_constant(alpha):
    with pytest.raises(ValueError, match="alpha"):
        DivisiveNormalization(alpha).fit(ROWS)


def test_a_fit_warning_names_the_callers_line():
    rows = np.vstack([oracle.sample_t(500, 3, 4)[0], np.zeros((50, 3))])
    with pytest.warns(UserWarning, match="left out 50") as caught:
        make_pipeline(DivisiveNormalization()).fit_transform(rows)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("n", [1025, 1100, 1500, 2047, 2500, 10_000])
def test_the_rows_that_are_measured_are_distinct_and_from_all_over(n):
    chosen = spread_sample(np.arange(n), 1024)
    assert (np.diff(chosen) > 0).all()
    assert_allclose(chosen, np.arange(1024) * n / 1024, atol=n / 1024 + 1)
