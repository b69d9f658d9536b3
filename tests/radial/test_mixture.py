import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks
from studenttmixture import EMStudentMixture

import entroscale as es
from benchmarks.accuracy import mixtures
from entroscale import MultivariateT, StudentMixture
from entroscale.radial import FitWarning
from tests.awkward import AWKWARD
from tests.radial import oracle

WEIGHTS, DFS = [0.5, 0.3, 0.2], [2, 5, 10]


def planted(n, d=4, apart=8):
    parts = [oracle.sample_t(round(n * WEIGHTS[k]), d, DFS[k], k) for k in range(3)]
    offsets = apart * np.eye(3, d)
    rows = np.vstack([part[0] + offset for part, offset in zip(parts, offsets, strict=True)])
    labels = np.repeat(range(3), [len(part[0]) for part in parts])
    order = np.random.default_rng(0).permutation(len(rows))
    return rows[order], labels[order], [p[1] for p in parts] + offsets, [p[2] for p in parts]


ROWS, LABELS, _, _ = planted(900)
FITTED = StudentMixture(3).fit(ROWS)


@pytest.mark.filterwarnings("ignore::entroscale.radial.FitWarning")
@parametrize_with_checks([StudentMixture(), StudentMixture(2, n_init=1, tol=1e-3)])
def test_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("missing", [0, 0.3])
def test_it_recovers_the_truth_with_the_same_bits_on_any_threads(missing):
    rows, labels, means, shapes = planted(40_000 if missing == 0 else 20_000)
    rows[np.random.default_rng(1).random(rows.shape) < missing] = np.nan
    mixture = StudentMixture(3, n_jobs=1).fit(rows)
    assert_allclose(mixture.weights_, WEIGHTS, atol=0.01)
    assert_allclose(mixture.means_, means, atol=0.06)
    assert_allclose(mixture.shapes_, shapes, atol=0.15)
    assert_allclose(1 / mixture.df_, 1 / np.array(DFS), atol=0.03)
    assert np.mean(mixture.predict(rows) == labels) > 0.98 - missing / 3
    assert_array_equal(StudentMixture(3, n_jobs=3).fit(rows).shapes_, mixture.shapes_)


@pytest.mark.parametrize(
    "rows",
    [ROWS, planted(900, 3, 3)[0], planted(10_000, 12)[0], load_iris().data, load_wine().data],
)
def test_its_likelihood_is_not_below_its_peers(rows):
    peer = EMStudentMixture(3, fixed_df=False)
    with warnings.catch_warnings(action="ignore"):
        peer.fit(rows)
    assert StudentMixture(3).fit(rows).score(rows) >= peer.score(rows)


def test_one_start_is_mended_by_moving_components():
    rng = np.random.default_rng(0)
    labels = rng.integers(12, size=2400)
    rows = 5 * rng.normal(size=(12, 6))[labels] + rng.standard_t(4, (2400, 6))
    for seed in range(3):
        found = StudentMixture(12, n_init=2, random_state=seed).fit_predict(rows)
        assert adjusted_rand_score(labels, found) > 0.95


def test_a_cluster_too_small_for_the_sample_of_the_starts_is_found():
    small = np.random.default_rng(3).normal(10, 1, (40, 10))
    rows = np.vstack([mixtures.planted(30_000, 10, 4, 3, 3, (5, 10)), small])
    found = StudentMixture(5, tol=1e-5).fit_predict(rows)
    assert_array_equal(np.flatnonzero(found == 4), range(30_000, 30_040))


def test_densities_and_probabilities_are_scipys():
    parts = zip(FITTED.means_, FITTED.shapes_, FITTED.df_, strict=True)
    joint = np.array([stats.multivariate_t(*part).logpdf(ROWS) for part in parts]).T
    joint += np.log(FITTED.weights_)
    assert_allclose(FITTED.score_samples(ROWS), special.logsumexp(joint, axis=1))
    assert_allclose(FITTED.predict_proba(ROWS), special.softmax(joint, axis=1), atol=1e-12)
    assert_allclose(FITTED.predict_proba(np.full((1, 4), np.nan))[0], FITTED.weights_)
    scales = FITTED.latent_scale(ROWS)
    for k, component in enumerate(FITTED.components_):
        is_own = joint.argmax(axis=1) == k
        assert_allclose(scales[is_own], component.latent_scale(ROWS[is_own]))


def test_with_a_df_of_inf_it_is_scikit_learns_mixture():
    rows = np.random.default_rng(0).normal(size=(600, 3)) + 4 * np.eye(3)[np.arange(600) % 3]
    ours = StudentMixture(3, df=np.inf).fit(rows)
    theirs = GaussianMixture(3, tol=1e-9, reg_covar=0, random_state=0).fit(rows)
    assert_allclose([ours.bic(rows), ours.aic(rows)], [theirs.bic(rows), theirs.aic(rows)], 1e-6)


def test_bic_and_a_grid_search_find_the_number_of_components():
    assert np.argmin([StudentMixture(k, tol=1e-4).fit(ROWS).bic(ROWS) for k in (1, 2, 3, 4)]) == 2
    search = GridSearchCV(StudentMixture(), {"n_components": [1, 3]}, cv=2).fit(ROWS)
    assert search.best_params_ == {"n_components": 3}


def test_one_component_is_the_single_fit():
    for rows in ROWS, ROWS[:10]:
        assert_array_equal(StudentMixture().fit(rows).shapes_[0], MultivariateT.fit(rows).shape)


def test_samples_come_from_their_components():
    rows, labels = FITTED.sample(20_000)
    assert_allclose(np.bincount(labels) / 20_000, FITTED.weights_, atol=0.01)
    assert_allclose([np.median(rows[labels == k], 0) for k in range(3)], FITTED.means_, atol=0.1)


def test_a_second_component_takes_the_tight_cluster_that_misleads_one_t():
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.normal(size=(900, 10)), rng.normal(5, 0.1, (100, 10))])
    distances = MultivariateT.fit(rows).mahalanobis(rows)
    assert np.median(distances[900:]) < np.quantile(distances[:900], 0.9)
    mixture = StudentMixture(2).fit(rows)
    assert_array_equal(mixture.predict(rows), np.arange(1000) >= 900)


def test_spikes_constant_columns_and_units_change_nothing():
    rows = np.insert(np.vstack([ROWS, np.zeros((40, 4))]) * [1e-6, 1, 1e6, 1], 1, 7.0, axis=1)
    with pytest.warns(FitWarning, match="left out 40"):
        mixture = StudentMixture(3).fit(rows)
    assert_allclose(mixture.df_, FITTED.df_, rtol=0.02)
    rows[0, 1] = 8
    assert mixture.score_samples(rows)[0] == -np.inf
    assert_array_equal(mixture.predict(rows[:900]), FITTED.predict(ROWS))


def test_too_many_components_for_the_rows_get_a_prior():
    rows, labels, _, _ = planted(30, 20, 20)
    with pytest.warns(FitWarning, match="drew the components' shapes together"):
        assert adjusted_rand_score(labels, StudentMixture(3).fit_predict(rows)) > 0.9
    with pytest.raises(ValueError, match="n_components is 31, but there are only 30"):
        StudentMixture(31).fit(rows)


@pytest.mark.filterwarnings("error", "ignore::entroscale.radial.FitWarning")
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_rows_get_a_mixture_that_has_not_collapsed(name):
    rows, groups = AWKWARD[name]()
    rows, k = rows[:900], 2 if groups is None else groups.max() + 1
    mixture = StudentMixture(k, n_init=2, tol=1e-3).fit(rows)
    assert np.isfinite(mixture.score_samples(rows)).all()
    assert (mixture.shapes_.diagonal(axis1=1, axis2=2) >= 1e-9 * rows.var(axis=0)).all()
    if groups is not None:
        assert adjusted_rand_score(groups[:900], mixture.predict(rows)) > 0.95


def test_it_says_when_it_stops_early():
    with pytest.warns(FitWarning, match="did not converge in 2 steps"):
        assert not StudentMixture(3, max_iter=2).fit(ROWS).converged_


def test_it_is_saved_and_pickled_with_its_names(tmp_path):
    frame = pd.DataFrame(ROWS, columns=list("abcd"))
    mixture = StudentMixture(3, df=5, random_state=4).fit(frame)
    es.save(mixture, tmp_path / "mixture.npz")
    for back in es.load(tmp_path / "mixture.npz"), pickle.loads(pickle.dumps(mixture)):
        assert back.get_params() == mixture.get_params()
        assert back.bic(frame) == mixture.bic(frame)
        assert back.components_[0].marginal(["c"]).loc == mixture.means_[0, 2]
        with pytest.raises(ValueError, match="same order"):
            back.predict(frame[list("bacd")])


def test_imputing_weighs_each_components_mean_and_keeps_the_frame():
    whole = load_iris(as_frame=True).data
    mixture, gappy = StudentMixture(3).fit(whole), whole.copy()
    gappy.iloc[::10, 2] = np.nan
    filled, grid = mixture.impute(gappy), np.linspace(-40, 50, 9001)
    pd.testing.assert_frame_equal(filled.where(gappy.notna()), gappy)
    for row in 0, 70, 120:
        line = whole.iloc[[row] * len(grid)].assign(**{whole.columns[2]: grid})
        mean = grid @ special.softmax(mixture.score_samples(line))
        assert_allclose(filled.iloc[row, 2], mean, rtol=1e-5)
