"""An index out of bounds raises IndexError by default, on both devices, and writes nothing."""

import re

import numpy as np
import pytest

from kernlet import cuda
from support.checks import enable_checks
from support.language import get_runtime_error


@pytest.fixture(autouse=True, params=["own passes", "gpu-passes"])
def pass_selection(request, monkeypatch, device):
    if request.param == "gpu-passes":
        if device != "cpu":
            pytest.skip("the same as the other case")
        enable_checks(monkeypatch, "gpu-passes")


def launch_and_wait(launcher, *arguments):
    launcher(*arguments)
    cuda.synchronize()


def test_the_error_names_the_line_array_index_block_and_thread():
    @cuda.jit
    def gather(values, indices, out):
        i = cuda.grid(1)
        out[i] = values[indices[i]]

    indices = np.zeros(256, np.int32)
    indices[200] = -11
    with pytest.raises(IndexError) as caught:
        gather[4, 64](np.ones(10), indices, np.zeros(256))
    line = gather.py_func.__code__.co_firstlineno + 3
    assert f"line {line}, tid=[8, 0, 0] ctaid=[3, 0, 0]: index -11 is out of bounds for axis 0 of values" in str(
        caught.value
    )
    assert "boundscheck=False" in str(caught.value) and "NUMBA_BOUNDSCHECK=0" in str(caught.value)


def test_nothing_is_written_past_the_end_and_the_device_stays_usable():
    @cuda.jit
    def fill(values):
        values[cuda.grid(1)] = 1

    buffer = cuda.to_device(np.zeros(256, np.uint8))
    launch_and_wait(fill[1, 64], buffer[:100])
    fill[1, 128](buffer[:100])  # The launch itself is asynchronous.
    with pytest.raises(IndexError, match=r"shape \(100,\)"):
        cuda.synchronize()
    assert not buffer.copy_to_host()[100:].any()
    launch_and_wait(fill[2, 128], buffer)
    assert buffer.copy_to_host().all()


@pytest.mark.parametrize("row", [65536, -65536])
def test_an_index_is_not_truncated_to_32_bits(row):
    @cuda.jit
    def store(values, row, width):
        values[row * width + 3] = 1

    values = cuda.to_device(np.zeros(100, np.uint8))
    launch_and_wait(store[1, 1], values, 0, 65536)
    values[3] = 0
    with pytest.raises(IndexError, match=f"index {row * 65536 + 3} "):
        launch_and_wait(store[1, 1], values, row, 65536)
    assert not values.copy_to_host().any()


def store_in_shared(indices):
    tile = cuda.shared.array(8, np.int32)
    tile[indices[0]] = 1


def store_in_dynamic_shared(indices):
    tile = cuda.shared.array(0, np.int32)
    tile[indices[0]] = 1


def store_in_local(indices):
    row = cuda.local.array((2, 8), np.int32)
    row[1, indices[0]] = 1


def add_atomically(indices):
    cuda.atomic.add(indices, indices[0], 1)


@pytest.mark.parametrize("function", [store_in_shared, store_in_dynamic_shared, store_in_local, add_atomically])
def test_every_kind_of_array_is_checked(function):
    assert "index 8 is out of bounds" in get_runtime_error(IndexError, function, np.full(4, 8))


def test_a_guard_covers_the_size_of_dynamic_shared_memory():
    @cuda.jit
    def reverse(values):
        tile = cuda.shared.array(0, np.float32)
        tile[cuda.threadIdx.x] = values[cuda.threadIdx.x]
        cuda.syncthreads()
        values[cuda.threadIdx.x] = tile[cuda.blockDim.x - 1 - cuda.threadIdx.x]

    values = np.arange(64, dtype=np.float32)
    reverse[1, 64, 0, 256](values)
    assert values.tolist() == list(range(64))[::-1] and "has no bounds checks" in reverse.explain()
    with pytest.raises(IndexError, match="index 63 "):
        reverse[1, 64, 0, 252](values)


def test_a_failed_store_in_a_loop_writes_no_other_element():
    @cuda.jit
    def scatter(indices, out):
        for k in range(indices.size):
            out[indices[k]] = k + 1

    out = cuda.to_device(np.zeros(8, np.int64))
    with pytest.raises(IndexError, match="index 99 "):
        launch_and_wait(scatter[1, 1], cuda.to_device(np.array([3, 99, 5, 6, 7])), out)
    assert out.copy_to_host().tolist() == [0, 0, 0, 1, 0, 0, 0, 0]


def test_explain_lists_the_guards_and_the_remaining_checks():
    @cuda.jit
    def gather(values, indices, out):
        i = cuda.grid(1)
        if i < out.size:
            index = indices[i]
            out[i] = values[index]

    gather[1, 32](np.ones(4), np.zeros(20, np.int32), np.zeros(20))
    text = gather.explain()
    assert "out.shape[0] <= indices.shape[0]" in text
    assert re.findall(r"test_bounds_checks.py:\d+: (.*)", text) == ["out[i] = values[index]"]


def test_flat_indices_and_tree_reductions_need_no_checks():
    @cuda.jit
    def sum_planes(volume, out, depth, height, width):
        partial = cuda.shared.array(64, np.int64)
        t, z = cuda.threadIdx.x, cuda.blockIdx.x
        partial[t] = 0
        for y in range(height):
            for x in range(t, width, cuda.blockDim.x):
                partial[t] += volume[(z * height + y) * width + x]
        stride = cuda.blockDim.x // 2
        while stride > 0:
            cuda.syncthreads()
            if t < stride:
                partial[t] += partial[t + stride]
            stride //= 2
        if t == 0:
            out[z] = partial[0]

    volume, out = np.arange(3 * 5 * 70), np.zeros(3, np.int64)
    sum_planes[3, 64](volume, out, 3, 5, 70)
    assert out.tolist() == volume.reshape(3, -1).sum(1).tolist() and "has no bounds checks" in sum_planes.explain()


def test_a_block_barrier_does_not_wait_for_a_thread_that_raised():
    @cuda.jit
    def exchange(values, indices):
        for _ in range(3):
            value = values[indices[cuda.threadIdx.x]]
            cuda.syncthreads()
            values[cuda.threadIdx.x] = cuda.shfl_xor_sync(0xFFFFFFFF, value, 1)
            cuda.syncthreads()

    indices = np.arange(128)
    indices[[0, 77]] = 500
    with pytest.raises(IndexError, match="index 500 "):
        exchange[1, 128](np.zeros(128), indices)


@pytest.mark.parametrize("failing_threads", [slice(0, 1), slice(70, 71), slice(64, 128)])
def test_a_grid_barrier_does_not_wait_for_a_thread_that_raised(failing_threads):
    @cuda.jit
    def rotate(values, indices):
        grid, i = cuda.cg.this_grid(), cuda.grid(1)
        for _ in range(3):
            value = values[indices[i]]
            grid.sync()
            values[i] = value
            grid.sync()

    indices = np.roll(np.arange(256), -1)
    wrong_indices = indices.copy()
    wrong_indices[failing_threads] = 256
    with pytest.raises(IndexError, match="index 256 "):
        rotate[4, 64](np.arange(256), wrong_indices)
    values = np.arange(256)
    rotate[4, 64](values, indices)
    assert values.tolist() == np.roll(np.arange(256), -3).tolist()


def test_a_spin_lock_does_not_wait_for_a_holder_that_raised():
    @cuda.jit
    def update(lock, values, indices):
        while cuda.atomic.cas(lock, 0, 0, 1) != 0:
            pass
        values[indices[cuda.grid(1)]] += 1
        cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)

    with pytest.raises(IndexError, match="index 9 "):
        update[4, 1](np.zeros(1, np.int32), np.zeros(4), np.full(4, 9))


@pytest.mark.gpu
def test_a_remapped_thread_reports_its_own_indices():
    @cuda.jit
    def gather(values, indices, out):
        i, j = cuda.grid(2)
        out[i, j] = values[indices[i, j]]

    indices = np.zeros((64, 48), np.int32)
    indices[37, 21] = 5
    with pytest.raises(IndexError, match=re.escape("tid=[5, 5, 0] ctaid=[2, 1, 0]")):
        gather[(4, 3), (16, 16)](np.zeros(5), indices, np.zeros((64, 48)))
    assert "index0" in gather.inspect_source(gather.signatures[0])


def test_a_misaligned_view_raises():
    @cuda.jit
    def read_word(data, offset, out):
        out[0] = data[offset : offset + 4].view(np.uint32)[0]

    data, out = np.arange(16, dtype=np.uint8), np.zeros(1, np.uint32)
    with pytest.raises(ValueError, match="multiples of 4 bytes"):
        read_word[1, 1](data, 1, out)
    read_word[1, 1](data, 4, out)
    assert out[0] == data[4:8].view(np.uint32)[0]


def test_an_invariant_store_to_an_empty_array_raises():
    @cuda.jit
    def accumulate(out, counts):
        for k in range(counts[0]):
            out[0] += k

    with pytest.raises(IndexError, match="index 0 "):
        accumulate[1, 1](np.zeros(0), np.full(1, 3))


def test_a_loop_over_an_empty_array_checks_nothing():
    @cuda.jit
    def add_second_row(rows, out):
        for k in range(rows.shape[0]):
            out[0] += rows[1, k]

    out = np.ones(1)
    add_second_row[1, 1](np.zeros((0, 3)), out)
    assert out[0] == 1


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_failed_check_ends_a_loop_whose_bound_is_corrupt(dtype, monkeypatch):
    enable_checks(monkeypatch, "unverified-fixes")

    @cuda.jit
    def kernel(counts, values, out):
        total = 0
        for k in range(int(counts[0])):
            total += values[values[k // 2]]
        out[0] = total

    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        kernel[1, 1](np.array([2**50], dtype), np.arange(4), np.zeros(1, np.int64))
