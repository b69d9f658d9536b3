from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import gammainc

import entroscale as es
from entroscale._core.threads import Workers
from entroscale.embedding._attraction import Edges
from entroscale.embedding._kernels import Cauchy
from entroscale.embedding._layout import MapLayout, MapMethod
from entroscale.embedding._mesh import MeshRepulsion
from entroscale.embedding._optimizers import Step
from entroscale.embedding._points import Forces, MapPoints
from entroscale.embedding._repulsion import exact_or_mesh
from entroscale.embedding._tsne_layout import METHOD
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
        layout = MapLayout(METHOD, affinity, np.arange(n), start, workers)
        layout.sort()
        assert layout.kl_divergence() == pytest.approx(oracle.kl_divergence(affinity, start), 1e-3)
        layout.take(Step(exaggeration / layout.total_weight, 1.0, 4 * rate))
    # After one step, a coordinate's gain is 0.81 if it rose and 1.2 if it fell.
    moved = start - rate * expected * np.where(expected < 0, 0.81, 1.2)
    moved -= moved.mean(axis=0)
    centred = start - start.mean(axis=0)
    assert relative_error(layout.positions() - centred, moved - centred) < tolerance


@pytest.mark.parametrize("width", [1e-12, 1e-3, 0.01, 0.3, 5, 30, 150])
@pytest.mark.parametrize("flatness", [1, 0])
def test_the_mesh_matches_the_exact_sums_at_every_scale(width, flatness):
    positions = clumps(2001, 2, width) * [1, flatness]
    points, mesh = MapPoints.at(positions), MeshRepulsion(Cauchy())
    forces, total = Forces.on(points), mesh.charge(points)
    mesh.push(points, forces, 0, 2001)
    near = oracle.kernel(positions, positions)
    assert total == pytest.approx(near.sum(), rel=2e-3)
    assert relative_error(forces.density[:2001], near.sum(axis=1)) < 3e-3
    expected = oracle.weighted_offsets(near**2, positions, positions)
    assert relative_error(forces.push[:, :2001].T, expected) < 0.02


def test_a_mesh_that_is_used_again_forgets_its_last_points():
    first, second = clumps(500, 2, 40), clumps(500, 2, 40)[::-1] + 0.01
    used = MeshRepulsion(Cauchy())
    used.charge(MapPoints.at(first))
    assert used.charge(MapPoints.at(second)) == MeshRepulsion(Cauchy()).charge(MapPoints.at(second))


def test_a_far_point_does_not_blow_up_the_mesh():
    mesh = MeshRepulsion(Cauchy())
    assert np.isfinite(mesh.charge(MapPoints.at(np.vstack([clumps(100, 2, 10), [[1e6, 0]]]))))
    assert max(mesh._pyramid.shape) < 4200


@pytest.mark.parametrize("n_dims", [1, 3, 6])
def test_the_pull_takes_any_number_of_dimensions(n_dims):
    positions, rows = clumps(101, n_dims, 10), np.arange(101)
    weights = sparse.csr_array(sparse.random(101, 101, 0.3, random_state=0))
    points, edges = MapPoints.at(positions), Edges(weights, rows, Cauchy())
    with Workers(1) as workers:
        edges.arrange(rows, rows, workers)
    pull = np.ones_like(points.planes)
    edges.pull(points, points, pull, 0, 101)
    strengths = weights.toarray() * oracle.kernel(positions, positions)
    expected = -oracle.weighted_offsets(strengths, positions, positions)
    assert relative_error(pull[:n_dims, :101].T, expected) < 1e-5


class LightTail(NamedTuple):
    """(1 + d²/2)⁻²."""

    two: float = 2.0

    def offset(self):
        return self.two

    def value(self, base):
        return 4 / (base * base)

    def force(self, base, weight):
        return 2 * weight / base

    def gaussians(self, d2, rate):
        return gammainc(2, rate * (2 + d2)) * 4 / (2 + d2) ** 2


class Plain(NamedTuple):
    velocity: np.ndarray

    def propose(self, at, force, rate):
        return rate * force


@pytest.mark.parametrize(("n", "tolerance"), [(301, 1e-4), (2301, 1e-2)])
def test_another_kernel_and_optimizer_need_no_loops_of_their_own(n, tolerance):
    start = clumps(n, 2, 60)
    affinity = es.EntropicAffinity(10).fit(start).affinity_
    base = 2 + cdist(start, start, "sqeuclidean")
    near = 4 / base**2 - np.eye(n)
    strengths = (near / near.sum() - affinity.toarray() / affinity.sum()) * 2 / base
    expected = oracle.weighted_offsets(strengths, start, start)
    rate = 1 / np.abs(expected).max()
    method = MapMethod(LightTail(), exact_or_mesh, lambda points: Plain(0 * points.planes), True)
    with Workers(1) as workers:
        layout = MapLayout(method, affinity, np.arange(n), start, workers)
        layout.take(Step(1 / layout.total_weight, 1.0, rate))
    assert relative_error(layout.points.positions() - start, rate * expected) < tolerance
