import numpy as np
import pytest

import entroscale as es
from tests.calibration.test_calibrate import ALL_HARD
from tests.torch.routes import TRITON, default_routes, every_route, torch

pytestmark = pytest.mark.filterwarnings("ignore::entroscale.PerplexityWarning")

RNG = np.random.default_rng(0)
X, QUERIES, WEIGHTS = RNG.normal(size=(12, 3)), RNG.normal(size=(4, 3)), RNG.normal(size=(12, 9))


def check(route, function, *arrays):
    inputs = [route.tensor(array, requires_grad=True) for array in arrays]
    # On a GPU, the order of a scattered sum varies.
    options = {"nondet_tol": 1e-10, "fast_mode": route == TRITON}
    assert torch.autograd.gradcheck(function, inputs, **options)
    assert torch.autograd.gradgradcheck(function, inputs, **options | {"fast_mode": True})


@every_route
@pytest.mark.parametrize("perplexity", [2.5, [1.5, 2, 3.3]], ids=str)
def test_calibration(route, perplexity):
    padding = route.tensor(np.where(np.eye(3, 6) > 0, np.inf, 0))

    def calibrate(sq_distances, perplexity):
        result = es.torch.calibrate(
            sq_distances + padding, perplexity, 1e-14, backend=route.backend
        )
        return result.probabilities, result.precision, result.bandwidth

    check(route, calibrate, WEIGHTS[:3, :6] + 4, perplexity)


@default_routes
def test_distances_to_queries(route):
    def search(x, queries):
        return es.torch.nearest_neighbors(x, 3, queries=queries, backend=route.backend).distances

    check(route, search, X, QUERIES)


@every_route
def test_the_whole_graph(route):
    def graph(x, perplexity):
        result = es.torch.entropic_affinity(x, perplexity, n_neighbors=6, backend=route.backend)
        return result.distances, result.probabilities, result.precision

    check(route, graph, X, 2.5)


def gradient(route, rows, weights=WEIGHTS):
    x = route.tensor(rows, requires_grad=True)
    graph = es.torch.entropic_affinity(x, 3, backend=route.backend)
    (graph.probabilities * route.tensor(weights)).sum().backward()
    return x.grad.numpy(force=True)


@default_routes
def test_duplicates_have_the_gradient_of_squared_distances(route):
    # A distance has a corner at 0, but the kernel takes its square, which has none.
    rows = np.vstack([X[:11], X[:1]])
    x = route.tensor(rows, requires_grad=True)
    indices = es.torch.nearest_neighbors(x, 9).indices
    squares = (x[:, None] - x[indices]).square().sum(dim=2)
    (es.torch.calibrate(squares, 3).probabilities * route.tensor(WEIGHTS)).sum().backward()
    np.testing.assert_allclose(gradient(route, rows), x.grad.cpu(), atol=1e-8)


@default_routes
def test_tied_rows_have_finite_gradients(route):
    x = route.tensor(np.vstack([X, np.full((6, 3), 9.0)]), requires_grad=True)
    graph = es.torch.entropic_affinity(x, 3, backend=route.backend)
    assert (graph.status[12:] == es.Status.TIED).all()
    p = graph.probabilities
    (p[:, 1].sum() + torch.xlogy(p, p).sum() + graph.precision.sum()).backward(retain_graph=True)
    assert x.grad.isfinite().all()
    (of_tied,) = torch.autograd.grad(
        p[12:, 0].sum() + graph.precision[12:].sum(), x, retain_graph=True
    )
    assert not of_tied.any()
    graph.distances.sum().backward()
    assert x.grad.isfinite().all()


@default_routes
@pytest.mark.parametrize("perplexity", [1, 4.5, 30, 90])
def test_hard_rows_have_no_nan_in_their_gradients(route, perplexity):
    rows = route.tensor(ALL_HARD, requires_grad=True)
    result = es.torch.calibrate(rows, perplexity, backend=route.backend)
    result.probabilities[:, ::2].sum().backward()
    assert not rows.grad.isnan().any()


@default_routes
@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e-25), ("f4", 1e25), ("f8", 1e-200)])
def test_gradients_follow_the_units(route, dtype, scale):
    scaled = gradient(route, (X * scale).astype(dtype))
    assert scaled.dtype == dtype
    np.testing.assert_allclose(scaled * scale, gradient(route, X), atol=1e-4)


@default_routes
def test_blocks_do_not_change_gradients(route, monkeypatch):
    whole = gradient(route, X)
    for name in "_CPU_BLOCK_BYTES", "_GPU_BLOCK_BYTES":
        monkeypatch.setattr(f"entroscale.device._tensors.{name}", 500)
    np.testing.assert_allclose(gradient(route, X), whole, atol=1e-12)


@every_route
def test_every_tensor_is_made_on_the_inputs_device(route):
    # One made on the default device would have no values. The copies bring in every round.
    rows = np.vstack([RNG.normal(size=(130, 3)), np.zeros((70, 3))])
    x, perplexity = (route.tensor(values, requires_grad=True) for values in (rows, 3.0))
    with torch.device("meta"):
        graph = es.torch.entropic_affinity(x, perplexity, backend=route.backend)
        graph.probabilities[:, 0].sum().backward()
    assert all(tensor.device == x.device for tensor in (*graph, x.grad, perplexity.grad))
    assert x.grad.isfinite().all()


@default_routes
def test_inference_mode_and_compiled_callers(route):
    def loss(x):
        return es.torch.entropic_affinity(2 * x, 3, backend=route.backend).probabilities[:, 0].sum()

    x = route.tensor(X, requires_grad=True)
    compiled = torch.compile(loss, backend="eager")(x)
    torch.testing.assert_close(torch.autograd.grad(compiled, x), torch.autograd.grad(loss(x), x))
    with torch.inference_mode():
        torch.testing.assert_close(loss(x), compiled)
