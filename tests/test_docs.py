"""The manual's examples run. A page's blocks share one namespace, as they do for a reader."""

import re
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

import entroscale as es

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# The `test` extra leaves these out, since they are PyTorch or depend on it.
OPTIONAL = ["torch", "sentence_transformers"]


def blocks_of(page):
    """Give the blocks to run. Only the worked examples make the files that their commands read."""
    blocks = BLOCK.finditer(page.read_text("utf-8"))
    return [block for block in blocks if block[1] == "python" or page.parent.name == "examples"]


def skip_without_needs(code):
    for path in re.findall(r'"(/usr/share/[^"]+)"', code):
        if not Path(path).exists():
            pytest.skip(f"needs {path}")
    for package in OPTIONAL:
        if re.search(rf"^(import|from) {package}\b", code, re.MULTILINE):
            pytest.importorskip(package)


@pytest.mark.parametrize("page", list(filter(blocks_of, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    blocks = blocks_of(page)
    skip_without_needs("".join(block[2] for block in blocks))
    if torch := sys.modules.get("torch"):
        # Its threads spin as they wait, which is very slow beside other workers' tests.
        request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
        torch.set_num_threads(1)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "manual"}
    for block in blocks:
        if block[1] == "sh":
            for command in block[2].splitlines():
                subprocess.run([sys.executable, "-m", *shlex.split(command)], check=True)
        else:
            # The padding makes errors give the page's line.
            padding = "\n" * block.string.count("\n", 0, block.start(2))
            exec(compile(padding + block[2], str(page), "exec"), namespace)


def test_the_demo_runs_the_commands_that_the_manual_shows(tmp_path):
    demo = [sys.executable, ROOT / "examples" / "penguins.py", tmp_path]
    printed = subprocess.run(demo, check=True, stdout=subprocess.PIPE, text=True).stdout

    commands = "".join(re.findall(r"^\$ (.*\n)", printed, re.MULTILINE))
    assert commands.count("entroscale") == 3
    assert commands in (ROOT / "README.md").read_text("utf-8")
    assert commands in (ROOT / "docs" / "examples" / "table.md").read_text("utf-8")
    assert (tmp_path / "penguins.png").read_bytes().startswith(b"\x89PNG")


def calls_in_column(column):
    """Give the calls in one column of the tables of the page on switching."""
    lines = (ROOT / "docs" / "switching.md").read_text("utf-8").splitlines()
    cells = [line.split(" | ")[column].strip("|` ") for line in lines if line.startswith("| `")]
    return [cell for cell in cells if "(" in cell]


def switching_names():
    import scanpy as sc

    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(90, 5)), np.arange(90) % 3
    distances, indices = NearestNeighbors(n_neighbors=15).fit(X).kneighbors(X)
    adata = sc.AnnData(rng.poisson(2, (90, 60)).astype(np.float32))
    rows = {"X": X, "y": y, "new": X[:3] + 1, "points": X[:, :2], "adata": adata}
    return {"es": es, "sc": sc, "indices": indices, "distances": distances, **rows}


def test_our_calls_on_the_page_on_switching_run():
    namespace = switching_names()
    for call in calls_in_column(1):
        exec(call, namespace)
    assert {"X_pca", "X_umap", "X_tsne"} <= set(namespace["adata"].obsm)
    assert "leiden" in namespace["adata"].obs
