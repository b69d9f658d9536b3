"""What all commands share: streams, errors, progress, interruption and a light start."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from entroscale._core import progress


def modules_loaded(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "entroscale", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_help_loads_nothing_heavy():
    loaded = modules_loaded("--help")
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "sklearn"}


def test_graph_loads_neither_scikit_learn_nor_pandas(blobs):
    loaded = modules_loaded("graph", "blobs.csv", "--label", "kind", "-o", "edges.csv")
    assert "numba" in loaded
    assert not loaded & {"sklearn", "pandas", "entroscale.radial"}


def test_pipe_carries_only_the_data(shell, blobs):
    result = shell.run("cluster - -o - -n 3", input=Path("blobs.csv").read_bytes())
    assert result.stdout.splitlines()[0] == "name,cluster"
    assert len(result.stdout.splitlines()) == 151
    assert "kind (text)" in result.stderr


def test_warning_goes_to_standard_error_and_into_the_json(shell):
    np.save("same.npy", np.ones((20, 2)))
    result = shell.run("graph same.npy -o g.npz --json")
    summary = json.loads(result.stdout)
    assert summary["tied_rows"] == 20
    assert f"Warning: {summary['warnings'][0]}" in result.stderr


def test_quiet(shell, blobs):
    assert shell.run("graph blobs.csv -o g.npz -q").output == ""


def test_missing_file(shell):
    assert shell.error("graph a.csv -o g.npz") == "Error: a.csv: No such file or directory\n"


def test_names_cannot_command_the_terminal(shell):
    Path("a.csv").write_text("x,\x1b[2Jy\n1.5,2\n2.5,7\n0.5,3\n")
    assert "\\x1b[2Jy" in shell.run("graph a.csv -o g.npz").stdout


@pytest.mark.parametrize("output", ["g.npz", "g.csv", "g.parquet", "g.mtx", "g.h5ad"])
def test_full_disk_leaves_the_earlier_output(shell, blobs, tmp_path, output):
    resource = pytest.importorskip("resource")
    shell.summary(f"graph blobs.csv -o {output}")
    earlier, limits = Path(output).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(earlier) // 2, limits[1]))
    try:
        message = shell.error(f"graph blobs.csv -o {output}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert message.startswith(f"Error: {output}: ")
    assert Path(output).read_bytes() == earlier
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interruption_ends_without_a_traceback(blobs, number):
    Path("out.csv").write_text("earlier")
    line = f"{sys.executable} -m entroscale embed blobs.csv -o out.csv --max-iter 100000000"
    with subprocess.Popen(line.split(), stderr=subprocess.PIPE, text=True) as process:
        process.stderr.readline()  # The first step that lasts.
        process.send_signal(number)
        rest = process.stderr.read()
    assert process.returncode == 128 + number
    assert "Traceback" not in rest
    assert rest.count("Error: interrupted") == 1
    assert Path("out.csv").read_text() == "earlier"


def test_only_a_step_that_lasts_is_shown(monkeypatch):
    said, heard = [], threading.Event()
    monkeypatch.setattr(progress, "say", lambda line: (said.append(line), heard.set()))
    with progress.shown(True, delay=60), progress.task("Short", 1) as advance:
        advance(1)
    with progress.shown(True, delay=0.001):
        with progress.task("Long"):
            heard.wait()
        progress.compiling()
        progress.compiling()
    assert said == ["Long...", "Compiling for this machine. Later runs skip this step."]


# A command whose writing sticks in one call that neither ends nor lets go of the interpreter.
STUCK = """
import itertools, os, numpy
from entroscale.cli import main

def stick(*_, **__):
    print(os.getpid(), flush=True)
    sum(itertools.repeat(0))

numpy.savez = stick
main()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_stuck_call_is_ended_and_leaves_no_draft(blobs, tmp_path, name):
    Path("g.npz").write_text("earlier")
    line = [sys.executable, "-W", "ignore", "-c", STUCK, "graph", "blobs.csv", "-o", "g.npz", "-q"]
    number, pipe = signal.Signals[name], subprocess.PIPE
    with subprocess.Popen(line, stdout=pipe, stderr=pipe, text=True) as process:
        worker = int(process.stdout.readline())
        os.kill(worker if name == "SIGKILL" else process.pid, number)
        message = process.stderr.read()
    assert process.returncode == 128 + number
    assert ("memory runs out" if name == "SIGKILL" else "Error: interrupted") in message
    assert Path("g.npz").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_work_ends_with_a_killed_command(blobs):
    line = f"{sys.executable} -m entroscale embed blobs.csv -o out.csv --max-iter 100000000"
    with subprocess.Popen(line.split(), stderr=subprocess.PIPE, text=True) as process:
        process.stderr.readline()
        process.kill()
        assert "interrupted" in process.stderr.read()


def test_jobs_limits_reading_and_blas(blobs):
    script = """
from entroscale.cli import main
try:
    main()
finally:
    import threadpoolctl
    from entroscale.io.tables._arrow import io_threads
    print({io_threads(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())})
"""
    line = [sys.executable, "-c", script, "graph", "blobs.csv", "-o", "g.csv", "-q", "-j", "1"]
    assert subprocess.check_output(line, text=True) == "{1}\n"
