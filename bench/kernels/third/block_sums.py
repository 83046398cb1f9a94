"""The textbook tree reduction: one element for each thread, and a barrier at each level."""

import numpy as np
from numba import cuda, float32
from problems import Limit, Problem, compute_launch_config, count_bytes

THREADS = 256


@cuda.jit
def block_sums(values, sums):
    partial = cuda.shared.array(THREADS, float32)
    t = cuda.threadIdx.x
    i = cuda.grid(1)
    if i < values.size:
        partial[t] = values[i]
    else:
        partial[t] = 0
    cuda.syncthreads()
    stride = cuda.blockDim.x // 2
    while stride > 0:
        if t < stride:
            partial[t] += partial[t + stride]
        cuda.syncthreads()
        stride //= 2
    if t == 0:
        sums[cuda.blockIdx.x] = partial[0]


def make_problem(random, small):
    n = 500_000 if small else 50_000_000
    grid, block = compute_launch_config((n,), (THREADS,))
    arguments = random.random(n, np.float32), np.zeros(grid, np.float32)
    limit = Limit(count_bytes(arguments), cub=lambda cupy, values, sums: values.sum())
    return Problem(grid, block, arguments, macros={"N": n, "THREADS": THREADS}, limit=limit)
