"""The edit distance from a query to each of many words: dynamic programming, a row at a time."""

import numpy as np
from numba import cuda, int32
from problems import Problem, compute_launch_config

COLUMNS = 33


@cuda.jit
def edit_distance(words, query, out):
    w = cuda.grid(1)
    if w >= words.shape[0]:
        return
    row = cuda.local.array(COLUMNS, int32)
    for j in range(len(query) + 1):
        row[j] = j
    for i in range(1, words.shape[1] + 1):
        diagonal = row[0]
        row[0] = i
        for j in range(1, len(query) + 1):
            cost = 0 if words[w, i - 1] == query[j - 1] else 1
            diagonal, row[j] = row[j], min(row[j] + 1, row[j - 1] + 1, diagonal + cost)
    out[w] = row[len(query)]


def make_problem(random, small):
    n = 10_000 if small else 1_000_000
    arguments = random.integers(0, 4, (n, 24), np.uint8), random.integers(0, 4, 20, np.uint8), np.zeros(n, np.int32)
    return Problem(*compute_launch_config((n,), (128,)), arguments, macros={"N": n, "WORD": 24, "QUERY": 20})
