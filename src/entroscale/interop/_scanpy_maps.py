"""Maps in the slots of an AnnData where scanpy looks for its own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from entroscale._core.typing import Sparse
from entroscale._core.validation import as_rows, as_sparse_rows, check_choice, is_sparse
from entroscale.affinity import Settings, build_graph
from entroscale.embedding import Options, SearchedRows, UMAPOptions, embed, umap_of_weights
from entroscale.interop._scanpy import choose_representation, representation


def scanpy_umap(
    adata: Any,
    *,
    min_dist: float = 0.5,
    spread: float = 1.0,
    n_components: int = 2,
    maxiter: int | None = None,
    alpha: float = 1.0,
    gamma: float = 1.0,
    negative_sample_rate: float = 5,
    init_pos: Any = "auto",
    random_state: Any = 0,
    a: float | None = None,
    b: float | None = None,
    method: str = "umap",
    key_added: str | None = None,
    neighbors_key: str | None = "neighbors",
    n_jobs: int | None = -1,
    copy: bool = False,
) -> Any:
    """Stand in for `scanpy.tl.umap`: lay out the stored graph, whoever made it.

    Args:
        adata: An `AnnData` with neighbours. It gains `obsm["X_umap"]` and `uns["umap"]`.
        min_dist: As in `UMAP`, with scanpy's default.
        spread: As in `UMAP`.
        n_components: As in `UMAP`.
        maxiter: `UMAP`'s `n_epochs`.
        alpha: `UMAP`'s `learning_rate`.
        gamma: `UMAP`'s `repulsion_strength`.
        negative_sample_rate: As in `UMAP`.
        init_pos: `UMAP`'s `init`, a key of `obsm`, or "paga" for the places of `scanpy.pl.paga`.
            "auto" is PCA of the rows that the neighbours were found in, and spectral without them.
        random_state: The seed of the layout.
        a: As in `UMAP`.
        b: As in `UMAP`.
        method: Only "umap".
        key_added: The key in both `obsm` and `uns`.
        neighbors_key: The key in `uns` of the neighbours.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.
        copy: Whether to leave `adata` as it is, and write into a copy.

    Returns:
        The copy, if one was asked for.
    """
    check_choice(method, "method", ("umap",))
    options = UMAPOptions(
        n_components=n_components,
        min_dist=min_dist,
        spread=spread,
        n_epochs=maxiter,
        learning_rate=alpha,
        init=_start(adata, init_pos),
        repulsion_strength=gamma,
        negative_sample_rate=negative_sample_rate,
        a=a,
        b=b,
    )
    weights, searched = _stored_graph(adata, neighbors_key or "neighbors")
    embedding = umap_of_weights(weights, searched, options, random_state, n_jobs)
    # `scanpy.tl.ingest` reads the kernel from here.
    params: dict[str, Any] = dict(zip("ab", options.curve(), strict=True))
    if isinstance(random_state, int) and random_state:
        params["random_state"] = random_state
    return _written(adata, "umap", embedding, params, key_added, copy)


def scanpy_tsne(
    adata: Any,
    n_pcs: int | None = None,
    *,
    use_rep: str | None = None,
    perplexity: float | None = None,
    metric: str | Callable[..., float] = "euclidean",
    early_exaggeration: float = 12.0,
    learning_rate: float | str = "auto",
    n_components: int = 2,
    random_state: Any = 0,
    use_fast_tsne: bool = False,
    n_jobs: int | None = -1,
    key_added: str | None = None,
    copy: bool = False,
) -> Any:
    """Stand in for `scanpy.tl.tsne`. Like that, it finds its own neighbours.

    Args:
        adata: An `AnnData`, which gains `obsm["X_tsne"]` and `uns["tsne"]`.
        n_pcs: As in `scanpy_neighbors`.
        use_rep: As in `scanpy_neighbors`.
        perplexity: As in `TSNE`.
        metric: As in `TSNE`.
        early_exaggeration: As in `TSNE`.
        learning_rate: As in `TSNE`.
        n_components: As in `TSNE`.
        random_state: As in `TSNE`.
        use_fast_tsne: Taken for scanpy's sake, and with no effect.
        n_jobs: The number of threads; −1 is every CPU. It changes no bit of the result.
        key_added: The key in both `obsm` and `uns`.
        copy: Whether to leave `adata` as it is, and write into a copy.

    Returns:
        The copy, if one was asked for.
    """
    params: dict[str, Any] = {
        "early_exaggeration": early_exaggeration,
        "learning_rate": learning_rate,
    }
    options = Options(n_components=n_components, **params)
    settings = Settings(
        perplexity=perplexity, metric=metric, random_state=random_state, n_jobs=n_jobs
    )
    name, n_pcs = choose_representation(adata, use_rep, n_pcs)
    graph = build_graph(
        representation(adata, name, n_pcs), settings, defaults=options.graph_defaults
    )
    embedding = embed(graph, options, random_state, n_jobs)[0]
    params |= {"perplexity": graph.perplexity, "metric": metric, "use_rep": name}
    return _written(adata, "tsne", embedding, params, key_added, copy)


def _stored_graph(adata: Any, key: str) -> tuple[Sparse, SearchedRows | None]:
    """Give the checked weights, and the rows that they were found in if `adata` still has those."""
    stored = adata.uns.get(key, {})
    if (name := stored.get("connectivities_key", "connectivities")) not in adata.obsp or not stored:
        raise ValueError(f"adata has no neighbours under {key!r}: run scanpy_neighbors first")
    weights, params = _matrix(adata, name), stored.get("params", {})
    name, n_pcs = choose_representation(adata, params.get("use_rep"), params.get("n_pcs"))
    # A start from all the genes would take longer than the layout.
    if name not in adata.obsm or params.get("metric") == "precomputed":
        return weights, None
    rows = adata.obsm[name]
    rows = (as_sparse_rows if is_sparse(rows) else as_rows)(rows, name)[:, :n_pcs]
    reach = np.ones(adata.n_obs)
    if (name := stored.get("distances_key", "distances")) in adata.obsp:
        reach = _matrix(adata, name).max(axis=1).toarray().ravel()
    return weights, SearchedRows(rows, params.get("metric", "euclidean"), reach)


def _matrix(adata: Any, name: str) -> Sparse:
    matrix = as_sparse_rows(adata.obsp[name], f"obsp[{name!r}]", min_rows=2)
    if (matrix.data < 0).any():
        raise ValueError(f"obsp[{name!r}] holds a negative value")
    return matrix


def _start(adata: Any, init_pos: Any) -> Any:
    if not isinstance(init_pos, str):
        return "auto" if init_pos is None else init_pos
    if init_pos != "paga":
        return adata.obsm.get(init_pos, init_pos)
    if "pos" not in (paga := adata.uns.get("paga", {})):
        raise ValueError("init_pos='paga' needs the groups' places: run scanpy.pl.paga first")
    return np.asarray(paga["pos"])[adata.obs[paga["groups"]].cat.codes]


def _written(
    adata: Any, method: str, embedding: Any, params: Any, key_added: str | None, copy: bool
) -> Any:
    adata = adata.copy() if copy else adata
    adata.obsm[key_added or f"X_{method}"] = embedding.astype(np.float32)
    adata.uns[key_added or method] = {"params": params}
    return adata if copy else None
