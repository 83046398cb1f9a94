"""One interface to torch and JAX, so that a test has one body for both. `make test-frameworks` installs them."""

import importlib
import os

import numpy as np
import pytest


class TorchFramework:
    def __init__(self, device):
        self.module = pytest.importorskip("torch")
        self.Operator = importlib.import_module("kernlet.torch").Operator
        self.device = device

    def to_array(self, values):
        return self.module.tensor(np.asarray(values), device=self.device)

    def to_numpy(self, array):
        return array.detach().cpu().numpy()

    def compute_gradients(self, function, *values):
        """The gradient of the scalar `function` for each of the NumPy `values`."""
        arrays = [self.to_array(value).requires_grad_() for value in values]
        return [self.to_numpy(gradient) for gradient in self.module.autograd.grad(function(*arrays), arrays)]


class JaxFramework:
    def __init__(self, device):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        self.module = pytest.importorskip("jax")
        self.Operator = importlib.import_module("kernlet.jax").Operator
        self.device = self.module.devices(device)[0]

    def to_array(self, values):
        return self.module.device_put(np.asarray(values), self.device)

    def to_numpy(self, array):
        return np.asarray(array)

    def compute_gradients(self, function, *values):
        gradients = self.module.grad(function, range(len(values)))(*map(self.to_array, values))
        return [self.to_numpy(gradient) for gradient in gradients]


@pytest.fixture(params=["torch", "jax"])
def framework(request, device):
    """A test file for one framework selects it by indirect parametrisation."""
    if request.param == "torch":
        yield TorchFramework(device)
        return
    framework = JaxFramework(device)
    with framework.module.enable_x64():
        yield framework
