"""A sparse matrix in compressed rows, times a vector."""

import numpy as np
from numba import cuda
from problems import Problem, compute_launch_config


@cuda.jit
def spmv(indptr, indices, data, x, y):
    row = cuda.grid(1)
    if row < y.size:
        y[row] = 0
        for k in range(indptr[row], indptr[row + 1]):
            y[row] += data[k] * x[indices[k]]


def make_problem(random, small):
    n = 50_000 if small else 1_000_000
    lengths = random.integers(4, 28, n)
    indptr = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    near = np.repeat(np.arange(n, dtype=np.int32), lengths) + random.integers(0, 2000, indptr[-1], np.int32)
    arguments = indptr, np.minimum(near, n - 1), random.random(indptr[-1]), random.random(n), np.zeros(n)
    return Problem(*compute_launch_config((n,), (256,)), arguments, macros={"N": n})
