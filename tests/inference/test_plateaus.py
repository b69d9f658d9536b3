"""Rows that are equally far from all the others, as under Jaccard's distance with no overlap."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import entroscale as es
from entroscale.calibration._result import warn_of_missed_targets

pytestmark = pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")
N, TOPICS = 120, np.repeat([0, 1, 2], 40)
KNOWN = np.where(np.arange(N) % 40 < 3, TOPICS, -1)


def documents(n_aloof, first=False):
    """Three topics of 30 words each, and rows of one word that no other has."""
    rows = np.zeros((N + n_aloof, 300))
    rows[:N, :90] = np.kron(np.eye(3), np.ones(30))[TOPICS]
    rows[:N, :90] *= np.random.default_rng(0).random((N, 90)) < 0.5
    rows[N:, 90 : 90 + n_aloof] = np.eye(n_aloof)
    order = np.roll(np.arange(len(rows)), n_aloof * first)
    return rows[order], order


def words(*columns):
    return np.isin(np.arange(300), columns)[None] * 1.0


FORMS = {
    "jaccard": ("jaccard", lambda rows, among: rows),
    "cosine": ("cosine", lambda rows, among: rows),
    "sparse float32": ("cosine", lambda rows, among: csr_array(rows.astype(np.float32))),
    "distances": ("precomputed", lambda rows, among: cdist(rows, among, "jaccard")),
    "lists": (
        "euclidean",
        lambda rows, among: es.nearest_neighbors(
            among, 45, queries=None if rows is among else rows, metric="jaccard"
        ),
    ),
}


@pytest.mark.parametrize(("metric", "given"), FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("first", [False, True])
class TestEveryForm:
    def test_they_get_no_label(self, metric, given, first):
        rows, order = documents(30, first)
        with pytest.warns(UserWarning, match="30 of 150 rows have no path"):
            model = es.LabelSpreading(metric=metric, discount_unlike=False).fit(
                given(rows, rows), np.r_[KNOWN, [-1] * 30][order]
            )
        np.testing.assert_array_equal(model.transduction_, np.r_[TOPICS, [-1] * 30][order])
        # These share words with no row, with an unlabelled one, and with the last topic.
        new = given(np.vstack([words(299), words(90, 299), words(*range(60, 75))]), rows)
        assert model.predict(new).tolist() == [-1, -1, 2]
        np.testing.assert_allclose(model.predict_proba(new), [[1 / 3] * 3] * 2 + [[0, 0, 1]])

    def test_they_join_the_largest_cluster_and_disturb_no_other(self, metric, given, first):
        rows, order = documents(100, first)
        with pytest.warns(UserWarning, match="100 of 220 rows are equally far"):
            labels = es.SpectralClustering(3, metric=metric).fit_predict(given(rows, rows))
        labels = labels[np.argsort(order)]
        assert adjusted_rand_score(TOPICS, labels[:N]) == 1
        assert not labels[N:].any()

    def test_they_are_outliers_and_change_no_other_score(self, metric, given, first):
        (rows, order), (plain, _) = documents(60, first), documents(0)
        model = es.StochasticOutlierSelection(metric=metric).fit(given(rows, rows))
        expected = es.StochasticOutlierSelection(metric=metric).fit(given(plain, plain))
        np.testing.assert_allclose(
            model.outlier_probability_,
            np.r_[expected.outlier_probability_, [1] * 60][order],
            atol=1e-4,
        )
        assert model.score_samples(given(words(299), rows)) == -1


@pytest.mark.filterwarnings("ignore:.*no path")
class TestLabels:
    def test_one_overlap_outweighs_all_the_first_rows(self):
        rows, _ = documents(0)
        rows[-1, 200] = 1
        model = es.LabelSpreading(metric="jaccard", discount_unlike=False)
        assert model.fit(rows, KNOWN).predict_proba(words(200, 201)).tolist() == [[0, 0, 1]]
        model.fit(np.vstack([rows, words(200, 201)]), np.r_[KNOWN, -1])
        assert model.label_distributions_[-1].tolist() == [0, 0, 1]

    @pytest.mark.parametrize("size", [2, 30])
    def test_an_island_with_no_overlap_gets_none(self, size):
        island = np.vstack([words(200, 201 + row) for row in range(size)])
        model = es.LabelSpreading(metric="jaccard")
        model.fit(np.vstack([documents(0)[0], island, island]), np.r_[KNOWN, [-1] * 2 * size])
        np.testing.assert_array_equal(model.transduction_, np.r_[TOPICS, [-1] * 2 * size])

    @pytest.mark.parametrize("n", [4, 60])
    @pytest.mark.parametrize("dtype", [int, float, object])
    def test_a_given_label_stays_and_goes_nowhere(self, n, dtype):
        known = np.r_[0, 1, [-1] * (n - 2)].astype(dtype)
        np.testing.assert_array_equal(
            es.LabelSpreading().fit(np.eye(n), known).transduction_, known
        )

    @pytest.mark.parametrize("labels", [[True, False], np.uint8([1, 0]), np.array(["a", "b"])])
    def test_none_is_minus_one_among_labels_of_any_type(self, labels):
        model = es.LabelSpreading().fit(np.eye(4, 5), np.tile(labels, 2))
        assert model.predict(np.eye(5)[[0, 4]]).tolist() == [labels[0], -1]

    def test_a_tie_with_many_rows_but_not_all_keeps_its_label(self):
        rows = np.vstack([np.eye(40), 5 + np.eye(40)])
        known = np.where(np.arange(80) % 40 == 0, np.arange(80) // 40, -1)
        model = es.LabelSpreading().fit(rows, known)
        np.testing.assert_array_equal(model.transduction_, np.arange(80) // 40)
        assert model.predict([np.zeros(40), np.full(40, 5)]).tolist() == [0, 1]

    def test_a_row_beside_a_crowd_of_copies_keeps_its_label(self):
        model = es.LabelSpreading().fit([[0]] * 3000 + [[9]], [0] * 3000 + [1])
        assert model.predict([[1]]) == 0


def test_levels_of_one_category_are_its_clusters():
    levels = np.arange(200) % 5
    assert adjusted_rand_score(levels, es.SpectralClustering(5).fit_predict(np.eye(5)[levels])) == 1


def test_rows_that_are_all_equally_far_get_equal_scores_and_any_clusters():
    assert len(set(es.StochasticOutlierSelection().fit(np.eye(60)).outlier_probability_)) == 1
    assert set(es.SpectralClustering(3).fit_predict(np.eye(60))) == {0, 1, 2}


def test_the_warning_blames_duplicates_only_for_a_tie_at_zero():
    with pytest.warns(es.PerplexityWarning, match=r"\(raise the perplexity\)"):
        es.EntropicAffinity(metric="jaccard").fit(documents(1)[0])
    statuses = np.array([es.Status.TIED, es.Status.CONVERGED])
    with pytest.warns(es.PerplexityWarning, match=r"\(raise the perplexity\)"):
        warn_of_missed_targets(statuses, np.array([[1.0, 1], [0, 1]]))
    with pytest.warns(es.PerplexityWarning, match="drop duplicate rows"):
        warn_of_missed_targets(statuses, np.array([[0.0, 0], [0, 1]]))
