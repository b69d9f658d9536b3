import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from entroscale.cli import app


class Shell:
    """Runs commands in this process, in a temporary folder."""

    def run(self, line, **options):
        return CliRunner().invoke(app, line.split(), catch_exceptions=False, **options)

    def summary(self, line):
        result = self.run(f"{line} --json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    def error(self, line):
        result = self.run(line)
        assert (result.exit_code, result.stdout) == (1, "")
        return result.stderr


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell()


@pytest.fixture
def blobs(shell):
    """Three well-parted groups of 50 rows, also written to blobs.csv with names and kinds."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(150, 4)) + 50 * np.eye(4)[np.arange(150) % 3]
    frame = pd.DataFrame(rows, [f"p{i}" for i in range(150)], list("abcd"))
    frame.assign(kind=["oak", "elm", "=1+1"] * 50).to_csv("blobs.csv")
    return rows
