import os
from pathlib import Path
from types import SimpleNamespace

import dask
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from entroscale.distributed import _edges, _folder, entropic_affinity
from tests.distributed.shared import assert_same_edges, blobs, lattice, local_graph, uneven
from tests.io.users import (
    DEFAULT_ACL,
    access,
    acl_for,
    acting_as,
    needs_acls,
    needs_root,
    shared_folder,
)


@pytest.fixture(scope="module")
def graph():
    return entropic_affinity(uneven(blobs(300)), 5, n_groups=3)


@pytest.fixture
def earlier(tmp_path):
    entropic_affinity(uneven(blobs(200, seed=1)), 3, n_groups=5).to_parquet(tmp_path / "edges")
    return tmp_path / "edges"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")
@pytest.mark.parametrize("X", [blobs(800), blobs(800, dtype=np.float32), lattice(800)])
def test_edges_are_the_local_affinity(X, tmp_path):
    local = local_graph(X, perplexity=2)
    assert entropic_affinity(uneven(X), 2, n_groups=4).to_parquet(tmp_path) == local.affinity.nnz
    assert_same_edges(tmp_path, local)


def test_an_earlier_edge_list_is_replaced_whole(graph, earlier):
    graph.to_parquet(earlier)
    assert_same_edges(earlier, local_graph(blobs(300), perplexity=5))
    assert list(earlier.parent.iterdir()) == [earlier]


@pytest.mark.parametrize("error", [OSError("disk full"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_output(graph, earlier, monkeypatch, error):
    before, write_part = contents(earlier.parent), _edges.write_part

    def failing(columns, path, content):
        write_part(columns, path, content)
        assert contents(earlier).items() <= before.items()
        raise error

    monkeypatch.setattr(_edges, "write_part", failing)
    with dask.config.set(scheduler="sync"), pytest.raises(type(error)):
        graph.to_parquet(earlier)
    assert contents(earlier.parent) == before


def test_a_failed_swap_puts_the_earlier_output_back(graph, earlier, monkeypatch):
    before, rename = contents(earlier.parent), Path.rename

    def failing(path, target):
        if path.name.startswith(".partial"):
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", failing)
    with pytest.raises(KeyboardInterrupt):
        graph.to_parquet(earlier)
    assert contents(earlier.parent) == before


@pytest.mark.parametrize("name", ["notes.txt", "part.0.parquet", "_points/mine.parquet"])
def test_a_folder_with_other_files_is_refused(graph, earlier, name):
    (earlier / name).parent.mkdir(exist_ok=True)
    (earlier / name).write_text("mine")
    before = contents(earlier.parent)
    with pytest.raises(ValueError, match=f"it holds {name}"):
        graph.to_parquet(earlier)
    with pytest.raises(ValueError, match="it is a file"):
        graph.to_parquet(earlier / name)
    assert contents(earlier.parent) == before


@pytest.mark.parametrize("name", ["edges-2024.parquet", "edges-00000.parquet", "_points"])
def test_a_users_file_with_a_name_like_ours_is_kept(graph, tmp_path, name):
    parquet.write_table(pa.table({"source": [0], "target": [1], "weight": [0.5]}), tmp_path / name)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"it holds {name}"):
        graph.to_parquet(tmp_path)
    assert contents(tmp_path) == before


def test_standard_output_is_refused(graph, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="standard output"):
        graph.to_parquet("-")


@pytest.mark.parametrize("name", ["edges.csv", "graph.npz"])
def test_a_name_that_promises_another_format_is_refused(graph, tmp_path, name):
    with pytest.raises(ValueError, match="a folder of Parquet files"):
        graph.to_parquet(tmp_path / name)


def test_a_folder_that_a_worker_cannot_see(graph, tmp_path, monkeypatch):
    client = SimpleNamespace(run=lambda _: {"near": True, "far": False})
    monkeypatch.setattr(_folder, "current_client", lambda: client)
    with pytest.raises(ValueError, match="the worker at far cannot see"):
        graph.to_parquet(tmp_path / "edges")
    assert not list(tmp_path.iterdir())


def test_a_link_stays_a_link(graph, earlier):
    link = earlier.with_name("link")
    link.symlink_to(earlier)
    graph.to_parquet(link)
    assert link.is_symlink()
    assert len(list(earlier.iterdir())) == 3


@needs_acls
def test_replacement_keeps_the_access_of_the_folder_and_its_files(graph, earlier, monkeypatch):
    for path in [earlier, *earlier.iterdir()]:
        if os.geteuid() == 0:
            os.chown(path, 1234, 5678)
        path.chmod(0o2755 if path.is_dir() else 0o640)
    os.setxattr(earlier, DEFAULT_ACL, acl_for(4321))
    folder, part = access(earlier), access(earlier / "edges-00000.parquet")
    for path in sorted(earlier.iterdir())[1:]:
        path.unlink()
    modes, write = [], _edges.write_part

    def write_and_look(columns, path, content):
        write(columns, path, content)
        modes.append(path.parent.stat().st_mode & 0o777)

    monkeypatch.setattr(_edges, "write_part", write_and_look)
    with dask.config.set(scheduler="synchronous"):
        graph.to_parquet(earlier)
    assert set(modes) == {0o700}
    assert access(earlier) == folder
    assert [access(path) for path in earlier.iterdir()] == [part] * len(modes)


@needs_root
def test_a_colleagues_folder_is_refused(graph):
    with shared_folder() as folder:
        (folder / "edges").mkdir()
        with acting_as(1234), pytest.raises(ValueError, match="its owner and group"):
            graph.to_parquet(folder / "edges")
        assert list(folder.rglob("*")) == [folder / "edges"]
