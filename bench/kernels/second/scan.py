"""Blelloch's prefix sum within each block."""

import numpy as np
from numba import cuda, float32
from problems import Problem, compute_launch_config

THREADS = 256
ITEMS = 2 * THREADS


@cuda.jit
def scan(values, sums):
    tree = cuda.shared.array(ITEMS, float32)
    t = cuda.threadIdx.x
    n = 2 * cuda.blockDim.x
    first = cuda.blockIdx.x * n
    tree[2 * t] = values[first + 2 * t]
    tree[2 * t + 1] = values[first + 2 * t + 1]
    offset, active = 1, n // 2
    while active > 0:
        cuda.syncthreads()
        if t < active:
            tree[offset * (2 * t + 2) - 1] += tree[offset * (2 * t + 1) - 1]
        offset *= 2
        active //= 2
    if t == 0:
        tree[n - 1] = 0
    active = 1
    while active < n:
        offset //= 2
        cuda.syncthreads()
        if t < active:
            left, right = offset * (2 * t + 1) - 1, offset * (2 * t + 2) - 1
            carried = tree[left]
            tree[left] = tree[right]
            tree[right] += carried
        active *= 2
    cuda.syncthreads()
    sums[first + 2 * t] = tree[2 * t]
    sums[first + 2 * t + 1] = tree[2 * t + 1]


def make_problem(random, small):
    values = random.random(2**19 if small else 2**24, np.float32)
    arguments = values, np.zeros_like(values)
    return Problem(*compute_launch_config((values.size // 2,), (THREADS,)), arguments, macros={"THREADS": THREADS})
