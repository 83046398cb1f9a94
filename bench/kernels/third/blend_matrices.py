"""A weighted sum of two float64 matrices, with the grid's first axis along their rows."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes


@cuda.jit
def blend_matrices(a, b, weight, out):
    i, j = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        out[i, j] = weight * a[i, j] + (1 - weight) * b[i, j]


def make_problem(random, small):
    n = 500 if small else 3000
    a, b = random.random((2, n, n))
    arguments = a, b, 0.3, np.zeros((n, n))
    limit = Limit(count_bytes(arguments))
    return Problem(*compute_launch_config(a.shape, (32, 32)), arguments, macros={"N": n}, limit=limit)
