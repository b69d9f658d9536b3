"""The data that the benchmarks share, made on first use and kept under `build/data`."""

import functools
import gzip
import os
import shutil
import subprocess
from itertools import product
from pathlib import Path

import numpy as np

CACHE = Path(__file__).parent.parent / "build" / "data"


def cached(make):
    """Keep the array that `make(*arguments)` gives in a file."""

    @functools.wraps(make)
    def load(*arguments):
        path = CACHE / ("-".join([make.__name__, *map(str, arguments)]) + ".npy")
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{os.getpid()}.npy")
            np.save(partial, make(*arguments))
            partial.replace(path)
        return np.load(path)

    return load


def debian_data(package, folder):
    """Give a package's `folder` under /usr/share: the installed one, or else a fetched copy."""
    installed, fetched = Path("/usr/share") / folder, CACHE / package / "usr" / "share" / folder
    if installed.exists():
        return installed
    if not fetched.exists():
        if not shutil.which("apt-get"):
            raise SystemExit(f"Unpack Debian's package {package} in {CACHE / package}")
        CACHE.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", package], cwd=CACHE, check=True)
        [archive] = CACHE.glob(f"{package}_*.deb")
        subprocess.run(["dpkg-deb", "--extract", archive, CACHE / package], check=True)
        archive.unlink()
    return fetched


def _fashion_file(kind, header_bytes):
    folder = debian_data("dataset-fashion-mnist", "datasets/fashion-mnist")
    parts = (folder / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k"))
    return np.concatenate(
        [np.frombuffer(gzip.decompress(p.read_bytes()), np.uint8)[header_bytes:] for p in parts]
    )


@cached
def fashion_images():
    """Zalando Research's Fashion-MNIST: 70,000 images of 28×28 bytes."""
    return _fashion_file("images-idx3", 16).reshape(-1, 28, 28)


def fashion_labels():
    return _fashion_file("labels-idx1", 8).astype(np.int64)


def fashion_raw(n=30_000):
    return fashion_images()[:n].reshape(n, -1).astype(np.float32)


def _fashion_pca():
    from sklearn.decomposition import PCA

    return PCA(50, svd_solver="covariance_eigh").fit(fashion_raw(70_000))


@cached
def _fashion_components():
    return _fashion_pca().transform(fashion_raw(70_000)).astype(np.float32)


def fashion(n=70_000):
    """Fashion-MNIST's 50 principal components, in float32."""
    return _fashion_components()[:n]


def _moved_fashion(n, reach, n_sides):
    """Draw images with no repeat from every shift within `reach` pixels, of one side or both."""
    images, pca = fashion_images(), _fashion_pca()
    moves = list(product(range(n_sides), *[range(2 * reach + 1)] * 2))
    picks = np.random.default_rng(0).choice(len(images) * len(moves), n, replace=False)
    picked_images, picked_moves = np.divmod(picks, len(moves))
    rows = np.empty((n, 50), np.float32)
    padded = np.pad(images, ((0, 0), (reach, reach), (reach, reach)))
    for move, (is_mirrored, top, left) in enumerate(moves):
        chosen = np.flatnonzero(picked_moves == move)
        moved = padded[picked_images[chosen], top : top + 28, left : left + 28]
        moved = moved[:, :, ::-1] if is_mirrored else moved
        rows[chosen] = pca.transform(moved.reshape(len(chosen), -1).astype(np.float32))
    return rows


@cached
def shifted_fashion(n):
    """Images shifted by up to 3 pixels each way before PCA."""
    return _moved_fashion(n, reach=3, n_sides=1)


@cached
def augmented_fashion(n):
    """Up to 11 million images, shifted by up to 4 pixels each way or mirrored too, before PCA."""
    return _moved_fashion(n, reach=4, n_sides=2)


def noise(n=40_000, d=50, dtype=np.float32):
    return np.random.default_rng(0).standard_normal((n, d)).astype(dtype)


@cached
def photograph_pixels():
    """scikit-image's astronaut (NASA), 512×512, as rows of (row, column, L, u, v)."""
    from skimage import color, data

    luv = color.rgb2luv(data.astronaut())
    return np.column_stack([*np.indices(luv.shape[:2]).reshape(2, -1), luv.reshape(-1, 3)])


def _glosses():
    """The 117,659 definitions of Princeton's WordNet, with their examples."""
    folder = debian_data("wordnet-base", "wordnet")
    files = (folder / f"data.{part}" for part in ("noun", "verb", "adj", "adv"))
    lines = (line for file in files for line in file.read_text().splitlines())
    return [line.partition(" | ")[2].strip() for line in lines if " | " in line]


def word_counts(n=20_000):
    """CSR counts of 100,000 words and pairs of words, in n runs of WordNet's definitions."""
    from sklearn.feature_extraction.text import CountVectorizer

    texts = [" ".join(run) for run in np.array_split(np.array(_glosses(), object), n)]
    counter = CountVectorizer(ngram_range=(1, 2), max_features=100_000, dtype=np.float64)
    return counter.fit_transform(texts)


@cached
def sentence_embeddings():
    """50,000 of WordNet's definitions, embedded by all-MiniLM-L6-v2 in 384 columns."""
    from sentence_transformers import SentenceTransformer

    definitions = sorted({gloss.partition(";")[0] for gloss in _glosses()})
    chosen = np.random.default_rng(0).choice(len(definitions), 50_000, replace=False)
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    return model.encode([definitions[i] for i in chosen], batch_size=128)
