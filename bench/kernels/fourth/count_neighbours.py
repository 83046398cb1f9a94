"""How many other points lie within a radius of each point: an all-pairs loop."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config


@cuda.jit
def count_neighbours(x, y, radius, counts):
    i = cuda.grid(1)
    if i >= x.size:
        return
    count = 0
    for j in range(x.size):
        if j == i:
            continue
        if (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 < radius**2:
            count += 1
    counts[i] = count


def count_with_torch(torch, x, y, radius, counts):
    points = torch.stack([x, y], 1)
    return (torch.cdist(points, points) < radius).sum(1) - 1


def make_problem(random, small):
    n = 2000 if small else 30_000
    # With integer coordinates, every squared distance is exact, so the counts do not depend on rounding.
    x, y = random.integers(0, 2000, (2, n)).astype(np.float32)
    arguments = x, y, 100.0, np.zeros(n, np.int32)
    limit = Limit(torch=count_with_torch)
    return Problem(*compute_launch_config((n,), (128,)), arguments, macros={"N": n}, limit=limit)
