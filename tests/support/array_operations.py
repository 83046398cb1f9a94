"""Evaluates one expression on NumPy arrays and on device arrays, and compares the results."""

import contextlib
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from kernlet import cuda
from kernlet.ufunc import host_fallback

DeviceNDArray = cuda.devicearray.DeviceNDArray


@contextlib.contextmanager
def forbid_host_fallback():
    """Otherwise an operation that has lost its kernel would still give the right result."""
    error = AssertionError("the operation ran on the host")
    with mock.patch.object(host_fallback, "wrap_function", side_effect=error):
        yield


def assert_same_result(actual, expected, tolerance=0):
    """An array must be on the device. With no `tolerance`, the signs of zeros must match too."""
    if isinstance(expected, tuple):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_same_result(actual_item, expected_item, tolerance)
        return
    assert isinstance(actual, DeviceNDArray if isinstance(expected, np.ndarray) else type(expected))
    actual = np.asarray(actual)
    if tolerance and actual.dtype.kind in "fc":
        assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True)
        return
    assert_array_equal(actual, expected, strict=True)
    if actual.dtype.kind == "f":
        assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))


def assert_matches_numpy(function, *arrays, tolerance=0):
    """Checks the result of `function`, and any changes that it makes to `arrays`."""
    device_arrays, host_arrays = [cuda.to_device(array) for array in arrays], [array.copy("K") for array in arrays]
    with np.errstate(all="ignore"):
        expected = function(*host_arrays)
    with forbid_host_fallback():
        actual = function(*device_arrays)
    if expected is not None:
        assert_same_result(actual, expected, tolerance)
    assert_same_result(tuple(device_arrays), tuple(host_arrays), tolerance)


def make_values(random, shape, dtype, has_special_values=True):
    """Random values with many duplicates. The special values are the extremes, both zeros, and NaNs of both signs."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    values = np.asarray(random.integers(0 if dtype.kind == "u" else -20, 20, shape)).astype(dtype)
    if dtype.kind == "c":
        values.imag = random.integers(-20, 20, shape)
    if not has_special_values:
        return values
    if dtype.kind in "fc":
        special_values = [np.nan, -np.nan, np.inf, -np.inf, -0.0, 0.5, -1e-7]
    elif dtype.kind in "mM":
        special_values = ["NaT"]
    else:
        special_values = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    is_special = random.random(shape) < 0.1
    return np.where(is_special, random.choice(np.array(special_values, dtype), shape), values)
