"""kernlet.jax under JAX's transformations, and the handler's use of XLA's interface."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet
from kernlet import cuda
from support.operator_kernels import (
    DENSE_LAYER,
    GATHER,
    HAND_WRITTEN_DENSE_LAYER,
    NegativeValueError,
    compute_dense_gradients,
    compute_dense_layer,
    dense_layer,
    gather,
    make_dense_inputs,
)

pytestmark = pytest.mark.parametrize("framework", ["jax"], indirect=True)


@pytest.fixture
def jax(framework):
    with framework.module.default_device(framework.device):
        yield framework.module


@pytest.mark.parametrize("declaration", [HAND_WRITTEN_DENSE_LAYER, DENSE_LAYER], ids=["hand-written", "derived"])
def test_jit_grad_and_vmap_compose(jax, framework, declaration):
    layer = framework.Operator(dense_layer, **declaration)
    x, weights = make_dense_inputs()
    batch, scales = np.stack([x, 2 * x]), np.array([1.0, -2.0, 3.0])

    nested = jax.jit(jax.vmap(jax.vmap(layer, (None, None, 0)), (1, None, None)))
    expected = [[compute_dense_layer(item, weights, scale) for scale in scales] for item in batch]
    assert_allclose(nested(batch.swapaxes(0, 1), weights, scales), expected)
    assert jax.vmap(layer, (0, None, None))(batch[:0], weights, 1.5).shape == (0, 5, 4)

    def compute_loss(weights, x):
        return layer(x, weights, 1.5).sum()

    expected = [compute_dense_gradients(item, weights, 1.5, 1.0)[1] for item in batch]
    assert_allclose(jax.jit(jax.vmap(jax.grad(compute_loss), (None, 0)))(weights, batch), expected)
    batch_grad = jax.jit(jax.grad(lambda weights: jax.vmap(compute_loss, (None, 0))(weights, batch).sum()))
    assert_allclose(batch_grad(weights), sum(expected))


def test_gradient_through_scan_and_checkpoint(jax, framework):
    layer = framework.Operator(dense_layer, **HAND_WRITTEN_DENSE_LAYER)
    x, weights = make_dense_inputs()

    def compute_gradient(function):
        def compute_loss(weights):
            step = jax.checkpoint(lambda state, _: (function(state, weights, 1.5), None))
            return jax.lax.scan(step, x, length=3)[0].sum()

        return jax.jit(jax.grad(compute_loss))(weights[:, :3])

    assert_allclose(
        compute_gradient(layer), compute_gradient(lambda x, weights, scale: scale * jax.numpy.tanh(x @ weights))
    )


def test_sharded_arrays_and_shard_map_in_32_bit_mode(framework, run_python):
    source = """
        import itertools, jax, numpy as np
        from jax.sharding import AxisType, PartitionSpec
        from kernlet.jax import Operator
        from support.operator_kernels import *

        layer = Operator(dense_layer, **HAND_WRITTEN_DENSE_LAYER)
        x, weights = map(np.float32, make_dense_inputs(8))
        expected, rows = compute_dense_gradients(x, weights, 1.5, 1.0), PartitionSpec("rows")
        call_layer = lambda x, weights: layer(x, weights, 1.5)
        mapped = lambda *arrays: jax.shard_map(call_layer, in_specs=(rows, PartitionSpec()), out_specs=rows)(*arrays)
        for function, axis_type in itertools.product((call_layer, mapped), (AxisType.Auto, AxisType.Explicit)):
            with jax.set_mesh(jax.make_mesh((2,), ("rows",), (axis_type,))):
                compute_gradients = jax.jit(jax.grad(lambda *arrays: function(*arrays).sum(), (0, 1)))
                for actual, reference in zip(compute_gradients(jax.device_put(x, rows), weights), expected):
                    np.testing.assert_allclose(actual, reference, atol=1e-5)
    """
    run_python(source, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2", PYTHONPATH=os.pathsep.join(sys.path))


def test_other_derivatives_are_rejected(jax, framework):
    layer = framework.Operator(dense_layer, **HAND_WRITTEN_DENSE_LAYER)
    x, weights = make_dense_inputs()
    with pytest.raises(ValueError, match="cannot be differentiated"):
        jax.grad(jax.grad(lambda scale: layer(x, weights, scale).sum()))(1.5)
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jvp(lambda x: layer(x, weights, 1.5), (x,), (x,))


def test_unknown_plan_is_rejected(jax, framework):
    """A computation that another process serialised can have one."""
    call = jax.ffi.ffi_call("kernlet_launch", jax.ShapeDtypeStruct((1,), np.float32))
    with pytest.raises(Exception, match="that this process has not traced"):
        np.asarray(call(plan=np.int64(-1)))


def test_compiled_computation_runs_no_python(jax, framework):
    """The first run compiles a kernel that can raise. A later direct launch must still raise the right class."""
    kernel = cuda.jit(gather.py_func)
    values, indices = framework.to_array([1.0, 2.0]), framework.to_array([1, 0])
    compiled = jax.jit(framework.Operator(kernel, **GATHER)).lower(values, indices).compile()
    file_names = []
    sys.setprofile(lambda frame, *_: file_names.append(frame.f_code.co_filename))
    try:
        result = compiled(values, indices).block_until_ready()
    finally:
        sys.setprofile(None)
    assert result.tolist() == [2, 1]
    assert not [name for name in file_names if name.startswith(str(Path(kernlet.__file__).parent))]
    for index, error_class in [(0, NegativeValueError), (5, IndexError)]:
        with pytest.raises(error_class):
            kernel[1, 256](np.array([-1.0, 2.0]), np.array([1, index]), np.zeros(2))


def test_declared_abi_matches_the_header_of_jaxlib(jax, framework):
    source = Path(__file__).with_name("xla_abi_check.c")
    include_options = [f"-I{source.parents[2] / 'src'}", f"-I{jax.ffi.include_dir()}"]
    result = subprocess.run(["cc", "-fsyntax-only", *include_options, source], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
