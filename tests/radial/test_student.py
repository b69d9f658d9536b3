import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, stats
from scipy.linalg import lapack

import entroscale as es
from entroscale import MultivariateT, Tau
from entroscale.radial import _shape
from tests.radial import oracle

ALPHA, BETA = 2.5, 1.75
ISOTROPIC = MultivariateT.isotropic(ALPHA, BETA, 3)
POINT = np.array([0.3, -1.2, 2.0])


def general(d=4, df=3.0):
    rows, loc, shape = oracle.sample_t(50, d, 3)
    return MultivariateT(loc, shape, df), rows


@pytest.mark.parametrize("d", [1, 2, 15, 16, 17, 70, 300])
@pytest.mark.parametrize("df", [0.5, 7, np.inf])
def test_density_and_entropy_match_scipy(d, df):
    model, rows = general(d, df)
    peer = stats.multivariate_t(model.loc, model.shape, df)
    if df == np.inf:
        peer = stats.multivariate_normal(model.loc, model.shape)
    assert_allclose(model.logpdf(rows), peer.logpdf(rows), rtol=1e-11)
    assert_allclose(model.entropy(), peer.entropy(), rtol=1e-9)
    single = rows.astype(np.float32)
    assert_allclose(model.logpdf(single), peer.logpdf(single.astype(float)), rtol=1e-11)


def test_points_follow_scipys_layout():
    assert isinstance(ISOTROPIC.logpdf(POINT), float)
    assert ISOTROPIC.pdf(np.ones((4, 5, 3))).shape == (4, 5)
    assert ISOTROPIC.logpdf(np.ones((0, 3))).shape == (0,)
    assert_allclose(MultivariateT(1, 4, 3).pdf([0, 2]), stats.t(3, 1, 2).pdf([0, 2]))


@pytest.mark.parametrize("beta", [0.1, 19.9, 20, 1e5, 1e15])
@pytest.mark.parametrize("size", [0, 1, 1e200])
def test_density_at_extremes(beta, size):
    expected = oracle.t_logpdf(oracle.mp.mpf(size) ** 2, 2 * beta, beta, 3)
    found = MultivariateT.isotropic(2 * beta, beta, 3).logpdf([size, 0, 0])
    assert found == pytest.approx(float(expected), rel=1e-13)


def test_a_thin_shape_is_not_singular():
    model = MultivariateT([0, 0], np.diag([1, 1e-12]), 3)
    assert model.logpdf([0, 0]) == pytest.approx(-np.log(2 * np.pi * 1e-6))


def test_a_singular_shape_has_its_density_in_its_span():
    factor = np.array([[1, 2], [3, 0], [0, 0], [4, 2], [1, 1.0]])
    model = MultivariateT(np.arange(5), factor @ factor.T, 4)
    rows = model.rvs(20, 0)
    peer = stats.multivariate_t(np.zeros(2), factor.T @ factor, 4)
    left, _, right = np.linalg.svd(factor, full_matrices=False)
    assert_allclose(model.logpdf(rows), peer.logpdf((rows - model.loc) @ left @ right))
    assert (model.pdf(rows[0] + 0.01 * np.eye(5)) == 0).all()
    assert model.multi_information() == np.inf
    assert model.conditional([0], [1.0]).rank == 1


def test_fact_2_and_fact_3():
    mixing = ISOTROPIC.mixing_distribution()
    assert mixing.mean() == pytest.approx(ALPHA / (2 * (BETA - 1)))
    assert mixing.expect(lambda z: 1 / z) == pytest.approx(2 * BETA / ALPHA)
    mixture = mixing.expect(lambda z: stats.norm.pdf(POINT, scale=np.sqrt(z)).prod())
    assert ISOTROPIC.pdf(POINT) == pytest.approx(mixture, rel=1e-7)


@pytest.mark.parametrize("is_general", [False, True])
def test_lemma_2_against_bayes_rule(is_general):
    model = general(3)[0] if is_general else ISOTROPIC
    covariance = model.shape if is_general else np.eye(3)
    prior, posterior = model.mixing_distribution(), model.scale_posterior(POINT)
    for z in 0.3, 2.0:
        likelihood = stats.multivariate_normal(model.loc, z * covariance).pdf(POINT)
        assert posterior.pdf(z) == pytest.approx(prior.pdf(z) * likelihood / model.pdf(POINT))
    mode = optimize.minimize_scalar(lambda z: -posterior.logpdf(z), bounds=(0.01, 30)).x
    assert model.latent_scale(POINT, "map") == pytest.approx(mode, rel=1e-4)
    assert model.latent_scale(POINT, "mean") == pytest.approx(posterior.mean())
    assert 1 / model.latent_scale(POINT, "inverse_mean") == pytest.approx(
        posterior.expect(lambda z: 1 / z)
    )


def test_moments_that_do_not_exist_are_infinite():
    assert MultivariateT.isotropic(1, 0.3, 1).latent_scale(1.0, "mean") == np.inf
    assert MultivariateT.isotropic(1, 0.3, 2).conditional_variance([1, 1], 0) == np.inf


def test_fact_4_by_integrating_out():
    model, _ = general(2)
    expected, _ = integrate.quad(lambda x: model.pdf([x, 0.7]), -np.inf, np.inf)
    assert model.marginal([1]).pdf(0.7) == pytest.approx(expected)
    assert ISOTROPIC.marginal(0).alpha == pytest.approx(ALPHA)


@pytest.mark.parametrize("model", [general(3)[0], general(3, np.inf)[0], ISOTROPIC])
def test_conditionals_are_ratios_of_densities(model):
    for given, rest in ([2, 0], [1]), ([-2], [0, 2]):
        expected = model.logpdf(POINT) - model.marginal(given).logpdf(POINT[given])
        assert_allclose(model.conditional(given, POINT[given]).logpdf(POINT[rest]), expected)
    variance = model.conditional([0, 2], POINT[::2]).cov()[0, 0]
    assert model.conditional_variance(POINT, 1) == pytest.approx(variance)


def test_lemma_1():
    def moment(k):
        return integrate.quad(lambda x: x**k * ISOTROPIC.pdf([x, *POINT[1:]]), -np.inf, np.inf)[0]

    found = ISOTROPIC.conditional_variance(POINT, 0)
    assert found == pytest.approx(moment(2) / moment(0))
    assert found == pytest.approx((ALPHA + POINT[1:] @ POINT[1:]) / (2 * BETA + 3 - 3))


@pytest.mark.parametrize("df", [0.5, 6])
def test_samples_have_the_right_law_on_any_threads(df):
    model, _ = general(20, df)
    rows = model.rvs(30_000, 0)
    assert_array_equal(rows, model.rvs(30_000, 0, n_jobs=1))
    white = np.linalg.solve(np.linalg.cholesky(model.shape), (rows - model.loc).T)
    assert stats.kstest((white**2).mean(axis=0), stats.f(20, df).cdf).pvalue > 0.01
    assert stats.kstest(white[-1], stats.t(df).cdf).pvalue > 0.01
    assert model.rvs((2, 3), np.random.RandomState(0)).shape == (2, 3, 20)


def test_a_gaussian_takes_every_method():
    model = MultivariateT(np.zeros(3), 2.0, np.inf)
    assert model.latent_scale(POINT, "mean") == model.mixing_distribution().mean() == 2
    assert model.scale_posterior([POINT, POINT]).mean().tolist() == [2, 2]
    assert model.multi_information() == 0
    assert model.rvs(10_000, 0).var() == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize("beta", [0.1, 0.3, 1, 1.5, 19, 21, 1e3, 1e5, 1e8])
@pytest.mark.parametrize("d", [1, 2, 3, 10, 101, 10_000])
def test_fact_6_and_lemma_6_to_ten_digits(beta, d):
    t, tau = MultivariateT.isotropic(3, beta, d), Tau(beta, d)
    found = [t.entropy(), tau.entropy(), t.multi_information(), tau.multi_information()]
    expected = [
        oracle.t_entropy(3, beta, d),
        oracle.tau_entropy(beta, d),
        oracle.t_information(beta, d),
        oracle.tau_information(beta, d),
    ]
    assert_allclose(found, np.array(expected, float), rtol=1e-11)


@pytest.mark.parametrize(
    ("d", "beta", "of_t", "of_tau"),
    [
        (2, 1.5, 0.04241141065057, 0.06351064492254),
        (4, 1.5, 0.1956484450671, 0.2000952638747),
        (5, 1.5, 0.2930633520731, 0.2608113725638),
        (100, 1.5, 15.13204815198, 1.52803619577),
        (8, 0.3, 4.061608616609, 2.535546256553),
        (2, 1e6, 1.249999583333e-13, 1.250000416667e-13),
    ],
)
def test_known_multi_information(d, beta, of_t, of_tau):
    assert_allclose(MultivariateT.isotropic(1, beta, d).multi_information(), of_t, rtol=1e-11)
    assert_allclose(Tau(beta, d).multi_information(), of_tau, rtol=1e-11)


def test_multi_information_of_a_general_shape():
    model, _ = general()
    marginals = sum(stats.t(3, scale=np.sqrt(s)).entropy() for s in model.shape.diagonal())
    joint = stats.multivariate_t(model.loc, model.shape, 3).entropy()
    assert model.multi_information() == pytest.approx(marginals - joint)


def test_tau_density_marginal_and_samples():
    tau = Tau(BETA, 2)
    half_chord = np.sqrt(1 - 0.4**2)
    expected, _ = integrate.quad(lambda y: tau.pdf([0.4, y]), -half_chord, half_chord)
    assert tau.marginal(0).pdf(0.4) == pytest.approx(expected)
    assert integrate.quad(tau.marginal([1]).pdf, -1, 1)[0] == pytest.approx(1)
    assert tau.pdf([[1, 0], [1e200, 0]]).tolist() == [0, 0]
    rows = tau.rvs(20_000, 0)
    assert stats.kstest((rows**2).sum(axis=1), stats.beta(1, BETA).cdf).pvalue > 0.01
    assert -tau.logpdf(rows).mean() == pytest.approx(tau.entropy(), abs=0.015)
    assert np.isfinite(Tau(0.1, 30).logpdf(Tau(0.1, 30).rvs(5000, 0))).all()


@pytest.mark.parametrize(
    "model", [ISOTROPIC, Tau(2, 3), general(3, np.inf)[0], MultivariateT.fit(general(3)[1])]
)
def test_models_survive_pickling_and_saving(model, tmp_path):
    es.save(model, tmp_path / "model.npz")
    for copy in es.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert copy.logpdf(POINT / 3) == model.logpdf(POINT / 3)
        assert getattr(copy, "report", None) == getattr(model, "report", None)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: MultivariateT([0, 0], [[1, 2], [2, 1]], 3), "semi-definite"),
        (lambda: MultivariateT([0, 0], [[1, 1], [1, 0]], 3), "semi-definite"),
        (lambda: MultivariateT([0, 0], [[1, 0.5], [0, 1]], 3), "symmetric"),
        (lambda: MultivariateT([0, 0], np.eye(3), 3), "2×2"),
        (lambda: MultivariateT([0, np.nan], 1, 3), "loc"),
        (lambda: MultivariateT([0], 1, 0), "df"),
        (lambda: MultivariateT([0], 1, 1e-200), "df must be at least"),
        (lambda: Tau(1e-200, 2), "beta must be at least"),
        (lambda: Tau(np.inf, 2), "beta"),
        (lambda: ISOTROPIC.logpdf([POINT, [0, 0, np.inf]]), "row 1, column 2"),
        (lambda: ISOTROPIC.logpdf([0, 0]), "3 columns"),
        (lambda: ISOTROPIC.marginal([0, -3]), "different"),
        (lambda: ISOTROPIC.conditional([0, 1, 2], POINT), "at least one"),
        (lambda: ISOTROPIC.latent_scale(POINT, "median"), "estimator"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize(("rank", "decades"), [(40, 0), (35, 0), (40, 12), (35, 12), (40, 250)])
def test_the_rotation_found_in_steps_is_that_of_jacobis_svd(rank, decades, monkeypatch):
    monkeypatch.setattr(_shape, "_MOST_ROWS_FOR_SVD", 0)
    rng = np.random.default_rng(0)
    scales = 10 ** rng.uniform(-decades / 2, decades / 2, 40)
    factor = scales[:, None] * rng.normal(size=(40, rank))
    _, left, right, *_ = lapack.dgejsv(factor, joba=2, jobr=0, jobp=0)
    assert_allclose(_shape._polar_rotation(factor, scales), left @ right.T, atol=1e-12)
