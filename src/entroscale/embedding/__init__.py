"""t-SNE maps."""

from entroscale.embedding._tsne import TSNE

__all__ = ["TSNE"]
