"""A fitted model on blocks of rows gives what it gives on all of them. Dask's threads do it."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer

import entroscale as es
from entroscale.distributed import (
    _apply,
    _apply_table,
    apply,
    apply_to_parquet,
    entropic_affinity,
)
from tests.distributed.shared import blobs, mixed, uneven

FITTED, NEW = np.split(blobs(700), [400])
NEW[::50] = FITTED[:6]
LABELS = np.where(np.arange(400) % 5, -1, FITTED[:, 0] > 0)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_apply, "BLOCK_ROWS", 64)
    monkeypatch.setattr(_apply_table, "BLOCK_ROWS", 64)


@pytest.fixture(scope="module")
def detector():
    return es.RadiusOutliers().fit(FITTED)


def save(X, path="in.parquet"):
    pd.DataFrame(X, columns=list("abcdef")).to_parquet(path)


@pytest.mark.parametrize(
    ("model", "methods"),
    [
        (es.TSNE(max_iter=250), ["transform"]),
        (es.UMAP(n_epochs=30, metric="cosine"), ["transform"]),
        (es.Leiden(), ["predict"]),
        (es.SpectralClustering(12), ["predict"]),
        (es.LabelSpreading(), ["predict", "predict_proba"]),
        (es.RadiusOutliers(), ["predict", "score_samples"]),
        (es.StochasticOutlierSelection(), ["decision_function"]),
        (es.Preparation(scale="standard"), ["transform"]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_the_same_bits_in_any_blocks(model, methods):
    model.fit(FITTED, LABELS if isinstance(model, es.LabelSpreading) else None)
    for method in methods:
        lazy, local = apply(model, uneven(NEW), method), getattr(model, method)(NEW)
        assert (lazy.shape, lazy.dtype) == (local.shape, local.dtype)
        np.testing.assert_array_equal(lazy.compute(), local, strict=True)


@pytest.mark.parametrize(
    ("fit", "method"),
    [
        (es.MultivariateT.fit, "logpdf"),
        (es.DivisiveNormalization().fit, "transform"),
        (es.RadialGaussianization().fit, "transform"),
        (es.StudentMixture(2, random_state=0).fit, "predict"),
        (make_pipeline(es.Preparation(n_components=3), es.RadiusOutliers()).fit, "predict"),
    ],
)
def test_products_of_matrices_agree_to_rounding(fit, method):
    model = fit(FITTED)
    np.testing.assert_allclose(apply(model, uneven(NEW)), getattr(model, method)(NEW), atol=1e-12)


def test_sparse_rows_and_sparse_answers():
    model = es.EntropicAffinity(5).fit(sparse.csr_array(FITTED))
    x = da.from_array(NEW, (100, -1)).map_blocks(sparse.csr_array)
    assert (apply(model, x).compute() != model.transform(sparse.csr_array(NEW))).nnz == 0


def test_an_approximate_model_searches_exactly_and_stays_as_it_was():
    X = np.random.default_rng(0).normal(size=(9000, 24))
    model = es.EntropicAffinity(2, search="approximate", n_jobs=2).fit(X[:4000])

    def is_exact(model, rows):
        neighbors, _ = model.graph_.neighbors_of(rows)
        return np.full(len(rows), neighbors.method == "exact" and model.n_jobs == 1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_apply, "BLOCK_ROWS", 5000)
        assert apply(model, da.from_array(X[4000:], -1), is_exact).compute().all()
    assert (model.n_jobs, model.graph_.index.method) == (2, "approximate")


def test_only_the_first_chunk_with_rows_is_read_until_more_is_asked_for(detector):
    empty, first = (da.from_delayed(dask.delayed(NEW[:n]), (np.nan, 6), float) for n in (0, 5))
    rest = da.from_delayed(dask.delayed(pytest.fail)("a chunk was read"), (np.nan, 6), float)
    assert apply(detector, da.concatenate([empty, first, rest])).ndim == 1


@pytest.mark.parametrize("first", [FunctionTransformer(np.log), PowerTransformer("box-cox")])
@pytest.mark.parametrize(
    ("last", "method"), [(es.Leiden, "predict"), (es.Preparation, "transform")]
)
def test_a_pipeline_is_given_only_the_users_rows(first, last, method):
    model, new = make_pipeline(first, last()).fit(np.exp(FITTED / 9)), np.exp(NEW / 9)
    local = getattr(model, method)(new)
    np.testing.assert_allclose(apply(model, uneven(new), method), local, atol=1e-12)
    save(new)
    apply_to_parquet(model, "in.parquet", "out", method)
    np.testing.assert_allclose(pd.read_parquet("out").iloc[:, 1:].squeeze(), local, atol=1e-12)


def test_a_pipeline_may_fill_its_own_gaps():
    model, new = make_pipeline(SimpleImputer(), es.Leiden()).fit(FITTED), NEW.copy()
    new[0, 1] = new[64:128, 2] = np.nan
    save(new)
    apply_to_parquet(model, "in.parquet", "out")
    np.testing.assert_array_equal(pd.read_parquet("out").predict, model.predict(new))


def test_a_fitted_column_can_be_kept_but_not_set_aside():
    model = es.RadiusOutliers().fit(pd.DataFrame(FITTED, columns=list("abcdef")))
    save(NEW)
    apply_to_parquet(model, "in.parquet", "out", keep=["B"])
    found = pd.read_parquet("out")
    np.testing.assert_array_equal(found.b, NEW[:, 1])
    np.testing.assert_array_equal(found.predict, model.predict(pd.read_parquet("in.parquet")))
    with pytest.raises(ValueError, match=r"used the column 'b', but it is set aside \(dropped"):
        apply_to_parquet(model, "in.parquet", "out", choices=es.io.Choices(drop=["b"]))


@pytest.mark.parametrize(
    ("indices", "title"),
    [
        ([pd.RangeIndex(600, 900)], "name"),
        ([pd.RangeIndex(300, name="cell")], "cell"),
        ([pd.RangeIndex(300, name="a")], "name"),
        ([pd.RangeIndex(598, -2, -2)], "name"),
        ([pd.RangeIndex(100), pd.RangeIndex(0), pd.RangeIndex(500, 700)], "name"),
        ([pd.RangeIndex(297), pd.Index([900, 400, 401])], "name"),
        ([pd.RangeIndex(298), pd.Index(["x", "y"])], "name"),
        ([pd.RangeIndex(300)], None),
        ([pd.RangeIndex(100), pd.RangeIndex(200)], None),
        ([pd.RangeIndex(100), pd.RangeIndex(100, 300)], None),
    ],
)
def test_a_range_index_names_the_rows_here_and_on_a_cluster(detector, tmp_path, indices, title):
    (tmp_path / "in").mkdir()
    for at, index in enumerate(indices):
        part = pd.DataFrame(NEW[: len(index)], index, list("abcdef"))
        part.to_parquet(f"in/{at}.parquet", row_group_size=70)
    source = "in" if len(indices) > 1 else "in/0.parquet"
    apply_to_parquet(detector, source, "out")
    found, table = pd.read_parquet("out"), es.io.read_table(source)
    assert table.columns == list("abcdef")
    if title is None:
        assert (list(found), table.names) == (["row", "predict"], None)
    else:
        names = [str(name) for index in indices for name in index]
        assert list(map(str, found[title])) == list(map(str, table.names.values)) == names
        assert table.names.name == title


def test_a_range_that_does_not_fit_its_file_names_nothing():
    chunk = pa.Table.from_pandas(pd.DataFrame(NEW, columns=list("abcdef"))[100:])
    parquet.write_table(pa.concat_tables([chunk, chunk]), "in.parquet")
    assert es.io.read_table("in.parquet").names is None


def test_unknown_chunks_and_a_saved_model(detector):
    es.save(detector, "model.npz")
    x = da.from_array(NEW, (70, -1))
    scores = apply("model.npz", x[x[:, 0] > 0], "score_samples")
    np.testing.assert_array_equal(scores.compute(), detector.score_samples(NEW[NEW[:, 0] > 0]))


def test_an_error_says_where_its_block_starts(detector):
    X = NEW.copy()
    X[270, 2] = np.inf
    with pytest.raises(ValueError, match=r"from row 264 as row 0: .*row 6, column 2"):
        apply(detector, da.from_array(X, (100, -1))).compute()


@pytest.mark.parametrize(
    ("x", "method", "message"),
    [
        (NEW, None, "must be a Dask array"),
        (da.ones(5), None, "known number of columns"),
        (da.ones((0, 6)), None, "no rows"),
        (da.ones((5, 2)), None, "expecting 6 features"),
        (da.ones((5, 6)), "transform", "does not answer new rows by transform"),
        (da.ones((5, 6)), "fit_predict", "does not answer"),
        (da.ones((5, 6)), lambda model, rows: model.predict(rows).sum(), "for each row"),
    ],
)
def test_what_cannot_be_applied(detector, x, method, message):
    with pytest.raises(ValueError, match=message):
        apply(detector, x, method)


def test_a_table_is_prepared_as_the_fitted_one_was():
    features = ["a", "b", "site", "c", "d"]
    model = es.Preparation(categories=["site"]).fit(mixed(300)[features])
    new = mixed(300, seed=1)
    new.iloc[64:128, :5] = None  # A whole block has nothing to go on.
    new.iloc[128:192, 2] = None
    new[new.columns[::-1]].assign(spare=0.5).to_parquet("in.parquet", row_group_size=100)
    done = apply_to_parquet(model, "in.parquet", "out", keep=["kind"])

    found, gaps = pd.read_parquet("out"), model.gaps(new[features])
    names = list(model.get_feature_names_out())
    assert list(found) == ["row", "kind", "name", *names, "filled_cells"]
    assert found.row.tolist() == list(range(300))
    assert (found.name.tolist(), found.kind.tolist()) == (list(new.index), list(new.kind))
    local = model.transform(new[features][gaps.is_usable])
    np.testing.assert_allclose(found[names][gaps.is_usable], local, atol=1e-12)
    assert found[names][~gaps.is_usable].isna().all(axis=None)
    assert done[:3] == (300, (~gaps.is_usable).sum(), gaps.counts[gaps.is_usable].sum())
    assert done.sample.set_aside["spare"] == "not fitted"


def test_a_column_of_vectors_with_a_block_of_nulls():
    model, vectors = es.Preparation().fit(FITTED), list(NEW)
    vectors[64:128] = [None] * 64
    parquet.write_table(pa.table({"vector": vectors}), "in.parquet")
    assert apply_to_parquet(model, "in.parquet", "out").n_left_out == 64
    found = pd.read_parquet("out").drop(columns=["row", "filled_cells"])
    np.testing.assert_array_equal(found[128:], model.transform(NEW[128:]))


def test_a_last_row_that_sums_its_block_is_a_row_like_any_other(detector):
    X = NEW.copy()
    X[63] = X[:63].sum(axis=0)
    save(X)
    done = apply_to_parquet(detector, "in.parquet", "out", counted="predict")
    local = detector.predict(X)
    np.testing.assert_array_equal(pd.read_parquet("out").predict, local)
    assert done.counts == {1: (local == 1).sum(), -1: (local == -1).sum()}


def test_a_missing_column_is_named():
    model = es.Preparation().fit(pd.DataFrame(FITTED, columns=list("abcdeg")))
    save(NEW)
    with pytest.raises(ValueError, match="no column 'g'"):
        apply_to_parquet(model, "in.parquet", "out")


def test_only_earlier_answers_are_replaced_and_only_by_whole_ones(detector, tmp_path):
    (tmp_path / "in").mkdir()
    save(NEW, "in/a.parquet")
    entropic_affinity(uneven(NEW), 3).to_parquet("edges")
    for output, message in ("edges", "not part of a model's answers"), ("in/out", "also an input"):
        with pytest.raises(ValueError, match=message):
            apply_to_parquet(detector, "in", output)
    for method in "predict", "score_samples":
        apply_to_parquet(detector, "in", "out", method)
    save(np.where(np.arange(300)[:, None] == 200, np.nan, NEW), "in/b.parquet")
    place = r"row 500 \(counted from 0\), column 'a' is empty"
    with dask.config.set(scheduler="sync"), pytest.raises(ValueError, match=place):
        apply_to_parquet(detector, "in", "out")
    np.testing.assert_array_equal(pd.read_parquet("out").score_samples, detector.score_samples(NEW))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["edges", "in", "out"]
