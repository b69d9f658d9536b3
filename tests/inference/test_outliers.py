import numpy as np
import pytest
from pyod.models.sos import SOS
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import entropy, spearmanr

from entroscale import EntropicAffinity, PerplexityWarning, StochasticOutlierSelection


def noise(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def probabilities(rows, **parameters):
    return StochasticOutlierSelection(**parameters).fit(rows).outlier_probability_


@pytest.mark.parametrize("perplexity", [4.5, 20])
def test_all_neighbours_match_pyod(perplexity):
    rows = noise(200, 5)
    ours = probabilities(rows, perplexity=perplexity, n_neighbors="all")
    np.testing.assert_allclose(
        ours, SOS(perplexity=perplexity).fit(rows).decision_scores_, atol=1e-5
    )
    exact = SOS(perplexity=perplexity, eps=1e-11).fit(rows).decision_scores_
    np.testing.assert_allclose(ours, exact, atol=1e-9)


@pytest.mark.parametrize("d", [2, 200])
def test_default_neighbours_come_close_to_all_and_leave_no_ties(d):
    rows = noise(1000, d)
    few, every = probabilities(rows), probabilities(rows, n_neighbors="all")
    assert np.abs(few - every).mean() < 0.005
    assert spearmanr(few, every).statistic > 0.999
    assert len(set(few)) == len(rows)


def test_new_rows_are_offered_to_the_fitted_kernels():
    rows, new = noise(60, 3), 2 * noise(20, 3, seed=1)
    missed = np.empty((len(new), len(rows)))
    for number, row in enumerate(rows):
        distances = np.delete(cdist([row], rows)[0], number)
        precision = brentq(
            lambda b, d: entropy(softmax(-b * d)) - np.log(4.5), 0, 1e3, (distances,)
        )
        total, weights = (
            np.exp(-precision * distances).sum(),
            np.exp(-precision * cdist([row], new)[0]),
        )
        missed[:, number] = total / (total + weights)
    nearest = np.argsort(cdist(new, rows))[:, :59]
    expected = np.take_along_axis(missed, nearest, 1).prod(axis=1)
    model = StochasticOutlierSelection(n_neighbors="all").fit(rows)
    np.testing.assert_allclose(-model.score_samples(new), expected, atol=1e-8)


def test_a_far_batch_is_all_outliers_and_a_like_one_is_not():
    model = StochasticOutlierSelection().fit(noise(1000, 4))
    assert (model.predict(50 + noise(100, 4, seed=1)) == -1).all()
    assert 0.05 < (model.predict(noise(1000, 4, seed=2)) == -1).mean() < 0.15


def test_contamination_is_the_share_flagged():
    rows = np.vstack([noise(199, 3), [[40, 0, 0]]])
    flags = StochasticOutlierSelection(contamination=0.05).fit_predict(rows)
    assert (flags == -1).sum() == 10
    assert flags[-1] == -1


def test_certain_outliers_are_flagged_beyond_the_share():
    rows = np.vstack([noise(100, 20), 1e3 * np.eye(20)])
    flags = StochasticOutlierSelection(contamination=0.01).fit_predict(rows)
    np.testing.assert_array_equal(flags, np.r_[[1] * 100, [-1] * 20])


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_units_do_not_matter(scale):
    rows, new = noise(200, 3), noise(20, 3, seed=1)
    plain, scaled = (StochasticOutlierSelection().fit(rows * s) for s in (1, scale))
    np.testing.assert_allclose(scaled.outlier_probability_, plain.outlier_probability_, atol=1e-8)
    np.testing.assert_allclose(
        scaled.score_samples(new * scale), plain.score_samples(new), atol=1e-8
    )


def test_copies_share_their_lowest_score():
    rows = np.vstack([noise(200, 3), np.zeros((300, 3))])
    with pytest.warns(PerplexityWarning) as caught:
        model = StochasticOutlierSelection().fit(rows)
    assert len(caught) == 1
    # The first copy is one of the 45 equal neighbours of the 299 others.
    (shared,) = set(model.outlier_probability_[200:])
    assert shared <= (1 - 1 / 45) ** 299
    scores = model.score_samples([[0, 0, 0], [1e-9, 0, 0], [90, 0, 0]])
    assert scores[0] == -shared
    # So many copies bind to one another alone, however near a row comes.
    assert scores[1] == -1
    assert scores[2] == -1


def test_the_perplexity_of_a_fitted_graph_is_not_taken():
    rows = noise(200, 3)
    np.testing.assert_array_equal(
        probabilities(EntropicAffinity(30).fit(rows)), probabilities(rows)
    )


def test_a_graph_of_all_neighbours_keeps_them():
    rows = noise(200, 3)
    graph = EntropicAffinity(n_neighbors="all").fit(rows)
    np.testing.assert_array_equal(probabilities(graph), probabilities(rows, n_neighbors="all"))


@pytest.mark.parametrize("contamination", [0, 0.6, "auto"])
def test_refuses_a_bad_share(contamination):
    with pytest.raises(ValueError, match="contamination"):
        probabilities(noise(20, 2), contamination=contamination)
