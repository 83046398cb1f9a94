"""cuda.grad of kernels that overwrite memory, or whose threads exchange values."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernlet import cuda, float64
from kernlet.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float64
from support.generated import execute_source
from support.gradients import assert_gradients_match, make_reals

pytestmark = pytest.mark.usefixtures("disable_cpu_vectorisation")

FULL_MASK = 0xFFFFFFFF


def test_updates_and_overwrites_within_a_thread():
    @cuda.jit
    def kernel(x, scratch, y, z, flat):
        i = cuda.grid(1)
        if i >= len(y):
            return
        y[i, 0] = x[i]
        for k in range(i):
            y[i, 0] *= x[k]
            y[i, 1] += y[i, 0] * y[i, 2]
        scratch[i] *= x[i]
        z[i] = x[i] ** 2
        if x[i] > 1:
            z[i] = 3.0 if i % 2 else scratch[i] * z[i]
        flat[2 * i] = flat[2 * i + 1] = scratch[i]

    arguments = {"x": make_reals(9), "scratch": make_reals(9, seed=1), "y": make_reals(9, 3), "z": np.zeros(9)}
    backward = assert_gradients_match(kernel, (2, 8), "x scratch", "y z flat", **arguments, flat=np.zeros(18))
    assert "exchange" not in backward.inspect_source(backward.signatures[0])


def test_array_that_is_input_and_output():
    @cuda.jit
    def kernel(x, weights):
        i = cuda.grid(1)
        for j in range(1, x.shape[1] - 1):
            x[i, j] = math.tanh(x[i, j - 1] * weights[j]) * x[i, j]

    # The last row and the outer columns are not stored to, so their gradients pass through.
    assert_gradients_match(kernel, (2, 2), "x weights", "x", x=make_reals(5, 6), weights=make_reals(6))


def test_gathers_scatters_and_atomic_sums():
    @cuda.jit
    def kernel(x, indices, sums, scattered, common):
        i = cuda.grid(1)
        cuda.atomic.add(sums, indices[i] % 3, x[i] * x[indices[i] // 2])
        cuda.atomic.sub(sums, 3, x[0] * x[i])
        scattered[indices[i]] = x[i] ** 3
        common[0] = x[1] * x[2]  # Every thread stores the same value, which must count once.

    arguments = {"x": make_reals(80), "indices": np.arange(80) * 7 % 80, "sums": np.zeros(4)}
    arguments |= {"scattered": np.zeros(80), "common": np.zeros(1)}
    assert_gradients_match(kernel, (2, 40), "x", "sums scattered common", **arguments)


@cuda.jit
def compute_soft_dtw(costs, gamma, table, loss):
    pair, i = cuda.blockIdx.x, cuda.threadIdx.x + 1
    row_count, column_count = costs.shape[1:]
    for diagonal in range(2, row_count + column_count + 1):
        j = diagonal - i
        if i <= row_count and 1 <= j <= column_count:
            a, b, c = -table[pair, i - 1, j - 1] / gamma, -table[pair, i - 1, j] / gamma, -table[pair, i, j - 1] / gamma
            largest = max(a, b, c)
            total = math.exp(a - largest) + math.exp(b - largest) + math.exp(c - largest)
            table[pair, i, j] = costs[pair, i - 1, j - 1] - gamma * (math.log(total) + largest)
        cuda.syncthreads()
    if i == 1:
        loss[pair] = table[pair, row_count, column_count]


def test_soft_dtw():
    table = np.full((3, 8, 6), np.inf)
    table[:, 0, 0] = 0
    arguments = {"costs": make_reals(3, 7, 5), "gamma": 0.6, "table": table, "loss": np.zeros(3)}
    assert_gradients_match(compute_soft_dtw, (3, 8), "costs gamma", "loss", **arguments)


def test_shared_memory_across_barriers():
    @cuda.jit
    def kernel(x, step_count, y):
        t, i = cuda.threadIdx.x, cuda.grid(1)
        if t >= 16:
            return
        old, new = cuda.shared.array(16, float64), cuda.shared.array(0, float64)
        old[t] = x[i]
        for _ in range(step_count):
            cuda.syncthreads()
            new[t] = old[t] + 0.2 * math.sin(old[t - 1] * old[(t + 1) % 16] - old[0])
            old, new = new, old
        width = 8
        while width > 0:
            cuda.syncthreads()
            if t < width:
                old[t] *= old[t + width]
            width //= 2
        if t == 0:
            y[cuda.blockIdx.x] = old[0]

    assert_gradients_match(kernel, (2, 20, 0, 128), "x", "y", x=make_reals(40), step_count=3, y=np.zeros(2))


@pytest.mark.parametrize("thread_count", [64, 44])
def test_block_and_warp_collectives(thread_count):
    arguments = {"x": make_reals(2 * thread_count), "y": np.zeros((2 * thread_count, 2)), "totals": np.zeros(2)}
    assert_gradients_match(apply_collectives, (2, thread_count), "x", "y totals", **arguments)


@cuda.jit
def apply_collectives(x, y, totals):
    i = cuda.grid(1)
    total, count = cuda.block.sum((x[i] ** 2, int(x[i] > 1)))
    y[i, 0] = x[i] * count / total
    y[i, 1] = x[i] * cuda.warp.sum(x[i]) + cuda.warp.scan(x[i] ** 2)
    totals[cuda.blockIdx.x] = total


def test_shuffles():
    @cuda.jit
    def kernel(x, y):
        i = cuda.grid(1)
        value = x[i] * cuda.shfl_xor_sync(FULL_MASK, x[i], 5)
        value *= cuda.shfl_up_sync(FULL_MASK, value, 3)
        value += cuda.shfl_down_sync(FULL_MASK, value, i % 4)
        y[i] = value * cuda.shfl_sync(FULL_MASK, value, i * i % 7)

    assert_gradients_match(kernel, (1, 64), "x", "y", x=make_reals(64), y=np.zeros(64))


def test_random_states_are_replayed_and_unchanged():
    @cuda.jit
    def kernel(x, states, y):
        i = cuda.grid(1)
        for j in range(x.shape[1]):
            y[i, j] = x[i, j] * xoroshiro128p_uniform_float64(states, i)

    states, x, y, x_grad = create_xoroshiro128p_states(4, 1), np.ones((4, 3)), np.zeros((4, 3)), np.zeros((4, 3))
    cuda.grad(kernel, "x", "y")[1, 4](x, states, y, x_grad, np.ones((4, 3)))
    kernel[1, 4](x, states, y)
    assert_allclose(x_grad, y)


def test_each_array_has_its_own_layout():
    @cuda.jit
    def kernel(x, w, y):
        i = cuda.grid(1)
        for j, value in enumerate(x[i, ::-1]):
            y[i, j] = value * w.T[j, i] + y[i, j - 1]

    backward = cuda.grad(kernel, ("x", "w"), "y")
    x, w, y = make_reals(4, 3), make_reals(4, 3, seed=1), np.zeros((4, 3))
    x_grad, w_grad = cuda.zeros((4, 6))[::-1, ::2], cuda.to_device(np.zeros((4, 3), order="F"))
    strided_x = cuda.to_device(np.repeat(x, 3, axis=1))[:, ::3]
    backward[1, 4](strided_x, w, cuda.zeros((8, 3))[::2], x_grad, w_grad, np.broadcast_to(2.0, y.shape))
    assert_allclose(x_grad.copy_to_host(), (w * [6, 4, 2])[:, ::-1])
    assert_allclose(w_grad.copy_to_host(), x[:, ::-1] * [6, 4, 2])


@pytest.mark.parametrize(
    ("statement", "has_one_reader"),
    [
        ("i = cuda.grid(1); read(x[i, 0] * x[i, 1])", True),
        ("i, j = cuda.grid(2); read(x[j, i])", True),
        ("i, j = cuda.grid(2); i < n and read(x[0, j * n + i])", True),
        ("i = cuda.grid(1); read(x[divmod(i, x.shape[1])])", True),
        ("for i in range(cuda.grid(1), n, cuda.gridsize(1)): read(x[2 * i + 1, n])", True),
        ("for j in range(thread, n, cuda.blockDim.x): read(x[block, j])", True),
        ("thread == 3 and read(x[block, 0])", True),
        ("i = cuda.grid(1); read(x[i, 0] * x[0, i])", False),
        ("i = cuda.grid(1); read(x[i - 1, 0])", False),
        ("i = cuda.grid(1); read(x[i // 2, i % 3])", False),
        ("i = cuda.grid(1); read(x[i // n, i % n])", False),
        ("i = cuda.grid(1); read(x[i * n, 0])", False),
        ("i = cuda.grid(1); read(x[i:][n - i, 0])", False),
        ("i, j = cuda.grid(2); read(x[0, j * n + i])", False),
        ("i, j = cuda.grid(2); i <= n and read(x[0, j * n + i])", False),
        ("for i in range(cuda.grid(1), n, cuda.blockDim.x): read(x[i, 0])", False),
        ("read(x[block * 32 + thread, 0])", False),
        ("read(x[thread, 0] * block)", False),
        ("thread < 3 and read(x[block, 0])", False),
    ],
)
def test_gradient_is_atomic_unless_each_element_has_one_reader(statement, has_one_reader):
    source = f"""def kernel(x, n, y):
    thread, block = cuda.threadIdx.x, cuda.blockIdx.x
    def read(value):
        cuda.atomic.add(y, 0, value)
        return True
    {statement}"""
    backward = cuda.grad(cuda.jit(execute_source(source, cuda=cuda)["kernel"]), "x", "y")
    code = backward._get_overload("void(f8[:, ::1], i8, f8[::1], f8[:, ::1], f8[::1])").inspect_source()
    assert ("kl_atomic_add" not in code) == has_one_reader
