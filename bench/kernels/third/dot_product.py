"""A dot product in which every thread adds its term to the result atomically."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes


@cuda.jit
def dot_product(x, y, result):
    i = cuda.grid(1)
    if i < x.size:
        cuda.atomic.add(result, 0, x[i] * y[i])


def make_problem(random, small):
    n = 250_000 if small else 10_000_000
    arguments = random.random(n), random.random(n), np.zeros(1)
    limit = Limit(count_bytes(arguments), torch=lambda torch, x, y, result: torch.dot(x, y))
    return Problem(
        *compute_launch_config((n,), (256,)), arguments, macros={"N": n}, is_deterministic=False, limit=limit
    )
