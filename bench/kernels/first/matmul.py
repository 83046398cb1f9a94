"""A dense matrix product, a thread for each element."""

import numpy as np
from numba import cuda
from problems import Problem, compute_launch_config


@cuda.jit
def matmul(a, b, c):
    i, j = cuda.grid(2)
    if i < c.shape[0] and j < c.shape[1]:
        total = 0.0
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        c[i, j] = total


def make_problem(random, small):
    n = 256 if small else 1024
    a, b = random.random((2, n, n))
    return Problem(*compute_launch_config(a.shape, (16, 16)), (a, b, np.zeros_like(a)), macros={"N": n})
