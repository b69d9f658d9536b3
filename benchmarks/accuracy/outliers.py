"""How well the scores rank the rows of rare classes first, and what the threshold flags."""

import warnings

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.neighbors import LocalOutlierFactor

import entroscale as es
from benchmarks.accuracy import _labelled
from benchmarks.accuracy._labelled import OURS, compare, prepared, print_header
from benchmarks.accuracy._tables import tables

METHODS = {
    OURS: lambda rows: es.RadiusOutliers().fit(rows).outlier_score_,
    f"{OURS}, sos": lambda rows: es.StochasticOutlierSelection().fit(rows).outlier_probability_,
    "Isolation forest": lambda rows: -IsolationForest(random_state=0).fit(rows).score_samples(rows),
    "Local outlier factor": lambda rows: -LocalOutlierFactor().fit(rows).negative_outlier_factor_,
}
MEASURES = {"area under ROC": roc_auc_score, "average precision": average_precision_score}


def thinned(truth):
    """Pick the rows of the first half of the classes, and a twentieth as many of the others."""
    is_odd = truth >= (truth.max() + 1) // 2
    odd = np.random.default_rng(0).permutation(np.flatnonzero(is_odd))
    picks = np.r_[np.flatnonzero(~is_odd), odd[: max(4, np.count_nonzero(~is_odd) // 20)]]
    return picks, is_odd[picks]


def thinned_sets(tuning):
    sets = {}
    for name, frame, truth in tables("balanced", tuning=tuning):
        picks, is_odd = thinned(truth)
        sets[name] = prepared(frame.iloc[picks]), is_odd
    for name, (rows, truth) in _labelled.images_and_cells().items():
        picks, is_odd = thinned(truth)
        sets[name] = rows[picks], is_odd
    return sets


def rankings(job, sets):
    """Print a row for each measure, and give our lead in the area under the ROC curve."""
    found = {
        name: {m: score(rows) for m, score in METHODS.items()} for name, (rows, _) in sets.items()
    }
    leads = []
    for title, measure in MEASURES.items():
        scores = {
            name: {method: measure(sets[name][1], each) for method, each in row.items()}
            for name, row in found.items()
        }
        leads.append(compare(f"{job}: {title}", scores, 0.1))
    return leads[0]


def most_gaussian_rows_flagged():
    random, shares = np.random.default_rng(0), []
    for n_columns in 2, 3, 5, 10, 20, 50:
        for n_rows in 500, 5000:
            flags = es.RadiusOutliers().fit_predict(random.normal(size=(n_rows, n_columns)))
            shares.append(np.mean(flags == -1))
    return max(shares)


def typos(tuning):
    """Put a 0 too many in a cell. Give how often its row is flagged, and its column named first."""
    random, outcomes = np.random.default_rng(0), []
    for _, frame, _ in filter(lambda table: table.is_numeric, tables("balanced", tuning=tuning)):
        for column in random.choice(frame.columns, 5):
            mistyped = frame.astype(float)
            row = random.choice(np.flatnonzero(frame[column].abs() >= frame[column].abs().median()))
            mistyped.loc[row, column] *= 10
            rows, model = prepared(mistyped), es.RadiusOutliers()
            is_flagged = model.fit_predict(rows)[row] == -1
            is_named = model.columns_apart(rows[[row]])[0][:1] == [column]
            outcomes.append((is_flagged, is_flagged and is_named))
    return len(outcomes), *np.mean(outcomes, axis=0)


def report(tuning=False):
    warnings.simplefilter("ignore")
    print_header("Job", "Sets", *METHODS, "Over 0.1 behind the best peer on")
    leads = [
        rankings("Imbalanced tables", _labelled.prepared_tables("imbalanced", tuning)),
        rankings("Thinned classes", thinned_sets(tuning)),
    ]
    flagged, (n_typos, found, named) = most_gaussian_rows_flagged(), typos(tuning)
    print(f"\nAt most {flagged:.1%} of Gaussian rows are flagged, in 2 to 50 columns.")
    print(f"Of {n_typos} typos, {found:.0%} are flagged, and {named:.0%} with their column first.")
    return min(leads) >= 0 and flagged < 0.02
