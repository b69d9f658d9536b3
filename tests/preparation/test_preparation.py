"""Each step beside the obvious way to take it."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import entroscale as es
from entroscale.preparation import prepare
from tests.awkward import AWKWARD

RANDOM = np.random.default_rng(0)
WINE, DIGITS = load_wine().data, load_digits().data
TREES = pd.DataFrame(
    {
        "height": RANDOM.normal(20, 5, 300),
        "kind": RANDOM.choice(["oak", "elm", "ash"], 300, p=[0.6, 0.3, 0.1]),
        "mass": RANDOM.normal(9000, 800, 300),
        "plot": RANDOM.integers(1, 9, 300),
    }
)


def with_gaps(rows, share, seed=1):
    return np.where(np.random.default_rng(seed).random(rows.shape) < share, np.nan, rows)


@parametrize_with_checks([es.Preparation(), es.Preparation(scale="standard", n_components=1)])
@pytest.mark.filterwarnings("ignore:.*too little to go on")
def test_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "rows",
    [WINE, WINE * 1e200, WINE * 1e-200, RANDOM.normal(size=(500, 3)) * [1e4, 10, 1]],
    ids=["wine", "huge", "tiny", "independent, in falling order"],
)
def test_mixed_units_are_standardized(rows):
    expected = StandardScaler().fit_transform(rows / rows.max())
    np.testing.assert_allclose(es.Preparation().fit_transform(rows), expected, atol=1e-12)
    np.testing.assert_array_equal(es.Preparation(scale="none").fit_transform(rows), rows)


STEEP = PCA().fit_transform(RANDOM.normal(size=(2000, 30)) * 0.6 ** np.arange(30))
ALONE = {
    "pixels": DIGITS,
    "pixels in a wide margin": np.hstack([DIGITS, RANDOM.random((1797, 300)) < 0.01]),
    "embeddings": RANDOM.normal(size=(300, 96)).astype(np.float32),
    "components": STEEP,
    "some rows' components": STEEP[:200],
    "two components": PCA(2).fit_transform(WINE).round(4),
    "one far row": np.vstack([RANDOM.normal(size=(60, 2)), [1e6, 0]]),
    "clusters along one column": RANDOM.normal(size=(300, 3)) + [[0, 0, 0], [30, 0, 0]] * 150,
    "one column": WINE[:, :1],
    "constant": np.ones((9, 3)),
}


@pytest.mark.parametrize("kind", ALONE)
def test_one_unit_is_left_alone(kind):
    found = es.Preparation().fit_transform(ALONE[kind])
    np.testing.assert_array_equal(found, ALONE[kind], strict=True)
    assert not np.shares_memory(found, ALONE[kind])


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("options", [{}, {"scale": "standard"}, {"n_components": 1}])
@pytest.mark.filterwarnings("ignore:.*too little to go on", "error::RuntimeWarning")
def test_awkward_rows_come_out_finite(kind, options):
    rows = AWKWARD[kind]()[0]
    assert np.isfinite(es.Preparation(**options).fit_transform(with_gaps(rows, 0.05))).all()
    assert not es.Preparation().fit(rows).standardized_ or len(rows) < 20


def test_rounding_is_not_blown_up():
    rows = np.column_stack([WINE[:, 0], np.resize([0.3, 0.1 + 0.2], len(WINE))])
    assert np.ptp(es.Preparation(scale="standard").fit_transform(rows)[:, 1]) < 1e-15


def test_sparse_rows_stay_sparse():
    rows = sparse.csr_array(DIGITS)
    found = es.Preparation(scale="standard").fit_transform(rows)
    np.testing.assert_allclose(
        found.toarray(), StandardScaler(with_mean=False).fit_transform(DIGITS)
    )


@pytest.mark.parametrize(("width", "share"), [(6, 0.1), (120, 0.35)])
def test_gaps_are_filled_nearly_as_the_true_gaussian_would(width, share):
    loadings = RANDOM.normal(size=(3, width))
    covariance = loadings.T @ loadings + 0.2 * np.eye(width)
    rows = RANDOM.multivariate_normal(np.zeros(width), covariance, 1500)
    holed = with_gaps(rows, share)
    holed = holed[is_kept := np.isnan(holed).mean(axis=1) < 0.5]
    best, before = holed[:200].copy(), holed.copy()
    for row in best:
        gap = np.isnan(row)
        row[gap] = covariance[gap][:, ~gap] @ np.linalg.solve(covariance[~gap][:, ~gap], row[~gap])
    found = es.Preparation(scale="none").fit_transform(holed)
    errors = [np.linalg.norm(each - rows[is_kept][:200]) for each in (found[:200], best)]
    assert errors[0] < 1.1 * errors[1]
    np.testing.assert_array_equal(found[~np.isnan(holed)], holed[~np.isnan(holed)])
    np.testing.assert_array_equal(holed, before)


def test_new_rows_may_have_the_first_gaps():
    rows = np.outer(RANDOM.normal(size=500), [1, 2, 3]) + 5
    found = es.Preparation().fit(rows).transform([[6, np.nan, 8]])
    np.testing.assert_allclose(found, [[6, 7, 8]], atol=0.05)


def test_row_with_too_little_is_told_and_not_fitted():
    rows = WINE.copy()
    rows[3, 1:], rows[3, 0], rows[5, 0] = np.nan, 1e6, np.nan
    with pytest.warns(UserWarning, match="1 row.* too little to go on, such as row 3"):
        found = (model := es.Preparation()).fit_transform(rows)
    is_usable, counts = model.gaps(rows)
    assert (np.flatnonzero(~is_usable).tolist(), counts[3], counts[5]) == ([3], 12, 1)
    np.testing.assert_allclose(found[is_usable], es.Preparation().fit_transform(rows[is_usable]))


def test_columns_of_gaps_cost_no_rows():
    rows = np.hstack([WINE[:, :2], with_gaps(WINE, 0.97), np.full((len(WINE), 1), np.nan)])
    prepared = prepare(rows)
    assert prepared.gaps.is_usable.all()
    assert np.isfinite(prepared.rows).all()


@pytest.mark.parametrize("scale", ["auto", "none"])
def test_category_weighs_as_much_as_a_column(scale):
    model = es.Preparation(scale=scale, categories=["kind", "plot"]).set_output(transform="pandas")
    variance = model.fit_transform(TREES).var(ddof=0)
    assert list(variance.index[:5]) == ["height", "mass", "kind=ash", "kind=elm", "kind=oak"]
    for name in "kind", "plot":
        assert variance.filter(like=name).sum() == pytest.approx(variance[:2].mean())


def test_levels_may_be_new_missing_or_written_otherwise():
    model = es.Preparation(categories=["kind", "plot"]).fit(TREES)
    new = TREES[:3].assign(kind=["yew", None, TREES.kind[2]], plot=TREES["plot"][:3].astype(float))
    found = model.transform(new)
    assert not found[0, 2:5].any()
    assert found[1, 2:5].argmax() == 2
    np.testing.assert_array_equal(found[2], model.transform(TREES)[2])
    np.testing.assert_array_equal(model.transform(pa.table(new)), found)


def test_text_alone_is_categories_and_beside_numbers_must_be_named():
    words = TREES[["kind", "plot"]].astype(str)
    assert es.Preparation().fit_transform(words).shape == (300, 11)
    with pytest.raises(ValueError, match=r"'kind' does not hold numbers: .* categories"):
        es.Preparation().fit(TREES)
    with pytest.raises(ValueError, match="categories names 'sort'"):
        es.Preparation(categories=["sort"]).fit(TREES)


@pytest.mark.parametrize("rows", [DIGITS, DIGITS[:30], DIGITS + 1e8, sparse.csr_array(DIGITS)])
def test_components_are_scikit_learns(rows):
    dense = rows.toarray() if sparse.issparse(rows) else rows
    expected = PCA(5, svd_solver="full").fit_transform(dense)
    found = es.Preparation(scale="none", n_components=5).fit_transform(rows)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    rates = np.exp(rng.normal(-1, 1, 2600) + rng.normal(0, 0.6, (4, 2600)))
    return sparse.csr_array(
        rng.poisson(rates[np.arange(400) % 4] * rng.lognormal(0, 0.4, (400, 1)))
    )


@pytest.mark.filterwarnings("ignore")
def test_counts_follow_scanpys_recipe(counts):
    import scanpy as sc

    data = sc.AnnData(sparse.csr_matrix(counts, dtype=np.float64))
    sc.pp.normalize_total(data)
    sc.pp.log1p(data)
    sc.pp.highly_variable_genes(data, n_top_genes=2000)
    model = es.Preparation(counts=True).fit(counts)
    genes = model.steps_.counts.genes
    assert data.var.highly_variable.iloc[genes].mean() > 0.995
    data = data[:, genes].copy()
    sc.pp.scale(data, max_value=10)
    expected, found = PCA(3, svd_solver="full").fit_transform(data.X), model.transform(counts)
    assert found.shape == (400, 50)
    np.testing.assert_allclose(found[:, :3], expected, atol=0.005 * expected.std())
    np.testing.assert_allclose(model.transform(3 * counts[:5].toarray()), found[:5], atol=1e-9)


def test_counts_refuse_what_they_cannot_be():
    for rows, found in (-DIGITS, "-16"), (with_gaps(DIGITS, 0.1), "a gap"):
        with pytest.raises(ValueError, match=f"counts needs raw counts, but the rows hold {found}"):
            es.Preparation(counts=True).fit(rows)


@pytest.mark.parametrize("kind", ["table", "counts"])
def test_same_bits_on_any_threads_and_after_saving(kind, counts, tmp_path):
    table = with_gaps(RANDOM.normal(size=(20_000, 40)) * 2.0 ** RANDOM.permutation(40), 0.02)
    X = sparse.vstack([counts] * 4) if kind == "counts" else table
    models = [es.Preparation(counts=kind == "counts", n_components=3, n_jobs=n) for n in (1, 3)]
    one, three = (model.fit_transform(X) for model in models)
    np.testing.assert_array_equal(one, three)
    es.save(models[0], tmp_path / "steps.npz")
    for model in es.load(tmp_path / "steps.npz"), pickle.loads(pickle.dumps(models[0])):
        np.testing.assert_array_equal(model.transform(X), one)
