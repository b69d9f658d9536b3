"""Saved objects come back as they were, from any release, and no damage gets past `load`."""

import json

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

import entroscale as es
from entroscale.io.saved._archive import FORMAT_VERSION
from tests.io.examples import EXAMPLES, FOLDER, NEW_ROWS, ROWS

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


@pytest.mark.parametrize("kept", sorted(FOLDER.glob("version-?/*.npz")), ids=lambda path: path.stem)
def test_kept_file_gives_what_it_gave_when_it_was_saved(kept):
    _, use = EXAMPLES[kept.stem]
    expected = np.load(kept.with_suffix(".result.npy"))
    np.testing.assert_allclose(use(es.load(kept)), expected, rtol=1e-7, atol=1e-9, equal_nan=False)


@pytest.mark.parametrize("name", EXAMPLES)
def test_round_trip_changes_no_bit(name, path):
    make, use = EXAMPLES[name]
    es.save(fitted := make(), path)
    assert type(es.load(path)) is type(fitted)
    np.testing.assert_array_equal(use(es.load(path)), use(fitted))


def test_a_first_version_graph_of_prepared_rows_links_new_ones_as_its_command_did():
    folder, new = FOLDER / "version-1-commands", np.random.default_rng(0).standard_t(4, (36, 4))
    graph = es.load(folder / "prepared-graph.npz")
    assert list(graph.feature_names_in_) == list("abcd")
    links = graph.graph_.transform(new[30:].round(3)).toarray()
    np.testing.assert_allclose(links, np.load(folder / "prepared-graph.links.npy"), atol=1e-9)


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


def with_values(whole, values):
    return whole | {"values": np.frombuffer(json.dumps(values).encode(), np.uint8)}


def with_first(array, value):
    array = array.copy()
    array.flat[0] = value
    return array


def replaced_values(values, spoils, prefix=""):
    """Give the name of each value, and the values with that one spoiled, in each way."""
    for name, value in values.items():
        if isinstance(value, dict):
            for place, inner in replaced_values(value, spoils, f"{prefix}{name}/"):
                yield place, values | {name: inner}
        for spoil in spoils:
            rest = {other: each for other, each in values.items() if other != name}
            yield f"{prefix}{name}={spoil}", rest if spoil is ... else rest | {name: spoil}


def state_arrays(whole):
    return {name: array for name, array in whole.items() if name.startswith("state/")}


def impossible_files(whole):
    """Give the damage that no saved object can have."""
    for name, array in state_arrays(whole).items():
        yield f"no {name}", {other: each for other, each in whole.items() if other != name}
        yield f"{name} with another axis", whole | {name: array[None]}
        yield f"{name} as bytes", whole | {name: array.astype(bytes)}
        if array.size:
            if not name.endswith(("dithered_columns", "state/classes")):
                yield f"{name} cut", whole | {name: np.atleast_1d(array)[:-1]}
            for value in np.nan, -np.inf, np.inf:
                may_be = value == np.inf and name.endswith(("/df", "/precision", "/bandwidth"))
                if array.dtype.kind == "f" and not may_be:
                    yield f"{name} with {value}", whole | {name: with_first(array, value)}
    values = json.loads(whole["values"].tobytes())
    for place, spoiled in replaced_values(values, [np.nan, np.inf]):
        yield place, with_values(whole, spoiled)


def doubtful_files(whole):
    """Give the damage that may leave a file which is sound, though of another object."""
    for name, array in state_arrays(whole).items():
        if array.size and array.dtype.kind in "if":
            is_float = array.dtype.kind == "f"
            for value in (-1, 0, 1e-320, 1e30, np.inf) if is_float else (-2, 0, 127):
                yield f"{name} with {value}", whole | {name: with_first(array, value)}
            yield f"{name} all 0", whole | {name: np.zeros_like(array)}
            yield f"{name} reversed", whole | {name: np.flip(array)}
            for dtype in (np.float16, np.longdouble) if is_float else (np.int8, np.int64):
                yield f"{name} as {dtype}", whole | {name: array.astype(dtype)}
    values = json.loads(whole["values"].tobytes())
    for place, spoiled in replaced_values(values, [..., None, "text", -1, 0, [[]]]):
        yield place, with_values(whole, spoiled)


def loads(spoiled, path):
    np.savez(path, **spoiled)
    try:
        return es.load(path)
    except ValueError as error:
        if "is damaged" not in str(error):
            raise
        return None


@pytest.mark.parametrize("name", EXAMPLES)
def test_impossible_file_is_refused(name, path):
    files = impossible_files(entries(min(FOLDER.glob(f"version-?/{name}.npz"))))
    loaded = [damage for damage, spoiled in files if loads(spoiled, path) is not None]
    assert loaded == []


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", EXAMPLES)
def test_doubtful_file_is_refused_or_gives_finite_results(name, path):
    kept = min(FOLDER.glob(f"version-?/{name}.npz"))
    shape, faults = np.load(kept.with_suffix(".result.npy")).shape, {}
    for damage, spoiled in doubtful_files(entries(kept)):
        if (model := loads(spoiled, path)) is None:
            continue
        try:
            result = EXAMPLES[name][1](model)
            assert result.shape == shape
            assert np.isfinite(result).all()
            if hasattr(model, "graph_"):
                graph = getattr(model, "neighbor_graph_", model.graph_)
                assert np.isfinite(graph.affinity.data).all()
                assert np.allclose(graph.conditional.sum(axis=1), 1, atol=1e-3)
            if name in ("TSNE", "UMAP"):
                assert np.isfinite(model.transform(NEW_ROWS)).all()
            if hasattr(model, "log_det_jacobian"):
                assert np.isfinite(model.log_det_jacobian(NEW_ROWS)).all()
        except Exception as error:
            # With no rows or an unknown metric, a graph says why it takes no new rows.
            excuses = {"rows": "holds no rows", "metric": "metric must be one of"}
            if not any(f"{key}=" in damage and said in str(error) for key, said in excuses.items()):
                faults[damage] = repr(error)[:150]
    assert faults == {}


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("neighbors/indices", lambda indices: with_first(indices, 0), "names itself"),
        ("neighbors/indices", lambda indices: with_first(indices, indices[0, 1]), "twice"),
        ("neighbors/indices", lambda indices: with_first(indices, -1), "does not name"),
        ("neighbors/distances", np.fliplr, "order of their distances"),
        ("calibration/probabilities", lambda shares: shares / 2, "sum to 1"),
        ("calibration/precision", np.negative, "out of range"),
    ],
)
def test_parts_of_a_graph_must_fit_one_another(name, change, cause, path):
    whole = entries(GRAPH)
    np.savez(path, **whole | {f"state/{name}": change(whole[f"state/{name}"])})
    with pytest.raises(ValueError, match=cause):
        es.load(path)


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [("indptr", -1, 0), ("indptr", 3, 10**6), ("indices", 0, 2), ("data", 0, np.nan)],
)
def test_damaged_sparse_rows_are_refused(name, place, value, path):
    es.save(es.EntropicAffinity(3).fit(sparse.csr_array(ROWS)), path)
    whole = entries(path)
    whole[f"state/rows/{name}"][place] = value
    assert loads(whole, path) is None


@pytest.mark.filterwarnings("ignore")
def test_the_infinities_of_sound_objects_come_back(path):
    # Six rows are tied, one has two neighbours, and one has none.
    distances = squareform(pdist(np.vstack([np.zeros((6, 2)), ROWS])))
    distances[-2, 2:] = distances[-1] = np.inf
    es.save(es.EntropicAffinity(3, metric="precomputed").fit(distances), path)
    graph = es.load(path).graph_
    for array in graph.calibration.precision, graph.bandwidth, graph.neighbors.distances:
        assert np.isinf(array).any()

    outliers = es.StochasticOutlierSelection(3).fit(np.vstack([np.zeros((6, 2)), ROWS]))
    es.save(outliers, path)
    assert np.isinf(entries(path)["state/kernels/precision"]).any()
    np.testing.assert_array_equal(es.load(path).score_samples(ROWS), outliers.score_samples(ROWS))

    es.save(es.MultivariateT([0], 1, np.inf), path)
    assert es.load(path).df == np.inf
