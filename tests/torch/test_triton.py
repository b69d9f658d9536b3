import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import entroscale as es
from tests.torch.routes import needs_triton, torch

# The least that one program may have on any GPU since Ampere.
SHARED_BYTES = 99 * 1024


@needs_triton
def test_every_kernel_compiles_for_an_h100():
    script = Path(__file__).with_name("compile_for_hopper.py")
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    run = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    kernels = [json.loads(line) for line in run.stdout.splitlines()]
    assert len(kernels) == 12
    assert max(kernel["shared_bytes"] for kernel in kernels) <= SHARED_BYTES
    on_tensor_cores = [kernel["kernel"] for kernel in kernels if kernel["wgmma"]]
    assert on_tensor_cores == ["keep_maxima", "list_passing"] * 2


@needs_triton
def test_triton_refuses_cpu_tensors_outside_its_interpreter(monkeypatch):
    monkeypatch.setattr("entroscale.device._triton.INTERPRETED", False)
    with pytest.raises(ValueError, match="needs tensors on a GPU"):
        es.torch.entropic_affinity(torch.eye(4), backend="triton")


def test_only_the_triton_back_end_needs_triton(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    x = torch.arange(300.0).view(-1, 1) ** 2
    assert es.torch.entropic_affinity(x, backend="torch").indices.shape == (300, 90)
    with pytest.raises(ModuleNotFoundError, match="needs Triton"):
        es.torch.entropic_affinity(x, backend="triton")
