"""cuda.grad of arithmetic, functions and control flow within one thread."""

import math
from collections import namedtuple
from types import FunctionType, SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernlet import cuda, float64
from support.gradients import assert_gradients_match, make_reals

pytestmark = pytest.mark.usefixtures("disable_cpu_vectorisation")

Particle = namedtuple("Particle", "position velocity")
PACKED_RECORD = np.dtype([("count", "i2"), ("value", "f8")])


@cuda.jit
def apply_math_functions(x, y, out):
    i = cuda.grid(1)
    a, b = x[i], y[i]
    small = a - 1
    values = (
        math.acos(small), math.acosh(a + 1), math.asin(small), math.asinh(a), math.atan(a), math.atan2(a, -b),
        math.atanh(small), math.cbrt(-a), math.copysign(small, -b), math.cos(a), math.cosh(a), math.erf(a),
        math.erfc(a), math.exp(a), math.exp2(a), math.expm1(a), math.fabs(small), math.fmod(7 * a, b),
        math.gamma(3 * small), math.lgamma(20 * a), math.lgamma(-a), math.hypot(a, b, 2.0), math.ldexp(a, 3),
        math.log(a), math.log(a, b + 1), math.log10(a), math.log1p(a), math.log2(a), math.pow(a, b),
        math.remainder(7 * a, b), math.sin(a), math.sinh(a), math.sqrt(a), math.tan(small), math.tanh(a),
        cuda.fma(a, b, a), math.degrees(a), math.dist((a, b), (b, 2.0)), math.frexp(9 * a)[0], math.modf(9 * a)[0],
        a * math.floor(3 * b), -7 * a % b, a * (7 * a // b), small**i, a**2.5, a / b, a - b, max(a, b), min(a, b),
        np.logaddexp(a, b), np.logaddexp2(a, b), np.sinc(a), round(a, 1) * b, abs(complex(a, b) * complex(b, 1)),
        cuda.libdevice.rsqrt(a), cuda.libdevice.erf(a), cuda.libdevice.pow(a, b), math.nextafter(a, b),
    )  # fmt: skip
    for k in range(len(values)):
        out[i, k] = values[k]


def test_each_math_function():
    x, y, out = make_reals(5), make_reals(5, seed=1), np.zeros((5, 58))
    backward = cuda.grad(apply_math_functions, ("x", "y"), "out")

    def evaluate(x, y):
        libdevice = SimpleNamespace(rsqrt=lambda a: a**-0.5, erf=math.erf, pow=pow)
        for i in range(5):
            python_cuda = SimpleNamespace(grid=lambda _, i=i: i, fma=lambda a, b, c: a * b + c, libdevice=libdevice)
            FunctionType(apply_math_functions.py_func.__code__, globals() | {"cuda": python_cuda})(x, y, out)
        return out.copy()

    by_x = (evaluate(x + 1e-6, y) - evaluate(x - 1e-6, y)) / 2e-6
    by_y = (evaluate(x, y + 1e-6) - evaluate(x, y - 1e-6)) / 2e-6
    for k in range(out.shape[1]):
        x_grad, y_grad, out_grad = np.zeros(5), np.zeros(5), np.zeros_like(out)
        out_grad[:, k] = 1
        backward[1, 5](x, y, out, x_grad, y_grad, out_grad)
        assert_allclose([x_grad, y_grad], [by_x[:, k], by_y[:, k]], rtol=1e-6, atol=1e-7, err_msg=f"for value {k}")


@cuda.jit
def multiply_first_items(x, count, y):
    product = 1.0
    for j in range(count):
        product *= x[j]
    y[0] = product


def test_product_in_loop_with_run_time_bound():
    backward = cuda.grad(multiply_first_items, "x", "y")
    for count, expected in [(3, [12, 8, 6, 0]), (0, [0, 0, 0, 0]), (4, [0, 0, 0, 24])]:
        x_grad = np.zeros(4)
        backward[1, 1](np.array([2.0, 3, 4, 0]), count, np.zeros(1), x_grad, np.ones(1))
        assert x_grad.tolist() == expected


@cuda.jit(device=True)
def advance_particle(particle, stiffness):
    if particle.position > 1.2:
        return Particle(particle.position * 0.9, -particle.velocity)
    velocity = particle.velocity - 0.1 * stiffness * math.sin(particle.position)
    return Particle(particle.position + 0.1 * velocity, velocity)


def test_time_steps_with_structs_and_scalar_input():
    @cuda.jit
    def simulate(start, stiffness, trajectory):
        for i in range(cuda.grid(1), start.shape[0], cuda.gridsize(1)):
            particle = Particle(start[i, 0], start[i, 1])
            for step in range(trajectory.shape[1]):
                particle = advance_particle(particle, stiffness)
                trajectory[i, step] = particle.position

    arguments = {"start": make_reals(70, 2), "stiffness": 0.7, "trajectory": np.zeros((70, 40))}
    assert_gradients_match(simulate, (2, 24), "start stiffness", "trajectory", **arguments)


def test_early_exits_and_nested_loops():
    @cuda.jit
    def kernel(x, counts, y):
        i = cuda.grid(1)
        if i >= len(y):
            return
        total = x[i]
        for j in range(counts[i], -1, -2):
            if j == 3 or (x[j] > 1.3 and i % 2):
                continue
            k = 0
            while k < j:
                total = math.sin(total) + x[k] * (x[j] if total > 1 else 0.5)
                if total > 2.4:
                    y[i] = total * total
                    return
                if total < 0.9:
                    break
                k += 1
            else:
                total *= 0.9
            total += k * x[k]
        root = total + 3
        while abs(root * root - total - 3) > 1e-12:
            root = 0.5 * (root + (total + 3) / root)
        y[i] = root

    assert_gradients_match(kernel, (1, 32), "x", "y", x=make_reals(20), counts=np.arange(20) % 9, y=np.zeros(20))


def test_discarded_values_add_no_nan_to_the_gradient():
    @cuda.jit
    def kernel(x, power, y):
        i = cuda.grid(1)
        root, logarithm, product = math.sqrt(x[i]), math.log(x[i]), x[i] * x[i]
        y[i] = root + logarithm + product / root if x[i] > 0 else x[i] ** power if x[i] == 0 else 0.0

    x_grad = np.zeros(4)
    cuda.grad(kernel, "x", "y")[1, 4](np.array([4, 0, -1, np.nan]), 1, np.zeros(4), x_grad, np.ones(4))
    assert x_grad.tolist() == [0.25 + 0.25 + 3, 1, 0, 0]


def test_local_arrays_and_array_expressions():
    @cuda.jit
    def kernel(points, matrix, y):
        i = cuda.grid(1)
        old, new = cuda.local.array(3, float64), cuda.local.array(3, float64)
        old[:] = points[i]
        for _ in range(i % 4):
            for k in range(3):
                new[k] = old[k] * old[k - 1] + 0.1
                old[k] = math.cos(old[k])
            old, new = new, old
        offset = points[i] - points[i - 1]
        for _ in range(2):
            offset = np.tanh(matrix @ offset)
        y[i] = offset * np.linalg.norm(old)
        records = cuda.local.array(2, PACKED_RECORD)
        records[i % 2].value, records[i % 2].count = old[0], i
        y[i] += old * records[i % 2].value * records[i % 2].count

    arguments = {"points": make_reals(6, 3), "matrix": make_reals(3, 3), "y": np.zeros((6, 3))}
    assert_gradients_match(kernel, (1, 6), "points matrix", "y", **arguments)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_narrow_floats(dtype):
    @cuda.jit(fastmath=True)
    def kernel(x, scale, y):
        i = cuda.grid(1)
        y[i] = math.exp(x[i]) * cuda.libdevice.fmaxf(x[(i + 1) % 4], -9) * scale

    x = np.array([0.5, 1, -1, 2], dtype)
    x_grad, scale_grad = np.zeros(4, dtype), np.zeros(1, np.float32)
    cuda.grad(kernel, ("x", "scale"), "y")[1, 4](x, 2.0, x.copy(), x_grad, scale_grad, np.ones(4, dtype))
    exponential = np.exp(x.astype(float))
    tolerance = 8 * np.finfo(dtype).eps
    assert_allclose(x_grad, 2 * (exponential * np.roll(x, -1) + np.roll(exponential, 1)), tolerance)
    assert_allclose(scale_grad, np.sum(exponential * np.roll(x, -1)), tolerance)


def test_tape_is_sized_at_launch_or_raises():
    @cuda.jit
    def kernel(x, limit, y):
        value = x[0]
        while value < limit:
            value = math.sqrt(value * value + 1)
        y[0] = value

    x, x_grad = np.ones(1), np.zeros(1)
    cuda.grad(multiply_first_items, "x", "y")[1, 1](np.ones(10**5), 10**5, x, product_grad := np.zeros(10**5), x)
    assert_array_equal(product_grad, 1)
    with pytest.raises(MemoryError, match=r"exceed the tape of 262144 bytes(.|\n)*tape_size"):
        cuda.grad(kernel, "x", "y")[1, 1](x, 299.999, np.zeros(1), x_grad, np.ones(1))
        cuda.synchronize()
    assert x_grad[0] == 0
    cuda.grad(kernel, "x", "y", tape_size=2**21)[1, 1](x, 299.999, np.zeros(1), x_grad, np.ones(1))
    assert_allclose(x_grad, 1 / 300)
