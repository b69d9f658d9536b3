import numpy as np
import pandas as pd
import pytest

import entroscale as es

EMBED = "embed blobs.csv --label kind -o"


@pytest.mark.parametrize("method", ["tsne", "umap"])
def test_a_map_is_written_drawn_and_scored(shell, blobs, method, tmp_path):
    summary = shell.summary(f"{EMBED} map.csv --method {method} --plot map.png --report map.html")
    points = pd.read_csv("map.csv")[[f"{method}_1", f"{method}_2"]]
    expected = es.map_quality(blobs, points)
    for name in "neighbors_kept", "trustworthiness", "distance_correlation":
        assert summary[name] == pytest.approx(getattr(expected, name), abs=1e-3)
    assert (tmp_path / "map.png").stat().st_size * (tmp_path / "map.html").stat().st_size


def test_umaps_neighbours_count_the_row_and_a_perplexity_gives_the_entropic_graph(shell, blobs):
    np.save("rows.npy", blobs)
    command = "embed rows.npy -o map.npy --method umap"
    summary = shell.summary(f"{command} -k 8 --dimensions 5")
    assert (summary["neighbors"], "perplexity" in summary) == (8, False)
    np.testing.assert_array_equal(np.load("map.npy"), es.UMAP(8, 5).fit_transform(blobs))
    assert shell.summary(f"{command} -p 7")["perplexity"] == 7
    expected = es.UMAP().fit_transform(es.EntropicAffinity(7).fit(blobs))
    np.testing.assert_array_equal(np.load("map.npy"), expected)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--min-dist 0.2", "--min-dist does not go with --method tsne"),
        ("--method umap --dof 2", "--dof does not go with --method umap"),
        ("--method umap --min-dist 3", "--min-dist must not be above --spread 1"),
        ("--method umap -k all", "--neighbors must be a whole number"),
        ("--method umap --dimensions 101", "--dimensions is 101"),
        ("--dimensions 4", "take 1, 2 or 3, or --method umap"),
        ("--model map.npz --method umap", "--method does not go with --model"),
    ],
)
def test_options_that_do_not_fit_are_named(shell, blobs, flags, complaint):
    assert complaint in shell.error(f"{EMBED} map.csv {flags}")


@pytest.mark.parametrize("method", ["tsne", "umap"])
@pytest.mark.parametrize("rows", [np.eye(2, 3), np.eye(3), np.ones((9, 2))], ids=len)
def test_next_to_no_rows_get_a_map_and_scores(shell, rows, method):
    np.save("rows.npy", rows)
    assert 0 <= shell.summary(f"embed rows.npy -o map.npy --method {method}")["neighbors_kept"] <= 1
    assert len(np.unique(np.load("map.npy"), axis=0)) == len(np.unique(rows, axis=0))
