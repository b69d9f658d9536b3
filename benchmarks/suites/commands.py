"""Whole commands, with start-up, reading and writing, beside scripts that do the same."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.harness import Case, Peer

FOLDER = datasets.CACHE / "commands"
RELEASE = "77895f4"

_READ = """
import sys, numpy as np, pandas as pd
frame = pd.read_csv(sys.argv[1])
label, X = frame.pop("label"), frame.to_numpy(float)
"""
_SCRIPTS = {
    "graph": """
from scipy import sparse
from sklearn.manifold._utils import _binary_search_perplexity
from sklearn.neighbors import NearestNeighbors
distances, indices = NearestNeighbors(n_neighbors=90, n_jobs=-1).fit(X).kneighbors()
P = _binary_search_perplexity((distances**2).astype(np.float32), 30.0, 0)
C = sparse.csr_array((P.ravel(), indices.ravel(), np.arange(0, P.size + 1, 90)), (len(X),) * 2)
sparse.save_npz(sys.argv[2], (C + C.T) / 2, compressed=False)
""",
    "embed": """
from sklearn.manifold import TSNE
Y = TSNE(max_iter=750, n_jobs=-1, random_state=0).fit_transform(X)
pd.DataFrame({"label": label, "x": Y[:, 0], "y": Y[:, 1]}).to_csv(sys.argv[2], index=False)
""",
    "cluster": """
from sklearn.cluster import SpectralClustering
model = SpectralClustering(10, affinity="nearest_neighbors", n_jobs=-1, random_state=0)
pd.DataFrame({"label": label, "cluster": model.fit_predict(X)}).to_csv(sys.argv[2], index=False)
""",
}


def _written(name, make):
    import pandas as pd

    path = FOLDER / name
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        rows, labels = make()
        frame = pd.DataFrame(rows).add_prefix("x").assign(label=labels)
        frame.to_csv(draft := path.with_suffix(".partial"), index=False)
        draft.replace(path)
    return path


def digits():
    from sklearn.datasets import load_digits

    return _written("digits.csv", partial(load_digits, return_X_y=True))


def fashion():
    return _written("fashion.csv", lambda: (datasets.fashion(), datasets.fashion_labels()))


def noise(n, d):
    return _written(f"noise-{n}-{d}.csv", lambda: (datasets.noise(n, d), np.arange(n) % 10))


def run_command(command, suffix, path, who="ours", **environment):
    output = FOLDER / f"{who}{suffix}"
    extra = ["--clusters", "10"] if command == "cluster" else []
    arguments = [command, path, "-o", output, "--label", "label", "--quiet", *extra]
    program = [sys.executable, "-m", "entroscale", *arguments]
    subprocess.run(program, env=os.environ | environment, check=True)
    return output


def first_embed(path, **options):
    with tempfile.TemporaryDirectory() as empty:
        return run_command("embed", ".csv", path, NUMBA_CACHE_DIR=empty, **options)


def first_embed_of_release(path):
    if not (folder := FOLDER / RELEASE).exists():
        archive = _git("archive", f"--prefix={RELEASE}/", RELEASE, "src")
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=FOLDER, check=True)
    return first_embed(path, who="theirs", PYTHONPATH=str(folder / "src"))


def _git(*arguments):
    return subprocess.run(["git", *arguments], cwd=Path(__file__).parents[2], capture_output=True)


def _first_run():
    """A shallow clone or a source archive lacks the release, and then there is no peer."""
    has_release = shutil.which("git") and _git("cat-file", "-e", RELEASE).returncode == 0
    peers = [Peer(f"entroscale at {RELEASE}", first_embed_of_release, 2)] if has_release else []
    name = "entroscale embed, digits, with nothing cached"
    return Case(name, digits, first_embed, peers, as_good_a_map, _digits_instead)


def run_script(command, suffix, path):
    output = FOLDER / f"theirs{suffix}"
    script = _READ + _SCRIPTS[command]
    subprocess.run([sys.executable, "-W", "ignore", "-c", script, path, output], check=True)
    return output


def same_graph(_, ours, theirs):
    from scipy.sparse import load_npz

    ours, theirs = load_npz(ours), load_npz(theirs)
    moved = abs(ours - theirs).sum() / ours.sum()
    assert moved < 1e-3, f"{moved:.1e} of the weight differs"
    return f"{moved:.0e} of the weight differs"


def as_good_a_map(path, *outputs):
    import pandas as pd
    from sklearn.manifold import trustworthiness

    rows = pd.read_csv(path).drop(columns="label")
    ours, theirs = (trustworthiness(rows, pd.read_csv(each).iloc[:, 1:]) for each in outputs)
    assert ours > theirs - 0.01, f"trustworthiness {ours:.3f} against {theirs:.3f}"
    return f"trustworthiness {ours:.3f} against {theirs:.3f}"


def as_good_clusters(_, *outputs):
    import pandas as pd
    from sklearn.metrics import adjusted_rand_score

    ours, theirs = (adjusted_rand_score(*pd.read_csv(each).to_numpy().T) for each in outputs)
    assert ours > theirs - 0.01, f"adjusted Rand index {ours:.3f} against {theirs:.3f}"
    return f"adjusted Rand index {ours:.3f} against {theirs:.3f}"


def read(path):
    from entroscale.io import Choices, read_table

    return read_table(path, Choices(label="label")).rows


def read_with_pandas(engine, path):
    import pandas as pd

    return np.ascontiguousarray(pd.read_csv(path, engine=engine).drop(columns="label"))


def same_rows(_, ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-12)
    return "same rows"


def write(rows):
    from entroscale.io import Table, write_rows

    write_rows(FOLDER / "ours.csv", Table(rows), {"x": rows[:, 0], "y": rows[:, 1]})


def write_with_pandas(rows):
    import pandas as pd

    pd.DataFrame(rows, columns=["x", "y"]).to_csv(FOLDER / "theirs.csv", index=False)


def map_of_a_million():
    FOLDER.mkdir(parents=True, exist_ok=True)
    return datasets.noise(1_000_000, 2, np.float64)


def _digits_instead(_):
    return digits()


def _command(command, suffix, name, load, agree):
    peer = Peer("pandas and scikit-learn", partial(run_script, command, suffix))
    ours = partial(run_command, command, suffix)
    return Case(f"entroscale {command}, {name}", load, ours, [peer], agree, _digits_instead)


def _reading(n, d, floor_of_pyarrow):
    peers = [Peer("pandas", partial(read_with_pandas, "c"))]
    peers.append(
        Peer("pandas with pyarrow", partial(read_with_pandas, "pyarrow"), floor_of_pyarrow)
    )
    name = f"read CSV, {n:,}×{d:,}"
    return Case(name, partial(noise, n, d), read, peers, same_rows, _digits_instead)


CASES = [
    _command("graph", ".npz", "digits", digits, same_graph),
    _command("graph", ".npz", "Fashion 70,000×50", fashion, same_graph),
    _command("embed", ".csv", "digits", digits, as_good_a_map),
    _command("cluster", ".csv", "digits", digits, as_good_clusters),
    _first_run(),
    _reading(1_000_000, 10, 0.7),  # We share pyarrow's parser, so a long file is level.
    _reading(5_000, 2_000, 1),
    Case("write CSV, 1,000,000×2", map_of_a_million, write, [Peer("pandas", write_with_pandas)]),
]
