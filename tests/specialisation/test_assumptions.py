"""The boundary of each assumption: after launches that satisfy it, a launch that violates it must still be correct."""

import re
import time
from fractions import Fraction

import numpy as np
import pytest

from kernlet import cuda, int32
from support.generated import execute_source


def compute_exact_fma(a, b, c):
    return float(Fraction(a) * Fraction(b) + Fraction(c))


def test_products_fuse_into_fma_by_a_fixed_rule():
    @cuda.jit(device=True)
    def multiply(a, b):
        return a * b

    @cuda.jit
    def kernel(a, b, c, d, out):
        out[0] = a * b + c
        out[1] = c - a * b
        out[2] = a * b - d * d
        only_added = a * b
        out[3], out[4] = only_added + c, only_added - 1.0
        also_stored = a * b
        out[5], out[6] = also_stored + c, also_stored
        used_twice = a * b
        out[7] = used_twice - used_twice
        out[8] = multiply(a, b) + c

    a, b, c, d = 1 + 2**-30, 1 + 2**-29 + 2**-50, -1.0, 1 + 2**-31
    expected = [
        compute_exact_fma(a, b, c),
        compute_exact_fma(-a, b, c),
        compute_exact_fma(a, b, -(d * d)),
        compute_exact_fma(a, b, c),
        compute_exact_fma(a, b, -1.0),
    ]
    expected += [a * b + c, a * b, 0, a * b + c]
    assert compute_exact_fma(a, b, c) != a * b + c
    out = np.zeros(9)
    kernel[1, 1](a, b, c, d, out)
    assert out.tolist() == expected


def test_overlapping_arguments_are_correct_after_disjoint_ones():
    @cuda.jit
    def kernel(source, target):
        for i in range(source.size):
            target[0] += source[i]
            target[i] += source[0]

    for source, target in [
        (np.s_[:8], np.s_[8:16]),
        (np.s_[8:16], np.s_[:8]),
        (np.s_[7:15], np.s_[:8]),
        (np.s_[:8],) * 2,
    ]:
        expected = np.arange(1, 17)
        memory = cuda.to_device(expected)
        kernel.py_func(expected[source], expected[target])
        kernel[1, 1](memory[source], memory[target])
        np.testing.assert_array_equal(memory.copy_to_host(), expected)
    assert len(kernel.signatures) == 1


def test_overlap_of_a_reversed_view_is_detected():
    @cuda.jit("void(int64[:], int64[:])")
    def kernel(source, target):
        for i in range(source.size):
            target[i] += source[source.size - 1]

    for source in [np.s_[15:11:-1], np.s_[5:1:-1]]:
        expected = np.arange(1, 17)
        memory = cuda.to_device(expected)
        kernel.py_func(expected[source], expected[:4])
        kernel[1, 1](memory[source], memory[:4])
        np.testing.assert_array_equal(memory.copy_to_host(), expected)


def test_overlap_with_a_captured_array_is_detected():
    captured = cuda.to_device(np.arange(1, 9))

    @cuda.jit
    def kernel(source):
        for i in range(source.size):
            captured[0] += source[0]

    kernel[1, 1](cuda.to_device(np.zeros(4, np.int64)))
    kernel[1, 1](captured[:4])
    assert captured[0] == 16


def test_integers_outside_the_assumed_range_are_correct():
    @cuda.jit
    def kernel(a, b, table, out):
        out[0] = a + b if a < b else a * b
        out[1] = a // b
        out[2] = a % b
        out[3] = (a + b) // 2
        out[4] = table[a % 7 - b % 7]
        out[5] = table[a] if -7 <= a < 7 else -1

    table = np.arange(7) * 10
    for a, b in [
        (5, 3),
        (2**30 - 1, 2**30 - 1),
        (2**30, 2**30),
        (2**31 - 1, 2**31 - 1),
        (-5, 3),
        (5, -3),
        (-(2**31), -1),
    ]:
        out = np.zeros(6, np.int64)
        kernel[1, 1](a, b, table, out)
        expected = np.zeros(6, np.int64)
        kernel.py_func(a, b, table, expected)
        np.testing.assert_array_equal(out, expected)
    kernel[1, 1](2**32 + 2, 2**40, table, out)
    assert out.tolist()[::5] == [2**32 + 2 + 2**40, -1]


def test_any_layout_signature_handles_all_strides():
    @cuda.jit("void(float32[:, :], float32[:, :])")
    def kernel(a, out):
        i, j = cuda.grid(2)
        if i < out.shape[0] and j < out.shape[1]:
            out[i, j] = a[i, j] + a[-1, j - 1]

    host = np.arange(144, dtype=np.float32).reshape(12, 12)
    memory = cuda.to_device(host)
    views = [(host[key], memory[key]) for key in (np.s_[:], np.s_[1:, 1:], np.s_[:, ::2], np.s_[::-1, ::-3])]
    repeated = cuda.devicearray.DeviceNDArray((5, 12), (0, 4), host.dtype, gpu_data=memory.gpu_data)
    for expected, view in [*views, (np.broadcast_to(host[0], (5, 12)), repeated)]:
        out = np.zeros(expected.shape, np.float32)
        kernel[(2, 2), (8, 8)](view, out)
        np.testing.assert_array_equal(out, expected + np.roll(expected[-1], 1))


def test_misaligned_views_are_correct_after_aligned_ones():
    @cuda.jit
    def kernel(a, out):
        i = cuda.grid(1)
        for k in range(4):
            out[4 * i + k] = a[4 * i + k] + a[4 * i + 3 - k]

    host = np.arange(40, dtype=np.float32) ** 2
    memory = cuda.to_device(host)
    for start, out_start in [(0, 0), (4, 0), (2, 0), (0, 1), (3, 3)]:
        out = cuda.to_device(np.zeros(40, np.float32))[out_start : out_start + 32]
        kernel[1, 8](memory[start : start + 32], out)
        groups = host[start : start + 32].reshape(8, 4)
        np.testing.assert_array_equal(out.copy_to_host(), (groups + groups[:, ::-1]).ravel())


@pytest.mark.gpu
def test_arrays_and_grids_beyond_32_bits_are_indexed_correctly():
    @cuda.jit
    def fill(a):
        i = cuda.grid(1)
        if i < a.size:
            a[i] = i % 251

    @cuda.jit
    def gather(a, indices, out):
        for k in range(indices.size):
            out[k] = a[indices[k]]

    @cuda.jit
    def read_last_element(a, out):
        out[0] = a[a.shape[0] - 1, a.shape[1] - 1]

    if cuda.current_context().get_memory_info().free < 5 * 2**30:
        pytest.skip("needs 5 GiB")
    memory = cuda.device_array(2**32 + 2**20, np.uint8)
    for size in [1024, 2**30 - 256, 2**30, 2**31 - 256, 2**31, 2**31 + 256, memory.size]:
        fill[size // 256, 256](memory[:size])
        indices, out = np.array([0, size // 2, size - 1, -1, -size]), np.zeros(5, np.int64)
        gather[1, 1](memory[:size], indices, out)
        np.testing.assert_array_equal(out, indices % size % 251)
        for shape in [(size // 256, 256), (2, size // 2)]:
            read_last_element[1, 1](memory[:size].reshape(shape), out)
            assert out[0] == (size - 1) % 251


def test_global_memory_is_reloaded_after_barriers_and_fences():
    @cuda.jit
    def exchange_across_barriers(a, iteration_count):
        i = cuda.threadIdx.x
        for _ in range(iteration_count):
            other = a[0] + a[(i + 37) % a.size]
            cuda.syncthreads()
            a[i] = other % 1000 + i
            cuda.syncthreads()

    a = expected = np.arange(128)
    for _ in range(5):
        expected = (expected[0] + np.roll(expected, -37)) % 1000 + np.arange(128)
    exchange_across_barriers[1, 128](a, 5)
    np.testing.assert_array_equal(a, expected)

    @cuda.jit
    def sum_in_last_block(partial_sums, finished_count, out):
        before = partial_sums[0]
        partial_sums[cuda.blockIdx.x] = cuda.blockIdx.x + 1
        cuda.threadfence()
        if cuda.atomic.add(finished_count, 0, 1) == partial_sums.size - 1:
            cuda.threadfence()
            out[1] = before
            for partial_sum in partial_sums:
                out[0] += partial_sum

    out = np.zeros(2, np.int64)
    sum_in_last_block[200, 1](np.zeros(200, np.int64), np.zeros(1, np.int32), out)
    assert out[0] == 200 * 201 // 2


def test_polling_kernel_observes_host_writes():
    @cuda.jit
    def kernel(flag, message, state):
        initial_message = message[0]
        state[0] = 1
        for _ in range(20_000_000):
            cuda.threadfence_system()
            if flag[0]:
                break
        cuda.threadfence_system()
        state[1] = message[0] - initial_message

    flag, message, state = (cuda.mapped_array(2, np.int32) for _ in range(3))
    flag[:] = message[:] = state[:] = 0
    kernel[1, 1, cuda.stream()](flag, message, state)
    deadline = time.monotonic() + 20
    while not state[0] and time.monotonic() < deadline:
        pass
    message[0] = 42
    flag[0] = 1
    cuda.synchronize()
    assert state[1] == 42


@pytest.mark.parametrize("checks", ["", "variants"])
def test_thread_remapping_runs_every_thread_once(monkeypatch, checks):
    monkeypatch.setenv("KERNLET_CHECK", checks)

    @cuda.jit
    def mark_2d(out):
        i, j = cuda.grid(2)
        if i < out.shape[0] and j < out.shape[1]:
            out[i, j] += cuda.threadIdx.x + 100 * cuda.threadIdx.y + 1

    @cuda.jit
    def mark_3d(out):
        i, j, k = cuda.grid(3)
        if i < out.shape[0] and j < out.shape[1] and k < out.shape[2]:
            out[i, j, k] += cuda.threadIdx.x + 100 * cuda.threadIdx.y + 10000 * cuda.threadIdx.z + 1

    for kernel, blocks in [
        (mark_2d, [(16, 16), (7, 5), (33, 1), (1, 33)]),
        (mark_3d, [(8, 4, 4), (3, 5, 7), (1, 1, 9)]),
    ]:
        for block in blocks:
            out = np.zeros((37, 35, 11)[: len(block)], np.int64)
            kernel[tuple(-(-n // b) for n, b in zip(out.shape, block)), block](out)
            expected = sum(index % b * 100**axis for axis, (index, b) in enumerate(zip(np.indices(out.shape), block)))
            np.testing.assert_array_equal(out, expected + 1)


def test_thread_remapping_is_disabled_when_lane_id_is_observable():
    @cuda.jit
    def kernel(lanes, neighbours):
        i, j = cuda.grid(2)
        lanes[i, j] = cuda.laneid
        neighbours[i, j] = cuda.shfl_xor_sync(0xFFFFFFFF, int32(i), 1)

    lanes, neighbours = np.zeros((2, 8, 8), np.int32)
    kernel[1, (8, 8)](lanes, neighbours)
    i, j = np.indices((8, 8))
    np.testing.assert_array_equal(lanes, (i + 8 * j) % 32)
    np.testing.assert_array_equal(neighbours, i ^ 1)


WARP_SYNCHRONOUS_BODIES = {
    "reversal": ("tile[y, x] = values[i, j]; out[i, j] = tile[y, 31 - x]", lambda rows: rows[::-1]),
    "broadcast": ("if x == 0: tile[y, 0] = values[i, j]\n    out[i, j] = tile[y, 0]", lambda rows: rows[[0] * 32]),
    "global reversal": ("out[i, j] = values[i, j]; out[i, j] = out[31 - i, j]", lambda rows: rows[::-1]),
    "integer sum": (
        "total, offset = values[i, j], 1\n    while offset < out.shape[0]:\n        tile[y, x] = total\n"
        "        total += tile[y, (x + offset) % 32]; offset *= 2\n    out[i, j] = total",
        lambda rows: np.tile(rows.sum(0), (32, 1)),
    ),
    "with a barrier": (
        "tile[y, x] = values[i, j]; cuda.syncthreads(); out[i, j] = tile[y, 31 - x]",
        lambda rows: rows[::-1],
    ),
}


@pytest.mark.nvrtc
@pytest.mark.parametrize("name", WARP_SYNCHRONOUS_BODIES)
def test_warp_synchronous_code_keeps_its_warps(name, device):
    """It is a data race that only a GPU's lockstep makes work, so the CPU device just inspects the GPU's code."""
    body, compute_expected = WARP_SYNCHRONOUS_BODIES[name]
    source = f"""def kernel(values, out):
    tile = cuda.shared.array((32, 33), int32)
    x, y, (i, j) = cuda.threadIdx.x, cuda.threadIdx.y, cuda.grid(2)
    {body}"""
    kernel = cuda.jit(execute_source(source, cuda=cuda, int32=int32)["kernel"])
    values, out = np.arange(32 * 256, dtype=np.int32).reshape(32, 256), np.zeros((32, 256), np.int32)
    kernel[(1, 8), (32, 32)](values, out)
    is_remapped = bool(re.search(r"div\.u32", kernel.inspect_asm(kernel.signatures[0])))
    assert is_remapped == (name == "with a barrier")
    if device == "cuda" or is_remapped:
        np.testing.assert_array_equal(out, compute_expected(values))


@pytest.mark.parametrize(
    "loop",
    [
        "for k in range(n + 1): out[0] += a[k]",
        "for k in range(n): out[0] += a[(k + 1) // 2 * 2]",
        "for k in range(n - 1, -1, -1): out[0] += a[min(k + 1, n)]",
        "for k in range(n): out[0] += a[k % (n + 1) + 1]",
        "for k in range(n): out[0] += a[-k - 2]",
    ],
)
def test_bounds_check_that_fails_by_one_is_not_eliminated(loop):
    names = {}
    exec(f"def kernel(a, out):\n    n = a.size\n    {loop}", names)
    with pytest.raises(IndexError):
        cuda.jit(names["kernel"])[1, 1](np.zeros(8), np.zeros(1))


def test_default_specialisation_has_no_wraparound_bounds_checks_or_wide_counters():
    @cuda.jit
    def smooth(a, radius, out):
        for i in range(cuda.grid(1), a.size, cuda.gridsize(1)):
            if radius <= i < a.size - radius and i < out.size:
                for k in range(-radius, radius + 1):
                    out[i] += a[i + k]

    a, out = np.arange(50, dtype=np.float32), np.zeros(50, np.float32)
    smooth[2, 8](a, 2, out)
    np.testing.assert_array_equal(out[2:-2], 5 * a[2:-2])
    (source,) = smooth.inspect_source().values()
    body = source[source.rindex("smooth") :]
    assert "__restrict__" in source
    assert not re.search(r"wrap|raise|step", body), body


def test_loop_with_a_possibly_negative_start_wraps_indices(monkeypatch):
    monkeypatch.setenv("KERNLET_CHECK", "variants")

    @cuda.jit
    def kernel(bounds, a, out):
        i = cuda.grid(1)
        total = last = 0
        for k in range(bounds[i], bounds[i + 1]):
            total += a[k] * a[i + 20 - k]
            last = k
        out[i] = total + last

    bounds, a, out = np.int32([-30, -1, 2, 2, 0, 25, 26, 60]), np.arange(60) ** 2, np.zeros(7, np.int64)
    kernel[1, 7](bounds, a, out)
    loops = [range(start, stop) for start, stop in zip(bounds, bounds[1:])]
    assert out.tolist() == [sum(a[k] * a[i + 20 - k] for k in ks) + (ks or [0])[-1] for i, ks in enumerate(loops)]
