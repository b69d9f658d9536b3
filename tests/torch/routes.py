"""The back ends that this machine can run. Importing this skips a test file without PyTorch."""

import os
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import pytest

import entroscale as es

torch = pytest.importorskip("torch")
# On tensors this small, threads only wait for one another.
torch.set_num_threads(1)

HAS_GPU = torch.cuda.is_available()
DEVICES = ["cpu", "cuda"] if HAS_GPU else ["cpu"]
needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="Triton is not installed")
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"


class Route(NamedTuple):
    """A back end on a device. Its methods take arrays and give records of arrays."""

    backend: str
    device: str

    def tensor(self, values, **options):
        return torch.tensor(np.array(values), device=self.device, **options)

    def search(self, X, k, queries=None):
        queries = None if queries is None else self.tensor(queries)
        found = es.torch.nearest_neighbors(self.tensor(X), k, queries=queries, backend=self.backend)
        return es.Neighbors(**self._arrays(vars(found)))

    def calibrate(self, rows, perplexity, **options):
        result = es.torch.calibrate(self.tensor(rows), perplexity, backend=self.backend, **options)
        return es.Calibration(**self._arrays(vars(result)))

    def affinity(self, X, perplexity=None, **options):
        x = self.tensor(X)
        result = es.torch.entropic_affinity(x, perplexity, backend=self.backend, **options)
        return es.torch.Affinity(**self._arrays(result._asdict()))

    def _arrays(self, record):
        tensors = {name: value for name, value in record.items() if torch.is_tensor(value)}
        assert all(tensor.device.type == self.device for tensor in tensors.values())
        return record | {name: tensor.numpy(force=True) for name, tensor in tensors.items()}


def _over(*routes):
    cases = [
        pytest.param(route, id="-".join(route), marks=needs_triton if "triton" in route else ())
        for route in routes
    ]
    return pytest.mark.parametrize("route", cases)


NUMBA, TRITON = Route("numba", "cpu"), Route("triton", DEVICES[-1])
_PLAIN = [Route("torch", device) for device in DEVICES]

every_route = _over(NUMBA, *_PLAIN, TRITON)
tensor_routes = _over(*_PLAIN, TRITON)
default_routes = _over(NUMBA, *_PLAIN)
plain_routes = _over(*_PLAIN)
