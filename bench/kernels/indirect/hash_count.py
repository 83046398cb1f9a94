"""Counts keys in a hash table that the threads fill together, and counts the distinct ones."""

import numpy as np
from numba import cuda
from problems import Problem, compute_launch_config


@cuda.jit
def hash_count(items, keys, counts, total):
    i = cuda.grid(1)
    if i < items.size:
        key = items[i]
        slot = (key * 40503) & (keys.size - 1)
        while True:
            previous = cuda.atomic.cas(keys, slot, 0, key)
            if previous == 0 or previous == key:
                break
            slot = (slot + 1) & (keys.size - 1)
        if cuda.atomic.add(counts, slot, 1) == 0:
            cuda.atomic.add(total, 0, 1)


def make_problem(random, small):
    size = 2**16 if small else 2**21
    items = random.choice(random.integers(1, 2**30, size // 2, np.int32), 2 * size)
    arguments = items, np.zeros(size, np.int32), np.zeros(size, np.int32), np.zeros(1, np.int32)
    return Problem(*compute_launch_config((items.size,), (256,)), arguments)
