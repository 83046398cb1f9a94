"""One step of the wave equation in a box: a stencil of 13 points in three dimensions."""

import numpy as np
from numba import cuda
from problems import Problem, compute_launch_config


@cuda.jit
def wave(now, before, speed, weights, after):
    x, y, z = cuda.grid(3)
    depth, height, width = now.shape
    if not (2 <= z < depth - 2 and 2 <= y < height - 2 and 2 <= x < width - 2):
        return
    laplacian = weights[0] * now[z, y, x]
    for r in range(1, 3):
        ring = now[z - r, y, x] + now[z + r, y, x] + now[z, y - r, x] + now[z, y + r, x]
        laplacian += weights[r] * (ring + now[z, y, x - r] + now[z, y, x + r])
    after[z, y, x] = now[z, y, x] + now[z, y, x] - before[z, y, x] + speed[z, y, x] * laplacian


def make_problem(random, small):
    n = 96 if small else 288
    now, before, speed = random.random((3, n, n, n), np.float32)
    arguments = now, before, speed, np.float32([-7.5, 4 / 3, -1 / 12]), np.zeros_like(now)
    return Problem(*compute_launch_config(now.shape, (32, 4, 2)), arguments, macros={"N": n})
