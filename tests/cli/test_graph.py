"""`entroscale graph` gives what the library gives, from every input and into every output."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.io
from PIL import Image
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

import entroscale as es
from entroscale.io import read_table


def assert_same(matrix, expected):
    np.testing.assert_allclose(matrix.toarray(), expected.toarray(), rtol=0, atol=1e-9)


def affinity(rows, **parameters):
    return es.EntropicAffinity(**parameters).fit(rows).affinity_


def test_main_job(shell, blobs):
    summary = shell.summary("graph blobs.csv -o g.npz --label KIND -p 10")
    assert summary["rows"] == 150
    assert summary["columns_used"] == list("abcd")
    assert summary["columns_set_aside"] == {"#1": "row names", "kind": "label"}
    assert (summary["connected_components"], summary["tied_rows"], summary["recall"]) == (3, 0, 1)
    assert summary["worst_perplexity_error"] < 1e-9
    assert_same(sparse.load_npz("g.npz"), affinity(blobs, perplexity=10))
    assert_same(es.load("g.npz").affinity_, affinity(blobs, perplexity=10))


def test_conditional(shell, blobs):
    shell.summary("graph blobs.csv -o g.npz --conditional")
    assert_same(sparse.load_npz("g.npz"), es.EntropicAffinity().fit(blobs).conditional_)


@pytest.mark.parametrize(
    ("flags", "parameters"),
    [
        ("--metric cosine", {"metric": "cosine"}),
        ("--metric manhattan -k 20", {"metric": "manhattan", "n_neighbors": 20}),
        ("-k all -j 1", {"n_neighbors": "all"}),
        ("--perplexities 5,20", {"perplexities": [5, 20]}),
    ],
)
def test_options_reach_the_library(shell, blobs, flags, parameters):
    shell.summary(f"graph blobs.csv -o g.npz {flags}")
    assert_same(sparse.load_npz("g.npz"), affinity(blobs, **parameters))


@pytest.mark.parametrize("search", ["exact", "approximate"])
def test_search_is_the_one_named(shell, search):
    # With few rows or few directions, an approximate search gives way to the exact one.
    random = np.random.default_rng(0)
    rows = random.normal(size=(20_000, 10)) @ random.normal(size=(10, 50))
    np.save("a.npy", rows)
    summary = shell.summary(f"graph a.npy -o g.npz -p 3 --search {search} --seed 4")
    assert (summary["search"], es.load("g.npz").search) == (search, search)
    expected = affinity(rows, perplexity=3, search=search, random_state=4)
    assert abs(sparse.load_npz("g.npz") - expected).max() < 1e-9


def test_solver_is_the_one_named(shell, blobs):
    squares, counts = es.nearest_neighbors(blobs, 90).distances ** 2, set()
    for solver in "halley", "brent", "bisection":
        count = shell.summary(f"graph blobs.csv -o g.npz --solver {solver}")["evaluations_per_row"]
        assert count == es.calibrate(squares, 30, solver=solver).n_evaluations.mean()
        assert_same(sparse.load_npz("g.npz"), affinity(blobs))
        counts.add(count)
    assert len(counts) == 3


def test_perplexity_of_each_row(shell, blobs):
    targets = np.tile([3, 7, 12], 50)
    pd.DataFrame(blobs, columns=list("abcd")).assign(want=targets).to_csv("a.csv", index=False)
    assert not shell.summary("graph a.csv -o g.npz --perplexity-column want")["warnings"]
    assert_same(sparse.load_npz("g.npz"), affinity(blobs, perplexity=targets))


@pytest.mark.parametrize("name", ["e.csv", "e.parquet"])
def test_edge_list_carries_the_names(shell, blobs, name):
    shell.summary(f"graph blobs.csv -o {name}")
    edges = pd.read_csv(name) if name == "e.csv" else pd.read_parquet(name)
    ends = [edges[end].str.removeprefix("p").astype(int) for end in ("source", "target")]
    assert_same(sparse.coo_array((edges.weight, ends)), affinity(blobs))


def test_sparse_matrix_market_in_and_out(shell):
    counts = sparse.random_array((60, 500), density=0.1, rng=0)
    scipy.io.mmwrite("counts.mtx", counts)
    shell.summary("graph counts.mtx -o g.mtx")
    assert_same(scipy.io.mmread("g.mtx", spmatrix=False), affinity(counts))


def test_distances_and_neighbours_from_elsewhere(shell, blobs):
    distances, names = cdist(blobs, blobs), [f"p{i}" for i in range(150)]
    pd.DataFrame(distances, names, names).to_csv("d.csv")
    shell.summary("graph d.csv -o g.npz --metric precomputed")
    assert_same(sparse.load_npz("g.npz"), affinity(blobs))
    nearest = distances.argsort(axis=1)[:, :91]
    np.savez("n.npz", indices=nearest, distances=np.take_along_axis(distances, nearest, 1) ** 2)
    assert shell.summary("graph n.npz -o g.npz --squared")["search"] == "given"
    assert_same(sparse.load_npz("g.npz"), affinity(blobs))


def test_saved_graph_takes_a_new_perplexity_and_keeps_its_names(shell, blobs):
    shell.summary("graph blobs.csv -o g.npz")
    shell.summary("graph g.npz -o h.npz -p 5")
    assert_same(sparse.load_npz("h.npz"), affinity(blobs, perplexity=5, n_neighbors=90))
    assert shell.run("graph h.npz -o -").stdout.splitlines()[1].startswith("p0,p")
    assert "--metric does not apply" in shell.error("graph g.npz -o h.npz --metric cosine")


@pytest.mark.parametrize("flags", ["", "--pca 2", "--normalize --pca 3"])
def test_new_points_are_matched_by_column_and_prepared_alike(shell, blobs, flags):
    new = blobs[:7] + 0.1
    pd.DataFrame(new[:, ::-1], columns=list("dcba")).to_csv("new.csv", index=False)
    shell.summary(f"graph blobs.csv -o g.npz {flags}")
    shell.summary("graph new.csv --onto g.npz -o links.npz")
    steps = [es.DivisiveNormalization()] * ("normalize" in flags)
    for step in steps + ([PCA(int(flags[-1]))] if flags else []):
        blobs, new = step.fit_transform(blobs), step.transform(new)
    assert_same(sparse.load_npz("links.npz"), es.EntropicAffinity().fit(blobs).transform(new))
    refusal = shell.error("graph new.csv --onto g.npz -o links.npz --drop a")
    assert "the column 'a', but it is set aside (dropped)" in refusal


def test_pca_is_blind_to_an_offset(shell, blobs):
    np.save("far.npy", blobs + 1e8)
    shell.summary("graph far.npy -o g.npz --pca 3")
    expected = affinity(PCA(3).fit_transform(blobs + 1e8 - 1e8))
    np.testing.assert_allclose(sparse.load_npz("g.npz").toarray(), expected.toarray(), atol=1e-6)


def test_anndata_keeps_everything_even_earlier_neighbours(shell, blobs):
    cells = anndata.AnnData(blobs[:, :2], obsm={"X_mine": blobs}, uns={"note": "kept"})
    cells.obs["donor"] = ["a", "b"] * 75
    cells.write_h5ad("a.h5ad", convert_strings_to_categoricals=False)
    shell.summary("graph a.h5ad -o b.h5ad --use-rep X_mine")
    assert "neighbors_2" in shell.summary("graph b.h5ad -o c.h5ad -p 5")["warnings"][0]
    first, second = anndata.read_h5ad("b.h5ad"), anndata.read_h5ad("c.h5ad")
    pd.testing.assert_frame_equal(second.obs, cells.obs)
    np.testing.assert_array_equal(second.X, cells.X)
    assert second.uns["note"] == "kept"
    assert second.uns["neighbors"]["params"]["use_rep"] == "X_mine"
    assert_same(second.obsp["connectivities"], first.obsp["connectivities"])
    assert second.obsp["neighbors_2_connectivities"].shape == (150, 150)


def test_image_gives_a_picture_of_its_bandwidths(shell):
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (9, 12, 3), np.uint8)).save("a.png")
    assert shell.summary("graph a.png -o g.npz --plot b.png")["rows"] == 108
    assert len(Image.open("b.png").getcolors(1 << 20)) > 50


def test_cluster_of_workers(shell, blobs):
    pd.read_csv("blobs.csv", index_col=0).to_parquet("a.parquet")
    summary = shell.summary("graph a.parquet -o edges --scheduler local -j 1 --label kind")
    assert summary["columns_used"] == list("abcd")
    edges = pd.read_parquet("edges")
    assert_same(sparse.coo_array((edges.weight, (edges.source, edges.target))), affinity(blobs))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o g.npz -p 500", "largest"),
        ("-o g.npz -k many", "--neighbors"),
        ("-o g.npz -p 5 --perplexities 5,9", "give one of"),
        ("-o g.npz --pca 9", "at most 4"),
        ("-o g.npz --squared", "does not apply"),
        ("-o g.npz --plot a.bmp", "--plot"),
        ("-o g.npz --scheduler local --conditional", "does not go with"),
        ("-o g.txt", "end its name in"),
        ("-o blobs.csv", "also an input"),
    ],
)
def test_refusal_writes_nothing(shell, blobs, tmp_path, flags, message):
    assert message in shell.error(f"graph blobs.csv {flags}")
    assert [path.name for path in tmp_path.iterdir()] == ["blobs.csv"]


@pytest.mark.parametrize("flags", ["--normalize", "--pca 2"])
def test_graph_of_prepared_rows_takes_raw_ones_in_python(shell, blobs, flags):
    new = pd.DataFrame(blobs[:7] + 0.1, columns=list("abcd"))
    new.to_csv("new.csv", index=False)
    shell.summary(f"graph blobs.csv -o g.npz {flags}")
    shell.summary("graph new.csv --onto g.npz -o links.npz")
    shell.summary("graph g.npz -o again.npz")
    for name in "g.npz", "again.npz":
        graph = es.load(name)
        assert_same(graph.affinity_, sparse.load_npz("g.npz"))
        assert_same(graph.transform(new), sparse.load_npz("links.npz"))


def test_prepared_rows_do_not_bear_the_names_of_the_raw_columns(shell, blobs):
    shell.summary("graph blobs.csv -o g.npz --pca 2")
    table = read_table("g.npz")
    assert (table.rows.shape, table.columns) == ((150, 2), None)
    assert table.preparation.columns == list("abcd")
    shell.summary("cluster g.npz -o a.h5ad -n 3")
    np.testing.assert_array_equal(anndata.read_h5ad("a.h5ad").X, table.rows)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("graph blobs.csv --pca 9", "--pca is 9"),
        ("embed blobs.csv --pca 9", "--pca is 9"),
        ("graph blobs.csv -k 500", "--neighbors is 500"),
        ("graph blobs.csv --sheet a", "--sheet does not apply"),
        ("graph blobs.csv --use-rep a", "--use-rep does not apply"),
        ("graph blobs.csv --squared", "without --metric precomputed"),
        (
            "graph blobs.csv --transpose --label kind",
            "but with --transpose those",
        ),
        ("graph two.npz", "pick one with --use-rep"),
    ],
)
def test_parameters_are_spelled_as_flags(shell, blobs, line, message):
    np.savez("two.npz", train=blobs, test=blobs)
    assert message in shell.error(f"{line} -o out.csv")


def test_device_gives_the_same_graph_or_a_clear_error(shell, blobs):
    pytest.importorskip("torch")
    shell.summary("graph blobs.csv -o g.npz --device cpu:0")
    np.testing.assert_allclose(
        sparse.load_npz("g.npz").toarray(), affinity(blobs).toarray(), atol=1e-9
    )
    assert "no such GPU" in shell.error("graph blobs.csv -o g.npz --device cuda:99")
    assert "--device does not apply" in shell.error("embed g.npz -o map.csv --device cuda")


def test_columns_of_distances_are_matched_to_the_rows_by_name(shell, blobs):
    names = [f"p{i}" for i in range(150)]
    frame = pd.DataFrame(np.linalg.norm(blobs[:, None] - blobs, axis=2), names, names)
    frame.to_csv("ordered.csv")
    frame[sorted(names)].to_csv("sorted.csv")
    for name in "ordered", "sorted":
        shell.summary(f"graph {name}.csv --metric precomputed -o {name}.npz")
        shell.summary(f"graph {name}.csv --onto ordered.npz -o {name}-links.npz")
    assert_same(sparse.load_npz("sorted.npz"), affinity(blobs))
    assert_same(sparse.load_npz("sorted-links.npz"), sparse.load_npz("ordered-links.npz"))
    assert "--metric precomputed" in shell.error("graph ordered.csv -o g.npz")
    assert shell.summary("graph ordered.csv --metric euclidean -o g.npz")["features"] == 150


def test_symmetric(shell, blobs):
    fitted = es.EntropicAffinity(10, symmetric=True).fit(blobs)
    counts = {"converged": (fitted.status_ == 0).sum(), "above": (fitted.status_ == 3).sum()}
    assert shell.summary("graph blobs.csv -o plain.npz -p 10")["rows_by_status"] is None
    for source in "blobs.csv -p 10", "plain.npz":
        summary = shell.summary(f"graph {source} -o g.npz --symmetric")
        assert summary["rows_by_status"] == {name: n for name, n in counts.items() if n}
        assert_same(sparse.load_npz("g.npz"), fitted.affinity_)
        assert_same(es.load("g.npz").affinity_, fitted.affinity_)
    for rest in "x.npz --conditional", "x.h5ad", "x.npz --onto g.npz", "x.npz --perplexities 5,9":
        assert "--symmetric" in shell.error(f"graph blobs.csv --symmetric -o {rest}")


def test_bad_cell_in_a_column_that_the_graph_lacks_is_no_error(shell, blobs):
    pd.read_csv("blobs.csv").assign(lead=["ND", *blobs[1:, 0]]).to_csv("more.csv", index=False)
    shell.summary("graph more.csv -o g.npz --drop lead")
    summary = shell.summary("graph more.csv -o more.npz --onto g.npz")
    assert summary["columns_set_aside"]["lead"] == "not fitted"
    shell.summary("graph blobs.csv -o clean.npz --onto g.npz")
    assert_same(sparse.load_npz("more.npz"), sparse.load_npz("clean.npz"))


def test_workbook_under_another_suffix_is_told_of_its_own_flag(shell, blobs):
    with pd.ExcelWriter("book.xlsx") as book:
        for name in "first", "second":
            pd.DataFrame(blobs, columns=list("abcd")).to_excel(book, sheet_name=name)
    Path("book.xlsx").rename("book.dat")
    result = shell.run("graph book.dat -o g.npz")
    assert "--sheet" in result.output
    assert "--use-rep" not in result.output
