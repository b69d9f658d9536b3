"""Units, gaps, categories and counts, by the vote of each row's 10 nearest among the prepared."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.preprocessing import StandardScaler

import entroscale as es
from benchmarks.accuracy._tables import tables

K = 10


def vote(rows, y):
    """Give the share of rows whose class is the commonest among their neighbours."""
    neighbors = es.nearest_neighbors(rows, K).indices
    return np.mean(np.eye(y.max() + 1)[y[neighbors]].sum(axis=1).argmax(axis=1) == y)


def units(numeric):
    ways = {"entroscale": "auto", "always standardize": "standard", "never": "none"}
    return {
        table.name: {
            way: vote(es.Preparation(scale=scale).fit_transform(table.frame), table.y)
            for way, scale in ways.items()
        }
        for table in numeric
    }


def gaps(numeric):
    """Give the root mean square error of filled cells, in standard deviations."""
    ways = {
        "entroscale": es.Preparation(scale="none"),
        "KNNImputer": KNNImputer(),
        "column means": SimpleImputer(),
    }
    errors = {}
    for table in numeric:
        rows = StandardScaler().fit_transform(table.frame[:1000])
        is_gap = np.random.default_rng(0).random(rows.shape) < 0.1
        holed = np.where(is_gap, np.nan, rows)
        errors[table.name] = {
            way: np.sqrt(np.mean((model.fit_transform(holed) - rows)[is_gap] ** 2))
            for way, model in ways.items()
        }
    return errors


def categories(mixed):
    scores = {}
    for name, frame, y in mixed:
        numbers = frame.select_dtypes("number")
        words = [column for column in frame if column not in numbers]
        scores[name] = {
            "entroscale": vote(es.Preparation(categories=words).fit_transform(frame), y),
            "numbers alone": vote(es.Preparation().fit_transform(numbers), y),
        }
    return scores


def blood_cells():
    """Give the raw counts of scanpy's 700 blood cells (10x Genomics), and their types."""
    import scanpy as sc

    data = sc.datasets.pbmc68k_reduced()
    levels = np.expm1(data.raw.X.toarray())
    counts = np.rint(levels / np.where(levels > 0, levels, np.inf).min(axis=1, keepdims=True))
    return sparse.csr_matrix(counts), data.obs.bulk_labels.cat.codes.to_numpy()


def simulated_cells(n_cells=3000, n_genes=15_000, n_types=12):
    """Give negative binomial counts, where each type changes 1% of the genes, and the types."""
    rng = np.random.default_rng(0)
    changes = rng.normal(0, 1.2, (n_types, n_genes)) * (rng.random((n_types, n_genes)) < 0.01)
    rates = np.exp(rng.normal(-3.3, 1.7, n_genes) + changes)
    types = rng.choice(n_types, n_cells, p=rng.dirichlet(np.full(n_types, 3)))
    parts = []
    for some in np.array_split(types, n_cells // 500):
        means = rates[some] * rng.lognormal(0, 0.5, (len(some), 1))
        parts.append(sparse.csr_matrix(rng.negative_binomial(4, 4 / (4 + means)), dtype=np.float32))
    return sparse.vstack(parts), types


def scanpys_recipe(counts):
    import scanpy as sc

    data = sc.AnnData(counts.copy())
    sc.pp.normalize_total(data)
    sc.pp.log1p(data)
    sc.pp.highly_variable_genes(data, n_top_genes=2000, subset=True)
    sc.pp.scale(data, max_value=10)
    sc.pp.pca(data, 50)
    return data.obsm["X_pca"]


def counts():
    return {
        name: {
            "entroscale": vote(es.Preparation(counts=True).fit_transform(rows), y),
            "scanpy's recipe": vote(scanpys_recipe(rows), y),
            "raw": vote(rows, y),
        }
        for name, (rows, y) in {"blood": blood_cells(), "simulated": simulated_cells()}.items()
    }


def lead(job, scores, sign=1):
    """Print a row of means, and give our lead over the best of the others."""
    ways = next(iter(scores.values()))
    means = {way: np.mean([row[way] for row in scores.values()]) for way in ways}
    behind = [
        name
        for name, row in scores.items()
        if sign * row["entroscale"] < max(sign * score for score in row.values()) - 0.02
    ]
    ours = means.pop("entroscale")
    others = "; ".join(f"{way} {mean:.3f}" for way, mean in means.items())
    print(f"| {job} | {len(scores)} | {ours:.3f} | {others} | {', '.join(behind)} |", flush=True)
    return min(sign * (ours - mean) for mean in means.values())


def report(tuning=False):
    warnings.simplefilter("ignore")
    found = list(tables("balanced", tuning=tuning))
    numeric = [table for table in found if table.is_numeric]
    mixed = [t for t in found if not t.is_numeric and t.frame.select_dtypes("number").shape[1]]
    print("| Job | Sets | entroscale | Others | Over 0.02 behind on |\n|---|---|---|---|---|")
    floors = [
        lead("Units: accuracy", units(numeric)) > 0,
        lead("10% gaps: error", gaps(numeric), -1) > 0,
        lead("Categories: accuracy", categories(mixed)) > 0,
        lead("Counts: accuracy", counts()) > -0.01,
    ]
    print(f"\nFloors: {'met' if all(floors) else 'MISSED'}")
    return all(floors)
