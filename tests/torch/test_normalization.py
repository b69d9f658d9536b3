import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import entroscale as es
from tests.torch.routes import DEVICES, torch

pytestmark = pytest.mark.parametrize("device", DEVICES)

RNG = np.random.default_rng(0)
MIXED = (RNG.normal(size=(600, 4)) / np.sqrt(RNG.chisquare(3, (600, 1)))) @ RNG.normal(size=(4, 4))
DATA = {"full": MIXED + 5, "dependent": np.c_[MIXED[:, :3], MIXED[:, :3].sum(axis=1)]}


def fitted_layer(device, **options):
    fitted = es.DivisiveNormalization().fit(DATA["full"])
    return es.torch.DivisiveNormalization.from_estimator(fitted, **options).to(device)


@pytest.mark.parametrize("whiten", [True, False])
@pytest.mark.parametrize("name", DATA)
def test_a_layer_computes_what_its_estimator_does(device, name, whiten):
    X = DATA[name]
    fitted = es.DivisiveNormalization(whiten=whiten).fit(X)
    layer = es.torch.DivisiveNormalization.from_estimator(fitted).to(device)
    x = torch.tensor(X, device=device)
    assert_allclose(layer(x).cpu(), fitted.transform(X), atol=1e-12)
    assert_allclose(layer.log_det_jacobian(x).cpu(), fitted.log_det_jacobian(X), atol=1e-10)
    assert_allclose(layer.inverse(layer(x)).cpu(), X, atol=1e-8)
    assert not list(layer.parameters())


@pytest.mark.parametrize("dim", [1, -3])
def test_channels_are_normalized_as_rows_are(device, dim):
    rows = torch.tensor(DATA["full"], device=device)
    image = rows.view(2, 15, 20, 4).movedim(-1, 1).contiguous()
    for make in es.torch.DivisiveNormalization, partial(fitted_layer, device):
        flat, layer = make(), make(dim=dim)
        torch.testing.assert_close(layer(image).movedim(1, -1).reshape(-1, 4), flat(rows))
        expected = flat.log_det_jacobian(rows).view(2, 15, 20)
        torch.testing.assert_close(layer.log_det_jacobian(image), expected)
        torch.testing.assert_close(layer.inverse(layer(image)), image)
        torch.testing.assert_close(layer.inverse(layer(image), layer.divisors(image)), image)


def test_the_log_jacobian_is_autograds(device):
    x = torch.tensor(DATA["full"][0], device=device)
    for layer in es.torch.DivisiveNormalization(3.0), fitted_layer(device):
        jacobian = torch.autograd.functional.jacobian(layer, x)
        torch.testing.assert_close(layer.log_det_jacobian(x), jacobian.slogdet().logabsdet)


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("method", ["forward", "inverse", "log_det_jacobian"])
def test_gradients_in_the_input_and_in_alpha_at_zero_too(device, method, dim):
    layer = es.torch.DivisiveNormalization(0.7, learn_alpha=True, dim=dim).to(device)
    x = torch.tensor([[0, 0, 0], [0, 0.3, -0.5], [0, 0.1, 0.2]], dtype=torch.float64, device=device)
    inputs = x.requires_grad_(), layer.log_alpha
    # The check moves log_alpha in place, so the layer sees it.
    assert torch.autograd.gradcheck(lambda x, _: getattr(layer, method)(x), inputs)
    assert torch.autograd.gradgradcheck(lambda x, _: getattr(layer, method)(x), inputs)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_forward_mode_has_the_curvature_at_zero(device):
    log_det = es.torch.DivisiveNormalization().log_det_jacobian  # −2·log(1 + x′x)
    hessian = torch.func.jacfwd(torch.func.jacfwd(log_det))(torch.zeros(2, device=device))
    assert_allclose(hessian.cpu(), -4 * np.eye(2))


def test_alpha_is_learned(device):
    x = torch.tensor(MIXED, dtype=torch.float32, device=device)
    target = x / (5 + x.square().sum(dim=1, keepdim=True)).sqrt()
    layer = es.torch.DivisiveNormalization(learn_alpha=True).to(device)
    for _ in range(100):
        (slope,) = torch.autograd.grad((layer(x) - target).square().mean(), layer.parameters())
        layer.log_alpha.data -= 50 * slope
    assert layer.alpha.item() == pytest.approx(5, rel=1e-3)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_narrow_floats_keep_their_type_and_do_not_overflow(device, dtype):
    x = torch.tensor(DATA["full"] * 100, device=device).to(dtype)
    for layer in es.torch.DivisiveNormalization(), fitted_layer(device):
        with torch.autocast(device, torch.bfloat16):
            y = layer(x)
        torch.testing.assert_close(y, layer(x.double()).to(dtype))


def test_far_vectors_need_their_divisors_and_overflow_is_not_silent(device):
    layer = es.torch.DivisiveNormalization()
    x = torch.tensor([[1.0, 2.0], [3e6, 4e6]], device=device)
    with pytest.raises(ValueError, match=r"vector at \[1\].*divisors"):
        layer.inverse(layer(x))
    torch.testing.assert_close(layer.inverse(layer(x), layer.divisors(x)), x)
    assert layer(x * 1e15).isnan().tolist() == [[False, False], [True, True]]


def test_a_layer_survives_pickling_and_its_state_dict(device):
    layer, other = fitted_layer(device, learn_alpha=True), fitted_layer(device)
    layer.log_alpha.data += 1
    layer.mean += 1
    other.load_state_dict(layer.state_dict())
    x = torch.tensor(MIXED, device=device)
    for restored in other, pickle.loads(pickle.dumps(layer)):
        assert torch.equal(restored(x), layer(x))


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("assign", [False, True])
def test_a_checkpoint_loads_into_a_fresh_network(device, name, assign, tmp_path):
    Layer, x = es.torch.DivisiveNormalization, torch.tensor(DATA[name], device=device)
    layer = Layer.from_estimator(es.DivisiveNormalization().fit(DATA[name])).to(device)
    torch.save(torch.nn.Sequential(layer).state_dict(), tmp_path / "network.pt")
    network = torch.nn.Sequential(Layer()).to("meta" if assign else device)
    network.load_state_dict(torch.load(tmp_path / "network.pt"), assign=assign)
    for method in "forward", "log_det_jacobian", "divisors":
        assert torch.equal(getattr(network[0], method)(x), getattr(layer, method)(x))
    assert torch.equal(network[0].inverse(layer(x)), layer.inverse(layer(x)))
    with pytest.raises(ValueError, match="4 features"):
        network(x[:, :3])


@pytest.mark.parametrize("name", [*DATA, "constant"])
def test_a_checkpoint_with_no_rank_gives_what_it_gave(device, name):
    # Whitening gives this constant column a gain of 1, so it adds nothing to the determinant.
    X = DATA.get(name, np.c_[np.indices((2, 2, 2)).reshape(3, -1).T * 2.0, np.ones(8)])
    Layer, x = es.torch.DivisiveNormalization, torch.tensor(X, device=device)
    fitted = es.DivisiveNormalization().fit(X)
    layer, like, fresh = Layer.from_estimator(fitted), Layer.from_estimator(fitted), Layer()
    layer.log_alpha += 1
    names = "log_alpha", "mean", "whitening", "colouring", "whitening_log_det"
    expected = layer.to(device).log_det_jacobian(x)
    for each in like, fresh:
        each.to(device).load_state_dict({name: getattr(layer, name) for name in names})
        assert torch.equal(each(x), layer(x))
    assert torch.equal(like.log_det_jacobian(x), expected)
    if name == "full":
        assert torch.equal(fresh.log_det_jacobian(x), expected)
    else:
        with pytest.raises(ValueError, match="from_estimator"):
            fresh.log_det_jacobian(x)


def test_a_checkpoint_that_does_not_fit_is_refused(device):
    Layer, state = es.torch.DivisiveNormalization, fitted_layer(device).state_dict()
    assert list(Layer().state_dict()) == ["log_alpha"]
    with pytest.raises(RuntimeError, match="size mismatch for colouring"):
        Layer().load_state_dict(state | {"colouring": torch.eye(3)})
    with pytest.raises(RuntimeError, match=r"Missing key.*whitening"):
        fitted_layer(device).load_state_dict(Layer().state_dict())


def test_bad_arguments_are_named(device):
    Layer, x = es.torch.DivisiveNormalization, torch.zeros(5, 3, device=device)
    for call, message in [
        (lambda: Layer(0), "alpha must be"),
        (lambda: Layer(dim=2)(x), "no axis 2"),
        (lambda: Layer().inverse(x, x), "divisors must have the shape"),
        (lambda: Layer.from_estimator(es.DivisiveNormalization()), "must be a fitted"),
        (lambda: fitted_layer(device)(x), "4 features on axis -1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


LAYERS = {
    "DN": lambda device: es.torch.DivisiveNormalization(learn_alpha=True, dim=1),
    "fitted DN": partial(fitted_layer, dim=1, learn_alpha=True),
    "GDN": lambda device: es.torch.GDN(4),
    "inverse GDN": lambda device: es.torch.GDN(4, inverse=True),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_compile_and_export_as_one_graph(device, name):
    layer, x = LAYERS[name](device).to(device), torch.randn(3, 4, 5, 6, device=device)
    exported = torch.export.export(layer, (x,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    torch.testing.assert_close(exported.module()(x[:2]), layer(x[:2]))
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    inputs = x.requires_grad_(), *layer.parameters()
    found, expected = (torch.autograd.grad(f(x).sin().sum(), inputs) for f in (compiled, layer))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("name", LAYERS)
def test_layers_need_no_float64(device, name):
    class NoFloat64(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **options or {})
            assert getattr(result, "dtype", None) != torch.float64, function
            return result

    layer = LAYERS[name](device).to(device, torch.float32)
    x = torch.tensor(DATA["full"][:5], dtype=torch.float32, device=device)
    undo = layer.inverse_transform if "GDN" in name else layer.inverse
    with NoFloat64():
        layer.log_det_jacobian(x).sum().backward()
        back = undo(layer(x))
    torch.testing.assert_close(back, x, rtol=1e-3, atol=1e-3)
