"""The mean of a float64 matrix and its transpose."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes


@cuda.jit
def symmetrise(a, out):
    i, j = cuda.grid(2)
    if i < a.shape[0] and j < a.shape[1]:
        out[i, j] = 0.5 * (a[i, j] + a[j, i])


def make_problem(random, small):
    n = 500 if small else 3600
    arguments = random.random((n, n)), np.zeros((n, n))
    limit = Limit(count_bytes(arguments))
    return Problem(*compute_launch_config((n, n), (16, 16)), arguments, macros={"N": n}, limit=limit)
