import numpy as np
import pytest
from sklearn import cluster
from sklearn.datasets import load_digits, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score, pairwise_distances

from entroscale import EntropicAffinity, SpectralClustering


def clusters(rows, n_clusters, **parameters):
    return SpectralClustering(n_clusters, **parameters).fit_predict(rows)


def assert_same_groups(labels, expected):
    assert adjusted_rand_score(expected, labels) == 1


def test_at_least_as_accurate_as_scikit_learn_on_digits():
    rows, truth = load_digits(return_X_y=True)
    peer = cluster.SpectralClustering(10, affinity="nearest_neighbors", random_state=0)
    ours, theirs = clusters(rows, 10), peer.fit_predict(rows)
    for score in normalized_mutual_info_score, adjusted_rand_score:
        assert score(truth, ours) >= score(truth, theirs)
    assert (np.diff(np.bincount(ours)) <= 0).all()


@pytest.mark.parametrize(
    "data",
    [
        make_moons(1000, noise=0.06, random_state=0),
        make_circles(1000, noise=0.05, factor=0.4, random_state=0),
    ],
)
def test_separates_curved_shapes(data):
    assert_same_groups(clusters(data[0], 2), data[1])


def test_each_component_is_a_cluster():
    rows, truth = make_blobs([900, 400, 60, 30, 30], 20, random_state=0)
    assert_same_groups(clusters(rows, 5), truth)


def test_spare_clusters_go_to_the_component_that_needs_them():
    centres = [[0, 0], [5.5, 0], [500, 0]]
    rows, truth = make_blobs([200, 200, 600], centers=centres, random_state=0)
    labels = clusters(rows, 3)
    assert adjusted_rand_score(truth, labels) > 0.98
    assert_same_groups(labels == 0, truth == 2)


def test_specks_join_the_nearest_large_component():
    rings, truth = make_circles(1000, noise=0.02, factor=0.4, random_state=0)
    specks, _ = make_blobs(
        [30, 30], centers=[[2, 0], [0, 0]], cluster_std=0.001, shuffle=False, random_state=0
    )
    assert_same_groups(clusters(np.vstack([rings, specks]), 2), np.r_[truth, [0] * 30, [1] * 30])


def test_a_shattered_graph_is_grouped_by_distance():
    centres, truth = make_blobs(60, centers=[[0, 0], [30, 0], [0, 30]], random_state=0)
    sizes = 25 + 10 * (truth == 0)  # The largest components all lie in one group.
    rows, parts = make_blobs(sizes, centers=centres, cluster_std=1e-4, random_state=0)
    assert_same_groups(clusters(rows, 3), truth[parts])


def test_no_component_is_split_where_there_are_only_distances():
    rows, truth = make_blobs([100, 80, 40, 30], 20, random_state=0)
    labels = clusters(pairwise_distances(rows), 3, metric="precomputed")
    assert_same_groups(labels, np.minimum(truth, 2))


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_many_copies_share_their_rows_cluster(metric):
    rows, truth = make_blobs(300, centers=[[0, 0], [20, 0]], random_state=0)
    picks = np.random.default_rng(0).permutation(np.r_[np.arange(300), [7] * 200])
    rows = rows[picks]
    given = rows if metric == "euclidean" else np.linalg.norm(rows[:, None] - rows, axis=2)
    assert_same_groups(clusters(given, 2, metric=metric), truth[picks])
    assert len(set(clusters(given, 12, metric=metric)[picks == 7])) == 1


class TestCopies:
    @pytest.mark.parametrize("times", [2, 7, 30])
    def test_repeating_every_row_changes_nothing(self, times):
        rows, truth = make_moons(400, noise=0.06, random_state=0)
        assert_same_groups(clusters(np.repeat(rows, times, axis=0), 2), np.repeat(truth, times))

    def test_far_copies_are_a_cluster(self):
        rows, truth = make_blobs(300, centers=[[0, 0], [20, 0]], random_state=0)
        rows = np.vstack([rows, np.full((200, 2), 50)])
        # The blob's nearest point is tied to the copies as well, and may go either way.
        kept = np.arange(500) != rows[:300].sum(axis=1).argmax()
        assert_same_groups(clusters(rows, 3)[kept], np.r_[truth, [2] * 200][kept])

    @pytest.mark.parametrize("n_distinct", [1, 2])
    def test_too_few_distinct_rows_give_fewer_clusters(self, n_distinct):
        truth = np.arange(100) % n_distinct
        with pytest.warns(UserWarning, match=f"only {n_distinct} were found"):
            assert_same_groups(clusters(truth[:, None], 3), truth)

    @pytest.mark.parametrize("scales", [{"perplexities": [5, 10]}, {"perplexity": [6.0, 9] * 300}])
    def test_any_kind_of_perplexity(self, scales):
        rows, truth = make_moons(300, noise=0.05, random_state=0)
        graph = EntropicAffinity(**scales).fit(np.tile(rows, (2, 1)))
        assert_same_groups(clusters(graph, 2), np.tile(truth, 2))


def test_segments_an_image_along_its_edges():
    y, x = np.indices((96, 96)).reshape(2, -1)
    truth = np.where(np.hypot(y - 40, x - 40) < 22, 2, x > 70)
    shade = 5.0 * truth + np.random.default_rng(0).normal(0, 0.5, truth.shape)
    assert adjusted_rand_score(truth, clusters(np.column_stack([y, x, shade]), 3)) > 0.99


def test_as_many_clusters_as_rows():
    assert sorted(clusters(np.arange(10.0)[:, None] ** 2, 10)) == list(range(10))


@pytest.mark.parametrize("n_clusters", [0, 2.5, "3", 11])
def test_refuses_a_bad_count(n_clusters):
    with pytest.raises(ValueError, match="n_clusters"):
        clusters(np.arange(10.0)[:, None], n_clusters)
