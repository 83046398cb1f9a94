"""Operators, NumPy's ufuncs, reductions and conversions of device arrays, and the functions that create them."""

import operator
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import cuda
from support.array_operations import DeviceNDArray, assert_matches_numpy, assert_same_result, make_values
from support.runtime import ArrayInterfaceWrapper, count_python_blocks, delay_stream

random = np.random.default_rng(18)
FLOATS = make_values(random, 40, "f4")
INTEGERS = make_values(random, 40, "i4", has_special_values=False)
MATRIX = make_values(random, (6, 40), "f4", has_special_values=False)


def test_python_numbers_are_weak_and_numpy_scalars_are_not():
    assert_matches_numpy(lambda x, i: (x + 2.5, 3 - x, x + np.float64(1), i / 4, i + x), FLOATS, INTEGERS)
    small = np.uint8([0, 7, 255])
    assert_matches_numpy(lambda u: (u + 250, u > -1, u > 1000, np.logical_and(u, 5)), small)
    assert (cuda.to_device(small) < 2**70).all()
    with pytest.raises(OverflowError, match="256"):
        cuda.to_device(small) + 256


def test_each_operator_is_its_ufunc():
    """The operators run on the host here, so that one test covers them all without compiling a kernel for each."""
    left, right = np.array([5, -7, 12], ">i4"), np.array([2, 3, 1], ">i4")
    names = "add sub mul floordiv mod pow lshift rshift and or xor".split()
    for name in [*names, "truediv", "lt", "le", "gt", "ge", "eq", "ne"]:
        function = getattr(operator, f"__{name}__")
        assert_array_equal(function(cuda.to_device(left), right), function(left, right))
        assert_array_equal(function(3, cuda.to_device(right)), function(3, right))
    for name in names:
        function, device = getattr(operator, f"__i{name}__"), cuda.to_device(left)
        assert function(device, right) is device
        assert_array_equal(device.copy_to_host(), function(left.copy(), right))
    for function in operator.neg, operator.pos, operator.abs, operator.invert:
        assert_array_equal(function(cuda.to_device(left)), function(left))


def test_powers_and_two_results():
    assert_matches_numpy(lambda x, i: (x**2, x**0.5, x**-1, divmod(i, 7)), FLOATS, INTEGERS)


def test_in_place_operator_writes_through_views_and_keeps_the_dtype():
    def update(matrix, row):
        view = matrix[1:]
        view += row
        view += matrix[:-1]

    assert_matches_numpy(update, MATRIX, FLOATS)
    device = cuda.to_device(INTEGERS)
    with pytest.raises(TypeError, match="cannot hold the result"):
        device /= 4
    assert_array_equal(device.copy_to_host(), INTEGERS)


def test_other_operands_are_copied_or_imported():
    device = cuda.to_device(FLOATS)
    mapped = cuda.mapped_array_like(FLOATS)
    mapped[:] = FLOATS
    for other in FLOATS, mapped, ArrayInterfaceWrapper(device):
        assert_same_result((device + other, other + device), (FLOATS + FLOATS,) * 2)
    host = original = FLOATS.copy()
    host += device
    assert host is original and np.array_equal(host, FLOATS + FLOATS, equal_nan=True)
    with pytest.raises(TypeError, match="unsupported operand"):
        device + None
    with pytest.raises(ValueError, match="broadcast"):
        device + device[:3]


def test_ufunc_keywords_and_where():
    assert_matches_numpy(lambda x, out: np.sqrt(x, out=out), FLOATS, FLOATS)
    assert_matches_numpy(lambda i: np.add(i, 1, dtype=np.float32), INTEGERS)
    assert_matches_numpy(lambda x, i: (np.where(x > 0, x, 0), np.where(i, 1.5, i)), FLOATS, INTEGERS)


def test_what_has_no_kernel_runs_on_the_host():
    device = cuda.to_device(MATRIX)
    functions = [
        lambda a: np.matmul(a, MATRIX.T),
        lambda a: np.add.outer(a[0], a[1]),
        lambda a: np.add(a, 1, where=MATRIX > 0, out=np.zeros_like(MATRIX)),
        lambda a: np.add(np.ma.masked_less(MATRIX, 0), a),
        lambda a: np.concatenate([a, a]),
        lambda a: np.median(a, axis=0),
        np.unique,
        np.shape,
    ]
    for function in functions:
        actual, expected = function(device), function(MATRIX)
        assert type(actual) is type(expected) and np.array_equal(actual, expected)
    assert_same_result(np.sum(device, axis=0, where=MATRIX > 0), MATRIX.sum(0, where=MATRIX > 0))
    assert_same_result(np.sort(cuda.to_device(np.array(["b", "a"]))), np.array(["a", "b"]))
    for function in lambda a: np.add.at(a, [0], 1), lambda a: np.copyto(a, 0), lambda a: np.zeros(3, like=a):
        with pytest.raises(TypeError):
            function(device)
    with pytest.raises(TypeError, match="boolean subtract"):
        cuda.zeros(2, bool) - cuda.zeros(2, bool)


def test_times_run_on_the_device_unless_an_integer_must_become_one():
    times = make_values(random, 40, "m8[s]")
    assert_matches_numpy(lambda t, i: t * i, times, INTEGERS)
    device = cuda.to_device(times)
    assert_array_equal(device < cuda.to_device(INTEGERS), times < INTEGERS)
    assert device.any() == times.any()


def test_operators_defer_to_other_types():
    class Overriding:
        def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
            return ufunc.__name__

        def __array_function__(self, function, types, arguments, keywords):
            return function.__name__

    class OptingOut:
        __array_ufunc__ = None

        def __rmul__(self, other):
            return "reflected"

    device = cuda.to_device(FLOATS)
    assert (device - Overriding(), np.hypot(device, Overriding())) == ("subtract", "hypot")
    assert np.where(device, 1, Overriding()) == "where"
    assert device * OptingOut() == "reflected"


def test_truth_value():
    assert cuda.ones(1, bool) and not cuda.zeros((), int) and cuda.zeros(2) and not cuda.zeros(0)
    with pytest.raises(ValueError, match="ambiguous"):
        bool(cuda.ones(2, bool))


def test_reductions():
    assert_matches_numpy(lambda a: (a.sum(), np.sum(a, 1, keepdims=True), np.add.reduce(a, initial=2)), MATRIX)
    assert_matches_numpy(lambda a: (np.mean(a, 1), a.std(1, ddof=1)), MATRIX, tolerance=1e-6)
    assert_matches_numpy(lambda x, i: (x.max(), x.argmin(), np.sum(i[:5])), FLOATS, INTEGERS)
    assert_matches_numpy(lambda a, out: a.sum(1, out=out), MATRIX, MATRIX[:, 0].copy())


def test_reduction_of_empty_array_and_invalid_axis_are_as_in_numpy():
    empty = cuda.zeros((0, 3), "i1")
    assert_same_result((empty.sum(), empty.prod(0), empty.max(1)), (np.int64(0), np.ones(3, int), np.int8([])))
    with pytest.raises(ValueError, match="zero-size array"):
        empty.max()
    with pytest.raises(np.exceptions.AxisError):
        cuda.zeros(3).sum(axis=1)


def test_partial_results_keep_their_precision_and_their_indices():
    halves = np.ones(70_000, np.float16)
    assert_matches_numpy(lambda a: a.mean(), halves)
    values = np.zeros(70_000)
    values[[40_001, 69_000]] = 3
    assert_matches_numpy(lambda a: a.argmax(), values)


def test_astype_and_copy():
    assert_matches_numpy(lambda a: (a.astype(np.int16), a[::2, ::-1].copy(), a.astype("f4")), MATRIX)
    device = cuda.to_device(np.asfortranarray(MATRIX))
    assert device.astype(np.int16).flags["F_CONTIGUOUS"] and device.copy().flags["C_CONTIGUOUS"]
    assert device.astype("f4", copy=False) is device
    assert_same_result(device.astype("U4"), MATRIX.astype("U4"))
    assert device[:1, :1].item() == MATRIX[0, 0] and device.tolist() == MATRIX.tolist()
    with pytest.raises(TypeError, match="Cannot cast"):
        device.astype(int, casting="safe")


def test_creation():
    calls = [
        ("zeros", [(2, 3)], {}),
        ("zeros", [2, "i1,f8"], {}),
        ("ones", [(2, 3), np.complex64], {"order": "F"}),
        ("full", [3, 7], {}),
        ("full", [(2, 3), [1, 2, 3]], {"dtype": "f2"}),
        ("arange", [3000], {}),
        ("arange", [10, -5, -4], {}),
        ("arange", [5, 2], {}),
        ("arange", [0.1, 300, 0.3], {"dtype": np.float32}),
        ("arange", [-2.5, 3, 1.5], {"dtype": int}),
        ("arange", [np.datetime64("2027-01"), np.datetime64("2027-04")], {}),
    ]
    for name, arguments, keywords in calls:
        actual, expected = getattr(cuda, name)(*arguments, **keywords), getattr(np, name)(*arguments, **keywords)
        assert_same_result(actual, expected)
        assert actual.strides == expected.strides or not actual.size
    with pytest.raises(OverflowError):
        cuda.full(2, 300, np.int8)
    with pytest.raises(ZeroDivisionError):
        cuda.arange(0, 5, 0)


def test_operation_uses_the_stream_of_its_array_after_other_streams():
    first_stream, second_stream = cuda.stream(), cuda.stream()
    first, second = cuda.ones(40, "f4", stream=first_stream), cuda.zeros(40, "f4", stream=second_stream)
    first + second  # Compiles the kernel, which waits for every stream.
    delay_stream(second_stream)
    second.fill(2)
    total = first + second
    assert total.stream is first_stream and total.tolist() == [3] * 40


def test_graph_records_operations():
    values = cuda.zeros(40, "f4")
    with cuda.graph() as graph:
        values += 2.5
    graph.launch()
    graph.launch()
    assert values.tolist() == [5] * 40


def test_warm_calls_run_no_python_and_leak_nothing():
    x, indices = cuda.to_device(FLOATS), cuda.to_device(INTEGERS)
    source = "x + 2.5, np.sqrt(x), x.max(), np.where(x > 0, x, 0), x.copy(), np.sort(x), x[indices], cuda.arange(3)"
    code, names = compile(source, "<operations>", "eval"), {"x": x, "indices": indices, "np": np, "cuda": cuda}
    assert isinstance(eval(code, names)[0], DeviceNDArray)
    filenames = []
    sys.setprofile(lambda frame, event, _: event == "call" and filenames.append(frame.f_code.co_filename))
    try:
        eval(code, names)
    finally:
        sys.setprofile(None)
    assert not [filename for filename in filenames if "kernlet" in filename]
    block_count, reference_count = count_python_blocks(), sys.getrefcount(x)
    for _ in range(200):
        eval(code, names)
    assert count_python_blocks() - block_count < 100 and sys.getrefcount(x) == reference_count
