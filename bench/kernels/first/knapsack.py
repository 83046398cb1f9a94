"""One row of the knapsack table, for many knapsacks at once: dynamic programming over a flat index."""

import numpy as np
from numba import cuda
from problems import Problem, compute_launch_config


@cuda.jit
def knapsack(previous, weights, values, item, capacity, current):
    index = cuda.grid(1)
    if index >= current.size:
        return
    sack = index // (capacity + 1)
    room = index % (capacity + 1)
    best = previous[index]
    if weights[sack, item] <= room:
        best = max(best, previous[index - weights[sack, item]] + values[sack, item])
    current[index] = best


def make_problem(random, small):
    sacks, capacity, items = 64 if small else 2048, 9999, 20
    previous = random.integers(0, 1000, sacks * (capacity + 1), np.int32)
    weights, values = random.integers(1, 500, (2, sacks, items), np.int32)
    arguments = previous, weights, values, 7, capacity, np.zeros_like(previous)
    macros = {"N": previous.size, "ITEMS": items, "CAPACITY": capacity}
    return Problem(*compute_launch_config(previous.shape, (256,)), arguments, macros=macros)
