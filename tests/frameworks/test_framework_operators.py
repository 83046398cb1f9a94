"""The behaviour that kernlet.torch and kernlet.jax share."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernlet import cuda
from kernlet.operators import ArraySpec, Declaration
from support.operator_kernels import (
    DENSE_LAYER,
    GATHER,
    HAND_WRITTEN_DENSE_LAYER,
    compute_dense_gradients,
    compute_dense_layer,
    dense_layer,
    dense_layer_backward,
    gather,
    make_dense_inputs,
)


def test_results_for_each_shape_layout_and_scalar(framework):
    layer = framework.Operator(dense_layer, **DENSE_LAYER)
    for row_count, scale in [(5, 2.0), (5, 3.0), (300, 2.0), (0, 2.0)]:
        x, weights = make_dense_inputs(row_count)
        y = layer(framework.to_array(x), scale=scale, weights=framework.to_array(weights.T.copy()).T)
        assert_allclose(framework.to_numpy(y), compute_dense_layer(x, weights, scale), strict=True)


@pytest.mark.parametrize("declaration", [HAND_WRITTEN_DENSE_LAYER, DENSE_LAYER], ids=["hand-written", "derived"])
def test_gradients_of_arrays_and_of_a_0d_array(framework, declaration):
    layer = framework.Operator(dense_layer, **declaration)
    x, weights = make_dense_inputs()
    y_grad = np.arange(20.0).reshape(5, 4)
    expected = compute_dense_gradients(x, weights, 1.5, y_grad)

    def compute_loss(x, weights, scale):
        return (layer(x, weights, scale) * framework.to_array(y_grad)).sum()

    for actual, reference in zip(framework.compute_gradients(compute_loss, x, weights, 1.5), expected, strict=True):
        assert_allclose(actual, reference, strict=True)
    (actual,) = framework.compute_gradients(lambda weights: compute_loss(framework.to_array(x), weights, 1.5), weights)
    assert_allclose(actual, expected[1])


@cuda.jit
def advance(position, velocity, energy, sign, step_size=0.5):
    i = cuda.grid(1)
    if i < position.size:
        position[i] += step_size * velocity[i] * position[i]
        cuda.atomic.add(energy, 0, velocity[i] ** 2)
        if velocity[i] < 0:
            sign[i] = -1


ADVANCE = {
    "outputs": {"energy": 1, "sign": lambda position: ArraySpec(position.shape, np.int32)},
    "updates": "position",
    "launch": lambda position: ((position.size + 31) // 32, 32),
}


def test_outputs_start_as_zeros_and_updates_are_copied(framework):
    step = framework.Operator(advance, **ADVANCE)
    position, velocity = np.linspace(1, 2, 40), np.linspace(-1, 1, 40)
    original = framework.to_array(position)
    for _ in range(3):  # Later calls reuse memory that holds earlier results.
        energy, sign, updated = map(framework.to_numpy, step(original, framework.to_array(velocity)))
        assert_allclose(energy, [np.sum(velocity**2)])
        assert_array_equal(sign, -(velocity < 0).astype(np.int32), strict=True)
        assert_allclose(updated, position * (1 + 0.5 * velocity))
    assert_array_equal(framework.to_numpy(original), position)


def test_derived_gradients_through_updates_and_unused_results(framework):
    step = framework.Operator(advance, **ADVANCE)
    position, velocity = np.linspace(1, 2, 40), np.linspace(-1, 1, 40)

    def compute_loss(position, velocity):
        energy, _, position = step(position, velocity)
        return energy[0] + step(position, velocity)[2].sum()

    position_grad, velocity_grad = framework.compute_gradients(compute_loss, position, velocity)
    assert_allclose(position_grad, (1 + 0.5 * velocity) ** 2)
    assert_allclose(velocity_grad, 2 * velocity + position * (1 + 0.5 * velocity))


@cuda.jit
def scale_prefix(state, factors):
    state[cuda.grid(1)] *= factors[cuda.grid(1)]


def test_gradient_passes_through_elements_that_no_thread_updates(framework):
    operator = framework.Operator(scale_prefix, updates="state", launch=lambda factors: (factors.size, 1))
    for factors in np.array([5.0, 7.0]), np.zeros(0):
        gradients = framework.compute_gradients(lambda *arrays: 2 * operator(*arrays).sum(), np.full(3, 3.0), factors)
        assert_array_equal(gradients[0], 2 * np.concatenate([factors, np.ones(3 - factors.size)]))
        assert_array_equal(gradients[1], np.full(factors.size, 6.0))


@cuda.jit
def mix_arrays(a, b, state, product):
    i = cuda.grid(1)
    if i < a.size:
        product[i] = a[i] * b[i]
        state[i] *= a[i]


def test_derived_gradient_with_one_array_for_every_argument_and_gradient(framework):
    operator = framework.Operator(mix_arrays, outputs={"product": "a"}, updates="state", threads="a")
    x = np.linspace(1, 2, 6)

    def compute_loss(x):
        product, state = operator(x, x, x)
        return ((product + state) ** 2).sum()

    assert_allclose(framework.compute_gradients(compute_loss, x)[0], 16 * x**3)


@cuda.jit
def exponential(x, y):
    i = cuda.grid(1)
    if i < y.size:
        y[i] = math.exp(x[i])


@cuda.jit
def exponential_backward(x, y, x_grad, y_grad):
    """It overwrites arguments that the framework owns."""
    i = cuda.grid(1)
    if i < y.size:
        y[i] *= y_grad[i]
        x[i] = y_grad[i] = 0
        x_grad[i] += y[i]


@pytest.mark.parametrize("save_outputs", [True, False])
def test_backward_kernel_gets_saved_or_zeroed_outputs_and_writes_only_copies(framework, save_outputs):
    options = {"backward": exponential_backward, "save_outputs": save_outputs, "zero_outputs": False}
    operator = framework.Operator(exponential, outputs={"y": "x"}, threads="x", **options)
    x = np.linspace(-1, 1, 9)
    (actual,) = framework.compute_gradients(lambda x: (x**2).sum() + (operator(x) ** 2 + operator(x)).sum(), x)
    assert_allclose(actual, 2 * x + save_outputs * (2 * np.exp(2 * x) + np.exp(x)))


@cuda.jit(launch_bounds=64)
def apply_function(x, function, repeat_count: cuda.Constant, offsets, *, factor, y):
    cache = cuda.shared.array(0, np.float32)
    i = cuda.grid(1)
    cache[cuda.threadIdx.x] = x[i]
    cuda.syncthreads()
    value = cache[cuda.blockDim.x - 1 - cuda.threadIdx.x]
    history = cuda.local.array(repeat_count, np.float32)
    for k in range(repeat_count):
        value = history[k] = function(value)
    y[i] = math.copysign(history[repeat_count - 1] + offsets[0] + offsets[1], factor)


@cuda.jit(device=True)
def double_value(value):
    return value + value


def test_constants_tuples_and_dynamic_shared_memory(framework):
    operator = framework.Operator(apply_function, outputs={"y": "x"}, launch=(1, 8, 32))
    x = np.arange(8, dtype=np.float32)
    for factor, sign in [(0.0, 1), (-0.0, -1), (framework.to_array(-1.0), -1)]:
        y = operator(framework.to_array(x), double_value, 3, (1, 2.0), factor)
        assert_array_equal(framework.to_numpy(y), sign * (8 * x[::-1] + 3), strict=True)


@pytest.mark.parametrize("defer_exceptions", [False, True])
def test_exceptions_reach_the_caller_once(framework, defer_exceptions):
    operator = framework.Operator(gather, **GATHER, defer_exceptions=defer_exceptions)
    values = framework.to_array([1.0, 2.0, -3.0])

    def read_values(*indices):
        return framework.to_numpy(operator(values, framework.to_array(indices))).tolist()

    for index, pattern in [(7, r"IndexError.*operator_kernels.py.*7"), (2, r"NegativeValueError.*a value is negative")]:
        with pytest.raises(Exception) as caught:
            read_values(0, index)
            if defer_exceptions:
                read_values(0, 1)
        assert caught.match(pattern.partition(".*")[2])
        assert pattern.partition(".*")[0] in caught.exconly()
        assert read_values(1, 0) == [2, 1]


TABLE = np.arange(1000.0)


@cuda.jit
def read_table(x, y):
    y[0] = TABLE[int(x[0])]


def test_kernels_with_tiles_or_module_callbacks_are_rejected(framework):
    def copy_tile(x, y):
        cuda.tile.store(y, 0, cuda.tile.load(x, 0, 4))

    code = cuda.CUSource("__device__ int offset;", setup_callback=print)
    kernels = {"uses tiles": cuda.jit(copy_tile), "has callbacks": cuda.jit(exponential.py_func, link=[code])}
    for pattern, kernel in kernels.items():
        with pytest.raises(ValueError, match=pattern):
            framework.Operator(kernel, outputs={"y": "x"}, launch=(1, 32))(framework.to_array([1.0, 2.0]))


def test_invalid_calls_are_rejected(framework):
    x, weights = map(framework.to_array, make_dense_inputs())
    vector = framework.to_array([1.0, 2.0])

    def declare_layer(**changes):
        return framework.Operator(dense_layer, **DENSE_LAYER | changes)

    layer = declare_layer()
    writes_argument = framework.Operator(exponential, outputs={"x": "y"}, threads="y")
    cases = [
        (lambda: layer(x, weights), TypeError, "missing its argument 'scale'"),
        (lambda: layer(x, weights, 1.0, x), TypeError, r"takes the arguments \(x, weights, scale\), but got 4"),
        (lambda: layer(x, weights, 1.0, x=x), TypeError, "repeated argument 'x'"),
        (lambda: layer(x, weights, [1.0]), TypeError, "argument 'scale' .* has the type list"),
        (lambda: layer(x, weights, (vector,)), TypeError, "argument 'scale' .* has the type tuple"),
        (lambda: layer(x, weights, cuda.device_array(2)), TypeError, "'scale' .* has the type DeviceNDArray"),
        (lambda: declare_layer(outputs={"y": (2, -1)})(x, weights, 1.0), ValueError, "'y' has a negative extent"),
        (lambda: declare_layer(outputs={"y": 2.5})(x, weights, 1.0), TypeError, "'y' must be an integer or"),
        (lambda: declare_layer(threads=(1, 1, 1, 1))(x, weights, 1.0), ValueError, "`threads` has 4 axes"),
        (lambda: declare_layer(threads=None, launch=4)(x, weights, 1.0), TypeError, r"must be \(grid, block\)"),
        (lambda: declare_layer(updates="scale")(x, weights, 1.0), TypeError, "'scale' .* must be an array"),
        (lambda: declare_layer(threads=None, launch=(1, (64, 64)))(x, weights, 1.0), Exception, "has 4096 threads"),
        (lambda: writes_argument(vector), ValueError, "argument 'y' of exponential is written by the kernel"),
        (lambda: framework.Operator(read_table, outputs={"y": 1}, threads=1)(vector), ValueError, "global array"),
    ]
    for call, error_class, pattern in cases:
        with pytest.raises(error_class, match=pattern):
            framework.to_numpy(call())


@cuda.jit
def make_complex(x, y):
    y[0] = x[0] * 1j


def test_unavailable_gradients_are_rejected(framework):
    x, weights = make_dense_inputs()
    for changes, error_class, pattern in [
        ({"inputs": "weights"}, ValueError, "gradient of argument 'x' of dense_layer is needed"),
        ({"backward": dense_layer_backward}, TypeError, "has 8 parameters, but must have 7: .* weights_grad, y_grad"),
    ]:
        layer = framework.Operator(dense_layer, **DENSE_LAYER | changes)
        with pytest.raises(error_class, match=pattern):
            framework.compute_gradients(lambda x, weights: layer(x, weights, 1.0).sum(), x, weights)
    operator = framework.Operator(make_complex, outputs={"y": ArraySpec((1,), complex)}, launch=(1, 1))
    with pytest.raises(TypeError, match="'y' is complex"):
        framework.compute_gradients(lambda x: operator(x).imag.sum(), [1.0])


@pytest.mark.parametrize(
    "changes, error_class, pattern",
    [
        ({"outputs": {"z": "x"}}, ValueError, "`outputs` has 'z', but can have only: x, weights, scale, y"),
        ({"outputs": ["y"]}, TypeError, "must map parameter names to shapes"),
        ({"outputs": {}}, ValueError, "at least one name in `outputs` or `updates`"),
        ({"outputs": {"y": lambda y: y.shape}}, ValueError, "the shape of 'y' depends on 'y'"),
        ({"threads": lambda count: count}, ValueError, "`threads` depends on 'count'"),
        ({"launch": (1, 1)}, TypeError, "exactly one of `threads` and `launch`"),
        ({"inputs": ("x", "x")}, ValueError, "`inputs` has 'x' twice"),
        ({"updates": "y"}, ValueError, "`updates` has 'y'"),
        ({"backward": double_value}, TypeError, "`backward` must be a kernel"),
        ({"backward": cuda.grad(dense_layer, "x", "y")}, TypeError, "`backward` cannot come from cuda.grad"),
        ({"backward": dense_layer_backward, "tape_size": 8}, ValueError, "`tape_size` does not apply"),
        ({"save_outputs": True}, ValueError, "needs a hand-written `backward`"),
    ],
)
def test_invalid_declarations_are_rejected(changes, error_class, pattern):
    with pytest.raises(error_class, match=pattern):
        Declaration(dense_layer, **DENSE_LAYER | changes)


def test_importing_kernlet_imports_neither_framework(run_python):
    run_python("""
        import sys
        import kernlet.cuda, kernlet.operators
        assert not {"torch", "jax"} & set(sys.modules)
    """)
