"""Runs a function as a single-thread kernel, to compare it with plain Python or to capture its error."""

import numpy as np
import pytest

from kernlet import cuda, errors


def copy_if_array(argument):
    return argument.copy(order="K") if isinstance(argument, np.ndarray) else argument


def assert_matches_python(function, *cases, **options):
    """For each tuple of arguments in `cases`, asserts that the kernel and Python write the same array contents."""
    kernel = cuda.jit(**options)(function)
    for case in cases:
        expected, actual = [copy_if_array(x) for x in case], [copy_if_array(x) for x in case]
        with np.errstate(all="ignore"):
            function(*expected)
        kernel[1, 1](*actual)
        for expected_value, actual_value in zip(expected, actual, strict=True):
            if isinstance(expected_value, np.ndarray):
                np.testing.assert_array_equal(actual_value, expected_value, err_msg=f"for {case}")
    return kernel


def get_compile_error(function, *arguments, error=None):
    """The message of the error that compiling `function` for `arguments` must raise."""
    with pytest.raises(error or errors.NumbaError) as caught:
        cuda.jit(function)[1, 1](*arguments)
    return str(caught.value)


def get_runtime_error(error, function, *arguments, **options):
    """The message of the exception of class `error` that the kernel must raise at run time."""
    kernel = cuda.jit(**options)(function)
    with pytest.raises(error) as caught:
        kernel[1, 1](*arguments)
        cuda.synchronize()
    return str(caught.value)


def make_ints(count):
    return np.zeros(count, np.int64)


def make_floats(count):
    return np.zeros(count)
