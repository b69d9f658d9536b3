import pytest

import entroscale as es
from benchmarks.compressai_layer import gdn_class
from tests.torch.routes import DEVICES, torch

pytestmark = [
    pytest.mark.parametrize("device", DEVICES),
    pytest.mark.parametrize("inverse", [False, True]),
]
assert_close = torch.testing.assert_close


def trained(layer, device):
    """Give the layer uneven parameters, of which some have fallen below their bounds."""
    torch.manual_seed(0)
    layer.beta.data.uniform_(0.5, 2)
    layer.gamma.data.uniform_(-0.1, 0.4)
    return layer.to(device)


def draw(*shape, device):
    return 3 * torch.randn(shape, dtype=torch.float64, device=device)


def assert_near(found, expected, error):
    for ours, theirs in zip(found, expected, strict=True):
        size = float(theirs.detach().abs().max()) if theirs.numel() else 0
        assert_close(ours, theirs.to(ours.dtype), rtol=0, atol=error * size)


def formula(layer, x):
    beta, gamma = (each.to(x.dtype) for each in layer.coefficients())
    pools = torch.einsum("ij,bj...->b...i", gamma, x**2) + beta
    return x * pools.movedim(-1, 1) ** (0.5 if layer.inverse else -0.5)


def slopes(function, layer, x, weights):
    y = function(x.requires_grad_())
    return y, *torch.autograd.grad(y, (x, layer.beta, layer.gamma), weights)


@pytest.mark.parametrize("shape", [(2, 6, 5, 7), (3, 40, 50, 31)])
@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-5), ("float64", 1e-13)])
def test_compressais_outputs_gradients_and_checkpoints(device, inverse, shape, dtype, error):
    try:
        theirs = gdn_class()(shape[1], inverse=inverse)
    except ModuleNotFoundError as error:
        pytest.skip(str(error))
    ours = es.torch.GDN(shape[1], inverse=inverse)
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    ours.load_state_dict(trained(theirs, "cpu").state_dict())
    x, weights = draw(2, *shape, device=device).to(getattr(torch, dtype))
    assert_near(*(slopes(f.to(x), f, x, weights) for f in (ours, theirs)), error)


@pytest.mark.parametrize(
    "shape", [(0, 5, 2, 2), (7, 5), (40, 33, 129), (2, 64, 64, 64), (2, 25, 13, 14, 16)]
)
@pytest.mark.parametrize("channels_last", [False, True])
def test_any_shape_and_layout_follows_the_formula(device, inverse, shape, channels_last):
    layer = trained(es.torch.GDN(shape[1], inverse), device)
    x, weights = draw(2, *shape, device=device)
    if channels_last:
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    expected = slopes(lambda x: formula(layer, x), layer, x, weights)
    assert_near(slopes(layer, layer, x.float(), weights.float()), expected, 1e-5)


def test_second_derivatives_and_vmap_of_a_large_input(device, inverse):
    layer = trained(es.torch.GDN(32, inverse), device)
    x = draw(2, 32, 64, 64, device=device).float().div(10).requires_grad_()

    def curvature(function):
        (slope,) = torch.autograd.grad(function(x).sin().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), (x, layer.gamma))

    assert_near(curvature(layer), curvature(lambda x: formula(layer, x)), 1e-4)
    slope = torch.func.grad(lambda x: layer(x).sum())(x)
    assert_near([slope], torch.autograd.grad(layer(x).sum(), x), 1e-5)
    assert_close(torch.vmap(layer)(x[:, None])[:, 0], layer(x))


def test_the_true_inverse_and_the_log_jacobian(device, inverse):
    layer = trained(es.torch.GDN(5, inverse), device).double()
    x = draw(2, 5, 3, 4, device=device) * torch.logspace(-3, 2, 4, device=device)
    x[0, :2] = 0
    assert_close(layer.inverse_transform(layer(x)), x)
    jacobian = torch.autograd.functional.jacobian(layer, x[1:, :, 2, 2])[0, :, 0]
    assert_close(layer.log_det_jacobian(x)[1, 2, 2], jacobian.slogdet().logabsdet)
    y = layer(x[:, :, 0, 2]).detach().requires_grad_()
    assert torch.autograd.gradcheck(lambda y, _: layer.inverse_transform(y), (y, layer.beta))


def test_what_cannot_be_inverted_gives_nan(device, inverse):
    layer = es.torch.GDN(2, inverse).to(device)
    x = torch.tensor([[1.0, 2.0], [1e4, 1.0]], device=device)
    if inverse:
        assert_close(layer.inverse_transform(layer(x)), x)
    else:
        for y in layer(x), x:  # The far row's digits are lost, and no row gives 1e4.
            assert layer.inverse_transform(y).isnan().tolist() == [[False] * 2, [True] * 2]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_floats_keep_their_type_and_do_not_overflow(device, inverse, dtype):
    layer, x = es.torch.GDN(3, inverse).to(device), torch.full((1, 3, 2), 300.0, device=device)
    with torch.autocast(device, torch.bfloat16):
        assert_close(layer(x.to(dtype)), layer(x).to(dtype))


def test_bad_arguments_are_named(device, inverse):
    for options in {"channels": 0}, {"beta_min": 0}, {"gamma_init": -1}:
        with pytest.raises(ValueError, match=next(iter(options))):
            es.torch.GDN(**{"channels": 3, "inverse": inverse} | options)
    with pytest.raises(ValueError, match=r"shape \(batch, 3, ...\)"):
        es.torch.GDN(3, inverse)(torch.zeros(2, 4, device=device))


@pytest.fixture(autouse=True)
def _fused_kernels_for_small_batches(monkeypatch):
    monkeypatch.setattr("entroscale.torch._gdn_steps._LEAST_VALUES", 1 << 17)
