"""The naive float32 matrix product, with a float32 accumulator."""

import numpy as np
from numba import cuda, float32
from problems import Limit, Problem, compute_launch_config


@cuda.jit
def sgemm(a, b, c):
    row, column = cuda.grid(2)
    if row < c.shape[0] and column < c.shape[1]:
        total = float32(0)
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, column]
        c[row, column] = total


def make_problem(random, small):
    n = 256 if small else 2048
    a, b = random.random((2, n, n), np.float32)
    limit = Limit(cublas=lambda torch, a, b, c: torch.mm(a, b, out=c))
    return Problem(*compute_launch_config(a.shape, (16, 16)), (a, b, np.zeros_like(a)), macros={"N": n}, limit=limit)
