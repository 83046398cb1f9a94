"""NumPy arrays as kernel arguments: copied to the device with their aliasing preserved, and copied back if written."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

from kernlet import cuda, errors
from support.runtime import block_stream, delay_stream


@cuda.jit
def add(total, a, b):
    for i in range(total.size):
        total[i] = a[i] + b[i]


def assert_add_matches_python(make_arguments, memory):
    """Runs `add` as a kernel and as Python, on views of two copies of `memory`, and compares the copies."""
    expected = memory.copy()
    add.py_func(*make_arguments(expected))
    add[1, 1](*make_arguments(memory))
    assert_array_equal(memory, expected)


@pytest.mark.parametrize("n", [0, 5, 9000])
@pytest.mark.parametrize(
    "views",
    [
        lambda m, n: (m[:n], m[n : 2 * n], m[2 * n : 3 * n]),
        lambda m, n: (m[:n],) * 3,
        lambda m, n: (m[1 : n + 1], m[:n], m[3 * n : 4 * n]),
        lambda m, n: (m[: 3 * n : 3], m[1 : 3 * n : 3], m[2 : 3 * n : 3]),
        lambda m, n: (m[:n][::-1], m[:n], m[2 * n : 4 * n : 2]),
        lambda m, n: (m[: 2 * n : 2], m[2 * n : 3 * n][::-1], np.broadcast_to(m[-1], n)),
        lambda m, n: (m[:n], m[n + 2 : 2 * n + 2], m[n // 2 + 1 : 3 * n : 2][:n]),
        lambda m, n: (m[2 * n : 3 * n], m[:n], m[n // 2 : 3 * n : 2][:n]),
        lambda m, n: (as_strided(m, (n,), (0,)), as_strided(m, (n,), (0,)), m[n : 2 * n]),
    ],
)
def test_views_of_one_array_alias_as_on_the_host(views, n):
    assert_add_matches_python(lambda memory: views(memory, n), np.arange(4 * n + 3))


def test_self_overlapping_array_accumulates_every_write():
    @cuda.jit
    def increment_all(windows):
        for i in range(windows.shape[0]):
            for j in range(windows.shape[1]):
                windows[i, j] += 1

    memory = np.zeros(12)
    increment_all[1, 1](as_strided(memory, (4, 3), (16, 16)))
    assert_array_equal(memory, [1, 0, 2, 0, 3, 0, 3, 0, 2, 0, 1, 0])


def test_unaligned_record_field_is_copied_back():
    records = np.zeros(6, [("flag", "u1"), ("value", "i8")])
    records["flag"] = 7
    add[1, 1](records["value"], np.arange(6), np.arange(6))
    assert records.tolist() == [(7, 2 * i) for i in range(6)]


def test_unaligned_arrays_are_aligned_on_the_device():
    def make_unaligned_view(memory, start):
        return memory[start : start + 48].view(np.int64)

    add_aligned = cuda.jit("void(int64[:], int64[:], int64[:])")(add.py_func)
    memory, expected = np.arange(64, dtype=np.uint8) % 7, np.arange(64, dtype=np.uint8) % 7
    for function, buffer in (add_aligned[1, 1], memory), (add.py_func, expected):
        function(make_unaligned_view(buffer, 11), make_unaligned_view(buffer, 3), make_unaligned_view(buffer.copy(), 5))
    assert_array_equal(memory, expected)
    with pytest.raises(ValueError, match="cannot all be aligned"):
        add_aligned[1, 1](make_unaligned_view(memory, 0), make_unaligned_view(memory, 3), np.arange(6))


def test_read_only_array_can_be_read_but_not_written():
    total, a = np.zeros(4, int), np.arange(4)
    a.flags.writeable = False
    add[1, 1](total, a, a)
    assert_array_equal(total, [0, 2, 4, 6])
    with pytest.raises(errors.TypingError, match="readonly array `total`"):
        add[1, 1](a, total, total)


def test_in_and_out_hints_control_copying():
    ones, read_only, result = np.ones(4, int), np.broadcast_to(np.int64(1), 4), np.zeros(4, int)
    add[1, 1](cuda.In(result), cuda.In(ones), cuda.InOut(ones))
    add[1, 1](cuda.In(read_only), ones, ones)
    assert_array_equal([result, read_only], [[0] * 4, [1] * 4])
    add[1, 1](cuda.Out(result), ones, cuda.In(cuda.to_device(ones)))
    assert_array_equal(result, [2] * 4)


def test_tuple_of_many_host_arrays_is_copied_back():
    @cuda.jit
    def rotate(arrays):
        for i in range(len(arrays)):
            arrays[i][1] = arrays[i - 1][0]

    arrays = tuple(np.full(2, i) for i in range(20))
    rotate[1, 1](arrays)
    assert [array[1] for array in arrays] == [19, *range(19)]


def test_pinned_arguments_are_copied_in_stream_order():
    stream = cuda.stream()
    total, a = cuda.pinned_array(4, int), cuda.pinned_array(4, int)
    total[:] = a[:] = 0
    add[1, 1, stream](total, a, a)
    source = cuda.to_device(np.arange(4))
    with block_stream(stream):
        source.copy_to_host(a, stream)
        add[1, 1, stream](total, a, a)
        assert not total.any()
    stream.synchronize()
    assert_array_equal(total, [0, 2, 4, 6])


def test_launch_with_host_arrays_blocks_even_if_it_only_reads_them():
    total = cuda.mapped_array(4, int)
    add[1, 1](total, np.zeros(4, int), np.zeros(4, int))
    delay_stream(cuda.default_stream())
    add[1, 1](total, np.arange(4), np.arange(4))
    assert_array_equal(total, [0, 2, 4, 6])


@cuda.jit
def chain_stores(first, second, third):
    first[1] = 1
    second[1] = second[0] + 1
    third[1] = third[0] + 1


@pytest.mark.parametrize("allocate", [cuda.mapped_array, cuda.managed_array])
def test_mapped_or_managed_array_aliases_its_ndarray_views(allocate):
    values = allocate(5)
    values[:] = 0
    plain = np.asarray(values)
    chain_stores[1, 1](values[:2], plain[1:3], plain[2:4])  # The last overlaps only the other plain view.
    assert values.tolist() == [0, 1, 2, 3, 0]


def test_mapped_range_aliases_its_host_array():
    values = np.zeros(4)
    with cuda.mapped(values) as mapped:
        chain_stores[1, 1](values[:2], mapped[1:], values[2:])
        assert values.tolist() == [0, 1, 2, 3]


def test_captured_mapped_array_aliases_an_ndarray_view():
    values = cuda.mapped_array(2)
    values[:] = 0

    @cuda.jit
    def store_both(plain):
        values[0] = 1
        plain[1] = plain[0] + 1

    store_both[1, 1](np.asarray(values))
    assert values.tolist() == [1, 2]


@pytest.mark.parametrize("count", [2, 10_000])
def test_field_subset_view_is_copied_back_without_the_other_fields(count):
    @cuda.jit
    def store_x(records):
        for i in range(records.size):
            records[i].x = i

    records = np.ones(count, [("x", "f8"), ("y", "f8")])
    store_x[1, 1](cuda.Out(records[["x"]]))
    assert_array_equal(records["x"], np.arange(count))
    assert (records["y"] == 1).all()
