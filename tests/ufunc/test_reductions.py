"""cuda.reduce and ufunc.reduce."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernlet
from kernlet import cuda

random = np.random.default_rng(7)
sum_reduction = cuda.reduce(lambda a, b: a + b)
ADD_UFUNCS = {target: kernlet.vectorize(target=target, identity=0)(lambda a, b: a + b) for target in ("cuda", "cpu")}


def test_sum_is_correct_for_every_length():
    a = random.integers(0, 8, 300_000).astype(np.float32)
    device_array = cuda.to_device(a)
    for size in (0, 1, 2, 63, 64, 65, 67, 1023, 1024, 1029, 16384, 16385, 16388, 300_000):
        result = sum_reduction(device_array, size=size, init=3)
        assert (type(result), result) == (np.float32, a[:size].sum() + 3)


def test_sum_is_bitwise_independent_of_location_and_alignment():
    a = random.standard_normal(100_001).astype(np.float32)
    results = {sum_reduction(array) for array in (a[1:], cuda.to_device(a)[1:], cuda.to_device(a[1:]), a[1:])}
    assert len(results) == 1
    assert results.pop() == pytest.approx(a[1:].sum(dtype=np.float64), abs=1e-2)


def test_result_can_stay_on_the_device():
    stream, out = cuda.stream(), cuda.to_device(np.float32([-1, -1]))
    assert sum_reduction(np.ones(5000, np.float32), res=out, stream=stream) is None
    assert sum_reduction(np.ones(0, np.float32), res=out[1:], init=9, stream=stream) is None
    stream.synchronize()
    assert out.copy_to_host().tolist() == [5000, 9]


def test_operator_needs_no_identity():
    a = random.integers(-120, -3, 9999).astype(np.int8)
    assert cuda.reduce(lambda a, b: max(a, b))(a, init=-128) == a.max()


@pytest.mark.parametrize("target", ADD_UFUNCS)
@pytest.mark.parametrize("axis", [0, -1, (0, 2), None])
def test_reduction_along_axes_matches_numpy(target, axis):
    a = random.integers(-100, 100, (130, 9, 132), dtype=np.int32)
    result = ADD_UFUNCS[target].reduce(cuda.to_device(a) if target == "cuda" else a, axis=axis)
    assert hasattr(result, "copy_to_host") == (target == "cuda" and axis is not None)
    assert_array_equal(np.asarray(result), a.sum(axis=axis), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
def test_column_sums_are_bitwise_independent_of_alignment(dtype):
    add = cuda.vectorize([f"{dtype.__name__}({dtype.__name__}, {dtype.__name__})"])(lambda a, b: a + b)
    a = random.uniform(-100, 100, (70, 1 << 18 if dtype == np.int8 else 1 << 16)).astype(dtype)
    misaligned = cuda.device_array(a.size + 1, dtype)[1:].reshape(a.shape)
    misaligned.copy_to_device(a)
    sums = [add.reduce(array, initial=3).copy_to_host() for array in (cuda.to_device(a), misaligned)]
    assert_array_equal(*sums)
    np.testing.assert_allclose(sums[0], a.sum(axis=0, dtype=dtype, initial=3), atol=1e-2)


def test_row_sums_are_correct_for_every_length():
    for rows, length in [(5, 15), (1030, 17), (70, 64), (3, 130), (1030, 301), (1030, 2048), (9, 700), (1 << 20, 4)]:
        a = random.integers(-100, 100, (rows, length)).astype(np.float32)
        axis = 1 if length > 4 else 0
        assert_array_equal(ADD_UFUNCS["cuda"].reduce(a, axis=axis, initial=2), a.sum(axis=axis, initial=2))


def test_reduce_handles_out_keepdims_initial_and_empty_input():
    add, a = ADD_UFUNCS["cuda"], random.integers(0, 9, (40, 3))
    out = np.empty((1, 3), np.int64)
    assert add.reduce(a, out=out, keepdims=True, initial=5) is out
    assert_array_equal(out, a.sum(axis=0, keepdims=True) + 5)
    assert_array_equal(add.reduce(a[:0]), [0, 0, 0])
    assert add.reduce(a[:0], axis=1).shape == (0,)
    with pytest.raises(TypeError, match="empty array"):
        cuda.vectorize(lambda a, b: max(a, b)).reduce(a[:0, 0])
    with pytest.raises(ValueError, match="axis=2"):
        add.reduce(a, axis=2)
    with pytest.raises(TypeError, match="cannot reduce"):
        cuda.vectorize(lambda a, b: a < b).reduce(a)


def test_host_reduction_preserves_order_unless_reorderable():
    a = random.integers(0, 100, 10_000)
    subtract = kernlet.vectorize(lambda a, b: a - b)
    assert subtract.reduce(a) == np.subtract.reduce(a)
    assert_array_equal(subtract.reduce(a.reshape(5, -1), initial=7), np.subtract.reduce(a.reshape(5, -1), initial=7))
    with pytest.raises(ValueError, match="not reorderable"):
        subtract.reduce(a.reshape(5, -1), axis=None)


@pytest.mark.parametrize("count", [1, 2, 5000])
def test_reduction_without_init_uses_only_the_elements(count):
    values = np.full(count, -1, np.float32)
    values[-1] = -9
    assert cuda.reduce(lambda a, b: max(a, b))(values) == values.max()
    assert cuda.reduce(lambda a, b: min(a, b))(-values) == (-values).min()
    out = cuda.device_array(1, np.float32)
    cuda.reduce(lambda a, b: a * b)(values, res=out)
    assert out[0] == values.prod()


def test_empty_reduction_is_zero_only_if_zero_is_the_identity():
    empty, product = np.zeros(0, np.int32), cuda.reduce(lambda a, b: a * b)
    assert cuda.reduce(lambda a, b: a + b)(empty) == 0
    assert product(empty, init=1) == 1
    for reduction in product, cuda.reduce(lambda a, b: max(a, b)):
        with pytest.raises(ValueError, match="pass 'init'"):
            reduction(empty)


@pytest.mark.parametrize(
    "function",
    [lambda a, b: a - b, lambda a, b: a + b * b, lambda a, b: (a + b) // 2, lambda a, b: b if b else a],
    ids=["subtraction", "sum of squares", "midpoint", "last nonzero"],
)
def test_order_dependent_function_is_folded_from_the_left(function):
    values = random.integers(0, 100, (3, 5000))
    values[:, -100:] = 0
    ufunc, reduction = cuda.vectorize(function), cuda.reduce(function)
    assert ufunc.reduce(values[0, ::-1]) == functools.reduce(function, values[0, ::-1])
    assert ufunc.reduce(values, axis=1, initial=7).tolist() == [functools.reduce(function, row, 7) for row in values]
    assert ufunc.reduce(values, axis=0).tolist() == [functools.reduce(function, column) for column in values.T]
    assert reduction(cuda.to_device(values.T)) == functools.reduce(function, values.T.flat)
    with pytest.raises(ValueError, match="not reorderable"):
        ufunc.reduce(values, axis=None)
