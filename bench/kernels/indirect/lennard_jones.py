"""Forces between particles, from a list of each one's neighbours."""

import numpy as np
from numba import cuda, float32
from problems import Problem, compute_launch_config


@cuda.jit
def lennard_jones(x, y, z, neighbours, counts, forces):
    i = cuda.grid(1)
    if i < x.size:
        fx = fy = fz = float32(0)
        for k in range(counts[i]):
            j = neighbours[k, i]
            dx, dy, dz = x[i] - x[j], y[i] - y[j], z[i] - z[j]
            inverse = float32(1) / (dx * dx + dy * dy + dz * dz + float32(0.5))
            sixth = inverse * inverse * inverse
            scale = float32(48) * inverse * sixth * (sixth - float32(0.5))
            fx, fy, fz = fx + scale * dx, fy + scale * dy, fz + scale * dz
        forces[i, 0], forces[i, 1], forces[i, 2] = fx, fy, fz


def make_problem(random, small):
    n = 20_000 if small else 500_000
    neighbours = (np.arange(n, dtype=np.int32) + random.integers(1, 200, (48, n), np.int32)) % n
    counts = random.integers(32, 49, n, np.int32)
    arguments = *random.random((3, n), np.float32), neighbours, counts, np.zeros((n, 3), np.float32)
    return Problem(*compute_launch_config((n,), (128,)), arguments, tolerance=1e-4)
