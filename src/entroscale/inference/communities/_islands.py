"""Small groups that lie far from all other points.

A group with fewer points than the perplexity must give much of its weight to others, however far
they are. Modularity then merges it with them, so it is found by the distances instead.
"""

import numpy as np

from entroscale._core.threads import Workers
from entroscale._core.typing import Array
from entroscale.neighbors import Neighbors

# Among fewer points, or with a narrower moat, chance makes islands.
_FEWEST_POINTS, _MOAT = 5, 3
_BLOCK_ENTRIES = 1 << 17


def islands(neighbors: Neighbors, workers: Workers) -> Array:
    """Give each point the first point of its island, or −1."""
    indices, distances = neighbors.indices, neighbors.distances
    (n, k), first = indices.shape, _FEWEST_POINTS - 1
    found, sizes = np.full(n, -1), np.zeros(n, np.intp)
    if k <= first:
        return found

    def first_moats(start: int, stop: int) -> Array:
        lengths = distances[start:stop]
        is_moat = lengths[:, first:] / _MOAT > lengths[:, first - 1 : -1]
        return np.asarray(np.where(is_moat.any(axis=1), first + is_moat.argmax(axis=1), k))

    moats = np.concatenate(workers.map_blocks(first_moats, n, max(1, _BLOCK_ENTRIES // k)))
    rows = np.flatnonzero(moats < k)
    places = moats[rows]
    across = indices[rows, places]
    is_wide = (across >= 0) & (distances[rows, places] / _MOAT > distances[across, places])
    # The far side must be a larger group, or sets of replicates would be islands.
    is_kept = is_wide & (moats[across] > places)
    rows, places = rows[is_kept], places[is_kept]
    mates = indices[rows].min(axis=1, where=np.arange(k) < places[:, None], initial=n)
    found[rows], sizes[rows] = np.minimum(rows, mates), places + 1
    # Every point of an island must see the same one.
    return np.where(np.bincount(found + 1)[found + 1] == sizes, found, -1)
