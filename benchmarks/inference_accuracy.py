"""Print the table of spectral clustering's accuracy."""

import warnings

from sklearn import cluster, datasets
from sklearn.metrics import normalized_mutual_info_score

import entroscale as es
from benchmarks.suites.inference import digits, fashion


def print_row(*cells):
    texts = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


def standardized(rows, truth):
    return (rows - rows.mean(axis=0)) / rows.std(axis=0), truth


def clustering():
    perplexities = 3, 5, 7, 10, 30
    print_header("NMI at perplexity", *perplexities, "scikit-learn")
    for name, (rows, truth) in {
        "Digits": digits(),
        "Fashion-MNIST, 20,000": fashion(20_000),
        "Two moons, 1,000": datasets.make_moons(1000, noise=0.09, random_state=0),
        "Iris": datasets.load_iris(return_X_y=True),
        "Wine, standardized": standardized(*datasets.load_wine(return_X_y=True)),
        "Breast cancer, standardized": standardized(*datasets.load_breast_cancer(return_X_y=True)),
    }.items():
        n_clusters, solver = len(set(truth)), "lobpcg" if len(rows) > 5000 else "arpack"
        options = {"affinity": "nearest_neighbors", "eigen_solver": solver, "random_state": 0}
        models = [es.SpectralClustering(n_clusters, perplexity=each) for each in perplexities]
        models.append(cluster.SpectralClustering(n_clusters, **options))
        print_row(name, *(normalized_mutual_info_score(truth, m.fit_predict(rows)) for m in models))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    clustering()
