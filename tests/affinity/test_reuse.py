import numpy as np
import pytest

import entroscale as es

ROWS = np.random.default_rng(0).normal(size=(80, 4))


@pytest.mark.parametrize("estimator", [es.EntropicAffinity, es.TSNE, es.StochasticOutlierSelection])
def test_a_fitted_graph_under_another_metric_is_refused(estimator):
    graph = es.EntropicAffinity().fit(ROWS)
    with pytest.raises(ValueError, match="metric is 'cosine', but the fitted graph's is"):
        estimator(metric="cosine").fit(graph)


def test_a_fitted_graph_with_other_neighbours_is_refused():
    with pytest.raises(ValueError, match=r"n_neighbors is 20, but the largest value .* is 15"):
        es.EntropicAffinity(n_neighbors=20).fit(es.EntropicAffinity(5).fit(ROWS))


def test_a_fitted_graph_keeps_its_metric_by_default():
    graph = es.EntropicAffinity(metric="cosine").fit(ROWS)
    assert (es.EntropicAffinity().fit(graph).affinity_ != graph.affinity_).nnz == 0


@pytest.mark.parametrize("n_jobs", [-1, 1])
def test_a_perplexity_that_equals_the_graphs_still_counts_as_named(n_jobs):
    usual = es.EntropicAffinity().fit(ROWS)
    named = es.EntropicAffinity(usual.perplexity_, n_jobs=n_jobs).fit(usual)
    assert es.SpectralClustering(2).fit(named).graph_.perplexity == usual.perplexity_


def test_an_edited_matrix_does_not_pass_to_a_derived_graph():
    graph = es.EntropicAffinity(5).fit(ROWS)
    graph.affinity_.data[:] = 0
    assert graph.with_perplexity(5).affinity_.sum() == pytest.approx(80)
