"""Nearest-neighbour search."""

from entroscale.neighbors._index import NeighborIndex, nearest_neighbors
from entroscale.neighbors._result import Neighbors

__all__ = ["NeighborIndex", "Neighbors", "nearest_neighbors"]
