"""Generated shapes in two and three dimensions, each with the number of its part for every row."""

import numpy as np
from sklearn import datasets


def shapes(seed, scale=1.0):
    """Give (name, rows, truth) for 18 shapes. `scale` multiplies their numbers of rows."""
    random = np.random.default_rng(seed)

    def count(n):
        return round(n * scale)

    def blob(n, centre, spread=1.0):
        return centre + spread * random.normal(size=(count(n), len(centre)))

    def box(n, low, high):
        return random.uniform(low, high, (count(n), len(low)))

    def curve(n, path, noise):
        points = np.column_stack(path(random.random(count(n))))
        return points + noise * random.normal(size=points.shape)

    def ring(n, radius, noise):
        return curve(n, lambda t: radius * _circle(t), noise)

    def sphere(n, radius, noise):
        points = blob(n, (0, 0, 0))
        return radius * points / np.linalg.norm(points, axis=1)[:, None] + blob(n, (0, 0, 0), noise)

    def arm(turn):
        return curve(500, lambda t: np.sqrt(0.05 + t) * _circle(1.3 * np.sqrt(t) + turn), 0.02)

    def link(shift, axes):
        return (
            curve(500, lambda t: np.vstack([_circle(t), 0 * t])[axes], 0.1) + shift * np.eye(3)[0]
        )

    def parts_of(rows, truth):
        return [rows[truth == part] for part in np.unique(truth)]

    def moons(noise):
        return parts_of(*datasets.make_moons(count(1000), noise=noise, random_state=seed))

    shear = np.array([[0.6, -0.6], [-0.4, 0.8]])
    parts = {
        "moons": moons(0.06),
        "moons that touch": moons(0.11),
        "rings": [ring(500, 1, 0.05), ring(500, 0.5, 0.05)],
        "target": [blob(300, (0, 0), 0.25), ring(600, 1.5, 0.13), ring(900, 3, 0.13)],
        "spirals": [arm(turn / 3) for turn in range(3)],
        "stripes": [box(500, (0, y), (12, y + 0.6)) for y in range(4)],
        "three blobs": [blob(400, centre) for centre in [(0, 0), (7, 0), (3, 7)]],
        "blobs that touch": [blob(400, centre) for centre in [(0, 0), (4.5, 0), (2, 4), (7, 4)]],
        "sheared blobs": [blob(500, c) @ shear for c in [(-9, -5), (-4, 0), (2, 0.5)]],
        "unequal spreads": [blob(500, (-9, -5)), blob(500, (-4, 0), 2.5), blob(500, (2, 0.5), 0.5)],
        "unequal sizes": [blob(2000, (0, 0), 1.5), blob(150, (7, 0), 0.6), blob(60, (0, 7), 0.5)],
        "25 blobs": [blob(80, 5.5 * np.array(centre)) for centre in np.ndindex(5, 5)],
        "face": [
            *(blob(150, (x, 1), 0.2) for x in (-1, 1)),
            curve(400, lambda t: 1.5 * _circle(0.6 + 0.3 * t), 0.08),
            ring(900, 2.8, 0.08),
        ],
        "box, blobs and bar": [
            box(800, (0, 0), (6, 6)),
            blob(200, (8.5, 1.5), 0.7),
            blob(200, (8.5, 4.7), 0.7),
            box(300, (0, 7), (10, 7.7)),
        ],
        "chain links": [link(0, [0, 1, 2]), link(1, [0, 2, 1])],
        "core and shell": [blob(400, (0, 0, 0), 0.3), sphere(800, 2, 0.1)],
        "tetrahedron": [blob(150, 3.2 * corner) for corner in np.vstack([np.eye(3), [1, 1, 1]])],
        "helices": [
            curve(700, lambda t, turn=turn: [*_circle(2 * t + turn), 6 * t], 0.12)
            for turn in (0, 0.5)
        ],
    }
    for name, pieces in parts.items():
        truth = np.repeat(np.arange(len(pieces)), [len(piece) for piece in pieces])
        order = random.permutation(len(truth))
        yield name, np.vstack(pieces)[order], truth[order]


def _circle(turns):
    return np.array([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)])
