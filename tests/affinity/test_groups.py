import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

import entroscale as es
from entroscale.affinity import Settings, build_graph, copy_groups, graph_of_groups

pytestmark = pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")

ROWS, TRUTH = make_blobs(40, 4, centers=2, random_state=0)
PICKS = np.r_[np.arange(40), np.random.default_rng(0).integers(40, size=1600)]
REPEATED = ROWS[PICKS]
DISTANCES = cdist(REPEATED, REPEATED)


def test_copies_are_grouped_however_their_ties_were_broken():
    chain = es.Neighbors(np.array([[3], [4], [4], [2], [1], [0]]), np.c_[[0, 0, 0, 0, 0, 1.0]])
    assert copy_groups(chain).tolist() == [0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize(("X", "metric"), [(REPEATED, "euclidean"), (DISTANCES, "precomputed")])
def test_the_graph_of_the_copies_is_that_of_the_distinct_rows(X, metric):
    graph = build_graph(X, Settings(perplexity=3, metric=metric))
    groups = copy_groups(graph.neighbors)
    np.testing.assert_array_equal(groups, PICKS)
    found = graph_of_groups(graph, groups).affinity
    expected = es.EntropicAffinity(3).fit(ROWS).affinity_
    np.testing.assert_allclose(found.toarray(), expected.toarray(), atol=1e-9)


def test_a_matrix_of_repeated_rows_gives_the_right_clusters_labels_and_map():
    truth, options = TRUTH[PICKS], {"metric": "precomputed", "perplexity": 5}
    clusters = es.SpectralClustering(2, **options).fit_predict(DISTANCES)
    assert len(set(zip(clusters, truth, strict=True))) == 2
    labels = np.where(np.arange(len(truth)) < 6, truth, -1)
    spread = es.LabelSpreading(**options).fit(DISTANCES, labels)
    np.testing.assert_array_equal(spread.transduction_, truth)
    points = es.TSNE(**options).fit_transform(DISTANCES)[:40]
    assert (TRUTH[cdist(points, points).argsort(axis=1)[:, :4]] == TRUTH[:, None]).all()


def test_lists_that_hold_only_copies_are_reported():
    with pytest.warns(UserWarning, match="40 of 40 distinct rows have only their own copies"):
        es.SpectralClustering(2).fit(es.nearest_neighbors(REPEATED, 10))


def test_a_saved_graph_of_a_matrix_still_knows_its_distinct_rows(tmp_path):
    es.save(es.EntropicAffinity(5, metric="precomputed").fit(DISTANCES), tmp_path / "graph.npz")
    clusters = es.SpectralClustering(2).fit_predict(es.load(tmp_path / "graph.npz"))
    assert len(set(zip(clusters, TRUTH[PICKS], strict=True))) == 2
