"""Constant lists, and functions that a run-time index chooses from a tuple."""

import math

import numpy as np
import pytest

from kernlet import cuda, njit
from support.language import assert_matches_python, get_compile_error, get_runtime_error, make_floats

pytestmark = pytest.mark.compiler

COEFFICIENTS = [3.0, -1.5, 2]
OFFSETS = [[0, 1], [1, 0], [-1, 0]]
PAIRS = [(k * k % 101 - 50, np.float32(k / 4)) for k in range(3000)]
CYCLE = [5]
CYCLE.append(CYCLE)


def test_lists_match_python():
    def kernel(out, index):
        for coefficient in COEFFICIENTS:
            out[0] = out[0] * index + coefficient
        out[1], out[2], out[3] = COEFFICIENTS[index], len(OFFSETS), OFFSETS[index][index % 2]
        out[4], out[5] = PAIRS[index * 1499]
        out[6], out[7] = sum(COEFFICIENTS[1:] + [index]), index in COEFFICIENTS
        out[8], out[9] = OFFSETS[index] == [1, 0], OFFSETS[index] == (1, 0)
        out[10], out[11] = isinstance(OFFSETS, tuple), isinstance(OFFSETS, list)
        _, *rest = index, 1, 0
        out[12], out[13] = rest == OFFSETS[1], CYCLE[1][1][0]

    assert_matches_python(kernel, *[(make_floats(14), index) for index in (0, 1, 2, -1)])


def test_long_list_is_bounds_checked_and_njit_returns_a_list():
    look_up = njit(lambda index: [PAIRS[index][0], index])
    assert look_up(-3000) == [PAIRS[0][0], -3000]
    with pytest.raises(IndexError):
        look_up(3000)


def extend_list(out):
    values = COEFFICIENTS
    values += [1]


def assign_list_item(out):
    COEFFICIENTS[0] = 1


@pytest.mark.parametrize(
    "function, expected",
    [
        (extend_list, "lists cannot be built up or changed"),
        (assign_list_item, "lists cannot be built up or changed"),
        (lambda out: COEFFICIENTS.append(1), "lists cannot be built up or changed"),
        (lambda out: out[OFFSETS[0]], "a list cannot be an index"),
        (lambda out: out[(lambda: [0, 1])()], "a list cannot be an index"),
        (lambda out: COEFFICIENTS + (1,), "unsupported operand types for +"),
    ],
)
def test_list_is_rejected_where_it_differs_from_a_tuple(function, expected):
    assert expected in get_compile_error(function, np.zeros((2, 2)))


@cuda.jit("float64(float64)", device=True)
def square(x):
    return x * x


@cuda.jit(device=True)
def get_sign(x):
    return 1 if x > 0 else -1


FUNCTIONS = (square, get_sign, math.fabs)


@cuda.jit(device=True)
def apply_function(index, x):
    return FUNCTIONS[index](x)


def test_each_thread_calls_the_function_that_its_index_chooses():
    @cuda.jit
    def kernel(out, indices, functions):
        i = cuda.grid(1)
        chosen = functions[indices[i]]
        out[i, 0], out[i, 1] = chosen(-3.0), apply_function(indices[i], -2.0)
        out[i, apply_function(1, 5.0) + 1] = 7  # With a constant index, the result is still an integer.

    indices, out = np.array([2, 0, 1, -1, -3]), np.zeros((5, 3))
    kernel[1, 5](out, indices, FUNCTIONS)
    references = (square.py_func, get_sign.py_func, math.fabs)
    assert out.tolist() == [[references[k](-3.0), references[k](-2.0), 7] for k in indices]


def test_only_the_chosen_closure_runs():
    def kernel(out, index):
        def increment(step=1):
            out[0] += step * scale

        def overwrite(step=2):
            out[1] = step + scale

        scale = 1
        chosen = [increment, overwrite][index]
        scale = 10
        chosen()
        chosen(step=5)

    assert_matches_python(kernel, (make_floats(2), 0), (make_floats(2), 1))


def test_invalid_choice_raises_or_is_rejected():
    def call(out, index):
        out[0] = FUNCTIONS[index](1.0)

    def assign_nonlocal(out, index):
        def increment():
            nonlocal index
            index += 1

        (increment, increment)[index]()

    assert "out of range" in get_runtime_error(IndexError, call, make_floats(1), 3)
    assert "nonlocal" in get_compile_error(assign_nonlocal, make_floats(1), 0)
    assert "Cannot unify" in get_compile_error(lambda out, index: (len, lambda x: x)[index](out), make_floats(1), 0)
