"""Averages the predictions of decision trees for each sample."""

import numpy as np
from numba import cuda, float32
from problems import Problem, compute_launch_config


@cuda.jit
def forest(roots, left, right, feature, threshold, samples, out):
    i = cuda.grid(1)
    if i < samples.shape[0]:
        total = float32(0)
        for tree in range(roots.size):
            node = roots[tree]
            while left[node] >= 0:
                node = left[node] if samples[i, feature[node]] < threshold[node] else right[node]
            total += threshold[node]
        out[i] = total / roots.size


def make_problem(random, small):
    n, tree_count, size = 5_000 if small else 300_000, 32, 1023
    roots = np.arange(tree_count, dtype=np.int32) * size
    children = 2 * np.arange(size, dtype=np.int32) + 1
    left = np.where(children < size, roots[:, None] + children, -1).ravel()
    nodes = left, left + 1, random.integers(0, 16, left.size, np.int32), random.random(left.size, np.float32)
    arguments = roots, *nodes, random.random((n, 16), np.float32), np.zeros(n, np.float32)
    return Problem(*compute_launch_config((n,), (128,)), arguments)
