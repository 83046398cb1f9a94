"""Kernel launches: launch configurations, argument types and declared signatures."""

import enum
import gc
import sys
import threading
import warnings
import weakref
from collections import namedtuple

import numpy as np
import pytest

from kernlet import cuda, errors, float32, int32, types, void

Pair = namedtuple("Pair", "array scale")


class ColourCode(enum.IntEnum):
    RED = 7


@cuda.jit
def count_threads(out):
    x, y, z = cuda.grid(3)
    if x == y == z == 0:
        out[0], out[1], out[2] = cuda.gridsize(3)


def add(out, x, y):
    out[0] = x + y


def copy(target, source):
    i = cuda.grid(1)
    if i < target.size:
        target[i] = source[i]


def test_launch_configuration_sets_the_grid_size():
    out = np.zeros(3, np.int64)
    for grid, block, expected in [
        (2, 3, [6, 1, 1]),
        ([2, 3], (np.int32(4), 5), [8, 15, 1]),
        ((1, 2, 3), (3, 2, 1), [3, 4, 3]),
    ]:
        count_threads[grid, block, cuda.stream(), 0](out)
        assert out.tolist() == expected
    count_threads.forall(1000, tpb=64)(out)
    assert out[0] == 1024
    count_threads.forall(5000)(out)
    assert 5000 <= out[0] < 5000 + 1024
    count_threads.forall(0)(None)


@pytest.mark.parametrize(
    "configuration, error, text",
    [
        (5, ValueError, "at least the griddim and blockdim"),
        ((None, 1), ValueError, "configuration was not specified"),
        (((), 1), ValueError, "griddim must be a sequence of 1, 2 or 3"),
        ((1, 2.5), TypeError, r"blockdim must be a sequence of integers, got \[2.5\]"),
        ((1, 1, "stream"), TypeError, "Stream"),
        ((2**70, 1), OverflowError, "too"),
        ((0, 1), errors.CudaAPIError, "grid's x size is 0"),
        ((-1, 1), errors.CudaAPIError, "grid's x size is -1"),
        ((2**32 + 1, 1), errors.CudaAPIError, "grid's x size is 4294967297"),
        ((1, 1025), errors.CudaAPIError, "1025, but must be from 1 to 1024"),
        ((1, (32, 33)), errors.CudaAPIError, "1056 threads"),
        ((1, 1, 0, 1 << 30), errors.CudaAPIError, "dynamic shared memory"),
    ],
)
def test_invalid_launch_configuration_raises(configuration, error, text):
    with pytest.raises(error, match=text):
        count_threads[configuration](cuda.device_array(3, np.int64))


@pytest.mark.compiler
def test_every_supported_argument_type_reaches_the_kernel():
    earlier = np.datetime64("2000-01-01")

    @cuda.jit
    def kernel(out, flag, small, big, half, z, nested, pair, colour, nothing, day, record, extra=11):
        out[0], out[1], out[2], out[3], out[4] = flag, small, big >> 60, half, z.imag
        out[5] = nested[0] + nested[1][0][1] + nested[1][1]
        out[6] = pair.array[1] * pair.scale
        out[7], out[8], out[9], out[10] = colour + 0, nothing is None, record.b, extra
        out[11] = day > earlier

    out, data = np.zeros(12), np.array([1.0, 2.0])
    record = np.array([(1, 2.5)], [("a", "i1"), ("b", "f8")])[0]
    nested, day = (1, (cuda.to_device(data), np.float32(0.5))), np.datetime64("2001-01-01")
    kernel[1, 1](
        out,
        True,
        np.int8(-3),
        2**64 - 1,
        np.float16(1.5),
        1 + 2j,
        nested,
        Pair(data, 3),
        ColourCode.RED,
        None,
        day,
        record,
    )
    assert out.tolist() == [1, -3, 15, 1.5, 2, 3.5, 6, 7, 1, 2.5, 11, 1]


def test_kernel_accepts_hundreds_of_arguments():
    @cuda.jit
    def total(out, *arrays):
        for array in arrays:
            out[0] += array[0]

    out = np.zeros(1)
    total[1, 1](out, *[cuda.to_device(np.full(2, float(i))) for i in range(150)])
    assert out[0] == sum(range(150))


def test_function_type_and_string_arguments_are_compile_time_constants():
    double, negate = cuda.jit(lambda x: 2 * x, device=True), cuda.jit(lambda x: -x, device=True)

    @cuda.jit
    def kernel(out, function, dtype, mode):
        out[0] = function(dtype(2.5)) + (100 if mode == "more" else 0)

    out = np.zeros(1)
    for arguments, expected in [((double, np.int32, "more"), 104), ((negate, np.float32, "less"), -2.5)] * 2:
        kernel[1, 1](out, *arguments[:2], "".join(arguments[2]))
        assert out[0] == expected
    assert len(kernel.overloads) == 2


@pytest.mark.parametrize("argument", [[1, 2], {1: 2}, object(), (len, [1, 2])])
def test_mutable_object_arguments_are_rejected(argument):
    with pytest.raises(errors.TypingError, match="cannot be an argument"):
        cuda.jit(add)[1, 1](np.zeros(1), argument, 1)


def test_invalid_calls_and_decorator_arguments_raise():
    kernel = cuda.jit(add)
    with pytest.raises(errors.TypingError, match="missing its argument 'y'"):
        kernel[1, 1](np.zeros(1), 1)
    with pytest.raises(errors.TypingError, match="too large"):
        kernel[1, 1](np.zeros(1), 1, 2**64)
    with pytest.raises(TypeError, match="not a function"):
        cuda.jit(print)
    with pytest.raises(TypeError, match="unexpected keyword argument 'fastmaths'"):
        cuda.jit(fastmaths=True)


def test_declared_signature_converts_scalars():
    optional_type = types.Optional(int32)

    @cuda.jit(
        void(
            types.float64[:],
            float32,
            types.uint8,
            types.float16,
            types.complex64,
            types.UniTuple(float32, 2),
            optional_type,
        )
    )
    def kernel(out, narrow, byte, half, z, pair, optional):
        out[0], out[1], out[2], out[3], out[4] = narrow, byte, half, z.real + z.imag, pair[0] + pair[1]
        out[5] = -1 if optional is None else optional

    out = np.zeros(6)
    kernel[1, 1](out, 0.1, 255, 0.1, 3, (1, 0.5), None)
    assert out.tolist() == [float(np.float32(0.1)), 255, float(np.float16(0.1)), 3, 1.5, -1]
    kernel[1, 1](out[::-1], 2**40 + 1, True, 1e9, 1 + 2j, (np.int8(-1), 0), 4)
    assert out[::-1].tolist() == [2**40, 1, np.inf, 3, -1, 4]


def test_declared_signature_rejects_mismatched_arrays():
    kernel = cuda.jit("void(float32[::1], float32[::1])")(copy)
    matching = cuda.to_device(np.ones(4, np.float32))
    for mismatched in [np.ones(4), np.ones((2, 2), np.float32), matching[::2], 1.0]:
        with pytest.raises(TypeError, match="No matching definition(.|\n)*takes:\n.*float32, 1d, C"):
            kernel[1, 4](matching, mismatched)
    read_only = np.full(4, 2, np.float32)
    read_only.flags.writeable = False
    kernel[1, 4](matching, read_only)
    assert matching.copy_to_host().tolist() == [2] * 4
    with pytest.raises(ValueError, match="target"):
        kernel[1, 4](read_only, matching)


def test_overload_resolution_selects_the_best_signature_or_reports_ambiguity():
    kernel = cuda.jit(["(f8[:], f4, f8)", "(f8[:], f8, f4)"])(add)
    out = np.zeros(1)
    kernel[1, 1](out, np.float32(1), 0.1)
    assert out[0] == 1.1
    with pytest.raises(TypeError, match="Ambiguous overloading"):
        kernel[1, 1](out, 1.0, 0.1)


def test_type_errors_are_raised_at_the_decorator():
    with pytest.raises(errors.TypingError):
        cuda.jit("void(f8, f8, f8)")(add)

    @cuda.jit("int64(int64)", device=True)
    def factorial(n):
        return n * factorial(n - 1) if n else 1

    assert factorial.signatures == [(types.int64,)]


def test_explain_names_widened_lines():
    @cuda.jit
    def scale(a):
        a[0] = a[0] * 0.1

    scale[1, 1](np.ones(1, np.float32))
    assert "widened to float64" in scale.explain() and "a[0] = a[0] * 0.1" in scale.explain()
    kept = cuda.jit(promotion="numpy")(scale.py_func)
    kept[1, 1](np.ones(1, np.float32))
    assert "widened" not in kept.explain()


def test_debug_launch_synchronises_and_raises():
    @cuda.jit(debug=True, opt=False)
    def divide(out, x):
        out[0] = 1 // x

    with pytest.raises(ZeroDivisionError):
        divide[1, 1](cuda.device_array(1), 0)


def test_each_performance_warning_is_issued_once():
    kernel = cuda.jit(add)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            kernel[1, 1](np.zeros(1), 1, 2)
    assert [str(warning.message)[:10] for warning in caught] == ["Grid size ", "Host array"]
    assert {warning.filename for warning in caught} == {__file__}


def test_extensions_replace_arguments():
    class HostInterval:
        low, high = 1.0, 4.0

    class IntervalExtension:
        def prepare_args(self, ty, val, stream, retr):
            if not isinstance(val, HostInterval):
                return ty, val
            retr.append(lambda: retrieved.append(out[0]))
            return types.UniTuple(types.float64, 2), (val.low, val.high)

    @cuda.jit(extensions=[IntervalExtension()])
    def store_width(out, interval):
        out[0] = interval[1] - interval[0]

    out, retrieved = np.zeros(1), []
    store_width[1, 1](out, HostInterval())
    assert retrieved == [3]


@pytest.mark.threads
def test_concurrent_first_launches_share_one_overload():
    kernel, results, barrier = cuda.jit(add, cache=False), {}, threading.Barrier(8)

    def launch_in_thread(thread_index):
        out = np.zeros(1)
        barrier.wait()
        kernel[1, 1](out, thread_index, 1)
        results[thread_index] = out[0]

    threads = [threading.Thread(target=launch_in_thread, args=(thread_index,)) for thread_index in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {thread_index: thread_index + 1 for thread_index in range(8)}
    assert len(kernel.overloads) == 1 and kernel.explain().count("specialisation ") == 1


def test_launches_leak_no_references_and_kernels_are_collected():
    kernel, stream = cuda.jit(copy), cuda.stream()
    device_array, host_array = cuda.device_array(4), np.ones(4)
    kernel[1, 4, stream](device_array, host_array)
    stream.synchronize()
    objects = [kernel, stream, device_array, host_array, host_array.dtype]
    gc.collect()
    reference_counts = list(map(sys.getrefcount, objects))
    for _ in range(100):
        kernel[1, 4, stream](device_array, host_array)
        with pytest.raises(errors.TypingError):
            kernel[1, 4, stream](device_array, host_array, [host_array])
    stream.synchronize()
    gc.collect()
    assert list(map(sys.getrefcount, objects)) == reference_counts
    reference = weakref.ref(kernel)
    del kernel, objects
    gc.collect()
    assert reference() is None


def test_only_the_static_members_of_a_tuple_are_compile_time_constants():
    Settings = namedtuple("Settings", "time method options source")

    @cuda.jit
    def store_settings(settings, extra, out):
        sign = 1 if settings.method == "euler" else -1
        out[0] = sign * settings.time + settings.options[0](settings.options[1]) + settings.source[extra[1]]

    double, out = cuda.jit(lambda x: 2 * x, device=True), np.zeros(1)
    for step in range(4):
        source = cuda.to_device(np.arange(4.0) * 100)
        store_settings[1, 1](Settings(step / 4, "euler", (double, np.int32(step)), source), ("", step), out)
        assert out[0] == step / 4 + 2 * step + 100 * step
    assert len(store_settings.overloads) == 1
    store_settings[1, 1](Settings(0.5, "other", (double, np.int32(1)), source), ("", 0), out)
    assert out[0] == -0.5 + 2 and len(store_settings.overloads) == 2
    reference = weakref.ref(source)
    del source
    assert reference() is None


def test_host_array_after_a_device_array_in_a_named_tuple_is_copied_back():
    Arrays = namedtuple("Arrays", "source target")

    @cuda.jit
    def copy_first(arrays):
        arrays.target[0] = arrays.source[0]

    target = np.zeros(1)
    copy_first[1, 1](Arrays(cuda.to_device(np.ones(1)), target))
    assert target[0] == 1
