"""Rows and text whose right treatment is known."""

import numpy as np

AWKWARD = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(2)>",
    "=1+1",
    '$$x$$ {{7*7}}, "ü"',
]


def four_clusters(n):
    """Rows that are their own map. Row 0 is far from all, and row 1 has the wrong label.

    Groups 0 and 1 lie at the bottom right and the top left, 2 at the bottom left and 3 opposite.
    """
    groups = np.arange(n) % 4
    rows = np.random.default_rng(0).uniform(size=(n, 2)) + 2 * np.eye(4)[:, :2][groups]
    rows[groups == 3] += 2
    rows[0], groups[1] = (1.5, 1.5), 2
    return rows, groups


def shop():
    """The arguments of a report with names, two labels and a price."""
    rows, groups = four_clusters(400)
    return {
        "embedding": rows,
        "names": [f"{AWKWARD[row % 4]} #{row}" for row in range(398)] + ["Joanna", "Anna"],
        "labels": {"kind": np.array(AWKWARD)[groups], "half": np.repeat(["early", "late"], 200)},
        "values": {"price": 134905 + np.arange(400)},
        "features": rows,
        "feature_names": ["east", AWKWARD[1]],
        "title": AWKWARD[0],
    }
