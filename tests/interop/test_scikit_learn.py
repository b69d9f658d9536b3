import numpy as np
import pytest
from sklearn.cluster import SpectralClustering
from sklearn.datasets import load_digits
from sklearn.manifold import SpectralEmbedding
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.semi_supervised import LabelSpreading

from entroscale import EntropicAffinity

pytestmark = pytest.mark.filterwarnings("error")

ROWS, TRUTH = load_digits(n_class=5, return_X_y=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_graph_is_a_precomputed_affinity(dtype):
    affinity = EntropicAffinity().fit(ROWS.astype(dtype)).affinity_
    labels = SpectralClustering(5, affinity="precomputed", random_state=0).fit_predict(affinity)
    assert adjusted_rand_score(TRUTH, labels) > 0.7
    points = SpectralEmbedding(4, affinity="precomputed", random_state=0).fit_transform(affinity)
    assert KNeighborsClassifier().fit(points[::2], TRUTH[::2]).score(points, TRUTH) > 0.98


def test_the_graph_is_a_kernel_for_label_spreading():
    graph = EntropicAffinity(10).fit(ROWS[:700])

    def kernel(fitted, new):
        return graph.affinity_.copy() if new is fitted else graph.transform(new).T

    labels = np.where(np.arange(700) < 100, TRUTH[:700], -1)
    model = LabelSpreading(kernel=kernel).fit(ROWS[:700], labels)
    assert (model.transduction_ == TRUTH[:700]).mean() > 0.9
    assert model.score(ROWS[700:], TRUTH[700:]) > 0.9
