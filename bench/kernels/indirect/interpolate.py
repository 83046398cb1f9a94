"""Interpolates in a sorted table, by binary search."""

import numpy as np
from numba import cuda
from problems import Problem, compute_launch_config


@cuda.jit
def interpolate(knots, heights, queries, out):
    i = cuda.grid(1)
    if i < queries.size:
        x = queries[i]
        low, high = 0, knots.size - 1
        while high - low > 1:
            middle = (low + high) // 2
            if knots[middle] <= x:
                low = middle
            else:
                high = middle
        out[i] = heights[low] + (heights[high] - heights[low]) * (x - knots[low]) / (knots[high] - knots[low])


def make_problem(random, small):
    n, knots = 2**17 if small else 2**22, (random.random(10_000) + 0.1).cumsum()
    arguments = knots, random.random(knots.size), random.uniform(knots[0], knots[-1], n), np.zeros(n)
    return Problem(*compute_launch_config((n,), (256,)), arguments)
