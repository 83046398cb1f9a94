"""The L1 distance from each query to each reference: a product-like loop with a float64 accumulator."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config


@cuda.jit
def manhattan(queries, references, out):
    i, j = cuda.grid(2)
    if i >= queries.shape[0] or j >= references.shape[0]:
        return
    distance = 0.0
    for k in range(queries.shape[1]):
        distance += abs(queries[i, k] - references[j, k])
    out[i, j] = distance


def make_problem(random, small):
    n, width = 250 if small else 3000, 128
    queries, references = random.random((2, n, width), np.float32)
    arguments = queries, references, np.zeros((n, n), np.float32)
    macros = {"N": n, "WIDTH": width}
    limit = Limit(torch=lambda torch, queries, references, out: torch.cdist(queries, references, p=1))
    return Problem(*compute_launch_config((n, n), (32, 32)), arguments, macros=macros, limit=limit)
