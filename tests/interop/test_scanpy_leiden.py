"""`scanpy_leiden` beside the real `scanpy.tl.leiden`."""

import anndata
import igraph
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from entroscale.inference import leiden_communities
from entroscale.interop import scanpy_leiden, scanpy_neighbors
from tests.awkward import blobs

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
AS_SCANPY = {"flavor": "igraph", "n_iterations": 2, "directed": False}


@pytest.fixture(scope="module")
def blood():
    """scanpy's blood cells come with its own neighbours."""
    return sc.datasets.pbmc68k_reduced()


def cells(rows, **options):
    adata = anndata.AnnData(rows)
    scanpy_neighbors(adata, **options)
    return adata


def modularity(adata, resolution):
    upper = sparse.triu(adata.obsp["connectivities"]).tocoo()
    graph = igraph.Graph(adata.n_obs, np.column_stack([upper.row, upper.col]))
    return graph.modularity(adata.obs["leiden"].cat.codes, upper.data.tolist(), resolution)


@pytest.mark.parametrize("resolution", [0.3, 1, 2])
def test_modularity_is_as_high_as_scanpys(blood, resolution):
    def mean_of(leiden):
        adata, found = blood.copy(), []
        for seed in range(10):
            leiden(adata, resolution, random_state=seed, **AS_SCANPY)
            found.append(modularity(adata, resolution))
        return np.mean(found)

    assert mean_of(scanpy_leiden) > mean_of(sc.tl.leiden) - 0.002


def test_fills_scanpys_slots(blood):
    ours = scanpy_leiden(blood, 0.8, copy=True, **AS_SCANPY)
    theirs = sc.tl.leiden(blood, 0.8, copy=True, **AS_SCANPY)
    assert "leiden" not in blood.obs
    assert ours.uns["leiden"] == theirs.uns["leiden"]
    sizes = ours.obs["leiden"].value_counts(sort=False)
    assert sizes.index.tolist() == [str(number) for number in range(len(sizes))]
    assert sizes.is_monotonic_decreasing


def test_scanpys_tools_take_the_result(blood, tmp_path):
    adata = scanpy_leiden(blood, copy=True)
    assert adjusted_rand_score(adata.obs["bulk_labels"], adata.obs["leiden"]) > 0.4
    sc.tl.paga(adata)
    adata.write_h5ad(tmp_path / "a.h5ad")
    saved = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert saved.obs["leiden"].tolist() == adata.obs["leiden"].tolist()
    assert saved.uns["leiden"]["params"]["resolution"] > 0


@pytest.mark.parametrize("n_groups", [1, 3])
def test_finds_the_number_of_clusters(n_groups):
    rows, groups = blobs(600, n_groups)
    scanpy_leiden(adata := cells(rows))
    assert adjusted_rand_score(groups, adata.obs["leiden"]) == 1


@pytest.mark.parametrize("resolution", [0.1, "auto"])
def test_restrict_to_names_clusters_as_scanpy_does(resolution):
    rows, groups = blobs(300)
    adata = cells(rows[np.argsort(groups)][20:])
    adata.obs["kind"] = pd.Categorical(["a"] * 180 + ["b"] * 100)
    ours = scanpy_leiden(adata, resolution, restrict_to=("kind", ["a"]), copy=True).obs["leiden_R"]
    sc.tl.leiden(adata, 0.1, restrict_to=("kind", ["a"]), **AS_SCANPY)
    assert ours.cat.categories.tolist() == adata.obs["leiden_R"].cat.categories.tolist()
    assert ours.tolist() == ["a,1"] * 80 + ["a,0"] * 100 + ["b"] * 100


def test_each_way_to_name_a_graph():
    adata = cells(blobs(200)[0], key_added="own")
    weights = adata.obsp["own_connectivities"]

    def found(**options):
        scanpy_leiden(adata, 3, key_added="k", **options)
        return adata.obs["k"].cat.codes.tolist()

    expected = leiden_communities(weights, 3)[0].tolist()
    assert found(neighbors_key="own") == found(obsp="own_connectivities") == expected
    assert found(adjacency=weights.toarray()) == expected
    assert found(adjacency=weights, use_weights=False) == found(adjacency=weights > 0) != expected
    assert found(adjacency=weights, random_state=1, n_iterations=-1) != expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"neighbors_key": "other"}, "no graph under 'other'"),
        ({"obsp": "a", "neighbors_key": "b"}, "not both"),
        ({"adjacency": np.eye(3)}, "for 60 cells"),
        ({"restrict_to": ("kind", ["a"])}, "not a column"),
        ({"directed": True}, "undirected"),
        ({"n_iterations": 0}, "n_iterations"),
        ({"resolution": 0}, "above 0"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        scanpy_leiden(cells(blobs(60)[0]), **options)
