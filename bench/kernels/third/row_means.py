"""The mean of each row of a float32 matrix: a thread for each row, and a float64 accumulator."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes


@cuda.jit
def row_means(matrix, means):
    row = cuda.grid(1)
    if row >= matrix.shape[0]:
        return
    total = 0.0
    for column in range(matrix.shape[1]):
        total += matrix[row, column]
    means[row] = total / matrix.shape[1]


def make_problem(random, small):
    n, width = 2000 if small else 100_000, 500
    arguments = random.random((n, width), np.float32), np.zeros(n, np.float32)
    limit = Limit(count_bytes(arguments), torch=lambda torch, matrix, means: torch.mean(matrix, 1, out=means))
    return Problem(*compute_launch_config((n,), (128,)), arguments, macros={"N": n, "WIDTH": width}, limit=limit)
