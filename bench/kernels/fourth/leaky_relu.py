"""A leaky rectifier over a float32 vector, in a grid-stride loop."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, count_bytes


@cuda.jit
def leaky_relu(x, slope, out):
    for i in range(cuda.grid(1), x.shape[0], cuda.gridsize(1)):
        if x[i] > 0:
            out[i] = x[i]
        else:
            out[i] = slope * x[i]


def make_problem(random, small):
    n = 500_000 if small else 25_000_000
    arguments = random.random(n, np.float32) - np.float32(0.5), 0.01, np.zeros(n, np.float32)
    return Problem((30 if small else 256,), (128,), arguments, macros={"N": n}, limit=Limit(count_bytes(arguments)))
