import numpy as np
import pytest

import entroscale as es
from entroscale._core.threads import Workers
from entroscale.embedding._layout import Layout
from entroscale.embedding._motion import Motion
from entroscale.embedding._points import Points
from entroscale.embedding._repulsion import Field
from tests.embedding import oracle


def clumps(n, n_dims, width):
    """Points like those of a map, with float32 values so that the oracle sees the same ones."""
    rng = np.random.default_rng(0)
    centres = rng.uniform(-0.4, 0.4, (12, n_dims))
    points = width * (centres[rng.integers(12, size=n)] + rng.normal(0, 0.03, (n, n_dims)))
    return points.astype(np.float32).astype(np.float64)


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("n", "n_dims", "tolerance"), [(301, 1, 1e-4), (301, 2, 1e-4), (301, 3, 1e-4), (3005, 2, 1e-2)]
)
@pytest.mark.parametrize("exaggeration", [1.0, 12.0])
def test_a_step_follows_the_exact_gradient(n, n_dims, tolerance, exaggeration):
    start = clumps(n, n_dims, 60)
    rows = start + np.random.default_rng(1).normal(0, 1, start.shape)
    affinity = es.EntropicAffinity(10).fit(rows).affinity_
    expected = oracle.gradient(affinity, start, exaggeration)
    rate = 1 / np.abs(expected).max()
    with Workers(2) as workers:
        layout = Layout(affinity, np.arange(n), start, workers)
        layout.sort()
        assert layout.kl_divergence() == pytest.approx(oracle.kl_divergence(affinity, start), 1e-3)
        layout.step(exaggeration, rate)
    # After one step, a coordinate's gain is 0.81 if it rose and 1.2 if it fell.
    moved = start - rate * expected * np.where(expected < 0, 0.81, 1.2)
    moved -= moved.mean(axis=0)
    centred = start - start.mean(axis=0)
    assert relative_error(layout.positions() - centred, moved - centred) < tolerance


@pytest.mark.parametrize("width", [1e-12, 1e-3, 0.01, 0.3, 5, 30, 150])
@pytest.mark.parametrize("flatness", [1, 0])
def test_the_mesh_matches_the_exact_sums_at_every_scale(width, flatness):
    positions = clumps(2001, 2, width) * [1, flatness]
    motion, field = Motion(positions), Field()
    total = field.charge(motion.points)
    field.push(motion.points, motion.push, motion.density, 0, 2001)
    near = oracle.kernel(positions, positions)
    assert total == pytest.approx(near.sum(), rel=2e-3)
    assert relative_error(motion.density[:2001], near.sum(axis=1)) < 3e-3
    expected = oracle.weighted_offsets(near**2, positions, positions)
    assert relative_error(motion.push[:, :2001].T, expected) < 0.02


def test_a_mesh_that_is_used_again_forgets_its_last_points():
    first, second = clumps(500, 2, 40), clumps(500, 2, 40)[::-1] + 0.01
    used = Field()
    used.charge(Points(first))
    assert used.charge(Points(second)) == Field().charge(Points(second))


def test_a_far_point_does_not_blow_up_the_mesh():
    field = Field()
    assert np.isfinite(field.charge(Points(np.vstack([clumps(100, 2, 10), [[1e6, 0]]]))))
    assert max(field._pyramid.shape) < 4200
