import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from typer.testing import CliRunner

import entroscale as es
from entroscale.cli import app
from tests.affinity import oracle
from tests.affinity.test_graph import EXPECTED, HARD, NEW, X, assert_graph
from tests.torch.routes import HAS_GPU, TRITON, every_route, needs_triton, torch

# Only the name "cpu" itself keeps an estimator off PyTorch.
PLAIN_DEVICES = ["cpu:0", "cuda"] if HAS_GPU else ["cpu:0"]
every_device = pytest.mark.parametrize(
    "device", [*PLAIN_DEVICES, pytest.param(f"{TRITON.device}+triton", marks=needs_triton)]
)


def dense(graph):
    matrix = np.zeros((len(graph.indices),) * 2)
    np.put_along_axis(matrix, graph.indices, graph.probabilities, 1)
    return matrix


@every_route
@pytest.mark.parametrize("name", HARD)
def test_hard_inputs_give_the_oracles_graph(route, name):
    graph = route.affinity(HARD[name], 10)
    assert_allclose(dense(graph), oracle.conditional(HARD[name], 10, 30), atol=1e-6)
    assert not graph.status.any()
    assert graph.probabilities.dtype == (np.float32 if "float" in name else np.float64)


@every_route
@pytest.mark.parametrize("scale", [1e-300, 1e-170, 1e170, 1e280])
def test_distances_whose_squares_leave_float64(route, scale):
    assert_allclose(dense(route.affinity(X * scale, 10)), EXPECTED, atol=1e-9)


@every_route
@pytest.mark.parametrize("n_rows", [2, 3, 20, 120])
def test_the_defaults_are_the_estimators(route, n_rows):
    graph, fitted = route.affinity(X[:n_rows]), es.EntropicAffinity().fit(X[:n_rows])
    assert_array_equal(graph.indices, fitted.neighbors_.indices)
    assert_allclose(graph.precision, fitted.calibration_.precision, rtol=1e-8)


def test_ties_are_reported_at_the_callers_line():
    with pytest.warns(es.PerplexityWarning, match="9 of 9 rows") as caught:
        graph = es.torch.entropic_affinity(torch.ones(9, 2), 2)
    assert (graph.status == es.Status.TIED).all()
    assert [warning.filename for warning in caught] == [__file__]


@every_device
@pytest.mark.parametrize("name", HARD)
def test_an_estimator_on_a_device_gives_the_oracles_graph(device, name):
    graph = es.EntropicAffinity(10, device=device).fit(HARD[name])
    assert_graph(graph, oracle.conditional(HARD[name], 10, 30))
    assert graph.affinity_.dtype == (np.float32 if "float32" in name else np.float64)


@every_device
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_an_estimator_on_a_device_is_pickled_saved_and_asked(device, metric, tmp_path):
    fitted = es.EntropicAffinity(10, metric=metric, device=device).fit(X)
    assert type(fitted.graph_.index).__name__ == "DeviceIndex"
    es.save(fitted, tmp_path / "graph.npz")
    expected = oracle.conditional(X, 10, 30, metric, NEW)
    for graph in fitted, pickle.loads(pickle.dumps(fitted)), es.load(tmp_path / "graph.npz"):
        assert_allclose(graph.transform(NEW[::-1]).toarray(), expected[::-1], atol=1e-8)
        assert_graph(graph.with_perplexity(5), oracle.conditional(X, 5, 30, metric))


@every_device
@pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")
def test_given_distances_and_several_perplexities_on_a_device(device):
    distances = sparse.random_array((40, 40), density=0.2, rng=0, format="csr")
    ours, expected = (
        es.EntropicAffinity(perplexities=[2, 6], metric="precomputed", device=name).fit(distances)
        for name in (device, "cpu")
    )
    assert_allclose(ours.affinity_.toarray(), expected.affinity_.toarray(), atol=1e-9)
    assert_array_equal(ours.calibration_.status, expected.calibration_.status)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (X, {"device": "gpu"}, "device must be"),
        (X, {"device": "mps"}, "device must be"),
        (X, {"device": "triton"}, "'cuda\\+triton'; got 'triton'"),
        (X, {"device": "cuda:99+triton"}, "no such GPU"),
        (X, {"device": "cuda:99" if HAS_GPU else "cuda"}, "no such GPU"),
        (np.ones((9, 9)), {"device": "cuda:99", "metric": "precomputed"}, "no such GPU"),
        (X, {"device": "cpu:0", "metric": "cityblock"}, "use the device 'cpu'"),
        (sparse.csr_array(X), {"device": "cpu:0"}, "needs dense rows"),
    ],
)
def test_nothing_falls_back_to_the_cpu(rows, options, message):
    with pytest.raises(ValueError, match=message):
        es.EntropicAffinity(**options).fit(rows)


@pytest.mark.parametrize(
    "name",
    [
        "TSNE",
        "SpectralClustering",
        "LabelSpreading",
        "RadiusOutliers",
        "StochasticOutlierSelection",
    ],
)
def test_what_builds_on_the_graph_takes_its_device(name):
    with pytest.raises(ValueError, match="no such GPU"):
        getattr(es, name)(device="cuda:99").fit(X, np.arange(len(X)) % 2)


@every_device
def test_the_command_line_takes_a_device(device, tmp_path):
    np.save(tmp_path / "rows.npy", X)
    output = tmp_path / "graph.npz"
    command = ["graph", str(tmp_path / "rows.npy"), "-o", str(output), "--perplexity", "10"]
    refused = CliRunner().invoke(app, [*command, "--device", "cuda:99"])
    assert refused.exit_code
    assert "no such GPU" in " ".join(refused.output.split())
    assert not output.exists()
    assert CliRunner().invoke(app, [*command, "--device", device]).exit_code == 0
    assert_graph(es.load(output), EXPECTED)


@pytest.mark.parametrize("step", ["search", "solve_rows"])
def test_a_full_device_gives_the_command_line_no_traceback(step, tmp_path, monkeypatch):
    def full(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(f"entroscale.device._backends.{step}", full)
    np.save(tmp_path / "rows.npy", X)
    command = ["graph", str(tmp_path / "rows.npy"), "-o", str(tmp_path / "graph.npz")]
    result = CliRunner().invoke(app, [*command, "--device", "cpu:0"])
    assert result.exit_code == 1
    assert "does not fit on the GPU" in " ".join(result.stderr.split())


def test_a_gpu_that_is_counted_but_cannot_be_used_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="no such GPU"):
        es.EntropicAffinity(device="cuda").fit(X)


def test_a_gpu_without_pytorch_gives_the_install_command():
    script = """if True:
        import sys, numpy
        from entroscale.affinity import Settings, build_graph
        sys.modules["torch"] = None
        build_graph(numpy.eye(5), Settings(device="cuda"))
    """
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[torch]"' in run.stderr
