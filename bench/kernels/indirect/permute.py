"""Gathers an array through a permutation, in a grid-stride loop."""

import numpy as np
from numba import cuda
from problems import Problem


@cuda.jit
def permute(values, order, out):
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        out[i] = values[order[i]]


def make_problem(random, small):
    n = 2**19 if small else 2**24
    order = (np.arange(n) // 4096 * 4096 + np.tile(random.permutation(4096), n // 4096)).astype(np.int32)
    return Problem((1024,), (256,), (random.random(n, np.float32), order, np.zeros(n, np.float32)))
