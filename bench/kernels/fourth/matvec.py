"""A float64 matrix times a vector: a thread for each row, which accumulates in the output."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes


@cuda.jit
def matvec(matrix, vector, out):
    row = cuda.grid(1)
    if row < matrix.shape[0]:
        out[row] = 0.0
        for k in range(matrix.shape[1]):
            out[row] += matrix[row, k] * vector[k]


def make_problem(random, small):
    n, width = (1000, 500) if small else (20_000, 1200)
    arguments = random.random((n, width)), random.random(width), np.zeros(n)
    limit = Limit(count_bytes(arguments), cublas=lambda torch, matrix, vector, out: torch.mv(matrix, vector, out=out))
    return Problem(*compute_launch_config((n,), (32,)), arguments, macros={"N": n, "WIDTH": width}, limit=limit)
