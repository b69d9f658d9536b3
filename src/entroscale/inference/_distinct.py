"""The rows that have a say in clusters and labels: one of each set of copies."""

from typing import NamedTuple

import numpy as np

from entroscale._core.typing import Array
from entroscale._core.warnings import warn_caller
from entroscale.affinity import Graph, copies_of, first_points, graph_of_groups
from entroscale.inference._locality import is_large
from entroscale.inference._plateaus import own_plateaus
from entroscale.spectral import numbered_by_size

# So few copies, as a share of the rows and of any one row, change nothing in a large graph.
_FEW_COPIES, _FEW_OF_ONE = 0.01, 4


class DistinctRows(NamedTuple):
    """A graph whose points each stand for `masses` rows. `places` has each row's point, or −1."""

    graph: Graph
    masses: Array
    places: Array

    def shared(self, labels: Array) -> Array:
        """Give each row its point's cluster, or else the largest, and number them by size."""
        largest = np.bincount(labels, self.masses).argmax()
        return numbered_by_size(np.where(self.places < 0, largest, labels[self.places]))


def without_copies(graph: Graph) -> DistinctRows:
    """Merge the copies of each row."""
    copies, n = graph.weights(copies_of), graph.n_points
    masses = np.bincount(copies)
    if is_large(graph) and 0 < n - len(masses) <= _FEW_COPIES * n and masses.max() <= _FEW_OF_ONE:
        # They stay and follow their first, which spares the memory of a second graph.
        return DistinctRows(graph, np.ones_like(copies), first_points(copies)[copies])
    return DistinctRows(graph_of_groups(graph, copies), masses, copies)


def distinct_rows(graph: Graph, n_needed: int = 2) -> DistinctRows:
    """Merge copies, and leave out rows that are equally far from all, if enough others remain."""
    distinct, masses, copies = without_copies(graph)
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
