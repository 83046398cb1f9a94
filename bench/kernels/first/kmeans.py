"""The step of k-means that gives each point its nearest centre."""

import math

import numpy as np
from numba import cuda
from problems import Problem


@cuda.jit(device=True)
def squared_distance(a, b):
    total = 0.0
    for d in range(len(a)):
        total += (a[d] - b[d]) ** 2
    return total


@cuda.jit
def kmeans(points, centres, labels):
    for i in range(cuda.grid(1), points.shape[0], cuda.gridsize(1)):
        best, least = -1, math.inf
        for c in range(centres.shape[0]):
            distance = squared_distance(points[i], centres[c])
            if distance < least:
                best, least = c, distance
        labels[i] = best


def make_problem(random, small):
    n, k, d = 20_000 if small else 1_000_000, 64, 8
    arguments = random.random((n, d)), random.random((k, d)), np.zeros(n, np.int32)
    return Problem((64 if small else 2048,), (256,), arguments, macros={"N": n, "K": k, "D": d})
