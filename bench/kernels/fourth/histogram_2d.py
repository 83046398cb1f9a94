"""A histogram of points in the plane, with a thread for each point and global atomics."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes


@cuda.jit
def histogram_2d(x, y, low, high, counts):
    i = cuda.grid(1)
    if i < x.size:
        row = int((y[i] - low) / (high - low) * counts.shape[0])
        column = int((x[i] - low) / (high - low) * counts.shape[1])
        if 0 <= row < counts.shape[0] and 0 <= column < counts.shape[1]:
            cuda.atomic.add(counts, (row, column), 1)


def make_problem(random, small):
    n, bin_count = 300_000 if small else 20_000_000, 50
    x, y = random.random((2, n), np.float32)
    arguments = x, y, 0.0, 1.0, np.zeros((bin_count, bin_count), np.int32)
    macros, limit = {"N": n, "BIN_COUNT": bin_count}, Limit(count_bytes(arguments))
    return Problem(*compute_launch_config((n,), (512,)), arguments, macros=macros, limit=limit)
