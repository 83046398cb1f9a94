"""How often each byte occurs in a buffer, counted with global atomics in a grid-stride loop."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, count_bytes, make_random_bytes


@cuda.jit
def byte_histogram(data, counts):
    start = cuda.grid(1)
    stride = cuda.gridsize(1)
    for i in range(start, data.size, stride):
        cuda.atomic.add(counts, data[i], 1)


def make_problem(random, small):
    n = 500_000 if small else 100_000_000
    arguments = make_random_bytes(random, (n,)), np.zeros(256, np.int32)
    return Problem((32 if small else 2560,), (128,), arguments, macros={"N": n}, limit=Limit(count_bytes(arguments)))
