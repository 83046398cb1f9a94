"""A tree reduction with interleaved addressing, as in the first version of every tutorial, and one atomic a block."""

import numpy as np
from numba import cuda, float64
from problems import Limit, Problem, compute_launch_config, count_bytes

THREADS = 128


@cuda.jit
def sum_of_squares(values, result):
    cache = cuda.shared.array(THREADS, float64)
    tid = cuda.threadIdx.x
    i = cuda.blockIdx.x * cuda.blockDim.x + tid
    cache[tid] = values[i] ** 2 if i < len(values) else 0.0
    cuda.syncthreads()
    step = 1
    while step < cuda.blockDim.x:
        if tid % (2 * step) == 0:
            cache[tid] += cache[tid + step]
        step *= 2
        cuda.syncthreads()
    if tid == 0:
        cuda.atomic.add(result, 0, cache[0])


def make_problem(random, small):
    n = 200_000 if small else 20_000_000
    arguments = random.random(n), np.zeros(1)
    limit = Limit(count_bytes(arguments), cublas=lambda torch, values, result: torch.dot(values, values))
    macros = {"N": n, "THREADS": THREADS}
    return Problem(
        *compute_launch_config((n,), (THREADS,)), arguments, macros=macros, is_deterministic=False, limit=limit
    )
