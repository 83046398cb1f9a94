"""One explicit step of diffusion in a volume: a seven-point stencil in cubic blocks."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes


@cuda.jit
def diffuse_3d(u, rate, u_next):
    i, j, k = cuda.grid(3)
    nx, ny, nz = u.shape
    if 1 <= i < nx - 1 and 1 <= j < ny - 1 and 1 <= k < nz - 1:
        neighbours = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k] + u[i, j, k - 1] + u[i, j, k + 1]
        u_next[i, j, k] = u[i, j, k] + rate * (neighbours - 6 * u[i, j, k])


def make_problem(random, small):
    n = 72 if small else 300
    arguments = random.random((n, n, n), np.float32), 0.1, np.zeros((n, n, n), np.float32)
    limit = Limit(count_bytes(arguments))
    return Problem(*compute_launch_config((n, n, n), (8, 8, 8)), arguments, macros={"N": n}, limit=limit)
