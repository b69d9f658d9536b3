"""The parameters of umap-learn that `UMAP` does not have."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Init = TypeVar("Init", bound=Callable[..., None])

# These steer how umap-learn's own search and optimizer work, and not what map is wanted.
_WITHOUT_EFFECT = {
    "angular_rp_forest",
    "coarse_layout_weights",
    "coarsen_on_layout_weights",
    "compatibility_layout",
    "exclude_graph_neighbors",
    "force_approximation_algorithm",
    "init_rescale",
    "init_scale_factor",
    "low_memory",
    "nearest_neighbor_backend",
    "negative_sample_scale_adaptation_samples",
    "negative_selection_range",
    "optimizer",
    "recursive_coarsening_ratio",
    "recursive_init_kwds",
    "tqdm_kwds",
    "transform_queue_size",
    "transform_seed",
    "unique",
}
# These would ask for another map, except at umap-learn's defaults.
_DEFAULTS = {
    "dens_frac": 0.3,
    "dens_lambda": 2.0,
    "dens_var_shift": 0.1,
    "densmap": False,
    "disconnection_distance": None,
    "local_connectivity": 1.0,
    "negative_sample_scale": None,
    "output_dens": False,
    "output_metric": "euclidean",
    "output_metric_kwds": None,
    "precomputed_knn": (None, None, None),
    "set_op_mix_ratio": 1.0,
    "target_metric": "categorical",
    "target_metric_kwds": None,
    "target_n_neighbors": -1,
    "transform_mode": "embedding",
    "umato": False,
    "umato_global_epochs": None,
    "umato_n_hubs": None,
}


def taking_umap_learns_keywords(init: Init) -> Init:
    """Let a constructor drop the keywords that change nothing, and refuse the others by name.

    Its signature stays as it is, since scikit-learn takes every name there for a parameter.
    """

    @wraps(init)
    def checked(self: Any, *arguments: Any, **keywords: Any) -> None:
        for name in sorted(keywords.keys() & _DEFAULTS):
            if not _is_default(keywords.pop(name), _DEFAULTS[name]):
                raise ValueError(
                    f"umap-learn's {name} is not supported, except as {_DEFAULTS[name]!r}: "
                    "leave it out, or use umap-learn for this map"
                )
        own = {name: value for name, value in keywords.items() if name not in _WITHOUT_EFFECT}
        init(self, *arguments, **own)

    return cast(Init, checked)


def _is_default(value: Any, default: Any) -> bool:
    if isinstance(value, tuple | dict):
        return all(part is None for part in value) and not isinstance(default, float | str)
    return isinstance(value, str | float | int | None) and value == default
