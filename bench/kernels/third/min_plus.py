"""One squaring of a distance matrix for all-pairs shortest paths: a product with `min` and `+` as its operators."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config


@cuda.jit
def min_plus(lengths, shortest):
    j, i = cuda.grid(2)
    n = lengths.shape[0]
    if i >= n or j >= n:
        return
    best = lengths[i, j]
    for k in range(n):
        candidate = lengths[i, k] + lengths[k, j]
        if candidate < best:
            best = candidate
    shortest[i, j] = best


def multiply_with_cublas(torch, lengths, shortest):
    """No library has this product, so the limit is the float32 product of the same shape."""
    return torch.mm(lengths.view(torch.float32), lengths.view(torch.float32))


def make_problem(random, small):
    n = 200 if small else 1500
    arguments = random.integers(1, 10_000, (n, n), np.int32), np.zeros((n, n), np.int32)
    limit = Limit(cublas=multiply_with_cublas)
    return Problem(*compute_launch_config((n, n), (8, 8)), arguments, macros={"N": n}, limit=limit)
