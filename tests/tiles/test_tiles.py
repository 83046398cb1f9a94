"""`cuda.tile` beside per-thread code: its types, its memory order, its specialisations, and what it rejects."""

import math
import re

import numpy as np
import pytest

import kernlet
from kernlet import cuda, errors, float16, float32, int8, int64
from support.generated import execute_source
from support.tiles import select_path


def test_operations_have_the_types_and_values_of_numpy():
    def compute(x, n):
        return (
            x * 0.1 + 1,
            x + n,
            n * 50,
            n / 2,
            n.sum(axis=0),
            (x > 2).sum(axis=-1, keepdims=True),
            np.max(x, axis=0),
            np.where(x > 1, n, 0).min(axis=(0, 1), keepdims=True),
            x.reshape(5, -1).T,
            abs(-n) ** 2,
            n[None, :, :, None].sum(axis=(0, 3)) + x.shape[1] + x.size + x.ndim,
        )

    compute_tiles = cuda.jit(compute)

    @cuda.jit
    def kernel(x, n, results, item_sizes):
        index = 0
        for tile in compute_tiles(cuda.tile.load(x, (0, 0), (3, 5)), cuda.tile.load(n, (0, 0), (3, 5))):
            cuda.tile.store(results, (index, 0, 0), tile)
            item_sizes[index] = tile.dtype.itemsize
            index += 1

    x, n = np.arange(15, dtype=np.float16).reshape(3, 5) / 3, np.arange(-7, 8, dtype=np.int8).reshape(3, 5)
    x[1, 2] = np.nan
    results, item_sizes = np.zeros((11, 3, 5)), np.zeros(11, int)
    kernel[1, 32](x, n, results, item_sizes)
    for result, item_size, expected in zip(results, item_sizes, map(np.atleast_2d, compute(x, n)), strict=True):
        np.testing.assert_array_equal(result[: expected.shape[0], : expected.shape[1]], expected)
        assert item_size == expected.itemsize


def test_tiles_and_threads_exchange_values_without_barriers(monkeypatch):
    select_path(monkeypatch, "plain", "races")
    block, count = (8, 6), 48

    @cuda.jit
    def kernel(data, out, totals):
        rank = cuda.threadIdx.x + cuda.blockDim.x * cuda.threadIdx.y
        squares = cuda.tile.from_threads(rank * rank)
        out[0, rank] = cuda.tile.to_threads(squares.reshape(4, count // 4).T)
        shared = cuda.shared.array(count, int64)
        shared[count - 1 - rank] = rank
        for _ in range(cuda.block.sum(rank % 2) // (count // 4)):
            cuda.tile.store(data, 0, cuda.tile.load(data, 1, count, fill=-1) + cuda.tile.load(shared, 0, count))
        out[1, rank] = data[count - 1 - rank]
        cuda.tile.atomic_add(totals, 0, (squares + cuda.tile.arange(count)).max(keepdims=True) + squares.size)

    ranks = np.arange(count)
    data, out, totals = ranks * 10, np.zeros((2, count), int), np.ones(1, int)
    expected = data.copy()
    for _ in range(2):
        expected = np.append(expected[1:], -1) + ranks[::-1]
    kernel[1, block](data, out, totals)
    assert out.tolist() == [(ranks**2).reshape(4, -1).T.ravel().tolist(), expected[::-1].tolist()]
    assert totals[0] == 1 + (count - 1) * count + count


def test_mapped_function_raises_for_elements_and_not_for_padding():
    @cuda.jit
    def kernel(indices, table, out):
        def look_up(index, factor):
            return table[index - 100] * factor

        cuda.tile.store(out, 0, cuda.tile.map(look_up, cuda.tile.load(indices, 0, 5), table.size))

    table, out = np.array([1.5, 2.5, 3.5]), np.zeros(5)
    kernel[1, 32](np.array([100, 102, 101, 99, 100]), table, out)
    assert out.tolist() == [4.5, 10.5, 7.5, 10.5, 4.5]
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        kernel[1, 32](np.array([100, 102, 101, 103, 100]), table, out)


def test_sum_has_the_same_bits_at_every_alignment_and_offset():
    @cuda.jit(opt=False)
    def kernel(x, offset, out):
        out[0] = cuda.tile.load(x, offset, 500).sum()

    values = np.random.default_rng(0).standard_normal(400).astype(np.float32)
    out, sums = np.zeros(1, np.float32), set()
    for start, offset in [(1, 0), (0, 0), (0, 3)]:
        x = cuda.to_device(np.concatenate([np.ones(start + offset, np.float32), values]))[start:]
        kernel[1, 32](x, offset, out)
        sums.add(out[0])
    assert "not a multiple of 16: x" in kernel.explain() and "specialisation 3" in kernel.explain()
    assert len(sums) == 1 and out[0] == pytest.approx(values.sum(dtype=float), abs=1e-4)
    for offset in (-(2**63), 2**63 - 1, -500):
        kernel[1, 32](x, offset, out)
        assert out[0] == 0


def test_each_block_size_gets_a_specialisation():
    @cuda.jit("void(int32[::1])")
    def kernel(out):
        cuda.tile.store(out, cuda.blockDim.x, cuda.tile.full(1, cuda.blockDim.x, int8))

    out = np.zeros(9, np.int32)
    for thread_count in range(1, 9):
        kernel[1, thread_count](out)
    assert out.tolist() == list(range(9))


REJECTED_STATEMENTS = {
    "if cuda.threadIdx.x: t = t + 1": "every thread of the block must reach",
    "for i in range(cuda.laneid): t = t * 2": "every thread of the block must reach",
    "t = t + cuda.threadIdx.x": "this one depends on the thread",
    "t = t + cuda.atomic.add(a, (0, 0), 1)": "this one depends on the thread",
    "t = cuda.tile.load(a, (cuda.grid(1), 0), (4, 4))": "this one depends on the thread",
    "t = cuda.tile.load(cuda.local.array((4, 4), float32), (0, 0), (4, 4))": "this one depends on the thread",
    "t = cuda.tile.map(lambda x: x + cuda.laneid if x else x, t)": "this one depends on the thread",
    "t = cuda.tile.map(lambda x: cuda.atomic.add(a, (0, 0), x), t)": "may not write to arrays",
    "t = cuda.tile.load(a, (0, 0), (1024, 257))": "at most 262144 elements",
    "t = cuda.tile.load(a, (0, 0), (128, 129))": "256 elements for each thread.* needs 128 threads",
    "t = cuda.tile.load(a, (0, 0), (0, 4))": "at least 1, not 0",
    "t = cuda.tile.load(a, (0, 0), (a.shape[0], 4))": "constant",
    "t = cuda.tile.load(a, 0, (4, 4))": "an offset for each axis",
    "t = cuda.tile.load(a, (0.5, 0), (4, 4))": "must be integers",
    "t = t + cuda.tile.arange(3)": r"broadcast together: tile\(float32, \(4, 4\)\) and tile\(int32, \(3,\)\)",
    "t = t + a": "cannot be combined with array",
    "t = t * 1j": "cannot hold complex64",
    "t = t + cuda.tile.from_threads(1)": "does not match the block, which has 32 threads",
    "a[0, 0] = cuda.tile.to_threads(t)": "does not match the block, which has 32 threads",
    "t = cuda.tile.mma(t, t.reshape(2, 8), t)": r"\(M, K\), \(K, N\) and \(M, N\)",
    "t = cuda.tile.mma(t, t, t.astype(int8))": "accumulator of int8 cannot hold",
    "t = t.reshape(5, -1)": "cannot reshape",
    "t = t[0]": "may have only None",
    "t = t[1:]": "may have only None",
    "t[0, 0] = 1": "cannot assign",
    "a[0] = t": "tile",
    "a[0, 0] = math.exp(t)": "math.exp",
    "a[0, 0] = cuda.block.sum(t)": "tile",
    "a[0, 0] = cuda.block.reduce(t, lambda x, y: x).sum()": "tile",
    "a[0, 0] = np.mean(t)": "numpy.mean",
    "a[0, 0] = np.array(t)[0]": "tile",
    "a[0, 0] = np.clip(t, 0, 1).max(axis=2)": "axis",
    "a[0, 0] = np.searchsorted(a[0], t)": "searchsorted",
    "a[0, 0] = t is t.T": "no identity",
    "if t > 0: return": "bool",
    "print(t)": "tile",
}


@pytest.mark.parametrize("statement", REJECTED_STATEMENTS)
def test_rejection_names_the_line(statement):
    source = f"def kernel(a):\n t = cuda.tile.load(a, (0, 0), (4, 4))\n {statement}\n cuda.tile.store(a, (0, 0), t)"
    names = {"np": np, "math": math, "cuda": cuda, "float32": float32, "int8": int8}
    with pytest.raises((errors.NumbaError, ValueError)) as caught:
        cuda.jit(execute_source(source, **names)["kernel"])[1, 32](np.zeros((4, 4), np.float32))
    assert re.search(REJECTED_STATEMENTS[statement], str(caught.value))
    assert "line 3," in str(caught.value)


def test_tile_after_a_divergent_return_is_rejected():
    @cuda.jit
    def kernel(a):
        if cuda.grid(1) >= a.size:
            return
        cuda.tile.store(a, 0, cuda.tile.arange(4))

    with pytest.raises(errors.NumbaError, match="follows a branch or a return that depends on the thread"):
        kernel[1, 32](np.zeros(4))


def test_operands_beyond_shared_memory_are_rejected():
    @cuda.jit
    def kernel(a):
        left, right = cuda.tile.load(a, (0, 0), (16, 4096)), cuda.tile.load(a, (0, 0), (4096, 16))
        cuda.tile.store(a, (0, 0), cuda.tile.mma(left, right, cuda.tile.zeros((16, 16), float16)))

    with pytest.raises(errors.NumbaError, match=r"need 262144 bytes of shared memory, and the limit is \d+\n.*line"):
        kernel[1, 1024](np.zeros((4, 4), np.float16))


def test_gradient_of_tiles_is_rejected():
    @cuda.jit
    def kernel(x, y):
        cuda.tile.store(y, 0, cuda.tile.load(x, 0, 4) * 2)

    with pytest.raises(errors.NumbaError, match="cannot differentiate a kernel that uses tiles"):
        cuda.grad(kernel, inputs=("x",), outputs=("y",))[1, 32](*(np.zeros(4) for _ in range(4)))


def test_tiles_are_rejected_outside_launched_kernels():
    def function(a):
        cuda.tile.store(a, 0, cuda.tile.arange(4))

    with pytest.raises(errors.NumbaError, match="only in kernels"):
        kernlet.njit(function)(np.zeros(4))
    with pytest.raises(errors.NumbaError, match="block size of a launch"):
        cuda.compile_ptx(function, (float32[:],), cc=(9, 0))
