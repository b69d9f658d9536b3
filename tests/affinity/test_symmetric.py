import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import entr
from sklearn.datasets import load_digits

import entroscale as es
from tests.awkward import AWKWARD

NOISE = np.random.default_rng(0).normal(size=(600, 5))


def assert_as_its_status_says(graph):
    P, status = graph.affinity_, graph.status_
    assert (P != P.T).nnz == 0
    assert P.data.min() > 0
    is_solved = status != es.Status.UNBALANCED
    np.testing.assert_allclose(P.sum(axis=1).A1[is_solved], 1, rtol=1e-8)
    ratio = np.exp(np.add.reduceat(entr(P.data), P.indptr[:-1])) / graph.perplexity_
    np.testing.assert_allclose(ratio[status == es.Status.CONVERGED], 1, rtol=3e-8)
    assert (ratio[status == es.Status.ABOVE] > 1).all()


@pytest.mark.parametrize(("n", "k", "perplexity"), [(12, "all", 4), (16, 6, 3)])
def test_it_matches_a_general_convex_solver(n, k, perplexity):
    X = np.random.default_rng(1).standard_t(3, (n, 6))
    graph = es.EntropicAffinity(perplexity, n_neighbors=k, symmetric=True).fit(X)
    listed = np.zeros((n, n), bool)
    np.put_along_axis(listed, graph.neighbors_.indices, True, axis=1)
    i, j = np.nonzero(np.triu(listed | listed.T))
    ends, costs = np.eye(n)[i].T + np.eye(n)[j].T, cdist(X, X, "sqeuclidean")[i, j]
    sums = {"type": "eq", "fun": lambda p: ends @ p - 1, "jac": lambda p: ends}
    entropies = {
        "type": "ineq",
        "fun": lambda p: ends @ entr(p) - np.log(perplexity),
        "jac": lambda p: -ends * (1 + np.log(p)),
    }
    best = minimize(
        lambda p: (p @ costs / costs.sum(), costs / costs.sum()),
        np.full(len(i), n / 2 / len(i)),
        jac=True,
        method="SLSQP",
        bounds=[(1e-12, 1)] * len(i),
        constraints=[sums, entropies],
        options={"ftol": 1e-14, "maxiter": 3000},
    )
    ours = graph.affinity_.toarray()[i, j]
    assert ours @ costs == pytest.approx(best.x @ costs, rel=1e-7)
    np.testing.assert_allclose(ours, best.x, atol=1e-4)


@pytest.mark.parametrize("perplexity", [7, 30, np.linspace(10, 20, 900)], ids=np.ndim)
def test_the_digits_keep_their_perplexity(perplexity):
    graph = es.EntropicAffinity(perplexity, symmetric=True).fit(load_digits().data[:900])
    assert_as_its_status_says(graph)
    assert np.mean(graph.status_ == es.Status.CONVERGED) > 0.9
    assert es.Status.UNBALANCED not in graph.status_


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")
def test_awkward_rows_are_balanced(name):
    graph = es.EntropicAffinity(symmetric=True).fit(AWKWARD[name]()[0][:800])
    assert_as_its_status_says(graph)
    assert es.Status.UNBALANCED not in graph.status_


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_units_and_a_far_row_do_no_harm(scale):
    X = np.vstack([NOISE, np.full(5, 1e4)])
    plain, scaled = (es.EntropicAffinity(10, symmetric=True).fit(X * s) for s in (1, scale))
    assert es.Status.UNBALANCED not in plain.status_
    assert abs(plain.affinity_ - scaled.affinity_).max() < 1e-6


def test_rows_that_hang_on_a_few_others_are_named():
    with pytest.warns(es.PerplexityWarning) as caught:
        graph = es.EntropicAffinity(10, symmetric=True).fit(np.vstack([NOISE, np.zeros((200, 5))]))
    assert "UNBALANCED" in str(caught[-1].message)
    assert_as_its_status_says(graph)
    assert set(np.flatnonzero(graph.status_ == es.Status.UNBALANCED) >= 600) == {True}


def test_threads_and_saving_change_no_bit(tmp_path):
    X = np.random.default_rng(0).normal(size=(4500, 3))
    one, three = (es.EntropicAffinity(8, symmetric=True, n_jobs=n).fit(X) for n in (1, 3))
    es.save(one, tmp_path / "graph.npz")
    for other in three, es.load(tmp_path / "graph.npz"):
        assert other.symmetric
        assert (other.affinity_ != one.affinity_).nnz == 0


def test_a_map_lays_out_the_symmetric_weights():
    graph = es.EntropicAffinity(10, symmetric=True).fit(NOISE)
    mapped = es.TSNE(max_iter=1).fit(graph).graph_
    assert (mapped.new_affinity() != graph.affinity_).nnz == 0


def test_averaged_perplexities_are_refused():
    with pytest.raises(ValueError, match="symmetric takes one perplexity"):
        es.EntropicAffinity(perplexities=[3, 9], symmetric=True).fit(NOISE)
