"""A dense matrix product through tiles in shared memory."""

import numpy as np
from numba import cuda, float32
from problems import Problem, compute_launch_config

TILE = 16


@cuda.jit
def tiled_matmul(a, b, c):
    tile_a = cuda.shared.array((TILE, TILE), float32)
    tile_b = cuda.shared.array((TILE, TILE), float32)
    x, y = cuda.grid(2)
    tx = cuda.threadIdx.x
    ty = cuda.threadIdx.y
    total = float32(0)
    for step in range((a.shape[1] + TILE - 1) // TILE):
        tile_a[ty, tx] = 0
        tile_b[ty, tx] = 0
        if y < a.shape[0] and tx + step * TILE < a.shape[1]:
            tile_a[ty, tx] = a[y, tx + step * TILE]
        if x < b.shape[1] and ty + step * TILE < b.shape[0]:
            tile_b[ty, tx] = b[ty + step * TILE, x]
        cuda.syncthreads()
        for k in range(TILE):
            total += tile_a[ty, k] * tile_b[k, tx]
        cuda.syncthreads()
    if y < c.shape[0] and x < c.shape[1]:
        c[y, x] = total


def make_problem(random, small):
    n = 256 if small else 1536
    a, b = random.random((2, n, n), np.float32)
    return Problem(
        *compute_launch_config(a.shape, (TILE, TILE)), (a, b, np.zeros_like(a)), macros={"N": n, "TILE": TILE}
    )
