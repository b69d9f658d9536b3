"""Graphs of awkward data, and graphs whose public attributes were edited."""

import pickle

import numpy as np
import pytest
from scipy.stats import entropy

import entroscale as es
from tests.awkward import AWKWARD

pytestmark = pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")


@pytest.mark.parametrize("perplexity", [None, 1, 3])
@pytest.mark.parametrize("name", AWKWARD)
def test_each_row_meets_its_perplexity_or_is_tied(name, perplexity):
    X, _ = AWKWARD[name]()
    graph = es.EntropicAffinity(perplexity).fit(X.astype(np.float64))
    reached = np.exp(entropy(graph.calibration_.probabilities, axis=1))
    n_tied = (graph.neighbors_.distances == graph.neighbors_.distances[:, :1]).sum(axis=1)
    np.testing.assert_allclose(reached, np.maximum(graph.perplexity_, n_tied), rtol=1e-9)
    np.testing.assert_array_equal(graph.calibration_.status != 0, n_tied > graph.perplexity_)
    assert graph.affinity_.sum() == pytest.approx(len(X))
    assert not np.isnan(graph.bandwidth_).any()
    np.testing.assert_allclose(graph.transform(X[:20] + 0.01).sum(axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize(
    "use",
    [
        lambda graph: es.TSNE(max_iter=20).fit_transform(graph),
        lambda graph: es.SpectralClustering(3).fit_predict(graph),
        lambda graph: es.LabelSpreading().fit(graph, [0, 1, 2] + [-1] * 97).label_distributions_,
        lambda graph: es.StochasticOutlierSelection().fit_predict(graph),
        lambda graph: es.interop.to_opentsne(graph).P.toarray(),
    ],
)
def test_an_edit_to_a_matrix_reaches_no_estimator(use):
    graph = es.EntropicAffinity().fit(AWKWARD["100 rows"]()[0])
    before = use(graph)
    for matrix in graph.affinity_, graph.conditional_:
        matrix.indices[:] += 10**9
        matrix.data[:] = np.nan
    np.testing.assert_array_equal(use(graph), before)


def test_the_arrays_that_kernels_trust_are_read_only():
    X = AWKWARD["100 rows"]()[0]
    fitted = es.EntropicAffinity().fit(X)
    for graph in fitted, pickle.loads(pickle.dumps(fitted, 4)), fitted.with_perplexity(3):
        found, rows = graph.neighbors_, graph.graph_.rows
        for array in found.indices, found.distances, rows, *vars(graph.calibration_).values():
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0
    assert X.flags.writeable
