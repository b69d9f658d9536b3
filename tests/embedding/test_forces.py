from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import entroscale as es
from entroscale._core.threads import Workers
from entroscale.embedding import Options
from entroscale.embedding._attraction import pull
from entroscale.embedding._edges import Edges
from entroscale.embedding._kernels import Cauchy, Student
from entroscale.embedding._layout import MapLayout, MapMethod
from entroscale.embedding._mesh import MeshRepulsion
from entroscale.embedding._optimizers import Step
from entroscale.embedding._points import Forces, MapPoints
from entroscale.embedding._repulsion import exact_or_mesh
from entroscale.embedding._tsne_layout import map_method
from tests.embedding import oracle


def clumps(n, n_dims, width):
    """Points like those of a map, with float32 values so that the oracle sees the same ones."""
    rng = np.random.default_rng(0)
    centres = rng.uniform(-0.4, 0.4, (12, n_dims))
    points = width * (centres[rng.integers(12, size=n)] + rng.normal(0, 0.03, (n, n_dims)))
    return points.astype(np.float32).astype(np.float64)


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def summed(kernel, positions, mesh=None):
    """The mesh's sum of the kernel over distinct pairs, and the push on each point."""
    points, mesh = MapPoints.at(positions), mesh or MeshRepulsion(kernel)
    forces = Forces.on(points)
    total = sum(task() for task in mesh.prepare(points, forces))
    mesh.push(points, forces, 0, points.n)
    assert not forces.push[points.n_dims :, : points.n].any()
    return total, forces.push[: points.n_dims, : points.n].T


@pytest.mark.parametrize("dof", [0.3, 1, 20])
def test_the_oracles_gradient_is_the_slope_of_its_divergence(dof):
    points, nudge = clumps(40, 3, 10), np.random.default_rng(1).normal(0, 1e-6, (40, 3))
    affinity = es.EntropicAffinity(5).fit(points).affinity_
    ahead, behind = (oracle.kl_divergence(affinity, points + by, dof) for by in (nudge, -nudge))
    slope = np.vdot(oracle.gradient(affinity, points, dof=dof), nudge)
    assert (ahead - behind) / 2 == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize(
    ("n_dims", "method", "tolerance"),
    [(n_dims, "exact", 1e-4) for n_dims in (1, 2, 3, 5)]
    + [(n_dims, "auto", 1e-2) for n_dims in (1, 2, 3)],
)
@pytest.mark.parametrize(("exaggeration", "dof"), [(1, 1), (12, 1), (1, 0.5), (1, 4)])
def test_a_step_follows_the_exact_gradient(
    n_dims, method, tolerance, exaggeration, dof, monkeypatch
):
    monkeypatch.setattr("entroscale.embedding._repulsion._MESH_FROM", 0)
    n, parts = 301 if method == "exact" else 1205, map_method(Options(dof=dof, method=method))
    start = clumps(n, n_dims, 60)
    rows = start + np.random.default_rng(1).normal(0, 1, start.shape)
    affinity = es.EntropicAffinity(10).fit(rows).affinity_
    expected = oracle.gradient(affinity, start, exaggeration, dof)
    rate = 1 / np.abs(expected).max()
    with Workers(2) as workers:
        layout = MapLayout(parts, Edges.of(affinity, workers), start, workers)
        layout.sort()
        assert layout.kl_divergence() == pytest.approx(
            oracle.kl_divergence(affinity, start, dof), 1e-3
        )
        layout.take(Step(exaggeration / layout.total_weight, 1.0, 4 * rate))
    # After one step, a coordinate's gain is 0.81 if it rose and 1.2 if it fell.
    moved = start - rate * expected * np.where(expected < 0, 0.81, 1.2)
    moved -= moved.mean(axis=0)
    centred = start - start.mean(axis=0)
    assert relative_error(layout.positions() - centred, moved - centred) < tolerance


@pytest.mark.parametrize("width", [1e-12, 1e-3, 0.01, 0.3, 5, 30, 150])
@pytest.mark.parametrize("n_dims", [1, 2, 3])
@pytest.mark.parametrize("dof", [0.1, 1, 100])
def test_the_mesh_matches_the_exact_sums_at_every_scale(width, n_dims, dof):
    positions = clumps(2001 if dof == 1 else 1001, n_dims, width)
    total, push = summed(map_method(Options(dof=dof)).kernel, positions)
    near = oracle.own_kernel(positions, dof)
    assert total == pytest.approx(near.sum(), rel=2e-3)
    expected = oracle.weighted_offsets(near ** (1 + 1 / dof), positions, positions)
    assert relative_error(push, expected) < 0.02


@pytest.mark.parametrize("width", [1e-12, 5, 30, 1000])
@pytest.mark.parametrize("n_dims", [1, 2, 3])
@pytest.mark.parametrize("dof", [0.5, 1])
def test_a_fixed_mesh_matches_the_exact_sums_at_new_points(width, n_dims, dof):
    positions = clumps(1001, n_dims, width)
    places = (positions[:200] + np.random.default_rng(1).normal(0, 1, (200, n_dims))).astype("f")
    points, mesh = MapPoints.at(places), MeshRepulsion(map_method(Options(dof=dof)).kernel)
    forces = Forces.on(points)
    mesh.fix(MapPoints.at(positions))
    mesh.push(points, forces, 0, 200)
    near = oracle.kernel(places, positions, dof)
    assert relative_error(forces.density[:200], near.sum(axis=1)) < 3e-3
    expected = oracle.weighted_offsets(near ** (1 + 1 / dof), places, positions)
    assert relative_error(forces.push[:n_dims, :200].T, expected) < 0.02


@pytest.mark.parametrize("n_dims", [2, 3])
def test_a_mesh_that_is_used_again_forgets_its_last_points(n_dims):
    first, used = clumps(500, n_dims, 40), MeshRepulsion(Cauchy())
    summed(Cauchy(), first, used)
    again, fresh = (summed(Cauchy(), first + 0.01, mesh) for mesh in (used, None))
    assert again[0] == fresh[0]
    np.testing.assert_array_equal(again[1], fresh[1])


@pytest.mark.parametrize("n_dims", [1, 2, 3])
@pytest.mark.parametrize("kernel", [Cauchy(), Student(0.5)])
def test_far_points_neither_blow_up_the_mesh_nor_blur_the_rest(n_dims, kernel):
    positions = np.vstack([clumps(500, n_dims, 10), 1e6 * np.eye(n_dims)])
    mesh, dof = MeshRepulsion(kernel), kernel.offset()
    total, push = summed(kernel, positions, mesh)
    assert mesh._mesh.pyramid.charges.nbytes < 1e7
    near = oracle.own_kernel(positions, dof)
    assert total == pytest.approx(near.sum(), rel=2e-3)
    expected = oracle.weighted_offsets(near ** (1 + 1 / dof), positions, positions)
    assert relative_error(push, expected) < 0.02


def test_a_mesh_grows_finer_when_the_points_crowd_together():
    corners = [[-100, -100, -100], [100, 100, 100]]
    mesh, spacings = MeshRepulsion(Cauchy()), []
    for width in 200, 20:
        inside = np.random.default_rng(0).uniform(-width / 2, width / 2, (5000, 3))
        summed(Cauchy(), np.vstack([inside, corners]), mesh)
        spacings.append(mesh._mesh.frame.spacing)
    assert spacings[1] < spacings[0] / 1.5


@pytest.mark.parametrize("n_dims", [1, 3, 6])
@pytest.mark.parametrize("is_precise", [False, True])
def test_the_pull_takes_any_number_of_dimensions(n_dims, is_precise):
    positions = clumps(101, n_dims, 10)
    weights = sparse.csr_array(sparse.random(101, 101, 0.3, random_state=0))
    points, edges = MapPoints.at(positions), Edges.of(weights, Workers(1), is_precise=is_precise)
    found = np.ones_like(points.planes)
    pull(Cauchy(), edges.tiers[0], points, points, found, 0, 101)
    strengths = weights.toarray() * oracle.kernel(positions, positions)
    expected = -oracle.weighted_offsets(strengths, positions, positions)
    assert relative_error(found[:n_dims, :101].T, expected) < 1e-5


class Plain(NamedTuple):
    velocity: np.ndarray

    def propose(self, at, force, rate):
        return rate * force


@pytest.mark.parametrize(("n", "tolerance"), [(301, 1e-4), (2301, 1e-2)])
def test_another_optimizer_needs_no_loops_of_its_own(n, tolerance):
    start = clumps(n, 2, 60)
    affinity = es.EntropicAffinity(10).fit(start).affinity_
    base = 2 + cdist(start, start, "sqeuclidean")
    near = 4 / base**2 - np.eye(n)
    strengths = (near / near.sum() - affinity.toarray() / affinity.sum()) * 2 / base
    expected = oracle.weighted_offsets(strengths, start, start)
    rate = 1 / np.abs(expected).max()
    method = MapMethod(Student(2.0), exact_or_mesh, lambda points: Plain(0 * points.planes), True)
    with Workers(1) as workers:
        layout = MapLayout(method, Edges.of(affinity, workers), start, workers)
        layout.take(Step(1 / layout.total_weight, 1.0, rate))
    assert relative_error(layout.points.positions() - start, rate * expected) < tolerance
