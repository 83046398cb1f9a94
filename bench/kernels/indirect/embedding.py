"""Sums the rows of a table that each bag of tokens names."""

import numpy as np
from numba import cuda, float32
from problems import Problem, compute_launch_config


@cuda.jit
def embedding(table, tokens, out):
    column, bag = cuda.grid(2)
    if bag < out.shape[0] and column < out.shape[1]:
        total = float32(0)
        for k in range(tokens.shape[1]):
            total += table[tokens[bag, k], column]
        out[bag, column] = total


def make_problem(random, small):
    bag_count = 2**11 if small else 2**16
    table, tokens = random.random((50_000, 64), np.float32), random.integers(0, 50_000, (bag_count, 20))
    arguments = table, tokens, np.zeros((bag_count, 64), np.float32)
    return Problem(*compute_launch_config((64, bag_count), (64, 4)), arguments)
