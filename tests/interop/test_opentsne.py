import pickle

import numpy as np
import openTSNE
import pytest
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

from entroscale import EntropicAffinity
from entroscale.interop import to_opentsne

ROWS = np.random.default_rng(0).normal(size=(300, 4))


def test_matches_opentsnes_own_affinities():
    ours = to_opentsne(EntropicAffinity(10).fit(ROWS))
    theirs = openTSNE.affinity.PerplexityBasedNN(ROWS, 10, method="exact")
    assert isinstance(ours, openTSNE.affinity.Affinities)
    assert ours.n_samples == theirs.n_samples
    assert abs(ours.P - theirs.P).max() < 1e-4 * theirs.P.max()

    new = ROWS[:20] + 0.3
    P, indices, distances = ours.to_new(new, return_distances=True)
    expected = theirs.to_new(new, return_distances=True)
    assert abs(P - expected[0]).max() < 1e-4
    np.testing.assert_array_equal(indices, expected[1])
    np.testing.assert_allclose(distances, expected[2])


def test_opentsne_makes_a_map_and_places_new_points():
    rows, truth = load_digits(n_class=5, return_X_y=True)
    rows, old, new = rows.astype(np.float32), slice(0, 400), slice(400, 500)
    graph = EntropicAffinity(15).fit(rows[old])
    before = graph.affinity_.copy()
    layout = openTSNE.TSNE(early_exaggeration_iter=50, n_iter=100, random_state=0)
    embedding = pickle.loads(pickle.dumps(layout.fit(affinities=to_opentsne(graph))))
    placed = embedding.transform(rows[new], n_iter=30)
    assert KNeighborsClassifier().fit(embedding, truth[old]).score(placed, truth[new]) > 0.9
    assert (graph.affinity_ != before).nnz == 0


def test_a_new_perplexity_leaves_the_graph_alone():
    graph = EntropicAffinity(30).fit(ROWS)
    affinities = to_opentsne(graph)
    affinities.P *= 12
    affinities.set_perplexity(5)
    assert abs(affinities.P * 300 - graph.with_perplexity(5).affinity_).max() < 1e-15
    assert graph.affinity_.sum() == pytest.approx(300)


@pytest.mark.parametrize("given", [EntropicAffinity(), ROWS])
def test_needs_a_fitted_graph(given):
    with pytest.raises(ValueError, match="fitted graph"):
        to_opentsne(given)
