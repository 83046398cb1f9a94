"""A histogram, counted for each block in shared memory."""

import numpy as np
from numba import cuda, int32
from problems import Problem

BINS = 256


@cuda.jit
def histogram(values, low, high, counts):
    local = cuda.shared.array(BINS, int32)
    for b in range(cuda.threadIdx.x, BINS, cuda.blockDim.x):
        local[b] = 0
    cuda.syncthreads()
    width = (high - low) / BINS
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        b = int((values[i] - low) / width)
        if 0 <= b < BINS:
            cuda.atomic.add(local, b, 1)
    cuda.syncthreads()
    for b in range(cuda.threadIdx.x, BINS, cuda.blockDim.x):
        cuda.atomic.add(counts, b, local[b])


def make_problem(random, small):
    n = 1_000_000 if small else 32_000_000
    arguments = random.random(n, np.float32), 0.1, 0.9, np.zeros(BINS, np.int32)
    return Problem((64 if small else 1024,), (256,), arguments, macros={"N": n, "BINS": BINS})
