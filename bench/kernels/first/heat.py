"""One step of the heat equation on a plate: a five-point stencil."""

import numpy as np
from numba import cuda
from problems import Problem, compute_launch_config


@cuda.jit
def heat(u, alpha, out):
    i, j = cuda.grid(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        out[i, j] = u[i, j] + alpha * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j])


def make_problem(random, small):
    n = 1024 if small else 4096
    u = random.random((n, n))
    return Problem(*compute_launch_config(u.shape, (16, 16)), (u, 0.2, np.zeros_like(u)), macros={"N": n})
