"""An integer that the host passes to a device keeps its value, or the call raises."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import cuda, errors, njit, types


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64"])
def test_assignment_converts_or_raises_as_numpy_does(dtype):
    scalars = [100, 300, -1, -129, 2**63, 2**64, 2.5, 1e30, float("nan"), np.int64(300), np.uint64(2**63)]
    sequences = [[1, 300], (1, -1), [2**63 + 1, 1.0], [2**63 + 1, -1], range(127, 129), np.array([1, 300])]
    for value in scalars + sequences:
        expected, actual = np.full(2, 7, dtype), cuda.to_device(np.full(2, 7, dtype))
        try:
            expected[:] = value
        except (OverflowError, ValueError) as error:
            with pytest.raises(type(error)):
                actual[:] = value
            with pytest.raises(type(error)):
                actual.fill(value)
            expected[:] = 7
        else:
            actual[:] = value
        assert_array_equal(actual.copy_to_host(), expected, err_msg=repr(value))


def test_assignment_to_a_record_field_checks_the_range():
    records = cuda.to_device(np.zeros(2, [("small", "i1"), ("large", "i8")]))
    for key, value in [("small", 300), (0, (300, 1)), (..., 300)]:
        with pytest.raises(OverflowError):
            records[key] = value
    assert records.copy_to_host().tolist() == [(0, 0), (0, 0)]


@pytest.mark.parametrize("value, error", [(300, OverflowError), (np.int64(-1), OverflowError), (2.5, TypeError)])
def test_ufunc_scalars_and_initial_values_are_checked(value, error):
    add = cuda.vectorize(["uint8(uint8, uint8)"])(lambda a, b: a + b)
    total = cuda.reduce(lambda a, b: a + b)

    @cuda.guvectorize(["void(uint8[:], uint8[:], uint8[:])"], "(n),()->()")
    def add_to_first(row, offset, out):
        out[0] = row[0] + offset[0]

    ones = np.ones(2, np.uint8)
    for call in [
        lambda value: add(ones, value)[0] - 1,
        lambda value: add_to_first(ones, value) - 1,
        lambda value: add.reduce(ones, initial=value) - 2,
        lambda value: add.reduce(ones[:0], initial=value),
        lambda value: total(ones, init=value) - 2,
        lambda value: total(ones[:0], init=value),
    ]:
        assert call(np.int64(200)) == 200
        with pytest.raises(error):
            call(value)


def test_ufunc_boolean_parameter_accepts_only_zero_and_one():
    add = cuda.vectorize(["int64(int64, boolean)"])(lambda a, b: a + b)
    assert add(np.arange(2), 1).tolist() == [1, 2]
    with pytest.raises(TypeError, match="2 is not a value of bool"):
        add(np.arange(2), 2)


def store_value(value, out):
    out[0] = value


@pytest.fixture(params=["kernel", "njit"])
def compile_function(request):
    """Compiles a function for signatures, and returns a callable that runs it once."""
    if request.param == "njit":
        return lambda signatures, function: njit(signatures)(function)
    return lambda signatures, function: cuda.jit(signatures)(function)[1, 1]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_integer_parameter_gets_the_exact_value_or_the_call_raises(compile_function, dtype):
    store, out = compile_function(f"void({dtype}, {dtype}[:])", store_value), np.zeros(1, dtype)
    limits = np.iinfo(dtype)
    integers = [limits.min, limits.max, limits.min - 1, limits.max + 1, 2**32 + 5, -1, 2**63, True]
    scalars = [np.int8(-1), np.uint8(200), np.uint64(2**64 - 1), np.float32(100), -1.0, float(limits.max + 1)]
    for value in integers + scalars:
        needs_sign_bit = (
            dtype in ("int32", "int64") and not isinstance(value, float) and int(value) >> limits.bits - 1 == 1
        )
        if needs_sign_bit:
            continue  # The next test covers these values.
        if limits.min <= int(value) <= limits.max:
            store(value, out)
            assert int(out[0]) == int(value)
        elif -(2**63) <= int(value) < 2**64 or isinstance(value, float):
            with pytest.raises(OverflowError, match=f"'value' of store_value.* {dtype}, which cannot represent"):
                store(value, out)
        else:
            with pytest.raises(errors.TypingError, match="too large for 64 bits"):
                store(value, out)
    for value in 2.5, np.float16(0.5), float("nan"):
        with pytest.raises(TypeError, match=f"cannot represent {value}"):
            store(value, out)


def test_mask_that_needs_the_sign_bit_keeps_its_value(compile_function):
    def store_both(narrow, wide, out):
        out[0], out[1] = narrow, wide

    store, out = compile_function("void(int32, int64, float64[:])", store_both), np.zeros(2)
    for values in [(0xFFFFFFFF, -1), (-1, -1), (2**31, 2**63), (-1, 2**63), (np.uint32(2**31), 0)] * 2:
        store(*values, out)
        assert out.tolist() == list(values)
    with pytest.raises(OverflowError, match="declares int32"):
        store(2**32, 2**63, out)


def test_tuple_members_optionals_booleans_and_float16_are_range_checked(compile_function):
    def add_all(pair, optional, flag, half, out):
        out[0] = pair[1] + (0 if optional is None else optional) + flag + types.float64(half)

    parameters = types.UniTuple(types.int8, 2), types.Optional(types.uint8), types.boolean, types.float16
    add, out = compile_function(types.void(*parameters, types.float64[:]), add_all), np.zeros(1)
    valid = {"pair": (0, -128), "optional": 255, "flag": 1, "half": 65504}
    add(*valid.values(), out)
    assert out[0] == -128 + 255 + 1 + 65504
    for name, value in {"pair": (0, 128), "optional": -1, "flag": 2, "half": 65520}.items():
        with pytest.raises(OverflowError, match=f"argument '{name}'"):
            add(*(valid | {name: value}).values(), out)


def test_array_of_the_opposite_signedness_keeps_its_values(compile_function):
    scale = 1

    def store_elements(values, pair, out):
        out[0], out[1] = values[0] * scale, pair[0][0]

    pair_type = types.Tuple((types.uint32[:], types.int32))
    store = compile_function(types.void(types.int8[:], pair_type, types.float64[:]), store_elements)
    scale, out = 2, np.zeros(2)  # The decorator has already read the closure.
    store(np.uint8([200]), (np.int32([-5]), 0), out)
    assert out.tolist() == [200, -5]
    store(np.int8([-56]), (np.uint32([2**32 - 5]), 0), out)
    assert out.tolist() == [-56, 2**32 - 5]
    assert len(getattr(store, "dispatcher", store).signatures) == 1


def test_signature_with_the_same_signedness_is_preferred(compile_function):
    def store_first(values, count, out):
        out[0] = values[0]

    signatures = ["void(int32[::1], int64, float64[:])", "void(uint32[:], int32, float64[:])"]
    store, out = compile_function(signatures, store_first), np.zeros(1)
    store(np.uint32([2**31 + 1]), 1, out)
    assert out[0] == 2**31 + 1
    with pytest.raises(OverflowError, match="declares int32"):
        store(np.uint32([1]), 2**40, out)
