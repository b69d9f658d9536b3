from importlib import import_module

import pytest

from tests.torch.routes import DEVICES, needs_triton, torch

gpu = import_module("benchmarks.gpu")


@pytest.fixture(autouse=True)
def _once(monkeypatch):
    monkeypatch.setattr(gpu, "REPEATS", 1)
    monkeypatch.setattr(gpu, "PLAIN_BLOCK_ENTRIES", 40_000)


@needs_triton
def test_the_command_runs_every_contender(capsys):
    gpu.main(["--device", DEVICES[-1], "--rows", "300", "--noise", "--no-tests"])
    table = [line.split("|") for line in capsys.readouterr().out.splitlines() if "| 300" in line]
    assert [row[5].strip() for row in table[:3]] == ["0", "0", "0"]
    assert table[3][2].strip() == "TorchDR"


def test_a_wrong_graph_and_a_missed_floor_are_reported(monkeypatch):
    x = torch.tensor(gpu.datasets.noise(200))
    assert gpu.compare(x, ["torch"], floors=(0, 0)) == ["the floor for 200 rows"]
    indices, probabilities = gpu.ours(x, "torch")
    indices[7, -1] = indices[7, 0]
    assert gpu.check(x, indices, probabilities)[0] == 1
    monkeypatch.setattr(gpu, "ours", lambda x, backend: (indices, probabilities))
    assert gpu.compare(x, ["torch"], floors=None) == ["entroscale, torch is wrong on 200 rows"]


def test_one_contenders_failure_leaves_the_others_their_rows(monkeypatch, capsys):
    def broken(x):
        raise RuntimeError("no kernel")

    monkeypatch.setattr(gpu, "torchdr", broken)
    missed = gpu.compare(torch.tensor(gpu.datasets.noise(200)), ["none", "torch"], floors=None)
    assert missed == ["entroscale, none did not run on 200 rows"]
    table = capsys.readouterr().out.splitlines()
    assert len(table) == 4
    assert "RuntimeError: no kernel" in table[3]
