"""Raw counts, as scanpy's recipe treats them, in sparse rows throughout."""

from typing import NamedTuple, Self

import numpy as np

from entroscale._core.messages import bad_parameter
from entroscale._core.typing import Array, Sparse
from entroscale._core.validation import is_sparse
from entroscale.preparation._moments import Moments, sample_of, with_values

N_COMPONENTS = 50
_N_GENES = 2000
_N_BINS = 20
_MOST_DEVIATIONS = 10


class Counts(NamedTuple):
    """Each row is brought to one `depth`. Its `genes` get log(1 + x), a divisor and a ceiling."""

    depth: Array
    genes: Array
    divisor: Array
    ceiling: Array

    @classmethod
    def fit(cls, counts: Sparse, standardizes: bool) -> Self:
        """Choose the variable genes, and measure them."""
        depths = depths_of(counts)
        depth = np.array(np.median(depths))
        levelled = _levelled(counts, depth, depths)
        genes = _variable_genes(Moments.of(levelled))
        logs = levelled[:, genes].log1p()
        moments = Moments.of(logs)
        if not standardizes:
            return cls(depth, genes, np.ones(len(genes)), np.full(len(genes), np.log1p(depth)))
        return cls(depth, genes, moments.divisor, moments.mean / moments.divisor + _MOST_DEVIATIONS)

    def __call__(self, counts: Sparse) -> Sparse:
        chosen = _levelled(counts[:, self.genes], self.depth, depths_of(counts))
        values = np.log1p(chosen.data) / self.divisor[chosen.indices]
        return with_values(chosen, np.minimum(values, self.ceiling[chosen.indices]))


def as_counts(rows: Array | Sparse) -> Sparse:
    """Give checked rows in CSR, and refuse what cannot be counts."""
    from scipy.sparse import csr_array

    counts = csr_array(rows)
    if not (least := counts.data.min(initial=0)) >= 0:
        found = "a gap" if np.isnan(least) else f"{least:g}"
        raise bad_parameter("counts", f"needs raw counts, but the rows hold {found}")
    return counts


def depths_of(counts: Sparse) -> Array:
    """Give each row's total."""
    return np.asarray(counts.sum(axis=1), np.float64)


def look_like_counts(rows: Array | Sparse) -> bool:
    """Tell a matrix of whole numbers from 0 up, other than one of only 0 and 1."""
    sample = sample_of(rows)
    values = np.asarray(sample.data if is_sparse(sample) else sample)
    is_in_range = values.min(initial=0) >= 0 and values.max(initial=0) > 1
    return bool(is_in_range and (values == np.rint(values)).all())


def _levelled(counts: Sparse, depth: Array, depths: Array) -> Sparse:
    factors = (depth / np.where(depths > 0, depths, 1)).astype(counts.dtype)
    values = factors.repeat(np.diff(counts.indptr))
    values *= counts.data
    return with_values(counts, values)


def _variable_genes(moments: Moments) -> Array:
    """Rank genes by their dispersion among those of a like mean (Satija et al., 2015)."""
    varying = np.flatnonzero(moments.deviation > 0)
    if len(varying) <= _N_GENES:
        return varying if len(varying) > 1 else np.arange(len(moments.mean))
    mean = moments.mean[varying]
    dispersion, level = np.log(moments.deviation[varying] ** 2 / mean), np.log1p(mean)
    bins = np.digitize(level, np.linspace(level.min(), level.max(), _N_BINS + 1)[1:-1])
    sizes = np.bincount(bins)[bins]
    excess = dispersion - np.bincount(bins, dispersion)[bins] / sizes
    spread = np.sqrt(np.bincount(bins, excess**2)[bins] / np.maximum(sizes - 1, 1))
    # A gene that is alone in its bin counts as one deviation above the rest.
    scores = np.divide(excess, spread, out=np.ones(len(excess)), where=spread > 0)
    return np.sort(varying[np.argsort(-scores, kind="stable")[:_N_GENES]])
