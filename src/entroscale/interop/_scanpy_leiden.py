"""Leiden's clusters in the slots of an AnnData where scanpy puts its own."""

import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from entroscale._core.typing import Array
from entroscale._core.validation import as_count, as_rows, as_sparse_rows, check_choice, is_sparse
from entroscale.affinity import Settings, build_graph
from entroscale.calibration import PerplexityWarning
from entroscale.inference import as_resolution, leiden_communities
from entroscale.interop._scanpy import choose_representation, representation


def scanpy_leiden(
    adata: Any,
    resolution: float | str = "auto",
    *,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    random_state: Any = 0,
    key_added: str = "leiden",
    adjacency: Any = None,
    directed: bool | None = None,
    use_weights: bool = True,
    n_iterations: int | None = None,
    neighbors_key: str | None = None,
    obsp: str | None = None,
    copy: bool = False,
    flavor: str = "igraph",
    n_jobs: int | None = -1,
) -> Any:
    """Stand in for `scanpy.tl.leiden`, on its neighbours or on those of `scanpy_neighbors`.

    The clusters go in `obs[key_added]` as categories, "0" the largest. The parameters, with the
    resolution that was chosen, go in `uns[key_added]["params"]`.

    Args:
        adata: An `AnnData` that holds a graph.
        resolution: As in `Leiden`. scanpy's own default is 1.
        restrict_to: A column of `obs` and some of its categories. Only those cells are clustered,
            and the others keep their category. The default key is then "leiden_R".
        random_state: The seed.
        key_added: The name of the result.
        adjacency: A matrix of weights to use in place of the stored graph.
        directed: Must not be true. A matrix is averaged with its transpose.
        use_weights: If false, every edge weighs the same.
        n_iterations: As `n_passes` in `leiden_communities`.
        neighbors_key: The `key_added` under which the neighbours were stored.
        obsp: A key of `obsp` to use in place of the neighbours' weights.
        copy: Whether to leave `adata` as it is, and write into a copy.
        flavor: "igraph" or "leidenalg", so that scanpy's calls run unchanged. Neither is used.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.

    Returns:
        The copy, if one was asked for.
    """
    import pandas as pd

    check_choice(flavor, "flavor", ("igraph", "leidenalg"))
    if directed:
        raise ValueError("directed must be false: the graph is always taken as undirected")
    if obsp is not None and neighbors_key is not None:
        raise ValueError("give obsp or neighbors_key, not both")
    if n_iterations not in (None, -1):
        as_count(n_iterations, "n_iterations")
    stored: Any = {}
    if adjacency is None:
        stored = {} if obsp else adata.uns.get(neighbors_key or "neighbors", {})
        name = obsp or stored.get("connectivities_key", "connectivities")
        if name not in adata.obsp or not (obsp or stored):
            missing = obsp or neighbors_key or "neighbors"
            raise ValueError(f"adata has no graph under {missing!r}: run scanpy_neighbors first")
        adjacency = adata.obsp[name]
    weights = (
        as_sparse_rows(adjacency, "the graph") if is_sparse(adjacency) else np.asarray(adjacency)
    )
    if weights.shape != (adata.n_obs, adata.n_obs):
        raise ValueError(f"the graph has the shape {weights.shape}, for {adata.n_obs} cells")
    cells = None if restrict_to is None else _cells_in(adata, *restrict_to)
    weights = _among(weights, cells)
    labels, resolution = leiden_communities(
        weights if use_weights else weights != 0,
        resolution,
        n_passes=n_iterations,
        random_state=random_state,
        n_jobs=n_jobs,
        **(_geometry(adata, stored, cells, n_jobs) if as_resolution(resolution) == "auto" else {}),
    )
    names = np.arange(labels.max() + 1).astype(str)
    clusters = pd.Categorical.from_codes(labels, names)
    if restrict_to is not None:
        from natsort import natsorted

        values = adata.obs[restrict_to[0]].astype(str).to_numpy(object, copy=True)
        values[cells] = np.char.add("-".join(restrict_to[1]) + ",", names)[labels].tolist()
        clusters = pd.Categorical(values, natsorted(pd.Series(values).dropna().unique()))
        key_added = "leiden_R" if key_added == "leiden" else key_added
    adata = adata.copy() if copy else adata
    adata.obs[key_added] = clusters
    params = {"resolution": resolution, "random_state": random_state, "n_iterations": n_iterations}
    # Not every version of anndata can write None, and none can write a generator.
    adata.uns[key_added] = {"params": {k: v for k, v in params.items() if isinstance(v, Real)}}
    return adata if copy else None


def _cells_in(adata: Any, column: str, categories: Sequence[str]) -> Array:
    if column not in adata.obs:
        raise ValueError(f"restrict_to names {column!r}, which is not a column of obs")
    values = adata.obs[column].astype(str)
    if isinstance(categories, str) or not len(categories) or set(categories) - set(values):
        raise ValueError(f"restrict_to needs a list of {column!r}'s categories; got {categories!r}")
    return np.flatnonzero(values.isin(categories))


def _among(matrix: Any, cells: Array | None) -> Any:
    return matrix if cells is None else matrix[cells][:, cells]


def _geometry(adata: Any, stored: Any, cells: Array | None, n_jobs: int | None) -> dict[str, Any]:
    """Give the neighbours and the rows behind a stored graph, as far as `adata` still has them."""
    if not stored or (name := stored.get("distances_key", "distances")) not in adata.obsp:
        return {}
    distances = _among(adata.obsp[name], cells)
    if not is_sparse(distances) or not distances.nnz:
        return {}
    with warnings.catch_warnings(action="ignore", category=PerplexityWarning):
        graph = build_graph(distances, Settings(metric="precomputed", n_jobs=n_jobs))
    params = stored.get("params", {})
    name, n_pcs = choose_representation(adata, params.get("use_rep"), params.get("n_pcs"))
    is_kept = name in adata.obsm or (name == "X" and adata.X is not None and n_pcs is None)
    if not is_kept or params.get("metric") == "precomputed":
        return {"graph": graph}
    rows = representation(adata, name, n_pcs)
    rows = (as_sparse_rows if is_sparse(rows) else as_rows)(rows, name)
    return {"graph": graph, "rows": rows if cells is None else rows[cells]}
