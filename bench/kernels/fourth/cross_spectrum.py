"""The product of one complex spectrum and the conjugate of another, in blocks of 16 threads."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes


@cuda.jit
def cross_spectrum(first, second, out):
    i = cuda.grid(1)
    if i >= out.shape[0]:
        return
    out[i] = first[i] * second[i].conjugate()


def make_problem(random, small):
    n = 200_000 if small else 8_000_000
    first, second = random.random((2, 2 * n), np.float32).view(np.complex64)
    arguments = first, second, np.zeros(n, np.complex64)
    limit = Limit(count_bytes(arguments))
    return Problem(*compute_launch_config((n,), (16,)), arguments, macros={"N": n}, limit=limit)
