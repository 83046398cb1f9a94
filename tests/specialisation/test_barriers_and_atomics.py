"""Variants of kernels with barriers and atomics: blocks on one warp, fewer barriers, merged blocks, private tables."""

import numpy as np
import pytest

from kernlet import cuda
from support.checks import enable_checks


@pytest.fixture(autouse=True)
def force_variants(monkeypatch):
    enable_checks(monkeypatch, "gpu-passes", "variants")


def describe_variant(kernel):
    """The part of explain() about the kernel's only variant, which must have run."""
    description = kernel.explain().split("variant with constants")[1]
    assert ": 0 launches" not in description.splitlines()[0]
    return description


@pytest.mark.parametrize(
    ("candidate", "note"),
    [(0, "on one warp, with 2 of 2 shared arrays in registers"), (1, "only 4 of 15 block barriers")],
)
def test_tree_reductions_keep_their_order_of_additions(candidate, note, monkeypatch):
    monkeypatch.setenv("KERNLET_CANDIDATE", str(candidate))

    @cuda.jit
    def sum_blocks(values, sums):
        halves, pairs = cuda.shared.array(128, np.float32), cuda.shared.array(128, np.float32)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        halves[t] = pairs[t] = values[i] if i < values.size else np.float32(0)
        cuda.syncthreads()
        stride = cuda.blockDim.x // 2
        while stride > 0:
            if t < stride:
                halves[t] += halves[t + stride]
            cuda.syncthreads()
            stride //= 2
        stride = 1
        while stride < cuda.blockDim.x:
            if t % (2 * stride) == 0:
                pairs[t] += pairs[t + stride]
            cuda.syncthreads()
            stride *= 2
        if t == 0:
            sums[0, cuda.blockIdx.x], sums[1, cuda.blockIdx.x] = halves[0], pairs[0]

    values, sums = np.random.default_rng(0).standard_normal(1300, np.float32), np.zeros((2, 11), np.float32)
    sum_blocks[11, 128](values, sums)
    halves = pairs = np.pad(values, (0, 11 * 128 - values.size)).reshape(11, 128)
    while halves.shape[1] > 1:
        halves, pairs = np.add(*np.hsplit(halves, 2)), pairs[:, ::2] + pairs[:, 1::2]
    np.testing.assert_array_equal(sums, [halves[:, 0], pairs[:, 0]])
    assert note in describe_variant(sum_blocks)


def test_a_tiled_product_runs_on_interleaved_warps():
    @cuda.jit
    def multiply(a, b, c):
        left, right = cuda.shared.array((8, 8), np.int32), cuda.shared.array((8, 8), np.int32)
        x, y = cuda.grid(2)
        tx, ty, total = cuda.threadIdx.x, cuda.threadIdx.y, 0
        for start in range(0, a.shape[1], 8):
            left[ty, tx] = a[y, start + tx] if y < a.shape[0] and start + tx < a.shape[1] else 0
            right[ty, tx] = b[start + ty, x] if x < b.shape[1] and start + ty < b.shape[0] else 0
            cuda.syncthreads()
            for k in range(8):
                total += left[ty, k] * right[k, tx]
            cuda.syncthreads()
        if y < c.shape[0] and x < c.shape[1]:
            c[y, x] = total

    random = np.random.default_rng(2)
    a, b, c = random.integers(0, 9, (21, 301)), random.integers(0, 9, (301, 19)), np.zeros((21, 19))
    multiply[(3, 3), (8, 8)](a, b, c)
    np.testing.assert_array_equal(c, a @ b)
    assert "each block runs on one warp" in describe_variant(multiply)


def test_a_tile_that_is_read_by_columns_is_padded():
    @cuda.jit
    def transpose_tiles(tiles):
        tile = cuda.shared.array((32, 32), np.float64)
        x, y, block = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockIdx.x
        for row in range(0, 32, 2):
            tile[row + y, x] = tiles[block, row + y, x]
        cuda.syncthreads()
        for row in range(0, 32, 2):
            tiles[block, row + y, x] = tile[x, row + y]

    tiles = np.arange(5 * 1024.0).reshape(5, 32, 32)
    expected = tiles.transpose(0, 2, 1).copy()
    transpose_tiles[5, (32, 2)](tiles)
    np.testing.assert_array_equal(tiles, expected)
    assert "tile is padded" in describe_variant(transpose_tiles)


def test_shuffles_keep_their_lanes_in_merged_blocks():
    @cuda.jit
    def sum_values(values, total):
        warp_sums = cuda.shared.array(32, np.int32)
        t, value = cuda.threadIdx.x, values[cuda.grid(1)]
        for shift in range(5):
            value += cuda.shfl_xor_sync(0xFFFFFFFF, value, 1 << shift)
        if cuda.laneid == 0:
            warp_sums[t // 32] = value
        cuda.syncthreads()
        if t < 32:
            value = cuda.shfl_sync(0xFFFFFFFF, warp_sums[t % 2], 1)
            if t == 0:
                cuda.atomic.add(total, 0, value + warp_sums[0])

    values, total = np.arange(37 * 64, dtype=np.int32), np.array([5])
    sum_values[37, 64](values, total)
    assert total[0] == values.sum() + 5
    assert "runs on one warp" in describe_variant(sum_values) and "run on 2 hardware" in describe_variant(sum_values)


def test_a_failing_check_reports_the_logical_thread(device):
    @cuda.jit
    def gather(indices, out):
        tile = cuda.shared.array(64, np.int32)
        tile[cuda.threadIdx.x] = 1
        cuda.syncthreads()
        cuda.atomic.add(out, 0, tile[indices[cuda.grid(1)]])

    indices = np.zeros(21 * 64, np.int32)
    indices[18 * 64 + 37] = 64
    with pytest.raises(IndexError, match="index 64 is out of bounds") as error:
        gather[21, 64](indices, np.zeros(1, np.int32))
    assert "runs on one warp" in describe_variant(gather)
    # With the GPU's passes, the CPU device reports the indices of the hardware thread.
    assert device == "cpu" or "tid=[37, 0, 0] ctaid=[18, 0, 0]" in str(error.value)


def test_blocks_are_not_merged_if_some_threads_return_before_a_barrier():
    @cuda.jit
    def reverse_prefixes(counts, values):
        tile = cuda.shared.array(40, np.int64)
        t, block = cuda.threadIdx.x, cuda.blockIdx.x
        if t >= counts[block]:
            return
        tile[t] = values[block, t]
        cuda.syncthreads()
        values[block, t] = tile[counts[block] - 1 - t]

    counts, values = np.array([40, 3, 0, 33, 17]), np.arange(200).reshape(5, 40)
    expected = [[*row[:count][::-1], *row[count:]] for count, row in zip(counts, values, strict=True)]
    reverse_prefixes[5, 40](counts, values)
    np.testing.assert_array_equal(values, expected)
    assert "only some threads may reach" in describe_variant(reverse_prefixes)


def test_combined_float_atomics_keep_nans_and_signed_zeros():
    @cuda.jit
    def update(values, sums, minima, nanmaxima):
        for row in range(values.shape[0]):
            value = values[row, cuda.grid(1)]
            cuda.atomic.add(sums, row, value)
            cuda.atomic.min(minima, row, value)
            cuda.atomic.nanmax(nanmaxima, row, value)
        cuda.atomic.add(sums, 5, values[0, cuda.grid(1)])
        cuda.atomic.nanmax(nanmaxima, 5, values[3, cuda.grid(1)])

    values = np.array([[-0.0], [0.0], [np.nan], [-np.inf], [2.0]]).repeat(200, axis=1)
    values[3:, ::3] = np.nan
    sums, nanmaxima = np.full(7, -0.0), np.full(7, np.nan)
    minima = np.array([1.0, 1.0, 1.0, 1.0, np.nan, 1.0, 1.0])
    update[5, 40](values, sums, minima, nanmaxima)
    assert str(sums.tolist()) == str([-0.0, 0.0, np.nan, np.nan, np.nan, -0.0, -0.0])
    assert str(minima.tolist()) == str([-0.0, 0.0, 1.0, -np.inf, np.nan, 1.0, 1.0])
    assert str(nanmaxima.tolist()) == str([-0.0, 0.0, np.nan, -np.inf, 2.0, -np.inf, np.nan])
    assert describe_variant(update).count("are combined in each block") == 3


def test_private_tables_count_exactly():
    @cuda.jit
    def count(keys, counts, weights, frequencies):
        i = cuda.grid(1)
        if i < keys.size:
            cuda.atomic.sub(counts, keys[i], 1)
            cuda.atomic.add(weights, (keys[i] % 4, keys[i] // 4), 2**29)
            cuda.atomic.add(frequencies, keys[i], 1.0)

    keys = np.random.default_rng(1).integers(0, 256, 5000).astype(np.uint8)
    counts, weights, frequencies = np.full(256, 2**40), np.zeros((4, 64), np.uint64), np.full(256, 0.5)
    count[40, 128](keys, counts, weights, frequencies)
    expected = np.bincount(keys)
    np.testing.assert_array_equal(counts, 2**40 - expected)
    np.testing.assert_array_equal(weights.T.ravel(), 2**29 * expected)
    np.testing.assert_array_equal(frequencies, expected + 0.5)
    assert describe_variant(count).count("are combined in each block") == 3


def test_an_atomic_is_not_delayed_past_a_load_through_another_array():
    @cuda.jit
    def count_and_read(counts, source, out):
        i = cuda.grid(1)
        for _ in range(3):
            cuda.atomic.add(counts, i, 1)
        out[i] = source[i]

    counts, out = cuda.to_device(np.zeros(64, np.int32)), np.ones(64)
    count_and_read[2, 32](counts, cuda.to_device(np.zeros(64, np.int32)), out)
    assert not out.any() and "atomics on counts are combined" in describe_variant(count_and_read)
    count_and_read[2, 32](counts, counts, out)
    assert (out == 6).all()


def test_other_threads_complete_their_atomics_after_a_raise():
    @cuda.jit
    def count(total):
        cuda.atomic.add(total, 0, 1)
        if cuda.grid(1) == 0:
            raise ValueError("first thread")

    total = cuda.to_device(np.zeros(1, np.int32))
    with pytest.raises(ValueError, match="first thread"):
        count[9, 32](total)
        cuda.synchronize()
    assert total.copy_to_host()[0] == 9 * 32 and "atomics are not combined" in count.explain()
