import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData, read_h5ad
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import entroscale as es
from entroscale.interop import NeighborsTransformer, scanpy_neighbors, scanpy_tsne, scanpy_umap
from tests.embedding.oracle import purity

ROWS, TYPES = make_blobs(200, 10, centers=4, random_state=0)


@pytest.fixture
def cells():
    adata = AnnData(ROWS.astype(np.float32), obs={"type": pd.Categorical(TYPES.astype(str))})
    scanpy_neighbors(adata)
    return adata


@pytest.mark.filterwarnings("ignore::pandas.errors.PerformanceWarning")
def test_scanpys_tutorial_runs_to_its_end_with_our_three_calls(tmp_path):
    """The steps of "Preprocessing and clustering", on counts of four planted types."""
    rng, types = np.random.default_rng(0), np.arange(400) % 4
    rates = rng.gamma(1, 1, 300) * np.where(np.arange(300) // 25 == types[:, None], 6, 1)
    rates[::37] = 0.55 * rates[::37] + 0.45 * rates[1::37]  # Doublets, which join the types.
    adata = AnnData(sparse.csr_matrix(rng.poisson(rates).astype(np.float32)))
    adata.var_names = [f"{'MT-' * (gene >= 295)}G{gene}" for gene in range(300)]
    adata.var["mt"] = adata.var_names.str.startswith("MT-")
    sc.pp.calculate_qc_metrics(adata, qc_vars=["mt"], percent_top=None, inplace=True)
    sc.pp.filter_cells(adata, min_genes=100)
    sc.pp.filter_genes(adata, min_cells=3)
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=200)
    sc.tl.pca(adata)

    es.interop.scanpy_neighbors(adata)
    es.interop.scanpy_umap(adata)
    es.interop.scanpy_leiden(adata)

    sc.pl.umap(adata, color=["leiden", "pct_counts_mt"], show=False)
    sc.tl.rank_genes_groups(adata, groupby="leiden", method="t-test")
    sc.pl.rank_genes_groups_dotplot(adata, groupby="leiden", n_genes=2, show=False)
    sc.tl.paga(adata)
    sc.pl.paga(adata, show=False)
    es.interop.scanpy_umap(adata, init_pos="paga")
    adata.write_h5ad(tmp_path / "done.h5ad")

    done = read_h5ad(tmp_path / "done.h5ad")
    assert adjusted_rand_score(types, done.obs["leiden"]) > 0.9
    assert purity(done.obsm["X_umap"], types) > 0.95
    markers = [int(name[1:]) // 25 for name in done.uns["rank_genes_groups"]["names"][0]]
    assert sorted(markers) == [0, 1, 2, 3]


@pytest.mark.parametrize("init_pos", ["auto", "spectral", "random", "start", ROWS[:, :3]])
def test_umap_writes_scanpys_slots(cells, init_pos):
    cells.obsm["start"] = ROWS[:, :3]
    assert scanpy_umap(cells, n_components=3, init_pos=init_pos) is None
    assert (cells.obsm["X_umap"].shape, cells.obsm["X_umap"].dtype) == ((200, 3), np.float32)
    assert purity(cells.obsm["X_umap"], TYPES) > 0.99
    assert cells.uns["umap"]["params"] == pytest.approx({"a": 0.583, "b": 1.334}, abs=1e-3)


def test_umap_lays_out_the_graph_that_is_named_and_can_leave_the_cells_alone(cells):
    other = AnnData(np.roll(ROWS, 1, axis=0))
    scanpy_neighbors(other, key_added="other")
    cells.uns["other"], cells.obsp["other_connectivities"] = (
        other.uns["other"],
        other.obsp["other_connectivities"],
    )
    mapped = scanpy_umap(cells, neighbors_key="other", key_added="mine", copy=True)
    assert purity(mapped.obsm["mine"], np.roll(TYPES, 1)) > 0.99
    assert "mine" in mapped.uns
    assert not cells.obsm


def test_a_far_cell_takes_no_axis_of_the_start():
    def start(rows):
        adata = AnnData(rows, obsm={"rows": rows})
        scanpy_neighbors(adata, use_rep="rows")
        scanpy_umap(adata, maxiter=0)
        return pdist(adata.obsm["X_umap"][:200])

    assert np.corrcoef(start(ROWS), start(np.vstack([ROWS, ROWS[0] + 1e4])))[0, 1] > 0.99


@pytest.mark.parametrize("options", [{"method": "gauss", "knn": False}, {"metric": "cosine"}])
def test_umap_takes_scanpys_other_graphs_with_a_cell_of_zeros(cells, options):
    cells.obsm["rows"] = ROWS * (np.arange(200) > 0)[:, None]
    sc.pp.neighbors(cells, use_rep="rows", **options)
    scanpy_umap(cells)
    assert purity(cells.obsm["X_umap"], TYPES) > 0.98


def test_umap_names_what_is_missing(cells):
    with pytest.raises(ValueError, match="run scanpy_neighbors first"):
        scanpy_umap(cells, neighbors_key="other")
    with pytest.raises(ValueError, match=r"run scanpy\.pl\.paga first"):
        scanpy_umap(cells, init_pos="paga")
    cells.obsp["connectivities"].indices[0] = 200
    with pytest.raises(ValueError, match="damaged"):
        scanpy_umap(cells)


def test_tsne_writes_scanpys_slots(cells, tmp_path):
    cells.obsm["X_pca"] = ROWS[:, ::-1]
    scanpy_tsne(cells, 6, perplexity=12, use_fast_tsne=False)
    expected = es.TSNE(perplexity=12).fit_transform(ROWS[:, :3:-1])
    np.testing.assert_array_equal(cells.obsm["X_tsne"], expected.astype(np.float32))
    sc.pl.tsne(cells, color="type", show=False)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    assert read_h5ad(tmp_path / "cells.h5ad").uns["tsne"]["params"]["perplexity"] == 12


@pytest.mark.parametrize(
    "estimator",
    [es.UMAP, es.TSNE, es.EntropicAffinity, es.Leiden, es.RadiusOutliers, es.Preparation],
)
def test_an_estimator_sends_an_anndata_to_the_functions_that_take_one(cells, estimator):
    with pytest.raises(ValueError, match=r"X is an AnnData.*scanpy_umap"):
        estimator().fit(cells)


def test_scanpy_finds_its_own_graph_through_our_search(cells):
    expected = sc.pp.neighbors(cells, 12, copy=True)
    sc.pp.neighbors(cells, transformer=NeighborsTransformer(12))
    assert abs(cells.obsp["connectivities"] - expected.obsp["connectivities"]).max() < 1e-3


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_transformer_gives_what_scikit_learns_gives(metric):
    ours, theirs = (
        NeighborsTransformer(7, metric=metric),
        KNeighborsTransformer(n_neighbors=7, metric=metric),
    )
    for use in lambda each: each.fit_transform(ROWS), lambda each: each.transform(ROWS[:9] + 1):
        found, expected = use(ours), use(theirs)
        np.testing.assert_array_equal(found.indices, expected.indices)
        np.testing.assert_allclose(found.toarray(), expected.toarray(), atol=1e-6)


@parametrize_with_checks([NeighborsTransformer(3)])
def test_the_transformer_keeps_scikit_learns_contract(estimator, check):
    check(estimator)
