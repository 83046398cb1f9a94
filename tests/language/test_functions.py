"""Device functions, inner functions and recursion."""

import math
from collections import namedtuple

import numpy as np
import pytest

from kernlet import cuda, float32
from support.language import assert_matches_python, get_compile_error, get_runtime_error, make_floats, make_ints

pytestmark = pytest.mark.compiler

Point = namedtuple("Point", "x y z", defaults=[7])


def run_kernel(function, out, *arguments):
    cuda.jit(function)[1, 1](out, *arguments)
    return out.tolist()


def test_arguments_bind_as_in_python():
    def python_function(a, b=2, *rest, scale=1.5, shift=None):
        total = a * 10 + b
        for x in rest:
            total += x
        return total * scale if shift is None else total + shift

    g = cuda.jit(python_function)

    def f(out, pair):
        out[0] = g(1)
        out[1] = g(b=3, a=4)
        out[2] = g(1, 2, 3, 4.5, scale=2)
        out[3] = g(*pair, shift=1)
        out[4] = g(0, *pair, 9)

    expected = [
        python_function(1),
        python_function(b=3, a=4),
        python_function(1, 2, 3, 4.5, scale=2),
        python_function(5, 6, shift=1),
        python_function(0, 5, 6, 9),
    ]
    assert run_kernel(f, make_floats(5), (5, 6)) == expected


def test_kernel_accepts_defaults_and_star_arguments():
    def f(out, x=3, *rest):
        out[0] = x + len(rest) + sum(rest)

    assert_matches_python(f, (make_floats(1),), (make_floats(1), 2.5), (make_floats(1), 1, 2, 3))


def test_return_types_are_unified():
    @cuda.jit
    def half(x):
        if x < 0:
            return None
        if x % 2:
            return x / 2
        return x // 2

    @cuda.jit
    def ends(a):
        return a[:1], a[-1]

    def f(out, a):
        out[0] = half(-1) is None
        out[1] = half(a[1])
        out[2] = half(a[2])
        head, last = ends(a)
        out[3] = head[0] + last

    assert run_kernel(f, make_floats(4), np.array([5, 3, 8])) == [1, 1.5, 4, 13]


def test_declared_signature_converts_arguments_and_result():
    @cuda.jit("int32(float32)", device=True)
    def g(x):
        return x * 2

    def f(out, x):
        out[0] = g(x)

    assert run_kernel(f, make_floats(1), 16777217.3) == [int(np.float32(16777217.3)) * 2]


def test_functions_and_constants_can_be_arguments():
    @cuda.jit
    def fill(op, n, dtype):
        a = cuda.local.array(n * 2, dtype)
        for i in range(a.size):
            a[i] = op(i)
        return a[-1]

    @cuda.jit
    def outer(n):
        return fill(lambda i: i * n, n, np.int16)

    def f(out):
        out[0] = fill(math.sqrt, 5, float32)
        out[1] = outer(3)

    assert run_kernel(f, make_floats(2)) == [3, 15]


def test_direct_and_mutual_recursion_return_correct_results():
    @cuda.jit
    def fibonacci(n):
        return fibonacci(n - 1) + fibonacci(n - 2) if n > 1 else n

    @cuda.jit
    def harmonic(n):
        if n == 0:
            return 0
        return harmonic(n - 1) + 1 / n

    @cuda.jit
    def is_odd(n):
        return is_even(n - 1)

    @cuda.jit
    def is_even(n):
        if n <= 0:
            return n == 0
        return is_odd(n - 1)

    def f(out, n):
        out[0] = fibonacci(n)
        out[1] = harmonic(n // 5)
        out[2] = is_odd(n)
        out[3] = is_odd(n - 1)

    assert run_kernel(f, make_floats(4), 10) == [55, 1.5, 0, 1]


@pytest.mark.parametrize("local_size", [1, 100])
def test_recursion_beyond_the_stack_raises_and_leaves_the_device_usable(local_size):
    @cuda.jit("int64(int64, int64)", device=True)
    def sum_down(n, step):
        values = cuda.local.array(local_size, np.int32)
        values[:] = n
        return sum_down(n - step, step) + values[n % local_size] if n else 0

    def f(out, step):
        out[0] = sum_down(10, step)

    assert "maximum recursion depth" in get_runtime_error(RecursionError, f, make_ints(1), 0)
    assert run_kernel(f, make_ints(1), 1) == [55]


def test_a_kernel_that_calls_itself_has_a_depth_limit():
    @cuda.jit("void(int64[::1], int64, int64)")
    def count_down(out, n, step):
        if n:
            count_down(out, n - step, step)
            out[0] += n

    out = make_ints(1)
    with pytest.raises(RecursionError):
        count_down[1, 1](out, 40, 0)
    count_down[1, 1](out, 40, 1)
    assert out[0] == sum(range(41))


def test_recursion_without_a_base_case_is_rejected():
    @cuda.jit
    def recurse_forever(n):
        return recurse_forever(n + 1)

    def f(out):
        out[0] = recurse_forever(0)

    assert "base case" in get_compile_error(f, make_ints(1))


def test_inner_functions_read_current_cell_values():
    offset = 100

    def f(out, x):
        def scaled(y, by=x + 1):
            return y * by + factor + offset

        def twice(y):
            return scaled(scaled(y))

        def factorial(n):
            return n * factorial(n - 1) if n > 1 else factor

        def count(step):
            nonlocal calls
            calls += step
            return calls

        calls = 0
        factor = 2
        out[0] = scaled(1)
        factor = 3
        out[1] = twice(1)
        out[2] = factorial(x)
        for i in range(x):
            out[3] += count(i + 0.5)
        out[4] = calls

    assert_matches_python(f, (make_floats(5), 4))


def test_tuple_operations_match_python():
    def f(out, t, i):
        a, (b, c), *rest = 1, t[:2], 4, 5.5
        u = (*t, a) + (b,) * 2
        out[0] = u[i] + u[-1] + len(u[::-2]) + rest[1] + c
        out[1] = (t < (1, 2, 4)) + 2 * (t == (1, 2, 3)) + 4 * (t >= (1, 2)) + 8 * (i in t) + 16 * (t != u)
        out[2] = max(t) - min(t) + t.index(2)
        p = Point(i, y=2.5)
        x, y, z = p
        out[3] = p.x + p[1] + p.z + x * y * z

    assert_matches_python(f, (make_floats(4), (1, 2, 3), 1), (make_floats(4), (2, 2, 9), -3))


def test_named_tuples_can_be_arguments_and_globals():
    origin = Point(1, 2.5, (3, 4))

    def f(out, p):
        out[0] = p.x[1] + p.y * origin.y + origin.z[1]

    assert_matches_python(f, (make_floats(1), Point(np.arange(3.0), np.float32(2))))
