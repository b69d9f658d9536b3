"""On a real cluster of three processes, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import dask
import dask.array as da
import numpy as np
import psutil
import pyarrow as pa
import pytest
from distributed import Client, WorkerPlugin, futures_of
from pyarrow import parquet
from typer.testing import CliRunner

from entroscale import PerplexityWarning, RadiusOutliers
from entroscale.cli import app
from entroscale.distributed import _cluster, apply, entropic_affinity, local_cluster, parquet_graph
from entroscale.io import Recipe
from tests.distributed.shared import (
    assert_same_edges,
    assert_same_graph,
    blobs,
    lattice,
    local_graph,
    uneven,
)


@pytest.fixture(scope="module")
def running():
    with local_cluster(3) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def client(running):
    running.wait_for_workers(3, timeout=60)
    return running


class Crash(WorkerPlugin):
    """The first worker to start a task of this name dies on the spot, with all that it holds."""

    name = "crash"

    def __init__(self, step, marker):
        self.step, self.marker = step, marker

    def transition(self, key, start, finish, **_):
        if finish == "executing" and key[0].startswith(f"{self.step}-"):
            try:
                self.marker.touch(exist_ok=False)
            except FileExistsError:
                return
            os._exit(1)


def save_table(X, path, row_group_size=170, **others):
    columns = others | {f"x{at}": column for at, column in enumerate(X.T)}
    parquet.write_table(pa.table(columns), path, row_group_size=row_group_size)
    return [f"x{at}" for at in range(X.shape[1])]


def run(*arguments):
    return CliRunner().invoke(app, ["graph", *map(str, arguments)])


@pytest.mark.parametrize("n_groups", [None, 10])
def test_equals_the_local_graph(client, n_groups, tmp_path):
    X = blobs(4000, dtype=np.float32)
    graph, local = entropic_affinity(uneven(X), n_groups=n_groups), local_graph(X)
    assert_same_graph(graph, local)
    graph.to_parquet(tmp_path)
    assert_same_edges(tmp_path, local)


def test_copies_and_ties(client):
    X = lattice(3000)
    with pytest.warns(PerplexityWarning) as caught:
        graph, local = entropic_affinity(uneven(X), 8), local_graph(X, perplexity=8)
    ours, theirs = (str(each.message) for each in caught if each.category is PerplexityWarning)
    assert ours == theirs
    assert_same_graph(graph, local)


def test_each_worker_keeps_a_part_of_the_graph(client):
    graph = entropic_affinity(da.from_array(blobs(3000), chunks=-1))
    holders = client.who_has(graph.indices)
    assert graph.indices.chunks == ((1000, 1000, 1000), (90,))
    assert len({worker for workers in holders.values() for worker in workers}) > 1


@pytest.mark.parametrize("step", ["answer", "calibrate", "write"])
def test_a_worker_dies_midway(client, step, tmp_path):
    X, marker = blobs(3000), tmp_path / "died"
    client.register_plugin(Crash(step, marker))
    try:
        graph = entropic_affinity(uneven(X), n_groups=5)
        graph.to_parquet(tmp_path / "edges")
    finally:
        client.wait_for_workers(3, timeout=60)
        client.unregister_worker_plugin(Crash.name)
    assert marker.exists()
    assert_same_graph(graph, local_graph(X))
    assert_same_edges(tmp_path / "edges", local_graph(X))


def test_a_worker_dies_while_a_model_answers(client, tmp_path):
    X, marker = blobs(900), tmp_path / "died"
    model = RadiusOutliers().fit(X[:200])
    lazy = apply(model, da.from_array(X, (100, -1)), "score_samples")
    client.register_plugin(Crash("answers", marker))
    try:
        scores = lazy.compute(optimize_graph=False)
    finally:
        client.wait_for_workers(3, timeout=60)
        client.unregister_worker_plugin(Crash.name)
    assert marker.exists()
    np.testing.assert_array_equal(scores, model.score_samples(X))


def test_nothing_listens_beyond_loopback(client):
    processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    sockets = [each for process in processes for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_another_scheduler_may_be_chosen_while_a_client_is_open(client):
    X = blobs(300)
    with dask.config.set(scheduler="sync"):
        graph = entropic_affinity(uneven(X))
        assert_same_graph(graph, local_graph(X))
    assert not futures_of(graph.indices)


def test_a_workers_error_reaches_the_caller(client):
    X = blobs(3000)
    X[2500, 4] = np.inf
    with pytest.raises(ValueError, match="inf at row 2500, column 4"):
        entropic_affinity(uneven(X))


def test_the_command_on_a_folder_of_files(client, tmp_path):
    X, source = blobs(3300), tmp_path / "table"
    X[:1200] = X[:1200].round()
    names = np.array([f"cell {row}" for row in range(len(X))])
    source.mkdir()
    save_table(X[:1200].astype(int), source / "part.9.parquet", status=names[:1200])
    save_table(X[:0], source / "part.10.parquet", status=names[:0])
    save_table(X[1200:], source / "part.11.parquet", 10**6, status=names[1200:])

    address, output = client.scheduler.address, tmp_path / "edges"
    result = run(source, "-o", output, "--scheduler", address, "--perplexity", 9, "--json")
    assert result.exit_code == 0, result.output
    summary, local = json.loads(result.stdout), local_graph(X, perplexity=9)
    assert (summary["rows"], summary["edges"]) == (3300, local.affinity.nnz)
    assert summary["worst_perplexity_error"] == local.worst_error
    assert_same_edges(output, local)
    assert parquet.read_table(output / "_points").to_pydict() == {
        "row": list(range(3300)),
        "status": names.tolist(),
        "bandwidth": local.bandwidth.tolist(),
        "status_2": local.calibration.status.tolist(),
    }


@pytest.mark.parametrize("scale", ["auto", "standard"])
def test_mixed_units_are_standardized(client, scale, tmp_path):
    X, source, output = blobs(3000) * [1, 1000, 0.01, 1, 0, 1], tmp_path / "in.pq", tmp_path / "out"
    save_table(X + 0.1, source)
    result = run(source, "-o", output, "--scheduler", client.scheduler.address, "--scale", scale)
    assert "standardized" in result.stdout
    assert run(source, "-o", tmp_path / "local.parquet", "--scale", scale).exit_code == 0
    edges, local = parquet.read_table(output), parquet.read_table(tmp_path / "local.parquet")
    for name in "source", "target", "weight":
        np.testing.assert_allclose(edges[name], local[name], rtol=1e-6)


def test_a_column_of_vectors_and_several_perplexities(client, tmp_path):
    X, source, output = blobs(2100, dtype=np.float32), tmp_path / "in.parquet", tmp_path / "out"
    parquet.write_table(pa.table({"vector": list(X)}), source)
    settings = {"perplexities": [3, 8], "metric": "cosine"}
    parquet_graph(source, output, Recipe(settings), client.scheduler.address)
    assert_same_edges(output, local_graph(X, **settings))


def test_a_bad_cell_is_named_and_nothing_is_written(client, tmp_path):
    X, source = blobs(3000), tmp_path / "in.parquet"
    X[2500, 4] = np.nan
    save_table(X, source)
    result = run(source, "-o", tmp_path / "edges", "--scheduler", client.scheduler.address)
    assert result.exit_code == 1
    assert "in.parquet: row 2500 (counted from 0), column 'x4' holds 'nan'" in result.stderr
    assert list(tmp_path.iterdir()) == [source]


def test_the_command_starts_its_own_cluster(tmp_path):
    X, source, output = blobs(2000), tmp_path / "in.parquet", tmp_path / "edges"
    save_table(X, source)
    result = run(source, "-o", output, "--scheduler", "local", "--jobs", 2, "--json")
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["workers"] == 2
    assert_same_edges(output, local_graph(X))


def test_ctrl_c_while_the_workers_start_prints_one_line(tmp_path):
    source = tmp_path / "in.parquet"
    save_table(blobs(2000), source)
    arguments = ["graph", source, "-o", tmp_path / "edges", "--scheduler", "local", "--jobs", "2"]
    command = [sys.executable, "-m", "entroscale"]
    with psutil.Popen(
        [*command, *arguments, "-q"], stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        while len(process.children(recursive=True)) < 3 and process.poll() is None:
            time.sleep(0.05)
        time.sleep(0.1)
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does: the workers get it too.
        assert process.communicate(timeout=60)[1] == "Error: interrupted\n"
    assert process.returncode == 130
    assert list(tmp_path.iterdir()) == [source]


def test_no_scheduler_at_the_address(tmp_path, monkeypatch):
    source = tmp_path / "in.parquet"
    save_table(blobs(9), source)
    monkeypatch.setattr(_cluster, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(ValueError, match="no Dask scheduler answers"):
            parquet_graph(source, tmp_path / "edges", Recipe(), address)
    assert list(tmp_path.iterdir()) == [source]
