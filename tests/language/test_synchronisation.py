"""Communication between threads: barriers, warp operations, atomics, spin loops and shared memory."""

import numpy as np
import pytest

from kernlet import cuda
from support.language import get_compile_error

FULL_MASK = 0xFFFFFFFF


def pack_lane_mask(flags):
    return sum(1 << lane for lane, flag in enumerate(flags) if flag)


@cuda.jit(device=True)
def block_sum(scratch, value):
    t, step = cuda.threadIdx.x, cuda.blockDim.x // 2
    scratch[t] = value
    cuda.syncthreads()
    while step:
        if t < step:
            scratch[t] += scratch[t + step]
        cuda.syncthreads()
        step //= 2
    total = scratch[0]
    cuda.syncthreads()
    return total


def test_barriers_work_in_device_functions_and_data_dependent_loops():
    @cuda.jit
    def halve_until_small(values, iteration_counts):
        scratch = cuda.shared.array(0, np.int64)
        state = cuda.local.array(2, np.int64)
        i = cuda.grid(1)
        state[0], state[1] = values[i], 0
        while block_sum(scratch, state[0]) > 100:
            state[0] //= 2
            state[1] += 1
        values[i], iteration_counts[i] = state[0], state[1]

    initial = np.arange(5 * 64).reshape(5, 64) ** 2
    values, iteration_counts = initial.copy(), np.zeros_like(initial)
    halve_until_small[5, 64, 0, 64 * 8](values.ravel(), iteration_counts.ravel())
    expected = np.array([[next(n for n in range(64) if (row >> n).sum() <= 100)] for row in initial])
    assert (iteration_counts == expected).all() and (values == initial >> expected).all()


def test_voting_barriers_exclude_returned_threads():
    @cuda.jit
    def vote(out):
        t = cuda.threadIdx.x + 10 * cuda.threadIdx.y + 50 * cuda.threadIdx.z
        if t >= 70:
            return
        out[t, 0] = cuda.syncthreads_count(t % 3 == 0)
        out[t, 1] = cuda.syncthreads_and(t < 70) + 2 * cuda.syncthreads_and(t)
        out[t, 2] = cuda.syncthreads_or(t == 69) + 2 * cuda.syncthreads_or(0) + 4 * cuda.syncthreads_or(t << 40)

    out = np.zeros((70, 3), np.int64)
    vote[1, (10, 5, 2)](out)
    assert (out == [24, 1, 5]).all()


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64, np.float16, np.float64, np.complex64])
def test_shuffles_read_the_source_lane(dtype):
    @cuda.jit
    def shuffle(values, out):
        t = cuda.threadIdx.x
        out[0, t] = cuda.shfl_sync(FULL_MASK, values[t], 3 * t)
        out[1, t] = cuda.shfl_up_sync(FULL_MASK, values[t], 5)
        out[2, t] = cuda.shfl_down_sync(FULL_MASK, values[t], 7)
        out[3, t] = cuda.shfl_xor_sync(FULL_MASK, values[t], 9)
        if t % 2:
            out[4, t] = cuda.shfl_sync(0xAAAAAAAA, values[t], 1)
        else:
            out[4, t] = cuda.shfl_sync(0x55555555, values[t], 30)

    values = (np.arange(64) - 20).astype(dtype) * (1 + 2j if dtype is np.complex64 else 1)
    out, lane = np.zeros((5, 64), dtype), np.arange(32)
    shuffle[1, 64](values, out)
    up, down = np.where(lane < 5, lane, lane - 5), np.where(lane > 24, lane, lane + 7)
    for actual, source in zip(out, [3 * lane % 32, up, down, lane ^ 9, np.where(lane % 2, 1, 30)]):
        np.testing.assert_array_equal(actual, values.reshape(2, 32)[:, source].ravel())


def test_votes_and_matches_respect_the_member_mask():
    @cuda.jit
    def vote(keys, out):
        t = cuda.threadIdx.x
        mask = FULL_MASK if t < 32 else 0xFF
        out[t, 0] = cuda.ballot_sync(mask, keys[t] > 1)
        out[t, 1] = cuda.all_sync(mask, keys[t] > 1) + 2 * cuda.any_sync(mask, t == 4) + 4 * cuda.eq_sync(mask, t < 9)
        out[t, 2] = cuda.match_any_sync(mask, keys[t])
        match_mask, all_same = cuda.match_all_sync(mask, keys[t])
        out[t, 3], out[t, 4] = match_mask, all_same
        out[t, 5] = cuda.lanemask_lt()
        cuda.syncwarp(mask)
        out[t, 6] = cuda.activemask()
        if t % 3 == 0:
            out[t, 7] = cuda.activemask()

    keys, out = np.r_[np.arange(32) % 5, [2] * 8].astype(np.float64), np.zeros((40, 8), np.uint32)
    vote[1, 40](keys, out)
    for t in range(40):
        members = range(32) if t < 32 else range(32, 40)
        warp, divergent_mask = keys[members], pack_lane_mask(other % 3 == 0 for other in members)
        votes, match_all = (2, [0, 0]) if t < 32 else (5, [0xFF, 1])
        rest = [2 ** (t % 32) - 1, 2 ** len(warp) - 1, divergent_mask * (t % 3 == 0)]
        assert out[t].tolist() == [pack_lane_mask(warp > 1), votes, pack_lane_mask(warp == keys[t]), *match_all, *rest]


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64])
def test_arithmetic_atomics_combine_across_blocks(dtype):
    @cuda.jit
    def combine(values, out, tickets):
        block_total = cuda.shared.array(1, values.dtype)
        if cuda.threadIdx.x == 0:
            block_total[0] = 0
        cuda.syncthreads()
        for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
            tickets[int(cuda.atomic.add(out, 0, 1))] += 1
            cuda.atomic.sub(out, 1, values[i])
            cuda.atomic.min(out, 2, values[i])
            cuda.atomic.max(out, 3, values[i])
            cuda.atomic.nanmin(out, -3, values[i])
            cuda.atomic.nanmax(out, -2, values[i])
            cuda.atomic.add(block_total, 0, values[i])
        cuda.syncthreads()
        if cuda.threadIdx.x == 0:
            cuda.atomic.add(out, 6, block_total[0])

    values = (np.random.default_rng(0).permutation(20000) % 200 + (3 if np.dtype(dtype).kind == "u" else -50)).astype(
        dtype
    )
    out, tickets = np.array([0, 10**7, 99, 0, 99, 0, 0], dtype), np.zeros(values.size, np.int8)
    combine[40, 96](values, out, tickets)
    total, minimum, maximum = values.sum(), values.min(), values.max()
    assert (
        out.tolist() == [values.size, 10**7 - total, minimum, maximum, minimum, maximum, total] and (tickets == 1).all()
    )


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_integer_atomics_combine_across_blocks(dtype):
    @cuda.jit
    def combine(out, swapped):
        i = cuda.grid(1)
        cuda.atomic.and_(out, (0, 0), ~(1 << i % 20))
        cuda.atomic.or_(out, (0, 1), 1 << i % 20)
        cuda.atomic.xor(out, (0, 2), i)
        cuda.atomic.inc(out, (1, 0), 16)
        cuda.atomic.dec(out, (1, 1), 16)
        swapped[0, i] = cuda.atomic.exch(out, (1, 2), i + 1)
        swapped[1, i] = cuda.atomic.cas(out, (2, 0), 0, i + 1)
        cuda.atomic.compare_and_swap(out[2, 1:], 0, 5)

    out, swapped = np.array([[2**24 - 1, 0, 0], [0, 0, 0], [0, 0, 0]], dtype), np.zeros((2, 303), dtype)
    combine[3, 101](out, swapped)
    assert out[0].tolist() == [15 << 20, 2**20 - 1, np.bitwise_xor.reduce(range(303))]
    assert out[1, :2].tolist() == [303 % 17, -303 % 17] and out[2, 1] == 5
    assert sorted([*swapped[0], out[1, 2]]) == list(range(304))
    assert sorted(swapped[1]) == [0] + [out[2, 0]] * 302


def test_atomic_min_and_max_handle_nan_like_python_and_numpy():
    @cuda.jit
    def update_min_max(cells, values, old):
        i = cuda.grid(1)
        old[0, i] = cuda.atomic.min(cells, (0, i), values[i])
        old[1, i] = cuda.atomic.max(cells, (1, i), values[i])
        old[2, i] = cuda.atomic.nanmin(cells, (2, i), values[i])
        old[3, i] = cuda.atomic.nanmax(cells, (3, i), values[i])

    initial, values = [np.nan, 1, np.nan, 1], [2, np.nan, np.nan, 2]
    cells, old = np.array([initial] * 4), np.zeros((4, 4))
    update_min_max[1, 4](cells, np.array(values), old)
    np.testing.assert_array_equal(cells, [list(map(f, initial, values)) for f in (min, max, np.fmin, np.fmax)])
    np.testing.assert_array_equal(old, [initial] * 4)


def test_unsupported_print_operand_is_rejected():
    def show(cells):
        print(cells)

    assert "print() cannot show array(float64, 1d, C)" in get_compile_error(show, np.zeros(1))


@cuda.jit(device=True, inline="never")
def acquire_lock(mutex):
    while cuda.atomic.cas(mutex, 0, 0, 1):
        pass
    cuda.threadfence()


def test_spin_lock_held_across_a_convergent_operation_does_not_deadlock():
    @cuda.jit
    def increment_under_lock(mutex, total):
        acquire_lock(mutex)
        old_total = total[0]
        cuda.activemask()
        total[0] = old_total + 1
        cuda.threadfence()
        cuda.atomic.exch(mutex, 0, 0)

    total = np.zeros(1, np.int64)
    increment_under_lock[6, 40](np.zeros(1, np.int32), total)
    assert total[0] == 240


def test_spin_waiting_for_later_threads_and_blocks_makes_progress():
    @cuda.jit
    def run_in_reverse_order(counter, order):
        i = cuda.grid(1)
        while cuda.atomic.add(counter, 0, 0) != order.size - 1 - i:
            cuda.nanosleep(20)
        order[i] = cuda.atomic.add(counter, 0, 1)

    order = np.zeros(5 * 33, np.int64)
    run_in_reverse_order[5, 33](np.zeros(1, np.int64), order)
    np.testing.assert_array_equal(order, np.arange(order.size)[::-1])


def test_a_loop_that_only_polls_with_ldcv_waits():
    @cuda.jit
    def pass_value(flag, value, out):
        if cuda.blockIdx.x == 0:
            while cuda.ldcv(flag, 0) == 0:
                pass
            cuda.threadfence()
            out[0] = cuda.ldcv(value, 0)
        else:
            cuda.nanosleep(100_000)
            value[0] = 7
            cuda.threadfence()
            cuda.stwt(flag, 0, 1)

    flag, value, out = (np.zeros(1, np.int32) for _ in range(3))
    pass_value[2, 1](flag, value, out)
    assert out[0] == 7


def test_grid_barrier_synchronises_all_blocks():
    @cuda.jit
    def rotate(rows):
        grid, i = cuda.cg.this_grid(), cuda.grid(1)
        for row in range(1, rows.shape[0]):
            rows[row, i] = rows[row - 1, (i + 101) % rows.shape[1]] + 1
            grid.sync()

    rows = np.zeros((30, 6 * 48), np.int64)
    rows[0] = np.arange(rows.shape[1])
    rotate[6, 48](rows)
    np.testing.assert_array_equal(rows[-1], np.roll(rows[0], -101 * 29) + 29)


def make_kernel_with_shared_array(byte_count):
    @cuda.jit
    def kernel(out):
        thread = cuda.threadIdx.x
        static, dynamic = cuda.shared.array(byte_count, np.uint8), cuda.shared.array(0, np.int32)
        static[thread], static[byte_count - 1 - thread], dynamic[thread] = 1, 2, 3
        cuda.syncthreads()
        out[thread] = static[1 - thread], static[byte_count - 2 + thread], dynamic[1 - thread], dynamic.size

    return kernel


def test_static_shared_arrays_may_fill_the_devices_shared_memory():
    out = np.zeros((2, 4), int)
    kernel = make_kernel_with_shared_array(100_000)
    kernel[1, 2, 0, 8](out)
    assert out.tolist() == [[1, 2, 3, 2]] * 2
    assert kernel.get_shared_mem_per_block(kernel.signatures[0]) == 100_000
    with pytest.raises(Exception, match="its shared arrays take 400000 bytes, but .* allows [1-9]"):
        make_kernel_with_shared_array(400_000)[1, 2, 0, 8](out)
