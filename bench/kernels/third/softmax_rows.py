"""The softmax of each row, in three passes: a thread for each row."""

import math

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes


@cuda.jit
def softmax_rows(logits, out):
    i = cuda.grid(1)
    if i < logits.shape[0]:
        largest = logits[i, 0]
        for j in range(1, logits.shape[1]):
            largest = max(largest, logits[i, j])
        total = 0.0
        for j in range(logits.shape[1]):
            out[i, j] = math.exp(logits[i, j] - largest)
            total += out[i, j]
        for j in range(logits.shape[1]):
            out[i, j] /= total


def make_problem(random, small):
    n, width = 4000 if small else 400_000, 64
    arguments = random.random((n, width), np.float32), np.zeros((n, width), np.float32)
    limit = Limit(count_bytes(arguments), torch=lambda torch, logits, out: torch.softmax(logits, 1))
    return Problem(*compute_launch_config((n,), (64,)), arguments, macros={"N": n, "WIDTH": width}, limit=limit)
