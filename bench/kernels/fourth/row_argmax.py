"""The index of the largest score in each row: a thread for each row."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes


@cuda.jit
def row_argmax(scores, labels):
    i = cuda.grid(1)
    if i >= scores.shape[0]:
        return
    best = 0
    best_score = scores[i, 0]
    for j in range(1, scores.shape[1]):
        if scores[i, j] > best_score:
            best_score = scores[i, j]
            best = j
    labels[i] = best


def make_problem(random, small):
    n, width = 8000 if small else 450_000, 100
    arguments = random.random((n, width), np.float32), np.zeros(n, np.int64)
    limit = Limit(count_bytes(arguments), torch=lambda torch, scores, labels: torch.argmax(scores, 1))
    return Problem(*compute_launch_config((n,), (256,)), arguments, macros={"N": n, "WIDTH": width}, limit=limit)
