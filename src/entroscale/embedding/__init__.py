"""t-SNE maps."""

from importlib import import_module
from typing import TYPE_CHECKING

from entroscale.embedding._embed import Options, embed

__all__ = ["TSNE", "Options", "embed"]

if TYPE_CHECKING:
    from entroscale.embedding._tsne import TSNE
else:
    # Importing scikit-learn takes longer than making a small map, so it waits until needed.
    def __getattr__(name: str) -> object:
        if name == "TSNE":
            return import_module(f"{__name__}._tsne").TSNE
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
