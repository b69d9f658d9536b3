"""Awkward data and the ends of each range give a sound result, or an error with the true cause."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

import entroscale as es
from entroscale import DivisiveNormalization, MultivariateT, RadialGaussianization, Tau
from entroscale.radial import compare_transforms, optimal_ratio, residual_dependence
from tests.awkward import AWKWARD

pytestmark = pytest.mark.filterwarnings("error", "ignore::entroscale.radial.FitWarning")

TRANSFORMERS = [
    DivisiveNormalization(),
    DivisiveNormalization("ml"),
    DivisiveNormalization(1e-300),
    DivisiveNormalization(1e300),
    DivisiveNormalization(whiten=False),
    DivisiveNormalization(1e-300, whiten=False),
    DivisiveNormalization(1e300, whiten=False),
    RadialGaussianization(),
    RadialGaussianization(whiten=False),
]
HEAVY = np.random.default_rng(0).standard_t(3, (300, 3))
EVERY_DF = [0.01, 0.1, 1, 2, 1e6, 1e15, 1e300, np.inf]
every_table = pytest.mark.parametrize("name", AWKWARD)


def rank_of(X):
    return np.linalg.matrix_rank(X - X[0])


def assert_round_trip(fitted, X):
    if isinstance(fitted, DivisiveNormalization):
        Y, divisors = fitted.transform(X, return_divisors=True)
        assert np.linalg.norm(Y, axis=1).max() <= 1 + 1e-12
        back = fitted.inverse_transform(Y, divisors)
    else:
        back = fitted.inverse_transform(fitted.transform(X))
    sizes = abs(X).max(axis=1, keepdims=True) + abs(fitted.mean_).max() + np.finfo(float).tiny
    assert_allclose(back / sizes, X / sizes, rtol=0, atol=1e-8, equal_nan=False)
    assert np.isfinite(fitted.log_det_jacobian(X)).all()


@every_table
def test_the_fit_is_at_least_as_likely_as_a_gaussian(name):
    X = AWKWARD[name]()[0]
    if len(X) <= X.shape[1]:
        with pytest.raises(ValueError, match="more rows than columns"):
            MultivariateT.fit(X, shrinkage=0)
        return
    model = MultivariateT.fit(X, shrinkage=0)
    assert model.rank == rank_of(X)
    densities = model.logpdf(X)
    assert np.isfinite(densities).all()
    assert np.isfinite([model.entropy(), *model.latent_scale(X), *model.rvs(50, 0).ravel()]).all()
    # A collapse would shrink some column's spread to nothing.
    assert (model.shape.diagonal() > X.var(axis=0) / 100).all()
    if not (model.report.is_df_held or model.report.dithered_columns):
        covariance = np.cov(X.T, bias=True)
        gaussian = stats.multivariate_normal(X.mean(axis=0), covariance, allow_singular=True)
        assert densities.mean() > gaussian.logpdf(X).mean() - 1e-6


@every_table
def test_every_transformer_gives_the_rows_back(name, tmp_path):
    X = AWKWARD[name]()[0]
    for transformer in TRANSFORMERS:
        if transformer.whiten and len(X) <= X.shape[1]:
            with pytest.raises(ValueError, match="more rows than columns"):
                clone(transformer).fit(X)
        else:
            es.save(clone(transformer).fit(X), tmp_path / "model.npz")
            assert_round_trip(es.load(tmp_path / "model.npz"), X)


@every_table
def test_dependence_is_finite_unless_it_has_no_measure(name):
    X = AWKWARD[name]()[0]
    if rank_of(X) < X.shape[1]:
        cause = "more rows than columns" if len(X) <= X.shape[1] else "linearly dependent"
        for measure in es.multi_information, compare_transforms:
            with pytest.raises(ValueError, match=cause):
                measure(X)
        return
    information, found = es.multi_information(X), compare_transforms(X)
    removed = [found.whitening, found.paper, found.optimal, found.gaussianization]
    assert 0 <= information < 2 * X.shape[1]
    assert (np.abs(removed) < 2 * X.shape[1]).all()
    fitted = DivisiveNormalization().use_model(found.model)
    assert es.dependence_reduction(X, fitted) == pytest.approx(found.optimal, abs=1e-6)
    if name.endswith("lattice") or name in ("line", "5000 bits"):  # The columns are independent.
        assert information < 0.05


@pytest.mark.parametrize(
    "power", [-320, -200, -160, -152, -145, -130, -20, 20, 130, 145, 152, 160, 306]
)
@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=repr)
def test_units_change_nothing_or_are_blamed(transformer, power):
    X = HEAVY * 10.0**power
    try:
        fitted = clone(transformer).fit(X)
    except ValueError as error:
        assert abs(power) > 130
        assert ("too large" if power > 0 else "too small") in str(error)  # noqa: PT017
        return
    if isinstance(getattr(fitted, "alpha", ""), str) or fitted.whiten:
        expected = clone(transformer).fit_transform(HEAVY)
        assert_allclose(fitted.transform(X), expected, rtol=1e-5, atol=1e-6 * abs(expected).max())
    if power > -160:
        assert_round_trip(fitted, X)


@pytest.mark.parametrize("scale", [1e-44, 1e-39, 1e-20, 1e20, 1e37])
def test_float32_at_its_ends_is_computed_in_float64(scale):
    X = (HEAVY * scale).astype(np.float32)
    for transformer in TRANSFORMERS:
        fitted = clone(transformer).fit(X)
        assert_allclose(
            fitted.transform(X), fitted.transform(X.astype(float)), rtol=1e-12, equal_nan=False
        )
        assert_round_trip(fitted, X)


@pytest.mark.parametrize("df", EVERY_DF)
@pytest.mark.parametrize("dim", [1, 2, 40])
@pytest.mark.parametrize("shape", [1e-280, 1, 1e280])
def test_a_t_at_the_ends_of_its_parameters(df, dim, shape):
    model = MultivariateT(np.zeros(dim), shape, df)
    draws = model.rvs(300, 0)
    assert np.isfinite(draws).all()
    assert np.isfinite([model.entropy(), *model.logpdf(draws)]).all()
    assert 0 <= model.multi_information() < np.inf
    lengths = np.array([0, 5e-324, 1e-160, 1e-20, 1, 1e20, 1e150, 1e160, 1.7e308])
    densities = model.logpdf(np.outer(lengths, np.ones(dim)))
    assert (densities[1:] <= densities[:-1]).all()
    assert df > 1e15 or np.isfinite(densities).all()

    near = np.outer([0, 1e-20, 0.1, 1, 3], np.ones(dim)) * shape**0.5
    for kind in DivisiveNormalization, RadialGaussianization:
        for whiten in True, False:
            fitted = kind(whiten=whiten).use_model(model)
            assert_round_trip(fitted, near)
            for row in np.outer(lengths, np.ones(dim))[:, None]:
                for method in fitted.transform, fitted.log_det_jacobian, fitted.inverse_transform:
                    assert_finite_or_too_long(method, row)


def assert_finite_or_too_long(method, row):
    try:
        result, message = method(row), ""
    except ValueError as error:
        result, message = None, str(error)
    if message:
        assert row.max() > 1e-20
        assert any(cause in message for cause in ("too large", "has length", "so long"))
    else:
        assert np.isfinite(result).all()


def test_draws_of_a_singular_t_with_extreme_tails_stay_in_its_span():
    draws = MultivariateT([0, 7], np.diag([1.0, 0]), 0.01).rvs(2000, 0)
    assert np.isfinite(draws).all()
    assert (draws[:, 1] == 7).all()


def test_the_density_where_a_difference_overflows():
    # A Cauchy's density at distance r is 1/(π·r²) far out.
    expected = -np.log(np.pi) - 2 * (np.log(2) + np.log(1e308))
    assert MultivariateT([-1e308], 1, 1).logpdf(1e308) == pytest.approx(expected)


@pytest.mark.parametrize("beta", [0.005, 0.1, 1, 1e6, 1e15, 1e100])
@pytest.mark.parametrize("dim", [1, 2, 40])
def test_tau_and_the_theory_at_the_ends_of_beta(beta, dim):
    model = Tau(beta, dim)
    draws = model.rvs(300, 0)
    assert np.isfinite([model.entropy(), *model.logpdf(draws)]).all()
    assert 0 <= model.multi_information() < np.inf
    assert (model.pdf(np.outer([1, 1e200], np.ones(dim))) == 0).all()
    assert residual_dependence(beta, dim) == pytest.approx(
        model.multi_information(), abs=1e-6, rel=1e-6
    )
    least = residual_dependence(beta, dim, optimal_ratio(beta, dim))
    assert least <= model.multi_information() + 1e-6
    for ratio in 1e-80, 1e80:
        assert 0 <= residual_dependence(beta, dim, ratio) < np.inf
