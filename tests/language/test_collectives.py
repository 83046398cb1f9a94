"""The reductions and scans of cuda.block and cuda.warp."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import cuda, errors

random = np.random.default_rng(7)


@cuda.jit(device=True)
def compose(f, g):
    """Composes affine maps modulo 1009, which is associative but not commutative."""
    return f[0] * g[0] % 1009, (f[1] * g[0] + g[1]) % 1009


def make_collectives_kernel(group):
    @cuda.jit
    def kernel(maps, count, out):
        i = cuda.threadIdx.x + cuda.blockDim.x * cuda.threadIdx.y
        own_map = maps[i, 0], maps[i, 1]
        out[0, i, 0], out[0, i, 1] = group.reduce(own_map, compose, count)
        out[1, i, 0], out[1, i, 1] = group.scan(own_map, compose)
        out[2, i, 0], out[2, i, 1] = group.scan(own_map, compose, initial=(2, 3))
        for component in range(2):
            out[3, i, component] = group.sum(own_map[component] > 500)

    return kernel


@pytest.mark.parametrize("name", ["block", "warp"])
def test_collectives_preserve_thread_order_for_any_block_shape(name):
    kernel = make_collectives_kernel(getattr(cuda, name))

    def fold_maps(maps):
        return functools.reduce(compose.py_func, maps.tolist())

    for block, count in [((1, 1), 5), ((31, 1), 31), ((11, 3), 33), ((50, 5), 70), ((993, 1), 2000), ((32, 32), 3)]:
        size = block[0] * block[1]
        maps, out = random.integers(1, 1009, (size, 2)), np.zeros((4, size, 2), np.int64)
        kernel[1, block](maps, count, out)
        group_size = size if name == "block" else 32
        for i in range(0, size, 1 + size // 100):
            first = i - i % group_size
            members = maps[first : first + group_size]
            assert_array_equal(out[0, i], fold_maps(members[:count]))
            assert_array_equal(out[1, i], fold_maps(maps[first : i + 1]))
            assert_array_equal(out[2, i], fold_maps(np.vstack([[2, 3], maps[first:i]])))
            assert_array_equal(out[3, i], (members > 500).sum(axis=0))


def test_collectives_reject_array_operands():
    with pytest.raises(errors.TypingError, match="takes numbers and tuples"):
        cuda.jit("void(float32[:])")(lambda a: cuda.block.reduce(a, max))


@pytest.mark.parametrize("size", [900, 769, 1024, 800])
def test_collectives_cover_the_threads_that_have_not_returned(size):
    @cuda.jit
    def kernel(values, out):
        i = cuda.grid(1)
        if i >= values.size:
            return
        value = values[i]
        out[i] = cuda.block.sum(value), cuda.warp.sum(value), cuda.block.scan(value), cuda.warp.scan(value)

    values, out = np.arange(size), np.zeros((size, 4), int)
    kernel[4, 256](values, out)
    for column, width in enumerate([256, 32]):
        groups = np.split(values, range(width, size, width))
        assert out[:, column].tolist() == [group.sum() for group in groups for _ in group]
        assert out[:, column + 2].tolist() == np.concatenate([group.cumsum() for group in groups]).tolist()


@pytest.mark.parametrize("scope, name", [(scope, name) for scope in ("block", "warp") for name in ("sum", "scan")])
def test_collective_raises_if_an_earlier_thread_has_returned(scope, name):
    collective = getattr(getattr(cuda, scope), name)

    @cuda.jit
    def kernel(out):
        if cuda.threadIdx.x != 3:
            out[cuda.threadIdx.x] = collective(1)

    with pytest.raises(RuntimeError, match="a thread skips this collective"):
        kernel[1, 64](np.zeros(64))
