"""Reading 10x data and embeddings, beside scanpy's and pandas' readers."""

import csv
import gzip
import json
from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.harness import Case, Peer

FOLDER = datasets.CACHE / "formats"


def _written(name, write, n):
    path = FOLDER / f"{n}-{name}"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        write(draft := path.with_suffix(".partial"), n)
        draft.replace(path)
    return path


def _cells(n):
    from scipy import sparse

    rng = np.random.default_rng(0)
    counts = sparse.random_array((n, 20_000), density=0.05, format="csr", rng=rng)
    counts.data = rng.geometric(0.5, counts.nnz).astype(np.int32)
    kinds = ["Gene Expression"] * 19_980 + ["Antibody Capture"] * 20
    return counts, [f"AAAC{i}-1" for i in range(n)], [f"G{i}" for i in range(20_000)], kinds


def write_folder(folder, n):
    from scipy.io import mmwrite

    counts, barcodes, genes, kinds = _cells(n)
    folder.mkdir(exist_ok=True)
    with gzip.open(folder / "matrix.mtx.gz", "wb", 4) as stream:
        mmwrite(stream, counts.T)
    features = map("\t".join, zip(genes, genes, kinds, strict=True))
    for name, lines in ("barcodes", barcodes), ("features", features):
        (folder / f"{name}.tsv.gz").write_bytes(gzip.compress("\n".join(lines).encode()))


def write_h5(path, n):
    import h5py

    counts, barcodes, genes, kinds = _cells(n)
    texts = {"barcodes": barcodes, "features/id": genes, "features/name": genes}
    arrays = {
        key: np.array(v, "S") for key, v in (texts | {"features/feature_type": kinds}).items()
    }
    arrays |= {"data": counts.data, "indptr": counts.indptr, "shape": counts.shape[::-1]}
    with h5py.File(path, "w") as file:
        for key, values in (arrays | {"indices": counts.indices.astype(np.int64)}).items():
            file.create_dataset(f"matrix/{key}", data=values, compression="gzip", shuffle=True)


def write_words(path, n):
    import pandas as pd

    frame = pd.DataFrame(datasets.noise(n, 300).round(4)).rename(index="w{}".format)
    path.write_text(f"{n} 300\n" + frame.to_csv(sep=" ", header=False))


def write_lists(path, n):
    import pandas as pd

    pd.DataFrame({"embedding": datasets.noise(n, 384).tolist()}).to_csv(path)


def read(path):
    from entroscale.io import read_table

    return read_table(path).rows


def read_with_scanpy(path):
    import scanpy

    return (scanpy.read_10x_mtx if path.is_dir() else scanpy.read_10x_h5)(path).X


def words_with_pandas(path):
    import pandas as pd

    frame = pd.read_csv(path, sep=" ", skiprows=1, header=None, index_col=0, quoting=csv.QUOTE_NONE)
    return np.ascontiguousarray(frame)


def lists_with_pandas(path):
    import pandas as pd

    return np.array(pd.read_csv(path)["embedding"].map(json.loads).tolist())


def same_rows(_, ours, theirs):
    assert abs(ours - theirs).max() < 1e-12
    return "same rows"


def _few_rows(name, write, _):
    return _written(name, write, 50)


def reading_case(title, name, write, n, peer):
    load, warm_up = partial(_written, name, write, n), partial(_few_rows, name, write)
    return Case(f"read {title}", load, read, [peer], same_rows, warm_up)


_SCANPY = Peer("scanpy", read_with_scanpy)
CASES = [
    reading_case("a 10x folder, 10,000 cells", "10x", write_folder, 10_000, _SCANPY),
    reading_case("a 10x .h5, 10,000 cells", "10x.h5", write_h5, 10_000, _SCANPY),
    reading_case(
        "fastText, 20,000×300", "a.vec", write_words, 20_000, Peer("pandas", words_with_pandas)
    ),
    reading_case(
        "lists in CSV, 10,000×384", "a.csv", write_lists, 10_000, Peer("pandas", lists_with_pandas)
    ),
]
