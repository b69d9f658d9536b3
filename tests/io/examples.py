"""One small fitted object of each class that can be saved.

`python -m tests.io.examples` saves those that `saved/` lacks for the current format version.
It replaces none: a file of an earlier release must go on opening as it is.
"""

from pathlib import Path

import numpy as np

import entroscale as es
from entroscale.io.saved._archive import FORMAT_VERSION

FOLDER = Path(__file__).parent / "saved"
ROWS = np.random.default_rng(0).standard_t(3, (16, 2)) + 20 * (np.arange(16) % 2)[:, None]
NEW_ROWS = ROWS[:3] + 0.25
LABELS = np.array([0, 1] + [-1] * 14)

# For each class: how to make one, and how to use it.
EXAMPLES = {
    "EntropicAffinity": (
        lambda: es.EntropicAffinity(3).fit(ROWS),
        lambda graph: np.vstack([graph.affinity_.toarray(), graph.transform(NEW_ROWS).toarray()]),
    ),
    "TSNE": (lambda: es.TSNE(perplexity=3).fit(ROWS), lambda model: model.embedding_),
    "UMAP": (
        lambda: es.UMAP(5).fit(ROWS, LABELS),
        lambda model: np.hstack([model.embedding_, model.graph_.toarray()]),
    ),
    "SpectralClustering": (lambda: es.SpectralClustering(2).fit(ROWS), lambda model: model.labels_),
    "Leiden": (
        lambda: es.Leiden().fit(ROWS),
        lambda model: np.r_[model.levels_.ravel(), model.resolution_, model.predict(NEW_ROWS)],
    ),
    "LabelSpreading": (
        lambda: es.LabelSpreading().fit(ROWS, LABELS),
        lambda model: model.predict_proba(NEW_ROWS),
    ),
    "RadiusOutliers": (
        lambda: es.RadiusOutliers().fit(ROWS),
        lambda model: model.decision_function(NEW_ROWS),
    ),
    "StochasticOutlierSelection": (
        lambda: es.StochasticOutlierSelection().fit(ROWS),
        lambda model: model.decision_function(NEW_ROWS),
    ),
    "Preparation": (
        lambda: es.Preparation(scale="standard", categories=[2], n_components=2).fit(
            np.column_stack([ROWS, np.arange(16) % 3])
        ),
        lambda model: model.transform(np.column_stack([NEW_ROWS, [0, np.nan, 2]])),
    ),
    "MultivariateT": (
        lambda: es.MultivariateT([1, 2], [[2, 1], [1, 3]], 4),
        lambda model: model.logpdf(NEW_ROWS),
    ),
    "StudentMixture": (
        lambda: es.StudentMixture(2, df=4).fit(ROWS),
        lambda model: model.score_samples(NEW_ROWS),
    ),
    "Tau": (lambda: es.Tau(2.5, 2), lambda model: model.logpdf(NEW_ROWS / 100)),
    "DivisiveNormalization": (
        lambda: es.DivisiveNormalization().fit(ROWS),
        lambda model: model.transform(NEW_ROWS),
    ),
    "LocalNormalization": (
        lambda: es.LocalNormalization().fit(ROWS.T),
        lambda model: model.transform(NEW_ROWS.T),
    ),
    "RadialGaussianization": (
        lambda: es.RadialGaussianization().fit(ROWS),
        lambda model: model.transform(NEW_ROWS),
    ),
}


def save_missing():
    folder = FOLDER / f"version-{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, (make, use) in EXAMPLES.items():
        if not (folder / f"{name}.npz").exists():
            es.save(fitted := make(), folder / f"{name}.npz")
            np.save(folder / f"{name}.result.npy", use(fitted))


if __name__ == "__main__":
    save_missing()
