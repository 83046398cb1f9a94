"""The result of math.floor, ceil or trunc is a float, and serves where an integer is required."""

import math
from typing import NamedTuple

import numpy as np
import pytest

from kernlet import cuda, float32, njit
from kernlet.extending import register_jitable
from support.language import assert_matches_python, get_compile_error, make_floats


class Cell(NamedTuple):
    row: int
    column: int


@register_jitable
def find_cell(x, size):
    return Cell(min(max(math.floor(x), 0), size - 1), math.ceil(x) % size)


@pytest.mark.parametrize("float_type, promotion", [(np.float64, "numba"), (np.float32, "numba"), (np.float32, "numpy")])
def test_result_serves_as_an_integer(float_type, promotion):
    def kernel(out, table, x):
        low = math.floor(x)
        out[0], out[1], out[2] = table[low, low + 1], table[find_cell(x * 3, 5)], (5, 6, 7)[math.trunc(float(x)) // 2]
        out[3], out[4], out[5] = low & 1, 1 << abs(low), (low * 73856093) % 7 if promotion == "numba" else 0
        out[6], out[7], out[8] = table[0, low:].sum(), len(range(low, 4)), math.gcd(low, 6)
        index = 0
        for k in range(3):
            index = index + low if k else -1
        out[9], out[10] = table.flat[index], table[divmod(low * 2, 3)]
        out[11], out[12] = x - low, low / 2
        out[math.ceil(x) % 2 + 13] = low

    table = np.arange(25.0).reshape(5, 5)
    cases = [(make_floats(15), table, float_type(x)) for x in (0.0, 2.75, -1.5, 3.0)]
    assert_matches_python(kernel, *cases, promotion=promotion)


def test_result_serves_as_a_shape_and_as_the_index_of_an_atomic():
    @cuda.jit
    def kernel(histogram, values):
        i = cuda.grid(1)
        cuda.atomic.add(histogram, math.floor(values[i]), math.floor(values[i] * 1e30))
        histogram[3] = cuda.local.array(math.ceil(9 / 4), float32).size

    histogram, values = make_floats(4), np.array([0.5, 2.0, 2.0])
    kernel[1, 3](histogram, values)
    assert histogram.tolist() == [0.5e30, 0, 4e30, 3]


def test_result_keeps_the_float_type_and_its_special_values():
    function = njit(lambda x: (math.floor(x), isinstance(math.ceil(x) + 1, float), math.floor(x) is None))
    assert function(-np.inf) == (-np.inf, True, False) and type(function(2.5)[0]) is float
    assert njit(lambda x: np.float32(0).dtype == type(math.floor(x)))(np.float32(2.5))


def test_value_that_is_not_pythons_integer_raises():
    @cuda.jit
    def kernel(out, x, mode):
        low = math.floor(x)
        if mode == 0:
            out[low] = 1
        elif mode == 1:
            out[min(max(0, low), 1)] = 1
        elif mode == 2:
            out[(low + 1) % 2] = 1
        else:
            out[0] = low >> 1 if mode == 3 else len(range(low))

    def launch(x, mode):
        out = make_floats(2)
        kernel[1, 1](out, x, mode)
        return out.tolist()

    for mode in range(5):
        for x, error in (math.nan, ValueError), (math.inf, OverflowError), (-math.inf, OverflowError):
            with pytest.raises(error):
                launch(x, mode)
    for x, mode, error in (1e30, 0, IndexError), (2.0**53, 2, OverflowError), (1e30, 3, OverflowError):
        with pytest.raises(error):
            launch(x, mode)
    assert launch(1e30, 1) == [0, 1] and launch(2.0**52, 2) == [0, 1] and launch(2.0**62, 3) == [2**61, 0]


@pytest.mark.parametrize(
    "function",
    [
        lambda out, x: out[math.floor(x) / 2],
        lambda out, x: out[math.floor(x) + 1.0],
        lambda out, x: out[math.floor(x) if x > 0 else x],
        lambda out, x: out[np.floor(x)],
    ],
)
def test_float_in_python_is_still_rejected_as_an_index(function):
    assert "Unsupported array index type float64" in get_compile_error(function, make_floats(2), 1.0)


@pytest.mark.nvrtc
def test_result_that_is_used_as_a_float_costs_nothing():
    def compile_with(floor):
        def kernel(out, size):
            out[0] -= floor(out[0]) * size

        ptx, _ = cuda.compile_ptx(kernel, "void(float64[::1], int64)", cc=(9, 0))
        return [line.split()[0] for line in ptx.splitlines() if line.startswith("\t")]

    assert compile_with(math.floor) == compile_with(np.floor)
