"""Array expressions in kernels and in njit: results, types, value semantics, errors, and the code that they give."""

import dataclasses
import math
import re

import numpy as np
import pytest

from kernlet import cuda, errors, njit
from support.array_expressions import assert_arrays_match_numpy, compile_and_run
from support.language import assert_matches_python, copy_if_array, get_compile_error, get_runtime_error

MODES = ["kernel", "generic", "njit"]


def make_values(*shape, dtype=np.float64, seed=0):
    """Small integers, so that sums and products are exact."""
    return np.random.default_rng([seed, *shape]).integers(-9, 10, shape).astype(dtype)


def assert_writes_match_python(function, *arguments, mode="kernel"):
    expected, actual = [copy_if_array(x) for x in arguments], [copy_if_array(x) for x in arguments]
    function(*expected)
    compile_and_run(function, *actual, mode=mode)
    np.testing.assert_equal(actual, expected)


# ---- Results and types ----


@pytest.mark.parametrize("mode", MODES)
def test_operators_and_ufuncs_broadcast(mode):
    texts = ["m - v", "v * 2 + column", "m / 4 - single", "-abs(v) ** 2", "(m > 0) & ~(v == 1) | (column <= 0)"]
    texts += ["np.maximum(m, v[::-1])", "np.where(m > v, m, 0.5)", "np.clip(v, -2, 3)", "v + (1, 2, 3)"]
    texts += ["v[:, None] * v[None, :]", "(m + 1).T[1:]", "m // 2 % 3", "v[:0] + single"]
    arguments = {"m": make_values(2, 3), "v": make_values(3), "column": make_values(2, 1), "single": make_values(1)}
    assert_arrays_match_numpy(texts, mode, **arguments)


def test_results_have_numpy_2_types():
    codes = ["b1", "i1", "u1", "i2", "i4", "i8", "u8", "f2", "f4", "f8", "c8"]
    arrays = {code: np.array([1, 100]).astype(code) for code in codes}
    texts = [f"{x} * {y}" for x, y in zip(codes, codes[1:] + codes[:1], strict=True)]
    texts += [f"{x} + {scalar}" for x in ("b1", "u1", "f2", "f4") for scalar in ("200", "0.1", "1j")]
    texts += ["b1 + b1", "i1 * f2", "i4 + f4", "i2 / i2", "u1 / 300", "u1 < 300", "u8 > -1", "i1 >> 1", "f4**6"]
    texts += ["np.sqrt(u1)", "np.sqrt(i2)", "np.sqrt(i4)", "np.hypot(i1, u1)", "abs(c8)", "f4 / 10 == 0.1"]
    texts += ["f4 * f8[0]", "f4 * python_float", "u1 * python_int", "u1 * numpy_int", "f4 * numpy_float"]
    texts += ["np.where(b1, u1, 7)", "np.where(b1, f4, i4)", "np.round(f4 / 7, 1)", "np.isclose(f4, f8)"]
    scalars = {"python_float": 0.1, "python_int": 7, "numpy_int": np.int64(7), "numpy_float": np.float64(0.1)}
    assert_arrays_match_numpy(texts, "kernel", 1e-15, **arrays, **scalars)


def test_python_numbers_stay_distinct_from_numpy_scalars():
    @cuda.jit(device=True)
    def multiply(a, factor):
        return (a * factor)[0]

    @cuda.jit
    def kernel(a, wide, factor, out):
        total = 0
        for item in wide:
            total += item
        out[0], out[1], out[2] = multiply(a, factor), multiply(a, wide[0]), (a * total)[0]

    a, wide, out = np.array([100], np.uint8), np.array([3]), np.zeros(3, np.int64)
    for factor, expected in (np.int64(3), 300), (3, 44):
        kernel[1, 1](a, wide, factor, out)
        assert out.tolist() == [expected, 300, 300]
    with pytest.raises(OverflowError, match="Python integer 256 out of bounds for uint8"):
        kernel[1, 1](a, wide, 256, out)
    cuda.jit(kernel.py_func).specialize(a, wide, np.int64(4), out)[1, 1](a, wide, np.int64(4), out)
    assert out[0] == 400


@pytest.mark.parametrize("mode", ["kernel", "njit"])
def test_arrays_are_created(mode):
    texts = [
        "np.zeros(3)",
        "np.zeros(2, dtype=int)",
        "np.ones((2, n), np.int8)",
        "np.full(n, v[0])",
        "np.full((2, 3), v, dtype=np.int32)",
    ]
    texts += ["np.zeros_like(v)", "np.full_like(v, 2)", "np.eye(n, 3, 1)", "np.identity(2)", "np.arange(7, n, -2)"]
    texts += ["np.array((v[0], n, 1))", "np.array([[1, 2], [n, 4]])", "np.array((v, v * 2), np.int16)", "np.array(())"]
    texts += ["v[::-1].copy()", "v.astype(np.int8)", "np.array((v, v)).T.flatten()"]
    assert_arrays_match_numpy(texts, mode, v=make_values(3, dtype=np.float32), n=2)


@pytest.mark.parametrize("mode", ["kernel", "njit"])
def test_reductions_take_expressions_and_axes(mode):
    texts = ["((m[0] - m[1]) ** 2).sum()", "((m - m[1]) ** 2).sum(axis=1).argmin()", "m.max(0)", "np.ptp(m, -1)"]
    texts += ["m - m.min(axis=1, keepdims=True)", "m.mean(axis=0)", "m.var(0)", "(m > 0).any(1)", "np.argmax(-m, 0)"]
    texts += ["cube.sum((0, 2))", "np.count_nonzero(cube, axis=1)", "np.sum((1, 2, m[0, 0]))"]
    texts += [f"m[0, start : start + 2].{name}()" for name in ("sum", "max")] + ["m[0, start + 1 : start + 3].sum()"]
    cube = make_values(2, 1, 2, dtype=np.int8)
    assert_arrays_match_numpy(texts, mode, m=make_values(2, 3, dtype=np.float32), cube=cube, start=1)


def test_vector_types_have_arithmetic():
    @cuda.jit
    def kernel(a, out):
        u, v = cuda.float32x3(a[0, 0], a[0, 1], a[0, 2]), cuda.float32x3(a[1, 0], a[1, 1], a[1, 2])
        for _ in range(2):
            u += -v * 0.5
        out[0] = cuda.float32x3(u)
        out[1] = cuda.float32x3(np.cross(u, v) / 2)
        out[2] = cuda.float32x3(np.maximum(abs(u), 1 - v))
        out[3] = np.dot(u, v), np.linalg.norm(v), (cuda.uchar2(200, 1) + 100).x
        out[4] = u * a[1]

    a, out = np.array([[1, -2, 7], [2, 3, 6]], np.float32), np.zeros((5, 3))
    kernel[1, 1](a, out)
    u, v = a[0] - a[1], a[1]
    np.testing.assert_array_equal(out, [u, np.cross(u, v) / 2, np.maximum(abs(u), 1 - v), [u @ v, 7, 44], u * v])


def test_expressions_combine_with_dataclasses_lists_and_generators():
    @dataclasses.dataclass(frozen=True)
    class Ray:
        origin: np.ndarray
        direction: np.ndarray

        def advance(self, distance):
            return Ray(self.origin + distance * self.direction, self.direction)

    weights = [1.0, 2.0, 4.0]

    def function(x, out):
        ray = Ray(x[0], x[1] - x[0])
        for distance in range(x.shape[0]):
            ray = ray.advance(distance)
        out[0] = ray.origin * np.array(weights)
        out[1] = min(((row - ray.origin) ** 2).sum() for row in x) + np.ones(math.ceil(x.size / 5)).sum()

    assert_writes_match_python(function, make_values(4, 3), np.zeros((2, 3)))


def test_local_array_may_be_empty():
    @cuda.jit
    def kernel(out):
        scratch = cuda.local.array((3, 0), np.int32)
        out[0] = scratch.size + 10 * scratch.shape[0] + scratch.sum()

    out = np.zeros(1, np.int64)
    kernel[1, 1](out)
    assert out[0] == 30


# ---- Value semantics ----


@pytest.mark.parametrize(("mode", "length"), [("kernel", 3), ("kernel", 20), ("njit", 3)])
def test_results_keep_their_values_when_operands_change(mode, length):
    def function(x, out, count):
        def clear(row):
            row[0] = 0

        delta = x[0] - x[1]
        x[0] = 5
        out[0] = delta * 2
        total = x[1] + x[2]
        clear(x[1])
        out[1] = total
        doubled = x[2] * 2
        for _ in range(count):
            out[2] += doubled
            x[2] += 1
        shifted = x[2] + 1
        alias = shifted[::-1]
        alias[0] = 99
        out[3] = shifted + 1
        x[0], x[2] = x[2] * 1, x[0] * 1
        x[:] = (x[0] + 1,)

    assert_writes_match_python(function, make_values(3, length), np.zeros((4, length)), 2, mode=mode)


@pytest.mark.parametrize("mode", MODES)
def test_arrays_that_loops_carry_keep_their_identity(mode):
    def function(x, out):
        previous, current, best = np.zeros(2), np.ones(2), x[0] * 1
        for row in x:
            previous, current = current, previous + current * row
            if row.sum() > best.sum():
                best = row + 0
        out[0], out[1], out[2] = previous, current, best
        first = second = np.zeros(2)
        for row in x:
            first[0] += 1
            out[3] += second
            if row[0] > 0:
                second = second + row
        out[4] = first
        view = x[3]
        for row in x:
            view[1] += 1
            x[3, 0] += 1
            if row[0] > 0:
                view = view * row
        out[5] = view
        for row in x:
            chosen = row if row[0] > 0 else out[0] * 2
            lagging = chosen if row[1] > 4 else row * 1
            out[1] += lagging

    assert_writes_match_python(function, np.array([[-1.0, 2], [-3, 5], [4, 1], [2, -7]]), np.zeros((6, 2)), mode=mode)


@pytest.mark.parametrize("mode", MODES)
def test_views_of_temporaries_keep_their_elements_where_paths_merge(mode):
    def function(x, out):
        start = x[0]
        tail, row = np.array((start, start)), np.array((start, start))
        for value in x:
            tail = np.array((value, value + 1, value + 2))[1:]
            row = (np.ones((2, 2)) * value)[1]
        out[0], out[1] = tail[0], row[1]
        reversed_pair = np.array((start, start))
        if start > 0:
            reversed_pair = np.array((start + 1, start + 2))[::-1]
        out[2] = reversed_pair[0]

    assert_writes_match_python(function, np.array([3.0, 5.0]), np.zeros(3), mode=mode)


@pytest.mark.parametrize(("mode", "length"), [("kernel", 4), ("kernel", 19), ("njit", 4)])
def test_overlapping_assignment_reads_its_operands_first(mode, length):
    def function(a, m):
        a[1:] = a[:-1] + a[1:]
        a[:] = a[::-1] * 2 - a[:1]
        a[:] = m @ a
        m[:] = m.T - m[0]
        m[0] = m.sum(axis=1) + m[0]

    assert_writes_match_python(function, make_values(length), make_values(length, length), mode=mode)


def test_a_variable_holds_rounded_products():
    def function(a, out):
        products = a * a
        out[0] = products - products
        out[1] = products - products.max()

    assert_matches_python(function, (np.array([0.1, 0.7, 1 / 3]), np.ones((2, 3))))


# ---- Limits and errors ----


@pytest.mark.parametrize("mode", ["kernel", "njit"])
def test_only_stored_arrays_have_a_size_limit(mode):
    def fused(a, out):
        centred = a - 1
        out[:] = np.abs(centred) * 2 + (centred * centred).sum()

    def stored(a, out):
        doubled = a * 2
        out[0] = doubled[-1]

    assert_writes_match_python(fused, make_values(5000), np.zeros(5000), mode=mode)
    function, out = njit(stored) if mode == "njit" else cuda.jit(stored)[1, 1], np.zeros(1)
    function(np.arange(1024.0), out)
    assert out[0] == 2046
    with pytest.raises(MemoryError, match="at most 1024 elements"):
        function(np.arange(1025.0), out)


def test_mismatched_shapes_raise():
    @cuda.jit
    def kernel(a, b, case):
        if case == 0:
            a[0] = (a + b).sum()
        elif case == 1:
            a[:] = b * 2
        elif case == 2:
            a[0] = a @ b
        elif case == 3:
            a[:] = np.cross(a, b)
        elif case == 4:
            a[0] = np.array((a, b)).sum()
        else:
            a[0] = np.zeros(-case).sum()

    messages = ["lengths 3 and 2", "length 2 to length 3", "not 3 and 2", "length 3, not 2", "3 and 2", "negative"]
    for case, message in enumerate(messages):
        with pytest.raises(ValueError, match=message):
            kernel[1, 1](np.ones(3), np.ones(2), case)


@pytest.mark.cpu
def test_race_checker_finds_read_of_empty_array(monkeypatch):
    def kernel(a):
        scratch = np.empty(2)
        scratch[0] = (a * a).sum()
        a[:] = scratch

    monkeypatch.setenv("KERNLET_CHECK", "races")
    assert "uninitialised" in get_runtime_error(RuntimeError, kernel, np.ones(2))


def test_unused_result_still_raises():
    def kernel(a):
        _ = a**-a

    assert "negative integer powers" in get_runtime_error(ValueError, kernel, np.array([2, 3]))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: (a > 0) - (a > 1), "unsupported operand types for -"),
        (lambda a: np.modf(a), "takes only scalars"),
        (lambda a: a.sum(axis=a.size), "an axis must be a constant"),
        (lambda a: np.zeros(a[0]), "must be an integer, not float64"),
        (lambda a: np.linalg.det(a), "2 dimensions, not 1"),
        (lambda a: a[None, None] @ a, "1 or 2 dimensions"),
        (lambda a: np.linalg.norm(a[None], 2), "None or 'fro'"),
    ],
)
def test_unsupported_expression_is_rejected(function, message):
    assert message in get_compile_error(function, np.ones(2), error=errors.NumbaError)


# ---- Generated code ----


@pytest.mark.nvrtc
def test_small_arrays_use_neither_local_memory_nor_the_heap():
    @cuda.jit(device=True)
    def get_direction(start, end):
        return (end - start) / np.linalg.norm(end - start)

    @cuda.jit
    def kernel(x, m):
        i = cuda.grid(1)
        total = np.zeros(x.shape[1]) if i else x[1]
        for j in range(x.shape[0]):
            delta = get_direction(x[i] + 1, x[j])
            if delta[0] > 0:
                total = m @ total + np.cross(delta, x[j])
            for k in range(3):
                total[k] += k
        x[0] = total
        total.sort()
        x[i] = np.linalg.solve(m, total) + x[i, ::-1]

    kernel[1, 1](make_values(4, 3), np.eye(3))
    assert not re.search(r"\.local|malloc", kernel.inspect_asm(kernel.signatures[0]))


def test_varying_extents_need_few_specialisations():
    @cuda.jit
    def kernel(a, out):
        doubled = a * 2
        out[0] = doubled[-1] + doubled.sum()

    out = np.zeros(1)
    for length in range(2, 40):
        kernel[1, 1](np.arange(float(length)), out)
        assert out[0] == (length - 1) * (length + 2)
    assert set(re.findall(r"^  specialisation (\d+)", kernel.explain(), re.MULTILINE)) == {"1", "2", "3"}
