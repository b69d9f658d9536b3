"""Saved objects come back as they were, from any release, and no damage gets past `load`."""

import json
from contextlib import suppress

import numpy as np
import pytest
from scipy import sparse

import entroscale as es
from entroscale.io._saved import FORMAT_VERSION
from tests.io.examples import EXAMPLES, FOLDER

GRAPH = FOLDER / "version-1" / "EntropicAffinity.npz"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.npz"


def entries(path):
    with np.load(path) as archive:
        return dict(archive)


def test_every_saveable_class_has_a_file_of_the_current_version():
    saveable = {name for name in es.__all__ if hasattr(getattr(es, name), "from_state")}
    kept = {path.stem for path in (FOLDER / f"version-{FORMAT_VERSION}").glob("*.npz")}
    assert saveable == kept == set(EXAMPLES)


@pytest.mark.parametrize("kept", sorted(FOLDER.glob("*/*.npz")), ids=lambda path: path.stem)
def test_kept_file_gives_what_it_gave_when_it_was_saved(kept):
    _, use = EXAMPLES[kept.stem]
    expected = np.load(kept.with_suffix(".result.npy"))
    np.testing.assert_allclose(use(es.load(kept)), expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", EXAMPLES)
def test_round_trip_changes_no_bit(name, path):
    make, use = EXAMPLES[name]
    es.save(fitted := make(), path)
    assert type(es.load(path)) is type(fitted)
    np.testing.assert_array_equal(use(es.load(path)), use(fitted))


def test_scipy_opens_a_graph_as_its_affinity():
    assert (sparse.load_npz(GRAPH) != es.load(GRAPH).affinity_).nnz == 0


@pytest.mark.parametrize("unfit", [es.EntropicAffinity(), es.TSNE, np.eye(2)])
def test_only_fitted_objects_are_saved(unfit, path):
    with pytest.raises(ValueError, match="fitted"):
        es.save(unfit, path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": FORMAT_VERSION + 1}, "upgrade"),
        ({"format_version": "one"}, "damaged"),
        ({"kind": "load"}, "not an object"),
        ({"kind": "TSNE"}, "damaged"),
        ({"values": np.frombuffer(b"[" * 10**5, np.uint8)}, "damaged"),
        ({"values": np.array([{}], dtype=object)}, "pickled"),
        ({"state/neighbors/indices": np.full((16, 9), 16, np.int32)}, "damaged"),
    ],
)
def test_altered_file_is_refused(changes, message, path):
    np.savez(path, **entries(GRAPH) | changes)
    with pytest.raises(ValueError, match=message):
        es.load(path)


def test_foreign_truncated_and_corrupted_files_are_refused(path):
    np.savez(path, x=np.ones(3))
    with pytest.raises(ValueError, match="not saved by entroscale"):
        es.load(path)
    whole = GRAPH.read_bytes()
    flipped = whole.index(entries(GRAPH)["state/neighbors/distances"].tobytes())
    for content in b"", b"x,y\n", whole[:-30], whole[:flipped] + b"?" * 8 + whole[flipped + 8 :]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            es.load(path)


def spoiled_values(values):
    for name, value in values.items():
        yield {other: each for other, each in values.items() if other != name}
        inner = spoiled_values(value) if isinstance(value, dict) else []
        for spoiled in *inner, "text", -1, [[]]:
            yield values | {name: spoiled}


def spoiled_entries(whole):
    for name in (name for name in whole if name.startswith("state/")):
        yield {other: array for other, array in whole.items() if other != name}
        yield whole | {name: np.atleast_1d(whole[name])[:-1]}
        yield whole | {name: whole[name].astype(str)}
    for values in spoiled_values(json.loads(whole["values"].tobytes())):
        yield whole | {"values": np.frombuffer(json.dumps(values).encode(), np.uint8)}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", EXAMPLES)
def test_inconsistent_file_raises_nothing_but_value_error(name, path):
    n_tried = n_used = 0
    for spoiled in spoiled_entries(entries(FOLDER / "version-1" / f"{name}.npz")):
        np.savez(path, **spoiled)
        n_tried += 1
        with suppress(ValueError):
            EXAMPLES[name][1](es.load(path))
            n_used += 1
    assert n_used < n_tried / 2
