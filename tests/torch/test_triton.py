import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import entroscale as es
from tests.affinity import oracle
from tests.affinity.test_graph import assert_graph
from tests.torch.routes import TRITON, needs_triton, torch

# The least that one program may have on any GPU since Ampere.
SHARED_BYTES = 99 * 1024


@needs_triton
@pytest.mark.parametrize("capability", ["80", "90"])
def test_every_kernel_compiles_for_an_a100_and_an_h100(capability):
    script = Path(__file__).with_name("compile_kernels.py")
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    command = [sys.executable, script, capability]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    kernels = [json.loads(line) for line in run.stdout.splitlines()]
    assert len(kernels) == 12
    assert max(kernel["shared_bytes"] for kernel in kernels) <= SHARED_BYTES
    on_tensor_cores = [kernel["kernel"] for kernel in kernels if kernel["tensor_cores"]]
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
    with pytest.raises(ModuleNotFoundError, match="needs Triton"):
        es.EntropicAffinity(device=f"{TRITON.device}+triton").fit(x.numpy())


@needs_triton
@pytest.mark.parametrize("suffix", ["", "+triton"])
def test_the_name_of_a_device_chooses_the_kernels(suffix, monkeypatch):
    from entroscale.device._triton import _products, _roots

    launched = set()
    for kernel in _products.list_passing, _roots._solve:
        hook = lambda *_, kernel=kernel, **__: launched.add(kernel)  # noqa: E731
        monkeypatch.setattr(kernel, "pre_run_hooks", [hook])
    rows = np.asfortranarray(np.random.default_rng(0).normal(size=(300, 5)))
    fitted = es.EntropicAffinity(6, device=f"{TRITON.device}:0{suffix}").fit(rows)
    assert len(launched) == (2 if suffix else 0)
    assert_graph(fitted, oracle.conditional(rows, 6, 18))
    assert_graph(fitted.with_perplexity(3), oracle.conditional(rows, 3, 18))


@needs_triton
@pytest.mark.parametrize(
    ("capability", "hip", "message"),
    [((7, 5), None, r"8\.0 or more, but Tesla T4 has 7\.5"), ((9, 4), "6.2", "AMD's ROCm")],
)
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_a_card_that_cannot_run_the_kernels_is_refused(
    capability, hip, message, metric, monkeypatch
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla T4")
    monkeypatch.setattr(torch.version, "hip", hip)
    with pytest.raises(ValueError, match=message):
        es.EntropicAffinity(metric=metric, device="cuda+triton").fit(1 - np.eye(9))
