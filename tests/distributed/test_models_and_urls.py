"""Saved models and URLs, on a real cluster of two processes and real servers, all on loopback."""

import io
import json
import os
import traceback
from pathlib import Path

import dask.array as da
import fsspec
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

import entroscale as es
from entroscale.cli import app
from entroscale.distributed import apply, apply_to_parquet, entropic_affinity, local_cluster
from tests.distributed.servers import SECRET, ftp_server, http_server, s3_server
from tests.distributed.shared import assert_same_edges, blobs, lattice, local_graph, mixed, uneven

X = blobs(600)
FRAME = pd.DataFrame(X, columns=list("abcdef"))


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def detector():
    return es.RadiusOutliers().fit(FRAME[:200] + 0.1)


@pytest.fixture
def run(client, tmp_path, monkeypatch):
    """Run a command, and give its summary, or its error."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        words = line.replace("CLUSTER", f"--scheduler {client.scheduler.address}").split()
        result = CliRunner().invoke(app, [*words, "--json"], catch_exceptions=False)
        assert SECRET not in result.output
        return result.stderr if result.exit_code else json.loads(result.stdout)

    return run


@pytest.fixture
def ftp(tmp_path):
    with ftp_server(tmp_path) as url:
        yield url


@pytest.fixture(params=["ftp", "s3"])
def store(request):
    if request.param == "ftp":
        yield request.getfixturevalue("ftp"), {}
    else:
        with s3_server() as bucket:
            yield bucket


@pytest.mark.parametrize(
    ("command", "fitting"),
    [
        ("embed", "--max-iter 250"),
        ("embed", "--method umap --max-iter 30"),
        ("cluster", ""),
        ("spread", ""),
        ("outliers", "--contamination 0.1"),
        ("outliers", "--method sos"),
    ],
)
def test_a_command_answers_as_on_one_machine(run, command, fitting):
    mixed(300).to_parquet("old.parquet")
    new = mixed(400, seed=1)
    new.iloc[7, :5] = None
    Path("new").mkdir()
    for number, part in (9, new[:150]), (10, new[150:]):
        part[part.columns[::-1]].to_parquet(f"new/part.{number}.parquet")
    fit = f"{command} old.parquet -o old.csv --categories site --save-model model.npz {fitting}"
    assert run(f"{fit} --label kind")["preparation"][0] == "standardized"

    line = f"{command} new --model model.npz --label kind"
    local, summary = run(f"{line} -o local.parquet"), run(f"{line} -o out CLUSTER")
    expected, found = pd.read_parquet("local.parquet"), pd.read_parquet("out")
    assert found.pop("row").tolist() == list(range(400))
    pd.testing.assert_frame_equal(found, expected, check_like=True, rtol=1e-9)
    assert (summary.pop("workers"), summary["rows_left_out"]) == (2, 1)
    del summary["seconds"]
    assert summary == {name: local[name] for name in summary}


def test_normalizing_and_back(run):
    table = FRAME.assign(site="north", secret="x")
    table.to_parquet("in.parquet")
    run("fit in.parquet -o model.npz")
    run("normalize in.parquet --model model.npz --drop secret -o local.parquet")
    run("normalize in.parquet --model model.npz --drop secret -o out CLUSTER")
    run("denormalize out --model model.npz --drop row -o back CLUSTER")
    for folder, expected in ("out", pd.read_parquet("local.parquet")), ("back", table.iloc[:, :-1]):
        found = pd.read_parquet(folder).drop(columns="row")
        pd.testing.assert_frame_equal(found, expected, check_like=True, rtol=1e-9)


def test_rows_that_no_label_reaches_are_empty(run):
    far = np.vstack([X[:200], X[200:400] + 1e3])
    distances = pd.DataFrame(cdist(far, far)).add_prefix("to ")
    distances.assign(kind=[7] * 200 + [-1] * 200).to_parquet("in.parquet")
    run("spread in.parquet --label kind --metric precomputed -o old.csv --save-model model.npz")
    summary = run("spread in.parquet --label kind --model model.npz -o out CLUSTER")
    assert summary["warnings"] == ["200 rows have no path to a label, and get none"]
    assert pd.read_parquet("out").predicted.fillna(0).tolist() == [7] * 200 + [0] * 200


@pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")
def test_the_workers_warning_reaches_the_caller_once(client, tmp_path):
    def calibrated(model, rows):
        return model.graph_.query(rows)[1].precision.clip(max=1)

    model = es.EntropicAffinity(2).fit(lattice(2000))
    pd.DataFrame(lattice(100, 1) + 0.5, columns=list("abc")).to_parquet(tmp_path / "in.parquet")
    with pytest.warns(es.PerplexityWarning, match="among rows 0 to 49") as caught:
        apply_to_parquet(model, tmp_path / "in.parquet", tmp_path / "out", calibrated)
    assert len(caught) == 1


def test_each_worker_gets_the_model_once(client, detector):
    def copy_in_use(model, rows):
        stamp = vars(model).setdefault(f"stamp in {os.getpid()}", int.from_bytes(os.urandom(4)))
        return np.column_stack([np.tile([os.getpid(), stamp], (len(rows), 1)), model.predict(rows)])

    found = apply(detector, da.from_array(X, (20, -1)), copy_in_use).compute()
    assert len(np.unique(found[:, :2], axis=0)) == len(np.unique(found[:, 0]))
    assert set(found[:, 0]) <= set(client.run(os.getpid).values())
    np.testing.assert_array_equal(found[:, 2], detector.predict(FRAME))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("embed in.parquet -o out CLUSTER", "--scheduler needs --model"),
        ("normalize in.parquet -o out CLUSTER", "--scheduler needs --model"),
        ("embed in.parquet -o out --model model.npz CLUSTER", "holds a saved RadiusOutliers"),
        ("outliers in.parquet -o out.csv --model model.npz CLUSTER", "a folder of Parquet"),
        ("outliers in.parquet -o out --model model.npz --transpose CLUSTER", "does not apply"),
        ("outliers in.parquet -o out --model model.npz -p 5 CLUSTER", "does not go with"),
        ("outliers URL/in.parquet -o out.csv --model model.npz", "under --scheduler"),
        ("graph in.parquet -o out --plot URL/a.png CLUSTER", "only INPUT, -o and --model"),
        ("outliers URL/none -o out --model model.npz CLUSTER", "/none: No such file"),
        ("outliers in.parquet -o out --model URL/in.parquet CLUSTER", "/in.parquet is damaged"),
        ("embed in.parquet -o out --model URL/model.npz CLUSTER", "/model.npz holds a saved"),
        ("normalize in.parquet -o out --model URL/model.npz CLUSTER", "/model.npz holds 'Radius"),
        ("graph URL/model.npz -o out CLUSTER", "is not Parquet"),
        ("graph in.parquet -o URL/in.parquet CLUSTER", "it is a file"),
        (f"graph ftp://bob:{SECRET}@HOST/in.parquet -o out CLUSTER", "Authentication failed"),
        (f"graph ftp://127.0.0.1:{SECRET}/x@HOST/in.parquet -o out CLUSTER", "/in.parquet: "),
        (f"graph unheard://ann:{SECRET}@HOST/in.parquet -o out CLUSTER", "not known: unheard"),
    ],
)
def test_a_refusal_writes_nothing_and_shows_no_password(run, ftp, detector, line, message):
    FRAME.to_parquet("in.parquet")
    es.save(detector, "model.npz")
    assert message in run(line.replace("URL", ftp).replace("HOST", ftp.rpartition("@")[2]))
    assert sorted(map(str, Path().iterdir())) == ["in.parquet", "model.npz"]


def test_the_commands_take_urls(run, ftp, detector, tmp_path):
    FRAME.assign(site=np.arange(600) // 300).to_parquet("in", partition_cols=["site"])
    es.save(detector, "model.npz")
    assert run(f"graph {ftp}/in -o {ftp}/edges --label site --scale none CLUSTER")["rows"] == 600
    assert_same_edges("edges", local_graph(X))
    assert pd.read_parquet("edges/_points").site.tolist() == [0] * 300 + [1] * 300
    run(f"outliers {ftp}/in -o {ftp}/out/ --model {ftp}/model.npz CLUSTER")
    assert np.array_equal(pd.read_parquet("out").outlier_score, -detector.score_samples(FRAME))
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in content for content in written)


def test_signed_urls(run, detector, tmp_path):
    FRAME.to_parquet("in.parquet")
    es.save(detector, "model.npz")
    with http_server(tmp_path) as url:
        model = f"--model {url}/model.npz?signature={SECRET}"
        run(f"outliers {url}/in.parquet?signature={SECRET} {model} -o out CLUSTER")
        refusal = run(f"outliers {url}/in.parquet?signature={SECRET}0 {model} -o out CLUSTER")
    assert f"{url}/in.parquet: 403" in refusal
    assert np.array_equal(pd.read_parquet("out").outlier_score, -detector.score_samples(FRAME))


def test_a_mistyped_bucket_is_not_created(client):
    with s3_server() as (url, options), pytest.raises(FileNotFoundError, match=f"{url}s"):
        entropic_affinity(uneven(X), 5).to_parquet(f"{url}s/edges", options)


def test_a_store_from_python(client, store, detector, tmp_path):
    url, options = store
    system, root = fsspec.url_to_fs(url, **options)
    root = root.rstrip("/")

    def read(folder):
        system.invalidate_cache()
        paths = sorted(system.glob(f"{root}/{folder}/*.parquet"))
        return pd.concat(pd.read_parquet(io.BytesIO(system.cat_file(path))) for path in paths)

    def score(source, output):
        names = (f"{url}/{name}" for name in ("model.npz", source, output))
        return apply_to_parquet(*names, "score_samples", storage_options=options)

    es.save(detector, tmp_path / "local.npz")
    system.makedirs(f"{root}/in", exist_ok=True)
    system.pipe_file(f"{root}/model.npz", (tmp_path / "local.npz").read_bytes())
    system.pipe_file(f"{root}/in/part.9.parquet", FRAME[:250].to_parquet(index=False))
    system.pipe_file(f"{root}/in/part.10.parquet", FRAME[250:].to_parquet(index=False))
    system.pipe_file(f"{root}/bad.parquet", FRAME.mask(X[-1, 0] == FRAME).to_parquet())
    score("in", "out")
    n_edges = entropic_affinity(uneven(X), 5).to_parquet(f"{url}/edges", options)
    assert len(read("edges")) == n_edges == local_graph(X, perplexity=5).affinity.nnz

    for source, output, message in [
        ("in", "out", "Name a new folder"),
        ("in", "in/out", "also an input"),
        ("bad.parquet", "failed", r"row 599 \(counted from 0\), column 'a'"),
    ]:
        with pytest.raises(ValueError, match=message) as caught:
            score(source, output)
        assert SECRET not in "".join(traceback.format_exception(caught.value))
    np.testing.assert_array_equal(read("out").score_samples, detector.score_samples(FRAME))
    names = [path.rpartition("/")[2] for path in system.find(f"{root}/out")]
    assert names == ["_SUCCESS", "rows-00000.parquet", "rows-00001.parquet"]
    assert not system.glob(f"{root}/failed/*.parquet")
