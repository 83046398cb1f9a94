"""Looks up keys in a hash table with linear probing."""

import numpy as np
from numba import cuda
from problems import Problem, compute_launch_config


@cuda.jit
def hash_lookup(keys, values, queries, found):
    i = cuda.grid(1)
    if i < queries.size:
        key = queries[i]
        slot = key * 2654435761 % keys.size
        while keys[slot] != key and keys[slot] != 0:
            slot += 1
            if slot == keys.size:
                slot = 0
        found[i] = values[slot]


def make_problem(random, small):
    size = 2**16 + 1 if small else 2**21 + 1
    candidates = random.integers(1, 2**30, size // 2, np.int32)
    keys = np.zeros(size, np.int32)
    keys[candidates.astype(np.int64) * 2654435761 % size] = candidates
    queries = random.choice(candidates, 4 * size)
    arguments = keys, keys // 3, queries, np.zeros_like(queries)
    return Problem(*compute_launch_config((queries.size,), (256,)), arguments)
