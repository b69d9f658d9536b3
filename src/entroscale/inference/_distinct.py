"""The rows that have a say in a clustering: one of each set of copies."""

from typing import NamedTuple

import numpy as np

from entroscale._core.typing import Array
from entroscale._core.warnings import warn_caller
from entroscale.affinity import Graph, copy_groups, graph_of_groups
from entroscale.inference._plateaus import own_plateaus
from entroscale.spectral import numbered_by_size


class DistinctRows(NamedTuple):
    """A graph whose points each stand for `masses` rows. `places` has each row's point, or −1."""

    graph: Graph
    masses: Array
    places: Array

    def shared(self, labels: Array) -> Array:
        """Give each row its point's cluster, or else the largest, and number them by size."""
        largest = np.bincount(labels, self.masses).argmax()
        return numbered_by_size(np.where(self.places < 0, largest, labels[self.places]))


def distinct_rows(graph: Graph, n_needed: int = 2) -> DistinctRows:
    """Merge copies, and leave out rows that are equally far from all, if enough others remain."""
    copies = copy_groups(graph.neighbors)
    distinct, masses = graph_of_groups(graph, copies), np.bincount(copies)
    # Such rows would tie the first rows together, or make a cluster of them.
    is_kept = ~own_plateaus(distinct)[:, 0] | (masses > 1)
    if is_kept.all() or np.count_nonzero(is_kept) < max(2, n_needed):
        return DistinctRows(distinct, masses, copies)
    warn_caller(
        f"{np.count_nonzero(~is_kept):,} of {graph.n_points:,} rows are equally far from all the "
        "others, and are put in the largest cluster",
        UserWarning,
    )
    places = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
    return DistinctRows(graph_of_groups(distinct, places), masses[is_kept], places[copies])
