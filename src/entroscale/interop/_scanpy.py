"""A graph in the slots of an AnnData where scanpy looks for its neighbours."""

from collections.abc import Callable
from typing import Any

import numpy as np

from entroscale._core.typing import Sparse
from entroscale._core.validation import as_count
from entroscale.affinity import Graph, Settings, as_graph, build_graph, entropic_union

# scanpy's own rule: it turns to the principal components where there are more genes than this.
_MOST_GENES = 50
_USUAL_PERPLEXITY = 10
# With few neighbours, the usual third would leave one or two that count, and shatter the clusters.
_PERPLEXITY_PER_NEIGHBOR = 2 / 3


def scanpy_neighbors(
    adata: Any,
    perplexity: Any = None,
    use_rep: str | None = None,
    key_added: str | None = None,
    *,
    n_pcs: int | None = None,
    n_neighbors: int | str | None = None,
    metric: str | Callable[..., float] = "euclidean",
    search: str = "auto",
    random_state: Any = 0,
    n_jobs: int | None = -1,
    device: Any = "cpu",
    copy: bool = False,
) -> Any:
    """Stand in for `scanpy.pp.neighbors`, with entropic affinities.

    Leiden, UMAP, PAGA and diffusion maps then run as usual.

    Args:
        adata: An `AnnData`, which gains the entries that `add_to_anndata` describes.
        perplexity: Each cell's effective number of neighbours. By default it is 10, or two thirds
            of `n_neighbors` if that is less.
        use_rep: "X", or a key of `obsm`. By default it is "X_pca" if that exists and there are
            more than 50 genes, and otherwise "X". No principal components are computed.
        key_added: A name for this graph, to pass to scanpy as `neighbors_key`.
        n_pcs: Use only this many leading columns of the `obsm` entry. 0 means "X".
        n_neighbors: As in `EntropicAffinity`: it does not count the cell itself.
        metric: As in `EntropicAffinity`.
        search: As in `EntropicAffinity`.
        random_state: The seed of an approximate search.
        n_jobs: The number of threads; −1 is every CPU.
        device: "cpu", or a PyTorch device such as "cuda".
        copy: Whether to leave `adata` as it is, and write into a copy.

    Returns:
        The copy, if one was asked for.
    """
    if perplexity is None and n_neighbors in (None, "all"):
        perplexity = _USUAL_PERPLEXITY
    elif perplexity is None:
        most = _PERPLEXITY_PER_NEIGHBOR * as_count(n_neighbors, "n_neighbors")
        perplexity = max(1, min(_USUAL_PERPLEXITY, most))
    settings = Settings(
        perplexity=perplexity,
        n_neighbors=n_neighbors,
        metric=metric,
        search=search,
        random_state=random_state,
        n_jobs=n_jobs,
        device=device,
    )
    chosen, n_pcs = choose_representation(adata, use_rep, n_pcs)
    graph = build_graph(representation(adata, chosen, n_pcs), settings)
    adata = adata.copy() if copy else adata
    recorded = use_rep or recorded_representation(adata, chosen, n_pcs)
    add_to_anndata(adata, graph, use_rep=recorded, key_added=key_added)
    if n_pcs is not None:
        adata.uns[key_added or "neighbors"]["params"]["n_pcs"] = int(n_pcs)
    return adata if copy else None


def recorded_representation(adata: Any, name: str, n_pcs: int | None = None) -> str | None:
    """Give the `use_rep` to record, which is none where scanpy will take the components anyway.

    Only then does `scanpy.tl.ingest` project new cells onto the reference's components. Otherwise
    it would compare those with the new cells' own.
    """
    is_implied = adata.X is not None and (adata.n_vars > _MOST_GENES or n_pcs is not None)
    return None if name == "X_pca" and is_implied else name


def add_to_anndata(
    adata: Any, graph: Any, *, use_rep: str | None = None, key_added: str | None = None
) -> None:
    """Write a fitted graph of the cells into an `AnnData`, as `scanpy.pp.neighbors` writes its own.

    `obsp["connectivities"]` is R + Rᵀ − R∘Rᵀ, where R is C with each row over its largest entry.
    That is UMAP's fuzzy union, and scanpy's UMAP would erase many edges of (C + Cᵀ)/2 as too weak.
    `obsp["distances"]` and `uns["neighbors"]` are written too. None shares memory with the graph.

    Args:
        adata: The `AnnData`, with a cell for each point of the graph.
        graph: A fitted `EntropicAffinity`, or a `Graph`.
        use_rep: What the graph was fitted on: "X", or a key of `obsm`. Leave it out for scanpy's
            own "X_pca", so that `scanpy.tl.ingest` projects new cells onto those components.
        key_added: The key in `uns`, and the prefix of the keys in `obsp`.
    """
    graph = as_graph(graph)
    if graph.n_points != adata.n_obs:
        raise ValueError(f"graph has {graph.n_points} points, but adata has {adata.n_obs} cells")
    prefix = f"{key_added}_" if key_added else ""
    keys = {f"{name}_key": prefix + name for name in ("connectivities", "distances")}
    # scanpy counts the cell itself, and its UMAP warns of any other method.
    params = {"n_neighbors": graph.n_neighbors + 1, "method": "umap"}
    params |= {"metric": graph.settings.metric, "perplexity": graph.perplexity}
    if use_rep is not None:
        params["use_rep"] = use_rep

    connectivities, distances = entropic_union(graph), _distance_matrix(graph)
    adata.obsp[keys["connectivities_key"]] = connectivities
    adata.obsp[keys["distances_key"]] = distances
    adata.uns[key_added or "neighbors"] = {**keys, "params": params}


def choose_representation(
    adata: Any, use_rep: str | None, n_pcs: int | None
) -> tuple[str, int | None]:
    """Settle the name of the rows and their number of columns, by scanpy's rule."""
    if n_pcs == 0 and use_rep in (None, "X"):
        return "X", None
    prefers_components = adata.n_vars > _MOST_GENES or adata.X is None or n_pcs is not None
    return use_rep or ("X_pca" if prefers_components and "X_pca" in adata.obsm else "X"), n_pcs


def representation(adata: Any, use_rep: str, n_pcs: int | None) -> Any:
    """Give the rows that `choose_representation` named."""
    if use_rep == "X" and adata.X is not None:
        if n_pcs is not None:
            raise ValueError("n_pcs needs principal components: run scanpy.pp.pca first")
        return adata.X[:] if adata.isbacked else adata.X
    if use_rep not in adata.obsm:
        raise ValueError(
            f"use_rep is {use_rep!r}, which adata does not have; its obsm holds {list(adata.obsm)}"
        )
    rows = adata.obsm[use_rep]
    if n_pcs is None:
        return rows
    if as_count(n_pcs, "n_pcs") > rows.shape[1]:
        raise ValueError(f"n_pcs is {n_pcs}, but {use_rep!r} has only {rows.shape[1]} columns")
    return getattr(rows, "iloc", rows)[:, :n_pcs]


def _distance_matrix(graph: Graph) -> Sparse:
    """Store each cell's neighbours nearest first, as scanpy does, and a distance of 0 too."""
    from scipy.sparse import csr_matrix

    indices, distances = graph.neighbors.indices, graph.neighbors.distances
    is_present = indices >= 0
    arrays = distances[is_present], indices[is_present], np.append(0, is_present.sum(1).cumsum())
    return csr_matrix(arrays, shape=(graph.n_points, graph.n_points))
