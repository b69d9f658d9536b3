import os
import subprocess
import sys

import numpy as np
import pytest
import scanpy as sc
from anndata import AnnData, read_h5ad
from scipy.sparse import csr_matrix
from scipy.stats import spearmanr
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from entroscale import EntropicAffinity, PerplexityWarning, nearest_neighbors
from entroscale.interop import add_to_anndata, scanpy_neighbors


def noise(n, d):
    return np.random.default_rng(0).normal(size=(n, d))


@pytest.fixture(params=[None, "entropic"])
def key(request):
    return request.param


@pytest.fixture
def types(key):
    """Four cell types far apart."""
    rows, truth = make_blobs(160, 10, centers=4, random_state=0)
    adata = AnnData(rows.astype(np.float32), obs={"truth": truth.astype(str)})
    scanpy_neighbors(adata, key_added=key)
    return adata


@pytest.fixture
def lineage(key):
    """Cells along a curve, in four stages."""
    time = np.linspace(0, 4, 200, endpoint=False)
    rows = np.column_stack([np.cos(time), np.sin(time)]) + 0.05 * noise(200, 2)
    adata = AnnData(rows, obs={"stage": time.astype(int).astype(str)})
    adata.strings_to_categoricals()
    scanpy_neighbors(adata, key_added=key)
    return adata


def test_leiden_finds_the_types(types, key):
    sc.tl.leiden(types, resolution=0.5, flavor="igraph", n_iterations=2, neighbors_key=key)
    assert adjusted_rand_score(types.obs["truth"], types.obs["leiden"]) == 1


@pytest.mark.parametrize("key", [None])
def test_umap_keeps_the_types_apart(types, tmp_path):
    # UMAP takes half a minute to compile, and under a second to run on these cells uncompiled.
    script = """
import numpy, scanpy
adata = scanpy.read_h5ad("cells.h5ad")
scanpy.tl.umap(adata, maxiter=30, init_pos="random")
numpy.save("map.npy", adata.obsm["X_umap"])
"""
    types.write_h5ad(tmp_path / "cells.h5ad")
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    points, truth = np.load(tmp_path / "map.npy"), types.obs["truth"]
    assert KNeighborsClassifier().fit(points[::2], truth[::2]).score(points, truth) > 0.98


def test_paga_links_consecutive_stages_alone(lineage, key):
    sc.tl.paga(lineage, groups="stage", neighbors_key=key)
    links = lineage.uns["paga"]["connectivities"].toarray() > 0
    np.testing.assert_array_equal(links, np.eye(4, k=1) + np.eye(4, k=-1))


def test_diffusion_pseudotime_follows_the_curve(lineage, key):
    lineage.uns["iroot"] = 0
    sc.tl.diffmap(lineage, neighbors_key=key)
    sc.tl.dpt(lineage, neighbors_key=key)
    assert spearmanr(lineage.obs["dpt_pseudotime"], np.arange(200)).statistic > 0.99


def test_connectivities_are_the_fuzzy_union():
    adata = AnnData(noise(100, 3))
    graph = EntropicAffinity(10).fit(adata.X)
    add_to_anndata(adata, graph)
    ratios = graph.conditional_.toarray()
    ratios /= ratios.max(axis=1, keepdims=True)
    union = adata.obsp["connectivities"]
    np.testing.assert_allclose(union.toarray(), ratios + ratios.T - ratios * ratios.T, atol=1e-6)
    assert (union != union.T).nnz == 0
    assert not np.shares_memory(adata.obsp["distances"].data, graph.neighbors_.distances)
    assert adata.uns["neighbors"]["params"]["n_neighbors"] == 31


@pytest.mark.parametrize(
    ("n_genes", "options", "use_rep", "n_columns"),
    [
        (60, {}, "X_pca", 5),
        (50, {}, "X", 50),
        (60, {"use_rep": "X"}, "X", 60),
        (50, {"n_pcs": 2}, "X_pca", 2),
        (60, {"n_pcs": 0}, "X", 60),
        (60, {"n_pcs": 3, "use_rep": "X_pca"}, "X_pca", 3),
    ],
)
def test_chooses_the_representation_as_scanpy_does(n_genes, options, use_rep, n_columns):
    genes, components = noise(80, n_genes), noise(80, 5)
    adata = AnnData(csr_matrix(genes), obsm={"X_pca": components})
    scanpy_neighbors(adata, **options)
    expected = nearest_neighbors((genes if use_rep == "X" else components)[:, :n_columns], 30)
    np.testing.assert_array_equal(adata.obsp["distances"].indices, expected.indices.ravel())
    np.testing.assert_allclose(adata.obsp["distances"].data, expected.distances.ravel())
    is_implied = use_rep == "X_pca" and "use_rep" not in options
    assert adata.uns["neighbors"]["params"].get("use_rep") == (None if is_implied else use_rep)


@pytest.mark.parametrize(
    ("n_neighbors", "perplexity"), [(4, 8 / 3), (5, 10 / 3), (10, 20 / 3), (15, 10), (40, 10)]
)
def test_perplexity_follows_from_the_neighbours(n_neighbors, perplexity):
    adata = AnnData(noise(100, 60), obsm={"X_pca": noise(100, 50)})
    scanpy_neighbors(adata, n_neighbors=n_neighbors, n_pcs=40)
    assert adata.uns["neighbors"]["params"]["perplexity"] == pytest.approx(perplexity)
    assert adata.obsp["distances"].nnz == 100 * n_neighbors
    assert np.median(adata.obsp["connectivities"].data) < 0.7


def test_named_perplexity_goes_first():
    adata = AnnData(noise(100, 3))
    scanpy_neighbors(adata, 4, n_neighbors=10)
    assert adata.uns["neighbors"]["params"]["perplexity"] == 4


def test_copy_leaves_the_cells_as_they_were():
    adata = AnnData(noise(100, 3))
    copied = scanpy_neighbors(adata, copy=True)
    assert (list(adata.obsp), list(adata.uns)) == ([], [])
    assert scanpy_neighbors(adata) is None
    assert (copied.obsp["connectivities"] != adata.obsp["connectivities"]).nnz == 0


class ExactIngest(sc.tl.Ingest):
    """scanpy's own, with an exact search: in scanpy 1.11, pynndescent 0.8's raises."""

    def _init_pynndescent(self, distances):
        assert set(np.diff(distances.indptr)) == {self._n_neighbors - 1}  # It needs even rows.

    def neighbors(self):
        search = NearestNeighbors(n_neighbors=self._n_neighbors).fit(self._rep)
        self._distances, self._indices = search.kneighbors(self._obsm["rep"])


@pytest.mark.parametrize("options", [{}, {"n_neighbors": 10, "n_pcs": 8}, {"n_pcs": 0}])
def test_ingest_labels_new_cells_that_have_components_of_their_own(options):
    rows, truth = make_blobs(400, 60, centers=8, random_state=0)
    reference, new = AnnData(rows[:250], obs={"type": truth[:250].astype(str)}), AnnData(rows[250:])
    sc.pp.pca(reference, 10)
    sc.pp.pca(new, 10)
    scanpy_neighbors(reference, **options)
    ingest = ExactIngest(reference)
    ingest.fit(new)
    ingest.neighbors()
    ingest.map_labels("type", "knn")
    np.testing.assert_array_equal(ingest.to_adata().obs["type"], truth[250:].astype(str))


def test_copies_keep_their_edges_through_a_file(tmp_path):
    adata = AnnData(np.repeat(noise(10, 3), 12, axis=0))
    with pytest.warns(PerplexityWarning):
        scanpy_neighbors(adata, key_added="mine")
    adata.write_h5ad(tmp_path / "cells.h5ad")
    again = read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert set(again.obsp) == {"mine_connectivities", "mine_distances"}
    assert again.obsp["mine_distances"].nnz == 120 * 30
    with pytest.warns(PerplexityWarning):
        scanpy_neighbors(again)
    assert (again.obsp["connectivities"] != again.obsp["mine_connectivities"]).nnz == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use_rep": "X_scvi"}, "obsm holds \\['X_pca'\\]"),
        ({"n_pcs": 9}, "only 2 columns"),
        ({"n_pcs": 2, "use_rep": "X"}, "principal components"),
    ],
)
def test_refuses_a_missing_representation(options, message):
    adata = AnnData(noise(40, 3), obsm={"X_pca": noise(40, 2)})
    with pytest.raises(ValueError, match=message):
        scanpy_neighbors(adata, **options)
    assert not adata.obsp


def test_refuses_a_graph_of_other_cells():
    with pytest.raises(ValueError, match="30 points, but adata has 40 cells"):
        add_to_anndata(AnnData(noise(40, 3)), EntropicAffinity().fit(noise(30, 3)))
