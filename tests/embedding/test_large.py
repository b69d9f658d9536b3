"""What only large maps do, tried on small ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits

import entroscale as es
from entroscale._core.threads import Workers
from entroscale.embedding._edges import Edges
from tests.embedding import oracle


@pytest.fixture(scope="module")
def digits():
    return load_digits().data[:1200].astype(np.float32)


def unpacked(tier, n):
    words, bits, starts, units = tier
    words, rows = words[: starts[-1]], np.arange(n).repeat(np.diff(starts))
    weights = ((words >> bits) * units[rows].astype(np.float64)) ** 2
    return sparse.csr_array((weights, (rows, words & (1 << bits) - 1)), (n, n))


@pytest.mark.parametrize("spare_bytes", [0, 1 << 26])
@pytest.mark.parametrize("is_precise", [False, True])
def test_edges_hold_the_matrix_in_any_order(spare_bytes, is_precise, monkeypatch):
    monkeypatch.setattr("entroscale.embedding._edges._SPARE_BYTES", spare_bytes)
    rng = np.random.default_rng(0)
    matrix = sparse.csr_array(sparse.random(400, 400, 0.2, random_state=0))
    points = np.flatnonzero(rng.random(400) < 0.9)
    order = rng.permutation(len(points))
    with Workers(2) as workers:
        edges = Edges.of(matrix, workers, points=points, n_tiers=2, is_precise=is_precise)
        edges.reorder(order, workers)
    heavy, light = (unpacked(tier, len(points)).toarray() for tier in edges.tiers)
    expected = matrix.toarray()[np.ix_(points[order], points[order])]
    assert_allclose(heavy + light, expected, atol=1e-6)
    assert_allclose(edges.degrees, expected.sum(axis=1), rtol=1e-6)
    assert light.any()
    assert (light.max(axis=1) < expected.sum(axis=1) / (expected > 0).sum(axis=1)).all()


@pytest.mark.parametrize(("bits", "word"), [(24, np.int32), (25, np.int64)])
def test_a_word_holds_the_last_of_many_points(bits, word):
    last = 2**bits - 1
    matrix = sparse.csr_array(([1.0, 0.1], [last, 5], [0, 2]), (1, last + 1))
    ((words, _, _, units),) = Edges.of(matrix, Workers(1)).tiers
    assert words.dtype == word
    assert_array_equal(words[:2] & last, [last, 5])
    assert_allclose(((words[:2] >> bits) * units[0]) ** 2, [1, 0.1], rtol=0.03)


@pytest.mark.parametrize(
    "target", [{}, {"perplexity": np.linspace(5, 30, 1200)}, {"perplexities": [5, 30]}]
)
def test_letting_go_of_the_probabilities_changes_no_bit(digits, target, monkeypatch):
    graph = es.EntropicAffinity(**target).fit(digits)
    expected = es.TSNE(max_iter=10).fit(graph)
    monkeypatch.setattr("entroscale.affinity._graph._LARGE", 0)
    monkeypatch.setattr("entroscale.affinity._matrices._FEW_ENTRIES", 0)
    found = es.TSNE(max_iter=10).fit(graph)
    assert_array_equal(found.embedding_, expected.embedding_)
    assert_array_equal(found.graph_.calibration.probabilities, graph.calibration_.probabilities)


def test_a_graph_without_its_index_finds_the_same_neighbours(digits, monkeypatch):
    expected = es.EntropicAffinity().fit(digits).transform(digits[:50] + 1)
    monkeypatch.setattr("entroscale.affinity._build._KEEPS_INDEX_UP_TO", 0)
    assert (es.EntropicAffinity().fit(digits).transform(digits[:50] + 1) != expected).nnz == 0


@pytest.mark.parametrize("model", [es.TSNE(max_iter=10), es.UMAP(n_epochs=10, metric="cosine")])
def test_a_map_that_borrowed_its_rows_keeps_a_copy(digits, model, monkeypatch):
    expected, rows = clone(model).fit(digits), digits.copy()
    monkeypatch.setattr("entroscale.affinity._build._KEEPS_INDEX_UP_TO", 0)
    found = clone(model).fit(rows)
    rows[:] = 1
    assert_array_equal(found.embedding_, expected.embedding_)
    assert_array_equal(found.transform(digits[:20] + 1), expected.transform(digits[:20] + 1))


@pytest.mark.parametrize("exaggeration", [1, 3])
def test_lagged_forces_give_as_good_a_map(digits, exaggeration, monkeypatch):
    usual = es.TSNE(exaggeration=exaggeration).fit(digits)
    monkeypatch.setattr("entroscale.embedding._tsne_layout._LAGS_FROM", 0)
    lagged = es.TSNE(exaggeration=exaggeration).fit(digits)
    exact = oracle.kl_divergence(lagged.graph_.affinity, lagged.embedding_)
    assert lagged.kl_divergence_ == pytest.approx(exact, rel=1e-3)
    assert lagged.kl_divergence_ == pytest.approx(usual.kl_divergence_, rel=0.04)


def test_neither_threads_nor_looks_change_a_lagged_map(monkeypatch):
    monkeypatch.setattr("entroscale.embedding._tsne_layout._LAGS_FROM", 0)
    rows = np.random.default_rng(0).normal(size=(9000, 3)).astype(np.float32)
    graph = es.EntropicAffinity(12).fit(rows)
    alone = es.TSNE(max_iter=40, n_jobs=1).fit(graph)
    watched = es.TSNE(max_iter=40, n_jobs=3, callback=lambda *_: None, callback_every=7).fit(graph)
    assert_array_equal(watched.embedding_, alone.embedding_)
    assert watched.kl_divergence_ == alone.kl_divergence_


def test_ranks_among_a_sample_give_the_same_trustworthiness(digits, monkeypatch):
    places = digits @ np.random.default_rng(0).normal(size=(64, 2))
    exact = es.map_quality(digits, places).trustworthiness
    monkeypatch.setattr("entroscale.embedding._quality._MOST_RIVALS", 600)
    assert es.map_quality(digits, places).trustworthiness == pytest.approx(exact, abs=0.005)
