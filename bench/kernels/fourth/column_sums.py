"""The sum of each column of an int16 matrix, with an atomic addition for each element."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes, make_random_bytes


@cuda.jit
def column_sums(matrix, sums):
    i, j = cuda.grid(2)
    if i < matrix.shape[0] and j < matrix.shape[1]:
        cuda.atomic.add(sums, j, matrix[i, j])


def make_problem(random, small):
    n, width = (2000, 200) if small else (60_000, 1000)
    arguments = make_random_bytes(random, (n, 2 * width)).view(np.int16), np.zeros(width, np.int32)
    macros, limit = {"N": n, "WIDTH": width}, Limit(count_bytes(arguments))
    return Problem(*compute_launch_config((n, width), (16, 16)), arguments, macros=macros, limit=limit)
