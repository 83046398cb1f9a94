"""Cases at the limits of the CPU device's merged blocks, fast paths, uniform barriers and private sums."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import cuda


@pytest.fixture(params=["", "variants"])
def each_specialisation(request, monkeypatch):
    monkeypatch.setenv("KERNLET_CHECK", request.param)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_index_error_names_the_thread_and_its_block(axis, each_specialisation):
    @cuda.jit
    def gather(indices, values, out):
        position = cuda.grid(3)
        row, column = position[(axis + 1) % 3], position[axis]
        out[row, column] = values[indices[row, column]]

    def arrange(along_columns, along_rows, other):
        return np.roll([along_columns, along_rows, other], axis).tolist()

    indices = np.zeros((4, 60), np.int32)
    indices[3, 47] = 5
    with pytest.raises(IndexError) as error:
        gather[tuple(arrange(10, 2, 1)), tuple(arrange(6, 2, 1))](indices, np.ones(5, np.float32), np.zeros((4, 60)))
    assert f"tid={arrange(5, 1, 0)} ctaid={arrange(7, 1, 0)}" in str(error.value)


def test_failed_check_before_a_barrier_raises_and_leaves_the_device_usable(each_specialisation):
    @cuda.jit
    def rotate(indices, values, out):
        tile = cuda.shared.array(64, np.int64)
        t = cuda.threadIdx.x
        row = values[indices[cuda.grid(1)]]
        tile[t] = row[0]
        cuda.syncthreads()
        out[cuda.grid(1)] = tile[(t + 1) % 64] + row[1]

    indices, values, out = np.arange(128), np.arange(256).reshape(128, 2), np.zeros(128, np.int64)
    with pytest.raises(IndexError, match=r"tid=\[6, 0, 0\] ctaid=\[1, 0, 0\]"):
        rotate[2, 64](np.where(indices == 70, 10**9, indices), values, out)
    rotate[2, 64](indices, values, out)
    assert_array_equal(out, np.roll(values[:, 0].reshape(2, 64), -1, 1).ravel() + values[:, 1])


@pytest.mark.parametrize("start", [2**31 - 21, -13])
def test_indices_that_wrap_between_adjacent_threads(start, monkeypatch):
    monkeypatch.setenv("KERNLET_CHECK", "variants")

    @cuda.jit
    def kernel(starts, out):
        i = cuda.grid(1)
        signed, unsigned = np.int32(starts[0] + i), np.uint32(starts[0] + i)
        out[0, i], out[1, i], out[2, i] = signed, unsigned, signed < 5
        out[3, i], out[4, i], out[5, i] = signed // 100, signed % 100, unsigned >> 6

    out, exact = np.zeros((6, 128), np.int64), start + np.arange(128)
    kernel[1, 128](np.int32([start]), out)
    signed, unsigned = exact.astype(np.int32), exact.astype(np.uint32)
    assert_array_equal(out, [signed, unsigned, signed < 5, signed // 100, signed % 100, unsigned >> 6])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint64"])
def test_atomic_sums_change_only_their_own_elements(dtype):
    @cuda.jit
    def add_to_bins(bins, terms, sums):
        i = cuda.grid(1)
        cuda.atomic.add(sums, bins[i], terms[i])

    random = np.random.default_rng(0)
    bins, terms = random.integers(0, 8, 128 * 128), random.integers(0, 9, 128 * 128).astype(dtype)
    for step in 1, 3, -2:
        expected = np.full(30, -0.0).astype(dtype)
        storage = cuda.to_device(expected)
        add_to_bins[128, 128](bins, terms, storage[::step])
        np.add.at(expected[::step], bins, terms)
        assert storage.copy_to_host().tobytes() == expected.tobytes()


def test_thread_reads_its_atomic_sum_through_another_argument():
    @cuda.jit
    def add_then_read(sums, view, out):
        i = cuda.grid(1)
        if i < sums.size:
            cuda.atomic.add(sums, i, 5)
            out[i] = view[i]

    sums, other, out = (cuda.to_device(np.arange(4)) for _ in range(3))
    add_then_read[2, 64](sums, other, out)
    assert_array_equal(out.copy_to_host(), np.arange(4))
    add_then_read[2, 64](sums, sums, out)
    assert_array_equal(out.copy_to_host(), np.arange(4) + 10)
