"""The backward kernel as a kernel object, hand-written derivatives, and what cuda.grad rejects."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernlet import cuda, errors, float64
from kernlet.extending import cuda_c
from support.generated import execute_source

pytestmark = pytest.mark.usefixtures("disable_cpu_vectorisation")


@cuda.jit
def scale_in_place(x, factor):
    x[cuda.grid(1)] *= factor


@cuda.jit
def square(x, y):
    i = cuda.grid(1)
    y[i] = x[i] * x[i]


square_backward = cuda.grad(square, "x", "y")


def test_graph_replays_a_backward_kernel_that_has_a_workspace():
    backward = pickle.loads(pickle.dumps(cuda.grad(scale_in_place, ("x", "factor"), "x")))
    x, x_grad, factor_grad, x_out_grad = cuda.arange(4.0), cuda.zeros(4), cuda.zeros(1), cuda.ones(4)
    with cuda.graph() as graph:
        backward[1, 3](x, 5.0, x_grad, x_out_grad=x_out_grad, factor_grad=factor_grad)
    assert not x_grad.copy_to_host().any()
    graph.launch()
    graph.launch()
    assert x_grad.copy_to_host().tolist() == [10, 10, 10, 2] and factor_grad[0] == 6
    assert x.copy_to_host().tolist() == [0, 1, 2, 3]


@pytest.mark.gpu
def test_torch_captures_a_backward_kernel_that_has_a_workspace():
    torch = pytest.importorskip("torch")
    backward, graph = cuda.grad(scale_in_place, "x", "x"), torch.cuda.CUDAGraph()
    x, x_grad, x_out_grad = (torch.ones(4, device="cuda") for _ in range(3))
    backward[1, 3](x, 5.0, x_grad, x_out_grad)
    with torch.cuda.graph(graph):
        backward[1, 3, cuda.external_stream(torch.cuda.current_stream().cuda_stream)](x, 5.0, x_grad, x_out_grad)
    graph.replay()
    assert x_grad.tolist() == [11, 11, 11, 3]


def test_declared_signatures_constants_and_captured_arrays():
    weights = cuda.to_device(np.array([1, 10, 100], np.float32))

    @cuda.jit(["void(f8[::1], f8, i4, f8[::1])", "void(f4[::1], f4, i4, f4[::1])"])
    def kernel(x, offset, count: cuda.Constant, y):
        terms = cuda.local.array(count, np.float32)
        for j in range(count):
            terms[j] = (x[j] + offset) ** 2 * weights[j]
        y[0] = terms.sum()

    x, x_grad, offset_grad = np.ones(3, np.float32), np.zeros(3, np.float32), np.zeros(())
    backward = cuda.grad(kernel, ("x", "offset"), "y")
    backward[1, 1](x, 2, 2, x[:1].copy(), x_grad, offset_grad, x[:1].copy())
    assert x_grad.tolist() == [6, 60, 0] and offset_grad == 66


# ---- Hand-written derivatives ----


@cuda_c("float64(float64, int32)", "return x * x * (1 << exponent);")
def scale_square(x, exponent): ...


@cuda.derivative(scale_square)
def differentiate_scale_square(x, exponent):
    return 2 * scale_square(x, exponent) / x, None


@cuda.jit(device=True)
def round_point(point, step):
    return math.floor(point[0] / step) * step, math.floor(point[1] / step) * step


@cuda.derivative(round_point)
def pass_gradient_through(point, step):
    return ((1, 0), None), ((0.0, 1.0), None)


def test_derivative_of_cuda_c():
    @cuda.jit
    def kernel(x, y):
        y[0] = scale_square(scale_square(x[0], 1), 0)

    x_grad = np.zeros(1)
    cuda.grad(kernel, "x", "y")[1, 1](np.full(1, 3.0), np.zeros(1), x_grad, np.ones(1))
    assert x_grad[0] == 16 * 3**3


def test_derivative_replaces_that_of_the_body():
    @cuda.jit
    def kernel(x, y):
        a, b = round_point((x[0], 2 * x[1]), 0.5)
        y[0] = a * b

    x_grad = np.zeros(2)
    cuda.grad(kernel, "x", "y")[1, 1](np.array([1.7, 2.1]), np.zeros(1), x_grad, np.ones(1))
    assert x_grad.tolist() == [4, 3]
    assert pickle.loads(pickle.dumps(round_point))._derivative.py_func.__name__ == "pass_gradient_through"


# ---- Rejections ----


@cuda_c("float64(float64)", "return x;")
def call_opaque(x): ...


@cuda.jit(device=True)
def multiply_recursively(x, count):
    return x * multiply_recursively(x, count - 1) if count else 1.0


@cuda.jit(device=True)
def read_first(array):
    return array[0]


@cuda.jit(device=True)
def multiply(a, b):
    return a * b


cuda.derivative(read_first)(lambda array: 1.0)
cuda.derivative(multiply)(lambda a, b: b)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("y[0] = call_opaque(x[0])", "this call of call_opaque()"),
        ("y[0] = multiply_recursively(x[0], 3)", "this call of multiply_recursively()"),
        ("y[0] = cuda.libdevice.j0(x[0])", "this library function"),
        ("y[0] = cuda.atomic.add(y, 1, x[0])", "an atomic operation whose result is used"),
        ("cuda.atomic.max(y, 0, x[0])", "the operation `atomic_real_max`"),
        ("y[0] = np.int64(float64(x[0]).view(np.int64) >> 1).view(float64)", "the bits of a float"),
        ("y[0] = x.view(np.float32)[0]", "an access to `x` as another dtype"),
        ("t = cuda.local.array(1, float64); t[0] = x[0]; t.view(np.int64)[0] &= 2**62; y[0] = t[0]", "bits of a float"),
        ("y[0] = x[cuda.activemask()]", "the operation `active_mask`"),
        ("cuda.cg.this_grid().sync()", "the operation `this_grid`"),
        ("y[0] = read_first(x)", "has a cuda.derivative, so it cannot take"),
        ("y[0] = multiply(x[0], x[1])", "must return a tuple with an item for each parameter"),
    ],
)
def test_operation_is_rejected_at_its_line(statement, message):
    kernel = cuda.jit(execute_source(f"def kernel(x, y):\n    {statement}", **globals())["kernel"])
    with pytest.raises(errors.NumbaError) as caught:
        cuda.grad(kernel, "x", "y")[1, 1](*np.ones((4, 2)))
    assert message in str(caught.value) and f"line 2, in kernel\n    {statement}" in str(caught.value)


def test_divergence_and_overlapping_views_raise_at_run_time():
    @cuda.jit
    def kernel(x, y, case):
        t, tile = cuda.threadIdx.x, cuda.shared.array(64, float64)
        tile[t] = x[t]
        cuda.syncthreads()
        if case == 1 and t == 63:
            return
        cuda.syncthreads()
        y[t, 0] = tile[0]
        if case == 2 and t == 63:
            return
        y[t, 1] = cuda.shfl_xor_sync(0xFFFFFFFF, x[t], 1)
        if case == 3:
            y[t, 1:] = y[t, :-1]

    backward, x_grad = cuda.grad(kernel, "x", "y"), np.zeros(64)
    backward[1, 64](np.ones(64), np.zeros((64, 3)), 0, x_grad, np.ones((64, 3)))
    assert_allclose(x_grad, [65] + [1] * 63)
    for case, message in enumerate(["skip a barrier", "skip a warp operation", "views that overlap"], 1):
        with pytest.raises(NotImplementedError, match=message):
            backward[1, 64](np.ones(64), np.zeros((64, 3)), case, x_grad, np.ones((64, 3)))
            cuda.synchronize()


def test_invalid_launch_raises_before_anything_runs():
    x, y, x_grad, y_grad = (cuda.ones(4) for _ in range(4))
    for arguments, message in [
        ((x, x, x_grad, y_grad), "`x` and `y` overlap in memory"),
        ((x, y, x, y_grad), "`x` and `x_grad` overlap in memory"),
        ((x, y, x_grad, x_grad), "`x_grad` and `y_grad` overlap in memory"),
        ((x, y, x_grad[:3], y_grad), "`x_grad` must have the shape of `x`"),
        ((x, y, x_grad, y_grad[1:]), "`y_grad` must have the shape of `y`"),
    ]:
        with pytest.raises(ValueError, match=message):
            square_backward[1, 4](*arguments)
    with pytest.raises(ValueError, match=r"y size must be 1: the kernel does not read threadIdx\.y"):
        square_backward[1, (4, 2)](x, y, x_grad, y_grad)
    repeated = cuda.from_cuda_array_interface(y.__cuda_array_interface__ | {"strides": (0,)}, y)
    with pytest.raises(ValueError, match="`y`, whose elements overlap"):
        square_backward[1, 4](x, repeated, x_grad, y_grad)
    with pytest.raises(errors.TypingError, match="`x_grad` must have the dtype and the dimensions of `x`"):
        square_backward[1, 4](x, y, cuda.zeros(4, np.float32), y_grad)
    with pytest.raises(errors.TypingError, match="the input `x` must be an array of floats"):
        square_backward[1, 4](cuda.arange(4), y, x_grad, y_grad)
    with pytest.raises(TypeError, match="missing its argument 'y_grad'"):
        square_backward[1, 4](x, y, x_grad)
    square_backward[1, 4](x, y, x_grad, y)
    assert x_grad.copy_to_host().tolist() == [3] * 4


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((square, "z", "y"), ValueError, "inputs has 'z', but the parameters of square are"),
        ((square, "x", ()), ValueError, "outputs must name at least one parameter"),
        ((square, ("x", "x"), "y"), ValueError, "none twice"),
        ((square, "x", "y", 0), ValueError, "tape_size must be"),
        ((multiply, "a", "b"), TypeError, "must be a kernel"),
        ((square_backward, "x", "y"), NotImplementedError, "second derivatives"),
    ],
)
def test_invalid_declaration_raises(arguments, error, message):
    with pytest.raises(error, match=message):
        cuda.grad(*arguments)
