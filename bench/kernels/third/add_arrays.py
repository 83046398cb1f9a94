"""The first kernel of every tutorial: the sum of two vectors, in blocks of one warp."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes


@cuda.jit
def add_arrays(x, y, out):
    position = cuda.threadIdx.x + cuda.blockIdx.x * cuda.blockDim.x
    if position < out.size:
        out[position] = x[position] + y[position]


def make_problem(random, small):
    n = 500_000 if small else 20_000_000
    arguments = random.random(n, np.float32), random.random(n, np.float32), np.zeros(n, np.float32)
    limit = Limit(count_bytes(arguments))
    return Problem(*compute_launch_config((n,), (32,)), arguments, macros={"N": n}, limit=limit)
