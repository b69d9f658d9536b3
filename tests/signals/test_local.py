import pickle

import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal, stats
from skimage import data
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

import entroscale as es
from benchmarks.accuracy.local import grey, noise_with_zeros_of
from entroscale.signals import image_bands, magnitude_correlation, sound_bands
from tests.awkward import AWKWARD

pytestmark = pytest.mark.filterwarnings("error")

PHOTO = image_bands(data.camera()[100:300, 150:350]).levels[0][0]


def modulated(*shape):
    rng = np.random.default_rng(0)
    return rng.normal(size=shape) * np.exp(5 * ndimage.gaussian_filter(rng.normal(size=shape), 2))


def oracle(fitted, X):
    energies, reach = abs(X).astype(float) ** 2, fitted.band_radius
    pools = np.empty(X.shape)
    for band, windows in enumerate(fitted.weights_):
        pools[band] = fitted.constants_[band]
        for other, window in enumerate(windows, band - reach):
            if 0 <= other < len(X):
                pools[band] += ndimage.correlate(energies[other], window, mode="mirror")
    return X / np.sqrt(pools)


@pytest.mark.parametrize(
    "shape", [(1, 1), (4, 2), (6, 1003), (3, 1, 50), (3, 47, 81), (1, 30, 32), (2, 9, 8, 17)]
)
@pytest.mark.parametrize(("radius", "band_radius"), [(2, 2), (3, 0), (0, 1), (0, 0)])
def test_the_formula_and_its_inverse(shape, radius, band_radius):
    X = modulated(*shape)
    fitted = es.LocalNormalization(radius, band_radius).fit(X)
    Y, divisors = fitted.transform(X, return_divisors=True)
    assert_allclose(Y, oracle(fitted, X), rtol=1e-13)
    assert_array_equal(fitted.transform(X), Y)
    assert_allclose(fitted.inverse_transform(Y, divisors), X, rtol=1e-15)
    assert_allclose(fitted.inverse_transform(Y), X, rtol=1e-9)


@pytest.mark.parametrize("parts", [1, 2])
def test_the_fit_recovers_a_known_pool(parts):
    rng = np.random.default_rng(0)
    first, noise = (rng.normal(size=(2, 30_000, 2))[..., :parts] @ [1, 1j][:parts]) / parts**0.5
    first *= np.exp(rng.normal(size=30_000))
    scales = 2 + 0.7 * abs(first) ** 2 + 0.2 * abs(np.roll(first, 1)) ** 2
    X = np.array([first, noise * np.sqrt(scales * 6 / rng.chisquare(6, 30_000))])
    fitted, expected = es.LocalNormalization().fit(X), np.zeros((5, 5))
    expected[1, 1:3] = 0.2, 0.7
    assert_allclose(fitted.weights_[1], expected, atol=0.04)
    assert fitted.constants_[1] == pytest.approx(2, rel=0.1)
    assert fitted.df_[1] == pytest.approx(6, rel=0.2)


def test_a_photograph_loses_its_dependence_and_its_tails():
    Y = (fitted := es.LocalNormalization().fit(PHOTO)).transform(PHOTO)
    assert abs(magnitude_correlation(Y)) < 0.15 < 0.5 < magnitude_correlation(PHOTO)
    assert stats.kurtosis(Y, None) < 3 < 10 < stats.kurtosis(PHOTO, None)
    assert_allclose(fitted.inverse_transform(Y), PHOTO, rtol=1e-8)


@pytest.mark.parametrize(("wavelet", "dtype"), [("db4", "f8"), ("sym4", "f8"), ("db2", "f4")])
def test_a_flat_background(wavelet, dtype):
    image = np.pad(data.camera()[100:300, 150:350], 60, constant_values=217)
    dithered = image_bands(image).levels[0][0]
    assert abs(magnitude_correlation(es.LocalNormalization().fit_transform(dithered))) < 0.15
    # Without dither it stays 0, and changes little in the fit of the rest.
    X = np.array(pywt.dwt2(image.astype(dtype) / 255, wavelet, "periodization")[1])
    Y = es.LocalNormalization().fit_transform(X)
    assert abs(Y[:, :20]).max() < 1e-3
    assert abs(magnitude_correlation(Y[:, 35:-35, 35:-35])) < 0.15
    assert abs(Y).max() < 100


def test_exact_zeros_are_all_the_correlation_that_is_left():
    X = image_bands(grey("astronaut"), dither=False).levels[0][0]
    found = magnitude_correlation(es.LocalNormalization().fit_transform(X))
    assert found == pytest.approx(magnitude_correlation(noise_with_zeros_of(X)), abs=0.03)


def test_a_response_is_not_its_own_neighbour_along_a_short_axis():
    line = PHOTO.reshape(3, -1)
    one_axis, two_axes = (es.LocalNormalization().fit_transform(X) for X in (line, line[:, None]))
    assert_allclose(two_axes[:, 0], one_axis, atol=0.1)
    colour = np.array(pywt.dwt2(data.chelsea()[:150, :200], "db2", axes=(0, 1))[1])
    weights = es.LocalNormalization().fit(colour).weights_
    assert not weights[:, 2, 2, 2, ::2].any()
    assert weights[:, 2, 2, 2, 1::2].all()


def test_several_levels_at_once_are_refused():
    with pytest.raises(ValueError, match="each level by itself"):
        es.LocalNormalization().fit(pywt.wavedec2(PHOTO[0], "haar", level=2)[1:])


def test_complex_responses_of_a_loud_and_quiet_sound():
    n = np.arange(20_000)
    sound = np.random.default_rng(0).normal(size=n.size) * np.exp(4 * np.sin(n / 300))
    X = signal.ShortTimeFFT(signal.windows.hann(16), 16, 1).stft(sound)
    Y = (fitted := es.LocalNormalization().fit(X)).transform(X)
    assert_allclose(Y, oracle(fitted, X), rtol=1e-13)
    assert_allclose(fitted.inverse_transform(Y), X, rtol=1e-7)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_units_do_not_matter(unit):
    found, expected = (es.LocalNormalization().fit_transform(X) for X in (PHOTO * unit, PHOTO))
    assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("name", [*AWKWARD, "zeros"])
def test_awkward_responses(name):
    X = AWKWARD[name]()[0].T[:8, :1000] if name in AWKWARD else np.zeros((2, 9, 9), int)
    fitted = es.LocalNormalization().fit(X)
    Y, divisors = fitted.transform(X, return_divisors=True)
    assert_allclose(Y, oracle(fitted, X), rtol=1e-13)
    assert_allclose(fitted.inverse_transform(Y, divisors), X, rtol=1e-15)


def test_threads_pickles_and_files_keep_the_bits(tmp_path):
    X = modulated(3, 300, 400)
    fitted = es.LocalNormalization(n_jobs=1).fit(X)
    es.save(fitted, tmp_path / "local.npz")
    threaded = clone(fitted).set_params(n_jobs=3).fit(X)
    for copy in es.load(tmp_path / "local.npz"), pickle.loads(pickle.dumps(fitted)), threaded:
        assert_array_equal(copy.transform(X), fitted.transform(X))


@pytest.mark.parametrize(
    "check",
    [
        "estimator_cloneable",
        "estimator_repr",
        "no_attributes_set_in_init",
        "parameters_default_constructible",
        "get_params_invariance",
        "set_params",
        "estimators_overwrite_params",
        "estimators_fit_returns_self",
        "estimators_pickle",
        "dict_unchanged",
        "estimators_dtypes",
        "fit_check_is_fitted",
        "transformers_unfitted",
        "pipeline_consistency",
    ],
)
def test_scikit_learns_checks_that_do_not_take_bands_for_samples(check):
    getattr(estimator_checks, f"check_{check}")("LocalNormalization", es.LocalNormalization())


def test_mistakes_are_explained():
    X, Local = modulated(3, 20, 20), es.LocalNormalization
    fitted, holed = Local().fit(X), X.copy()
    holed[1, 2, 3] = np.nan
    state = fitted.to_state()
    for call, cause in [
        (lambda: Local().fit(holed), r"NaN or inf, first at \[1, 2, 3\]"),
        (lambda: fitted.transform(holed), "NaN or inf"),
        (lambda: fitted.inverse_transform(holed), "NaN or inf"),
        (lambda: fitted.transform(X * 1e200), "too large"),
        (lambda: Local().fit(X * 1e-200), "too small"),
        (lambda: Local().fit(X[0, 0]), r"shape \(bands, ...\)"),
        (lambda: Local().fit([X[0], X[1, ::2]]), "each level by itself"),
        (lambda: Local(-1).fit(X), "radius"),
        (lambda: Local(100).fit(X), "at most 1,000"),
        (lambda: Local(2, 10**9).fit(X), "at most 1,000"),
        (lambda: fitted.transform(X[:2]), "3 bands"),
        (lambda: fitted.transform(X[:, 0]), "2 further axes"),
        (lambda: fitted.inverse_transform(X, X), "divisors must be"),
        (lambda: fitted.inverse_transform(np.full(X.shape, 9)), "not a result"),
        (lambda: Local().fit(X[:, 0]).inverse_transform(np.full((3, 20), 9)), "not a result"),
        (lambda: Local.from_state(state | {"weights": -state["weights"]}), "at least 0"),
        (lambda: Local.from_state(state | {"radius": 1}), "shape"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    with pytest.raises(NotFittedError):
        Local().inverse_transform(X)
    fitted.weights_ = np.ones((3, 5, 9, 3))
    with pytest.raises(ValueError, match="equal, odd sides"):
        fitted.transform(X)


@pytest.mark.parametrize("shape", [(1,), (64,), (1001, 2), (1, 1), (37, 50), (64, 21, 3)])
def test_bands_give_the_signal_back(shape):
    values = np.random.default_rng(0).integers(256, size=shape)
    split = sound_bands if shape in [(1,), (64,), (1001, 2)] else image_bands
    assert_array_equal(split(values).assemble().round(), values)
    assert_allclose(split(values, dither=False).assemble(), values, atol=1e-9)


def test_a_sounds_bands_are_the_mdct():
    sound, n = np.random.default_rng(0).normal(size=160), np.arange(64) + 0.5
    basis = np.sin(np.pi * n / 64) * np.cos(np.pi / 32 * np.outer(n[:32], n - 16)) / 4
    assert_allclose(sound_bands(sound).levels[0][0, :, 2], basis @ sound[48:112], atol=1e-12)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("split", [sound_bands, image_bands])
def test_flat_areas_of_floats_leave_no_dependence(split, dtype):
    rng = np.random.default_rng(0)
    sound = rng.normal(size=32_000) * np.repeat(rng.lognormal(size=20) * (np.arange(20) % 2), 1600)
    image = np.pad(data.camera()[100:300, 150:350], 60, constant_values=217) / 255
    values = (sound if split is sound_bands else image).astype(dtype)
    bands = split(values)
    normalized = es.LocalNormalization().fit_transform(bands.levels[0][0])
    assert abs(magnitude_correlation(normalized)) < 0.1
    assert_allclose(bands.assemble(), values, rtol=0, atol=1e-10)
