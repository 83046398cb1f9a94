"""cuda.consteval, and the unroll hints."""

import collections
import itertools
import math
import re

import numpy as np
import pytest

from kernlet import cuda, errors, float32, int64, types
from kernlet.cuda import consteval, nounroll, unroll

pytestmark = pytest.mark.compiler

SETTINGS = {"tile": 3, "name": "a-b-c", "weights": [0.5, 2.0]}
Point = collections.namedtuple("Point", "x y")
POINTS = (Point(1, 2), Point(3, 4))


def compute_size(base, *, scale=1):
    return sum(key != "name" for key in SETTINGS) * base * scale


def test_consteval_runs_python_at_compile_time():
    local_consteval, offsets = consteval, {1: 10, 2: 20}

    @cuda.jit(device=True)
    def scale_by_rank(array, value):
        return value * consteval(array.ndim + isinstance(value, types.Float) * (value != types.int64))

    @cuda.jit
    def kernel(out, matrix, pair, count: cuda.Constant):
        size = consteval(compute_size(SETTINGS["tile"], scale=2))
        scratch = cuda.local.array(consteval(size + 1), int64)
        out[0] = len(scratch)
        out[1] = cuda.consteval(len(SETTINGS["name"].split("-")) + math.factorial(count))
        table = consteval(dict(zip("ab", SETTINGS["weights"])))
        out[2] = consteval(table["b"] if size > 4 else compute_size(None))
        if consteval(matrix.dtype == types.float32 and matrix.ndim == 2):
            out[3] = matrix[0, 0]
        else:
            out[3] = matrix[0]
        for i, j in consteval(itertools.product(range(1, 3), range(2))):
            out[4] += local_consteval(offsets[i] * 10**j) * matrix.size
        for item in consteval(pair):
            out[5] += item
        for point in consteval(POINTS):
            out[6] += consteval(point._asdict()["y"])
        for unused in consteval([]):
            out[6] = -1
        out[7] = scale_by_rank(matrix, 2) + scale_by_rank(matrix, 0.5)
        out[8] = consteval(np.linspace(0, 1, 5))[pair[0]]

    out = np.zeros(9)
    kernel[1, 1](out, np.full((1, 2), 7, np.float32), (3, 0.25), 4)
    np.testing.assert_array_equal(out, [13, 3 + 24, 2.0, 7, 330 * 2, 3.25, 6, 2 * 2 + 0.5 * 3, 0.75])


def evaluate_element(a, n):
    value = a[0]
    return consteval(value + 1)


def evaluate_block(a, n):
    with consteval():
        pass


def iterate_without_end(a, n):
    for i in consteval(itertools.count()):
        a[0] = i


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a, n: consteval(SETTINGS["missing"]), "cannot evaluate its argument: KeyError: 'missing'"),
        (lambda a, n: consteval(n), "needs a constant, but 'n' is known only at run time"),
        (lambda a, n: consteval(n in (1, 2)), "needs a constant, but 'n' is known only at run time"),
        (lambda a, n: consteval(range(n)), "cannot evaluate its argument: TypeError"),
        (evaluate_element, "needs a constant, but this float64 is known only at run time"),
        (evaluate_block, "`with consteval():` is not supported"),
        (iterate_without_end, "at most 4096 iterations"),
        (lambda a, n: sum(unroll(range(4), 0)), "the unroll count must be from 1"),
        (lambda a, n: sum(unroll(range(4), a.size)), "the unroll count"),
        (lambda a, n: nounroll(n), "int64 is not iterable"),
    ],
)
def test_invalid_use_is_rejected_at_its_line(function, message):
    error_classes = (errors.NumbaError, errors.UnsupportedBytecodeError, ValueError)
    with pytest.raises(error_classes, match=f"(?s){re.escape(message)}.*test_constant_evaluation.py"):
        cuda.jit(device=True)(function).compile_device((float32[::1], int64))


def test_unroll_hints_keep_the_results():
    def function(values, out, count):
        for i in unroll(range(count), 4):
            if i == 9:
                break
            for j in nounroll(range(3)):
                out[0] += values[i] * j
        for i, value in unroll(enumerate(values)):
            out[1] += i * value
        for item in unroll((1, 2.5)):
            out[2] += item
        out[3] = sum(value for value in unroll(values, 2)) + sum(unroll(range(4)))

    values, out = np.arange(11.0), np.zeros(4)
    cuda.jit(function)[1, 1](values, out, 11)
    np.testing.assert_array_equal(out, [3 * values[:9].sum(), values @ values, 3.5, values.sum() + 6])


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("make_iterable", "copy_count"),
    [
        (lambda count: nounroll(range(4)), 1),
        (lambda count: unroll(range(120), 3), 3),
        (lambda count: unroll(range(120)), 120),
    ],
)
def test_unroll_hints_set_the_number_of_copies(make_iterable, copy_count):
    get_iterable = cuda.jit(device=True)(make_iterable)

    def kernel(values, count):
        for i in get_iterable(count):
            cuda.inline_ptx("// body %0", "l", i)

    ptx, _ = cuda.compile_ptx(kernel, "void(float32[::1], int64)", cc=(9, 0))
    assert ptx.count("// body") == copy_count
