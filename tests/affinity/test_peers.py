"""Agreement with scikit-learn and openTSNE where they converge, and the cases where they do not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from openTSNE import affinity
from sklearn.datasets import load_digits
from sklearn.manifold._utils import _binary_search_perplexity

import entroscale as es
from tests.affinity import oracle

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 5))


def by_opentsne(neighbors, perplexity):
    P = affinity.joint_probabilities_nn(
        neighbors.indices, neighbors.distances, [perplexity], False, "point-wise"
    )
    return P.toarray()


def by_scikit_learn(neighbors, perplexity):
    return _binary_search_perplexity((neighbors.distances**2).astype(np.float32), perplexity, 0)


def perplexity_errors(probabilities, perplexity):
    return np.abs(np.exp(oracle.entropy(probabilities)) / perplexity - 1)


def test_scikit_learn_agrees():
    graph = es.EntropicAffinity(30).fit(X)
    assert_allclose(
        graph.calibration_.probabilities, by_scikit_learn(graph.neighbors_, 30), atol=1e-5
    )


def test_opentsne_agrees_on_the_graph_and_on_new_points():
    theirs = affinity.PerplexityBasedNN(X[:250], 20, method="exact")
    ours = es.EntropicAffinity(20).fit(X[:250])
    assert_allclose(ours.affinity_.toarray(), 250 * theirs.P.toarray(), atol=1e-6)
    assert_allclose(ours.transform(X[250:]).toarray(), theirs.to_new(X[250:]).toarray(), atol=1e-6)


def test_opentsne_agrees_on_several_perplexities():
    theirs = affinity.Multiscale(X, [5, 40], method="exact")
    ours = es.EntropicAffinity(perplexities=[5, 40]).fit(X)
    assert_allclose(ours.affinity_.toarray(), 300 * theirs.P.toarray(), atol=1e-6)


@pytest.mark.parametrize(
    ("rows", "perplexity", "peer"),
    [
        (RNG.normal(size=(500, 768)), 30, by_opentsne),
        (X * 1e-20, 30, by_scikit_learn),
        (X * 1e20, 30, by_opentsne),
        (load_digits().data, 2, by_opentsne),
    ],
    ids=["768 columns", "small units", "large units", "ties"],
)
@pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning", "ignore::RuntimeWarning")
def test_rows_that_the_peers_miss_are_met(rows, perplexity, peer):
    graph = es.EntropicAffinity(perplexity).fit(rows)
    has_root = graph.calibration_.status == es.Status.CONVERGED
    assert has_root.mean() > 0.99
    assert perplexity_errors(graph.calibration_.probabilities, perplexity)[has_root].max() <= 1e-10
    if np.all(perplexity_errors(peer(graph.neighbors_, perplexity), perplexity)[has_root] < 0.01):
        pytest.skip("the installed peer meets these rows too")
