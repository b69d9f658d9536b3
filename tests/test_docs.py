"""The manual's examples run. A page's blocks share one namespace, as they do for a reader."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    blocks = list(BLOCK.finditer(text))
    if any("import torch" in block[1] for block in blocks):
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "manual"}
    for block in blocks:
        padding = "\n" * text.count("\n", 0, block.start(1))  # So that errors give the page's line.
        exec(compile(padding + block[1], str(page), "exec"), namespace)
