"""No command writes NaN, or hides one, with status 0."""

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from entroscale.io import Table, write_rows
from entroscale.io.saved._graphs import write_matrix

ROWS = np.random.default_rng(0).normal(size=(60, 3))
COMMANDS = ["graph", "embed", "cluster", "outliers", "fit", "normalize", "dependence"]


@pytest.mark.parametrize(
    ("command", "value"),
    [*((command, np.inf) for command in COMMANDS), ("normalize", np.nan), ("dependence", np.nan)],
)
def test_input_that_is_not_finite_is_refused(shell, command, value):
    np.save("a.npy", np.vstack([ROWS, [0, value, 0]]))
    output = "out.npz" if command in ("fit", "graph") else "out.csv"
    assert "at row 60, column 1" in shell.error(f"{command} a.npy -o {output}")
    assert not Path(output).exists()


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("embed -p", "perplexity"),
        ("embed --exaggeration", "exaggeration"),
        ("spread --label kind --alpha", "alpha"),
        ("outliers --contamination", "contamination"),
        ("normalize --alpha", "alpha"),
    ],
)
def test_option_that_is_not_a_number_is_refused(shell, blobs, line, name):
    assert name in shell.error(f"{line} nan blobs.csv -o out.csv")


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.npy", "a.h5ad"])
def test_rows_of_nan_are_not_written(tmp_path, name):
    with pytest.raises(ValueError, match="'x' came out as NaN"):
        write_rows(tmp_path / name, Table(ROWS[:2]), {"x": np.array([1, np.nan])})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.csv", "a.npz", "a.mtx"])
def test_weights_of_nan_are_not_written(tmp_path, name):
    table = Table(ROWS[:2])
    with pytest.raises(ValueError, match="'weight' came out as NaN"):
        write_matrix(tmp_path / name, sparse.csr_array([[0, np.nan], [1, 0]]), table, table)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("spot", "divergence"), [(np.nan, 0.0), (1.0, np.nan)])
def test_failed_map_is_an_error(shell, blobs, monkeypatch, spot, divergence):
    failed = np.full((150, 2), spot), divergence
    monkeypatch.setattr("entroscale.embedding.embed", lambda *_: failed)
    assert "came out as NaN" in shell.error("embed blobs.csv -o out.csv")
    assert not Path("out.csv").exists()


def test_figure_of_nan_is_an_error(shell, blobs, monkeypatch):
    name = "entroscale.io.coding._dependence.multi_information"
    monkeypatch.setattr(name, lambda *_, **__: np.float32("nan"))
    assert "'multi_information_at_least' came out as NaN" in shell.error("dependence blobs.csv")
