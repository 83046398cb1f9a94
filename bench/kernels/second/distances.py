"""The Euclidean distance between each pair of rows."""

import math

import numpy as np
from numba import cuda
from problems import Problem, compute_launch_config


@cuda.jit
def distances(points, out):
    i, j = cuda.grid(2)
    if i < points.shape[0] and j < points.shape[0]:
        total = 0.0
        for k in range(points.shape[1]):
            apart = points[i, k] - points[j, k]
            total += apart * apart
        out[i, j] = math.sqrt(total)


def make_problem(random, small):
    n, d = 384 if small else 3072, 20
    arguments = random.random((n, d), np.float32), np.zeros((n, n), np.float32)
    return Problem(*compute_launch_config((n, n), (16, 16)), arguments, macros={"N": n, "D": d})
