"""Copies of a row count once on a map, and share one spot."""

import numpy as np

from entroscale.affinity import Graph, copies_of, first_points, graph_of_groups

_FEW_COPIES = 0.1  # Of the rows.


class MappedRows:
    """A graph without its copies, which would push one another apart and swamp the kernel's sum.

    Attributes:
        groups: For each row of `graph`, its number among the distinct ones.
        firsts: For each distinct row, the first of its copies in `graph`.
        mapped: The graph whose weights are laid out: `graph`, or that of its distinct rows.
        rows: Those of `mapped` that stand for the distinct rows.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph, self.groups = graph, graph.weights(copies_of)
        self.firsts = first_points(self.groups)
        # A few copies are just left out, which spares a large map the memory of a second graph.
        are_few = len(self.firsts) >= (1 - _FEW_COPIES) * len(self.groups)
        if are_few and np.bincount(self.groups).max() <= graph.target.perplexities.min():
            self.mapped, self.rows = graph, self.firsts
        else:
            self.mapped, self.rows = (
                graph_of_groups(graph, self.groups),
                np.arange(len(self.firsts)),
            )
