"""A matrix transposed without shared memory."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes


@cuda.jit
def transpose(a, transposed):
    x, y = cuda.grid(2)
    if y < a.shape[0] and x < a.shape[1]:
        transposed[x, y] = a[y, x]


def make_problem(random, small):
    height, width = (600, 800) if small else (4096, 6144)
    arguments = random.random((height, width), np.float32), np.zeros((width, height), np.float32)
    macros, limit = {"HEIGHT": height, "WIDTH": width}, Limit(count_bytes(arguments))
    return Problem(*compute_launch_config((width, height), (32, 32)), arguments, macros=macros, limit=limit)
