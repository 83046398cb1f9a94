"""Parameters that are compile-time constants: `cuda.Constant` and `literally`."""

import enum
import pickle
import sys
from collections import namedtuple

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import cuda, errors, float32, int32, literally, njit, types, void
from support.runtime import count_python_blocks


def reverse_annotated(values, size: cuda.Constant):
    tile = cuda.shared.array(size, np.float32)
    tile[cuda.threadIdx.x] = values[cuda.threadIdx.x]
    cuda.syncthreads()
    values[cuda.threadIdx.x] = tile[size - 1 - cuda.threadIdx.x]


@cuda.jit(device=True)
def require_size(size):
    return literally(size + 1) - 1


def reverse_literally(values, size):
    tile = cuda.shared.array(require_size(size), np.float32)
    tile[cuda.threadIdx.x] = values[cuda.threadIdx.x]
    cuda.syncthreads()
    values[cuda.threadIdx.x] = tile[size - 1 - cuda.threadIdx.x]


each_function = pytest.mark.parametrize("function", [reverse_annotated, reverse_literally])


def assert_reverses(kernel, size):
    values = np.arange(8, dtype=np.float32)
    kernel[1, int(size)](values, size=size)
    assert_array_equal(values, [*range(int(size))[::-1], *range(int(size), 8)])


def launch_unpickled(kernel, run_python, tmp_path):
    """Launches `kernel` with sizes 4 and 6 in a new process, and returns what that printed."""
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    try:
        (tmp_path / "kernel.pickle").write_bytes(pickle.dumps(kernel))
    finally:
        cloudpickle.unregister_pickle_by_value(sys.modules[__name__])
    source = """
        import pickle, sys
        import numpy as np
        kernel = pickle.load(open(sys.argv[1], "rb"))
        for size in 4, 6:
            values = np.arange(6, dtype=np.float32)
            try:
                kernel[1, size](values, size)
                print(*values.astype(int), sep="")
            except TypeError:
                print("rejected")
    """
    return run_python(source, str(tmp_path / "kernel.pickle")).stdout.split()


@each_function
def test_each_value_is_compiled_once(function):
    kernel = cuda.jit(function)
    for size in 4, 6, 4, 6:
        assert_reverses(kernel, size)
    assert len(kernel.overloads) == 2
    assert sorted(kernel.get_shared_mem_per_block().values())[0] >= 16
    assert "specialisation" in kernel.explain()


@each_function
def test_graph_keeps_the_recorded_constants(function):
    kernel, values = cuda.jit(function), cuda.to_device(np.arange(6, dtype=np.float32))
    with cuda.graph() as graph:
        kernel[1, 4](values, 4)
        kernel[1, 6](values, 6)
    graph.launch()
    assert values.copy_to_host().tolist() == [5, 4, 0, 1, 2, 3]


@each_function
def test_signature_converts_and_checks_the_constant(function):
    kernel = cuda.jit(["void(float32[::1], int32)", "void(float64[::1], int32)"])(function)
    for size in 4, np.int64(4), 4.0:
        assert_reverses(kernel, size)
    values = np.zeros(8, np.float32)
    with pytest.raises(TypeError, match="declares int32, which cannot represent 4.5"):
        kernel[1, 4](values, 4.5)
    with pytest.raises(OverflowError, match="int32"):
        kernel[1, 4](values, 1 << 40)
    with pytest.raises(TypeError, match="No matching definition"):
        kernel[1, 4](values.astype(int), 4)


@each_function
def test_literal_type_in_a_signature_fixes_the_value(function):
    signature = void(float32[::1], types.literal(4))
    kernel = cuda.jit(signature)(function)
    assert len(kernel.overloads) == 1
    assert_reverses(kernel, 4)
    assert len(kernel.overloads) == 1
    with pytest.raises(TypeError, match="fixes argument 1 as 4, but it is 6"):
        assert_reverses(kernel, 6)
    assert cuda.jit(function).compile(signature).shared_mem_per_block >= 16


@pytest.mark.nvrtc
def test_compile_ptx_needs_a_literal_type():
    assert "[16]" in cuda.compile_ptx(reverse_annotated, (float32[::1], types.literal(4)))[0]
    with pytest.raises(errors.TypingError, match=r"'size' of reverse_annotated\(\) is a cuda.Constant(.|\n)*literal"):
        cuda.compile_ptx(reverse_annotated, (float32[::1], int32))


@pytest.mark.parametrize(
    ("make_kernel", "expected"),
    [
        (lambda: cuda.jit(reverse_annotated), ["321045", "543210"]),
        (lambda: cuda.jit("void(float32[::1], int32)")(reverse_literally), ["321045", "543210"]),
        (lambda: cuda.jit(reverse_literally).specialize(np.zeros(8, np.float32), 4), ["321045", "rejected"]),
    ],
    ids=["annotated", "signature", "specialized"],
)
def test_constant_parameters_survive_pickling(make_kernel, expected, run_python, tmp_path):
    kernel = make_kernel()
    assert_reverses(kernel, 4)
    assert launch_unpickled(kernel, run_python, tmp_path) == expected


def test_disk_cache_holds_each_value(run_python):
    source = """
        from __future__ import annotations
        import numpy as np
        from kernlet import cuda

        @cuda.jit(cache=True)
        def store_size(out, size: cuda.Constant[int]):
            out[0] = cuda.local.array(size, np.int8).size

        out = np.zeros(1, int)
        for size in 3, 5:
            store_size[1, 1](out, size)
            print(out[0])
        print(store_size.stats.cache_hits.total())
    """
    assert [run_python(source).stdout.split() for _ in range(2)] == [["3", "5", "0"], ["3", "5", "2"]]


class Mode(enum.IntEnum):
    FAST = 3


Window = namedtuple("Window", "height width")


def test_values_that_compare_equal_are_distinct_constants():
    @njit
    def get_constant(value: cuda.Constant):
        return value

    values = [1, True, 1.0, 0.0, -0.0, np.float32(1), 1j, Mode.FAST, (1, (2.0, None)), Window(1, 2), None]
    for value in values * 2:
        assert repr(get_constant(value)) == repr(njit(lambda x: x)(value))
    assert len(get_constant.overloads) == len(values)
    block_count = count_python_blocks()
    for _ in range(500):
        get_constant(np.float32(1)), get_constant(complex(0, 1)), get_constant(Window(1, 2))
    assert count_python_blocks() < block_count + 100


def test_constant_tuple_is_a_shape_and_a_constant_flag_prunes_a_branch():
    @cuda.jit(promotion="numpy")
    def describe(out, shape: cuda.Constant, uses_length: cuda.Constant[bool], scale: cuda.Constant = 0.1):
        out[0] = len(shape[0]) if uses_length else cuda.local.array(shape, np.int8).size
        out[1] = float32(3) * scale

    out = np.zeros(2)
    describe[1, 1](out, (2, 3), False, 0.1)
    assert out.tolist() == [6, np.float32(3) * 0.1]
    describe[1, 1](out, ("text",), True, np.float64(0.1))
    assert out.tolist() == [4, np.float32(3) * np.float64(0.1)]


def test_device_function_is_compiled_for_each_constant():
    @cuda.jit("int64(int64, int32)", device=True)
    def add_sizes(depth, size: cuda.Constant):
        return cuda.local.array(size, np.int8).size + (add_sizes(depth - 1, size) if depth else 0)

    @cuda.jit
    def store_sums(out, depth, size):
        out[0] = add_sizes(depth, 2) + add_sizes(4, size=size + 1)

    out = np.zeros(1, np.int64)
    for depth in 1, 2:
        store_sums[1, 1](out, depth, 3)
        assert out[0] == 2 * (depth + 1) + 5 * 4
    assert len(store_sums.overloads) == 1


def test_value_that_cannot_be_constant_is_rejected():
    @cuda.jit(device=True)
    def identity(size: cuda.Constant):
        return size

    def pass_loaded(a, n):
        a[0] = identity(a[0] + n)

    def require_thread_index(a, n):
        a[0] = literally(cuda.threadIdx.x)

    values = np.zeros(4, np.float32)
    for function, argument, message in [
        (pass_loaded, 1, r"parameter 'size' of identity\(\) is a cuda.Constant(.|\n)*in pass_loaded"),
        (require_thread_index, 1, r"literally\(\) needs a constant"),
        (reverse_annotated, values, "is a cuda.Constant, but this array"),
    ]:
        with pytest.raises(errors.TypingError, match=message):
            cuda.jit(function)[1, 1](values, argument)
